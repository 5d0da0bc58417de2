"""Polls the open batches, and charges each one once it has ended, whether or not its caller comes back."""

import asyncio
import contextlib
import logging
import secrets
from collections import Counter
from typing import TYPE_CHECKING

from multidict import CIMultiDict, CIMultiDictProxy

from tokenweir.apis.batches import BATCH_APIS
from tokenweir.apis.batches.base import Status
from tokenweir.budgets.long_holds import LongHold, ModelCharge
from tokenweir.errors import Code, Refusal
from tokenweir.runtime.tasks import Tasks
from tokenweir.samples import Sample
from tokenweir.server.batches.partial_lines import PartialLines
from tokenweir.server.batches.records import BatchRecords, OpenBatch, Owned, Scope
from tokenweir.server.batches.replies import ReplyReader, chunks_of, open_download
from tokenweir.server.batches.tally import ModelTotal, ResultLines, Tally
from tokenweir.store.entries import Settlement
from tokenweir.telemetry.record import CallRecord
from tokenweir.upstreams.client import UpstreamClient
from tokenweir.upstreams.hosts import UpstreamRequest

if TYPE_CHECKING:
    from tokenweir.server.gateway import Gateway

log = logging.getLogger(__name__)

_TICK_SECONDS = 1
_MOST_CHECKS = 8  # at once, in one process
_LEASE_SECONDS = 10  # after which another replica takes over a check that has died
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 2, 300  # between two checks of a batch
_PAUSE_SHARE_OF_AGE = 0.1
_PATIENCE_SECONDS = 7 * 86_400  # past its hold, until a batch whose results cannot be had is estimated
_HEADERS = {"anthropic": {"anthropic-version": "2023-06-01"}}


