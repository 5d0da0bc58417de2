"""The background work: watching the store, replaying the spool, renewing leases, and following moves."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Iterator

from tokenweir.budgets.accounts import Accounts
from tokenweir.budgets.admission import AdmissionControl
from tokenweir.budgets.lapses import Lapses
from tokenweir.config import Config
from tokenweir.errors import ConfigError, Refusal
from tokenweir.store.connection import StoreConnection
from tokenweir.store.keys import KeyStore
from tokenweir.store.ledger import ShardDown, StoreError
from tokenweir.store.timing import within

log = logging.getLogger(__name__)

# Spooled charges should count before new calls are admitted, but a long spool must not prolong an outage.
_REPLAY_SECONDS = 2
_KEYS_DEADLINES = 4


class Maintenance:
    """The two background loops of a proxy's budgets: one watches the store, the other tidies it."""

    def __init__(
        self,
        store: StoreConnection,
        accounts: Accounts,
        admission: AdmissionControl,
        keys: KeyStore,
        lapses: Lapses,
    ) -> None:
        self._store = store
        self._accounts = accounts
        self._admission = admission
        self._keys = keys
        self._lapses = lapses
        self._adopted: Config | None = None
        self._has_warned = False
        self._up_since = 0.0
        self._is_stopping = False
        self._wakers: list[asyncio.Event] = []
        self._tasks: list[asyncio.Task[None]] = []

    async def start(self) -> None:
        await self._store.spool.warn_of_others()
        try:
            await self._reach_store()
        except StoreError as error:
            self._store.mark_down(error)
            await self._store.spool.recount()
        # Apart, so that a slow chore delays neither leases nor the news that the store is down.
        for chore in (self._watch, self._tidy):
            self._wakers.append(waker := asyncio.Event())
            self._tasks.append(asyncio.create_task(self._repeat(chore, waker), name="tokenweir-maintenance"))

    def run_now(self) -> None:
        for waker in self._wakers:
            waker.set()

    async def stop(self) -> None:
        self._is_stopping = True
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks)
        self._admission.resume_teams()

    async def _repeat(self, chore: Callable[[], Awaitable[None]], waker: asyncio.Event) -> None:
        while not self._is_stopping:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._store.timing.maintenance_interval_seconds):
                    await waker.wait()
            waker.clear()
            # Were this loop to end, a store that went down would never be tried again.
            (failure,) = await asyncio.gather(chore(), return_exceptions=True)
            if failure is not None:
                log.error("The maintenance of the store failed.", exc_info=failure)

    async def _watch(self) -> None:
        try:
            await self._reach_store()
        except (StoreError, ConfigError) as error:
            self._store.mark_down(error)
            self._admission.resume_teams()
            await self._store.spool.save()
            await self._store.spool.recount()

    async def _reach_store(self) -> None:
        store = self._store
        ledger, timing, was_up = store.ledger, store.timing, store.is_up
        deadline_seconds = timing.store_deadline_seconds if was_up else timing.reconnect_deadline_seconds
        await store.check_shards()
        with self._on_some_shards():
            keys_version = await within(deadline_seconds, ledger.check())
            await within(deadline_seconds * _KEYS_DEADLINES, self._keys.refresh(keys_version))
            if not self._has_warned:
                for warning in await within(deadline_seconds, ledger.warnings()):
                    log.warning("%s", warning)
                self._has_warned = True
        with self._on_some_shards():
            await store.spool.replay(ledger, store.clock, timing.store_deadline_seconds, _REPLAY_SECONDS)
        with self._on_some_shards():
            while (config := self._accounts.config) is not self._adopted:
                await within(timing.report_deadline_seconds, ledger.adopt(self._accounts, store.clock()))
                self._adopted = config
        self._admission.resume_teams()
        if not was_up:
            if ledger.shards is None:  # a store can answer and still refuse writes: full, read-only or locked
                await store.probe()
            store.mark_up()
            self._up_since = time.monotonic()
        await self._admission.renew_leases(renews_all=store.resume_shards() or not was_up)
        if store.is_up and time.monotonic() - self._up_since >= timing.outage_grace_seconds:
            ledger.charges_lapses = True

    @contextlib.contextmanager
    def _on_some_shards(self) -> Iterator[None]:
        """On a cluster, a step that fails is left for the next round, and the shards that answer go on."""
        try:
            yield
        except ShardDown:
            pass
        except StoreError as error:
            if self._store.ledger.shards is None:
                raise
            log.warning("A request to the store at %s failed: %s", self._store.ledger.location, error)

    async def _tidy(self) -> None:
        for chore in (self._maintain_ledger, self._lapses.report, self._keys.save_uses):
            with contextlib.suppress(Refusal):  # already logged, and tried again in a moment
                await chore()

    async def _maintain_ledger(self) -> None:
        await self._store.query(lambda ledger: ledger.maintain(self._accounts, self._store.clock()))
