"""One process's connection to the store: batches, deadlines, and whether the store is up or down."""

import asyncio
import contextlib
import logging
import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from tokenweir.errors import Code, ConfigError, Refusal
from tokenweir.store.entries import Batch, Entry, LedgerOutcome, Settlement
from tokenweir.store.ledger import Ledger, ShardDown, StoreError
from tokenweir.store.spool import Spool
from tokenweir.store.timing import Timing, within

log = logging.getLogger(__name__)

_T = TypeVar("_T")

# Bounds how long one batch occupies Redis, or the event loop with SQLite.
MAX_BATCH_ENTRIES = 100
# The turns of the event loop in which other calls can join a batch. On an idle loop they take microseconds.
# They also keep SQLite, which answers without yielding, from holding the loop for batch after batch.
_GATHERING_TURNS = 2
_MAX_SPOOL_WAIT_SECONDS = 0.3
_POLL_SECONDS = 0.1

Answer = asyncio.Future[LedgerOutcome | None]  # None if the store is down


def store_unavailable() -> Refusal:
    return Refusal(
        Code.STORE_UNAVAILABLE,
        "The store that keeps budgets is not answering. Retry shortly; if this lasts, check store.url.",
        retry_after_seconds=1,
    )


def releases_of(entry: Entry) -> list[Settlement]:
    """What gives back the holds that an entry may have taken."""
    if entry.kind == "reserve" and entry.mode in ("enforce", "observe"):
        return [Settlement(entry.tenant, entry.team, entry.hold_id)]
    if entry.kind == "reserve_long":
        return [Settlement(entry.tenant, entry.team, part.hold_id) for part in entry.parts]
    return []


@dataclass(slots=True)
class _Queue:
    """The entries that wait for one shard, or for a store that has none."""

    waiting: list[tuple[Entry, Answer]] = field(default_factory=list)
    writer: str = field(default_factory=lambda: secrets.token_hex(8))
    number: int = 0
    sender: asyncio.Task[None] | None = None