class Batches:
    """One process's part in charging batches. Any process may charge any batch; the ledger lets only one."""

    def __init__(self, gateway: "Gateway") -> None:
        self.records = BatchRecords(gateway.budgets.store)
        self.partial_lines = PartialLines()
        self._gateway = gateway
        self._tasks = Tasks()
        self._checks: dict[str, asyncio.Task[bool]] = {}
        self._outcomes = Counter[tuple[str, str]]()
        self._open_batches = 0

    def start(self) -> None:
        self._tasks.spawn(self._keep_polling())

    async def close(self) -> None:
        await self._tasks.finish(0)

    def samples(self) -> list[Sample]:
        checks = [
            Sample(
                "batch_checks",
                "The proxy's own checks of open batches.",
                count,
                labels=(("upstream", upstream), ("outcome", outcome)),
            )
            for (upstream, outcome), count in self._outcomes.items()
        ]
        return [
            Sample("open_batches", "Batches that are still to be charged.", self._open_batches, "max"),
            *checks,
        ]

    async def add(self, batch: OpenBatch) -> None:
        await self.records.put_open(batch, self._next_check_at(batch))

    async def note_files(self, scope: Scope, upstream: str, status: Status) -> None:
        """Gives the files that a batch has made to the batch's team."""
        for file_id in status.file_ids:
            is_results = status.has_ended and file_id == status.results_id
            owned = Owned(upstream, results_of=status.batch_id if is_results else "")
            await self.records.put_owned(scope._replace(kind="file"), file_id, owned)

    def check(self, batch: OpenBatch, status: Status | None = None) -> asyncio.Task[bool]:
        """Charges the batch if it has ended, in a task that says whether it has been charged by then."""
        earlier = self._checks.get(batch.key)
        task = self._checks[batch.key] = self._tasks.spawn(self._check_after(earlier, batch, status))
        return task

    def is_fetching(self, batch: OpenBatch) -> bool:
        """Whether this process is asking the upstream about the batch just now."""
        client = self._gateway.setup.clients.get(batch.upstream)
        return batch.key in self._checks and client is not None and client.settings.holds_credential

    def tally(self, batch: OpenBatch) -> Tally:
        return Tally(batch, self._gateway.setup.planner.catalog)

    def charge(self, tally: Tally) -> asyncio.Task[None]:
        """Swaps the batch's hold for its charge, in a task that a caller's hanging up does not stop."""
        return self._tasks.spawn(self._charge(tally.batch, tally.totals()))

    def _clock(self) -> float:
        return self._gateway.budgets.store.clock()

    async def _keep_polling(self) -> None:
        while True:
            with contextlib.suppress(Refusal):  # the store is down
                self._open_batches = await self.records.count_open()
                while self._open_batches and await self._check_due():
                    await asyncio.wait(
                        self._checks.values(), timeout=_TICK_SECONDS, return_when=asyncio.FIRST_COMPLETED
                    )
            self.partial_lines.forget_oldest()
            await asyncio.sleep(_TICK_SECONDS)

    async def _check_due(self) -> bool:
        """Starts on the batches that are due, as far as there is room. Returns whether there were any."""
        room = _MOST_CHECKS - len(self._checks)
        due = await self.records.claim_due(self._clock() + _LEASE_SECONDS, room) if room > 0 else []
        for batch in due:
            self.check(batch)
        return bool(due)

    async def _check_after(
        self, earlier: asyncio.Task[bool] | None, batch: OpenBatch, status: Status | None
    ) -> bool:
        """A check that is under way may have seen the batch just before it ended, so another follows it."""
        try:
            return (earlier is not None and await earlier) or await self._check(batch, status)
        finally:
            if self._checks.get(batch.key) is asyncio.current_task():
                del self._checks[batch.key]

    async def _check(self, batch: OpenBatch, status: Status | None) -> bool:
        reader = ReplyReader(self._gateway, object(), batch.submitter.team)
        renewing = self._tasks.spawn(self._keep_lease(batch))
        is_overdue = self._clock() > batch.held_until + _PATIENCE_SECONDS
        try:
            tally = await self._read_bill(reader, batch, status)
            outcome = "running" if tally is None else "ended"
        except Refusal as failure:
            tally, outcome = None, "failed"
            log.warning(
                "Batch '%s' of team '%s' could not be checked. %s", batch.batch_id, reader.team, failure
            )
        finally:
            renewing.cancel()
            self._gateway.reply_memory.release(reader.holder, reader.team)
        self._outcomes[batch.upstream, outcome] += 1
        if tally is None and is_overdue:
            tally = self.tally(batch)
            tally.add_estimate()
        if tally is None:
            await self.records.postpone(batch, self._next_check_at(batch))
            return False
        await self._charge(batch, tally.totals())
        return True

    async def _keep_lease(self, batch: OpenBatch) -> None:
        while True:
            await asyncio.sleep(_LEASE_SECONDS / 2)
            await self.records.postpone(batch, self._clock() + _LEASE_SECONDS)

    def _next_check_at(self, batch: OpenBatch) -> float:
        now = self._clock()
        pause_seconds = (now - batch.submitted_at) * _PAUSE_SHARE_OF_AGE
        return now + min(max(pause_seconds, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)

    async def _read_bill(self, reader: ReplyReader, batch: OpenBatch, status: Status | None) -> Tally | None:
        """None while the batch runs. Raises Refusal if its status or its results cannot be had."""
        client = self._gateway.setup.clients.get(batch.upstream)
        if client is None:
            raise Refusal(Code.UPSTREAM_UNREACHABLE, f"Upstream '{batch.upstream}' is no longer configured.")
        can_ask = client.settings.holds_credential  # else the results must pass through with the caller's key
        if status is None and can_ask:
            status = await self._fetch_status(reader, client, batch)
        if status is None or not status.has_ended or (status.results_id and not can_ask):
            return None
        await self.note_files(Scope(reader.team, batch.vendor, "batch"), batch.upstream, status)
        tally = self.tally(batch)
        await tally.add_all(status.inline_results)
        if status.results_id:
            await self._fetch_results(reader, client, status, tally)
        if not tally.items:
            tally.add_from_status(status)
        return tally

    async def _fetch_status(self, reader: ReplyReader, client: UpstreamClient, batch: OpenBatch) -> Status:
        api = BATCH_APIS[batch.vendor]
        reply = await reader.fetch(
            client, own_request(batch, api.object_path(batch.root, "batch", batch.batch_id))
        )
        if not reply.is_ok:
            raise _unexpected(batch, "status", reply.status)
        return (await reader.parse(api.read_status_body, reply.body))[0]

    async def _fetch_results(
        self, reader: ReplyReader, client: UpstreamClient, status: Status, tally: Tally
    ) -> None:
        batch = tally.batch
        request = own_request(batch, BATCH_APIS[batch.vendor].download_path(batch.root, status.results_id))
        with contextlib.closing(await open_download(client, request)) as reply:
            if reply.status == 200:
                lines = ResultLines(reader, tally)
                async for chunk in chunks_of(reply):
                    await lines.feed(chunk)
                await lines.end()
            elif status.succeeded_items != 0 and not (reply.status in (404, 410) and status.totals):
                raise _unexpected(batch, "results", reply.status)

    async def _charge(self, batch: OpenBatch, totals: list[ModelTotal]) -> None:
        charges = [ModelCharge(total.model.ledger_name, batch.upstream, total.charge) for total in totals]
        settlements = await self._gateway.budgets.long_holds.settle(LongHold.from_text(batch.hold), charges)
        if settlements is not None:
            charged = [each for each in settlements if each.counts]  # the others release the hold
            for total, settlement in zip(totals, charged, strict=True):
                self._gateway.records.add(self._record_of(batch, total, settlement))
        await self.records.remove_open(batch)

    def _record_of(self, batch: OpenBatch, total: ModelTotal, settlement: Settlement) -> CallRecord:
        submitter = batch.submitter
        return CallRecord(
            secrets.token_hex(16),
            batch.submitted_at,
            submitter.route,
            outcome="ok",
            team=submitter.team,
            key_name=submitter.key_name,
            organization=submitter.organization,
            user=submitter.user,
            session=submitter.session,
            tags=submitter.tags,
            model=total.model.name,
            model_label=total.model.label,
            upstream=batch.upstream,
            spend=total.spend,
            settlements=(settlement,),
            duration_seconds=self._clock() - batch.submitted_at,
            batch_id=batch.batch_id or None,
            batch_items=total.charge.requests,
        )


def own_request(batch: OpenBatch, path_and_query: str, method: str = "GET") -> UpstreamRequest:
    """A request of the proxy's own about a batch."""
    path, _, query = path_and_query.partition("?")
    headers = CIMultiDictProxy(CIMultiDict(_HEADERS.get(batch.vendor, {})))
    return UpstreamRequest(method, path, None, headers, query or batch.query)


def _unexpected(batch: OpenBatch, what: str, status: int) -> Refusal:
    message = f"Upstream '{batch.upstream}' answered a request for its {what} with {status}."
    return Refusal(Code.UPSTREAM_UNREACHABLE, message)