class StoreConnection:
    """Sends entries to the ledger one batch at a time, and spools the settlements that it cannot take.

    Each shard of a cluster has batches of its own, so that one that fails holds up no other.
    The store `is_up` while any of them is.
    """

    def __init__(self, ledger: Ledger, spool: Spool, clock: Callable[[], float], timing: Timing) -> None:
        self.ledger = ledger
        self.spool = spool
        self.clock = clock
        self.timing = timing
        self.is_up = False
        self.last_failure: str | None = None
        self.lost_charges = 0  # at closing: those that neither the store nor the spool would take
        self.down_shards: set[str] = set()  # with those that answer again, until `resume_shards`
        self._prober = secrets.token_hex(8)
        self._probes = 0
        self._queues: defaultdict[str, _Queue] = defaultdict(_Queue)
        self._saver: asyncio.Task[None] | None = None
        self._needs_saving = False

    @property
    def is_wholly_up(self) -> bool:
        return self.is_up and not self.down_shards

    def submit(self, entry: Entry) -> Answer:
        """Queue an entry. It goes to the store, or a settlement to the spool, even if nobody waits."""
        loop = asyncio.get_running_loop()
        answer: Answer = loop.create_future()
        shard = shards.of_tenant(entry.tenant) if (shards := self.ledger.shards) else ""
        if not self._answers(shard) and entry.kind != "settle":
            answer.set_result(None)
            return answer
        queue = self._queues[shard]
        queue.waiting.append((entry, answer))
        if queue.sender is None or queue.sender.done():
            queue.sender = loop.create_task(self._send_all(shard), name="tokenweir-batches")
        return answer

    async def submit_all(self, entries: Sequence[Entry]) -> list[LedgerOutcome]:
        """Apply an operator's entries, a batch at a time so that calls get their turns in between."""
        if not self.is_up:
            raise store_unavailable()
        outcomes = []
        for start in range(0, len(entries), MAX_BATCH_ENTRIES):
            for answer in [self.submit(entry) for entry in entries[start : start + MAX_BATCH_ENTRIES]]:
                if (outcome := await answer) is None:
                    raise store_unavailable()
                outcomes.append(outcome)
        return outcomes

    async def query(self, question: Callable[[Ledger], Awaitable[_T]]) -> _T:
        """Runs a slow ledger query. Raises Refusal if it fails, and as soon as the store is marked down."""
        if not self.is_up:
            raise store_unavailable()
        asking = asyncio.create_task(self._within_report_deadline(question))
        try:
            while self.is_up and not asking.done():
                await asyncio.wait([asking], timeout=_POLL_SECONDS)
            if not asking.done():
                raise store_unavailable()
            return asking.result()
        except ShardDown as error:
            raise store_unavailable() from error
        except StoreError as error:
            log.warning("A request to the store at %s failed: %s", self.ledger.location, error)
            raise store_unavailable() from error
        finally:
            asking.cancel()

    async def probe(self) -> None:
        """Raise `StoreError` unless the store takes a write."""
        self._probes += 1
        batch = Batch(self._prober, self._probes, [Settlement("probe", "", "")])
        await within(self.timing.store_deadline_seconds, self.ledger.apply(batch, self.clock()))

    async def check_shards(self) -> None:
        """Raises `StoreError` if the store has shards, and all are down."""
        await self.ledger.check_shards(self.timing)
        if self.ledger.shards:
            self.down_shards |= self.ledger.shards.down

    def resume_shards(self) -> bool:
        """Lets calls reach the shards that answer again. Returns whether there were any."""
        resumed = self.down_shards - self.ledger.shards.down if self.ledger.shards else set()
        self.down_shards -= resumed
        return bool(resumed)

    def mark_up(self) -> None:
        if self.last_failure is not None:
            log.warning("The store at %s is back.", self.ledger.location)
        self.is_up, self.last_failure = True, None

    def mark_down(self, error: Exception) -> None:
        if self.last_failure is None:
            unforeseen = None if isinstance(error, StoreError | ConfigError) else error
            log.error("The store at %s is unavailable: %s", self.ledger.location, error, exc_info=unforeseen)
        self.is_up, self.last_failure = False, str(error)
        self.ledger.charges_lapses = False

    async def close(self) -> None:
        """Waits until every entry is in the store or the spool, and closes the ledger."""
        for queue in list(self._queues.values()):
            if queue.sender is not None:
                await queue.sender
        if self._saver is not None:
            await self._saver
        self.is_up = False
        await self.spool.save()
        if self.spool.unsaved:  # the store may have come back since it was last tried
            with contextlib.suppress(StoreError):
                await self.spool.replay(self.ledger, self.clock, self.timing.store_deadline_seconds)
        self.lost_charges = self.spool.log_unsaved()
        await self.ledger.close()

    async def _within_report_deadline(self, question: Callable[[Ledger], Awaitable[_T]]) -> _T:
        return await within(self.timing.report_deadline_seconds, question(self.ledger))

    def _answers(self, shard: str) -> bool:
        return self.is_up and shard not in self.down_shards

    async def _send_all(self, shard: str) -> None:
        queue = self._queues[shard]
        while queue.waiting:
            for _ in range(_GATHERING_TURNS):
                await asyncio.sleep(0)
            if self._answers(shard):
                await self._send(shard, queue)
            else:
                await self._spool_queued(queue, [])

    async def _send(self, shard: str, queue: _Queue) -> None:
        taken = queue.waiting[:MAX_BATCH_ENTRIES]
        del queue.waiting[: len(taken)]
        queue.number += 1
        batch = Batch(queue.writer, queue.number, [entry for entry, _ in taken])
        try:
            applying = self.ledger.apply(batch, self.clock())
            outcomes = await within(self.timing.store_deadline_seconds, applying)
            if outcomes is None:
                raise StoreError("a reply was lost")
        except Exception as error:  # noqa: BLE001
            # The boundary of many requests: whatever failed, they need answers and their charges kept.
            if self.ledger.shards:
                self.ledger.shards.mark_down(shard, error)
                self.down_shards.add(shard)
            else:
                self.mark_down(error)
            queue.writer = secrets.token_hex(8)  # no later batch may pass for this one
            self._abandon(batch)
            await self._spool_queued(queue, taken)
            return
        for (_, answer), outcome in zip(taken, outcomes, strict=True):
            if not answer.done():
                answer.set_result(outcome)

    def _abandon(self, batch: Batch) -> None:
        """Arrange that a batch's charges count once and its holds not at all, applied or not."""
        settlements: list[Entry] = [entry for entry in batch.entries if entry.kind == "settle"]
        releases: list[Entry] = [release for entry in batch.entries for release in releases_of(entry)]
        # If the store has not seen the batch, this takes its place, and shuts out a copy still on its way.
        if settlements or releases:
            self.spool.add_sent(Batch(batch.writer, batch.number, settlements + releases))
        # If it has, this gives the holds back.
        if releases:
            self.spool.add(releases)

    async def _spool_queued(self, queue: _Queue, sent: list[tuple[Entry, Answer]]) -> None:
        queued, queue.waiting = queue.waiting, []
        settlements: list[Entry] = [entry for entry, _ in queued if entry.kind == "settle"]
        for start in range(0, len(settlements), MAX_BATCH_ENTRIES):
            self.spool.add(settlements[start : start + MAX_BATCH_ENTRIES])
        _answer_none([answer for entry, answer in sent + queued if entry.kind != "settle"])
        self._needs_saving = True
        if self._saver is None or self._saver.done():
            self._saver = asyncio.create_task(self._save(), name="tokenweir-spool")
        await asyncio.wait([self._saver], timeout=_MAX_SPOOL_WAIT_SECONDS)
        _answer_none([answer for _, answer in sent + queued])

    async def _save(self) -> None:
        while self._needs_saving:
            self._needs_saving = False
            await self.spool.save()


def _answer_none(answers: list[Answer]) -> None:
    for answer in answers:
        if not answer.done():
            answer.set_result(None)
