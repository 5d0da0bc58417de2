"""Watches balances, and puts a warning in the store's outbox for each threshold that one reaches.

A call only compares figures in memory. Whatever is past a threshold is offered to the store again and again,
by every replica and after every restart, and the store queues each id once. So no crash loses a warning.
"""

import asyncio
import contextlib
import math
from collections.abc import Iterator, Sequence

from tokenweir.budgets.accounts import SESSION_IDLE_SECONDS
from tokenweir.budgets.service import Budgets
from tokenweir.budgets.status import BudgetStatus
from tokenweir.config import Config
from tokenweir.errors import Refusal
from tokenweir.notify.bodies import body_for
from tokenweir.notify.sender import Sender
from tokenweir.notify.thresholds import Crossing, Subscription, subscriptions_in
from tokenweir.runtime.tasks import Tasks
from tokenweir.samples import Sample
from tokenweir.store.outbox import Delivery

SWEEP_SECONDS = 30
_MAX_UNSAVED = 10_000
_MAX_REMEMBERED = 100_000
_REMEMBER_SECONDS = 3600  # an id is then offered again, which prolongs it in the store for a live session
_SESSION_SECONDS = SESSION_IDLE_SECONDS + _REMEMBER_SECONDS
_FOR_EVER_SECONDS = 100 * 365 * 86_400
_CLOSE_SECONDS = 3


class Notifier:
    """The warnings of one process, from start-up to shutdown."""

    def __init__(self, budgets: Budgets) -> None:
        self._budgets = budgets
        self._store = budgets.store
        self._subscriptions: list[Subscription] = []
        self._senders: dict[str, Sender] = {}
        self._unsaved: dict[str, Delivery] = {}
        self._saved_ids: set[str] = set()
        self._forgot_at = self._store.clock()
        self._swept_at = -math.inf
        self._is_stopping = False
        self._woken = asyncio.Event()
        self._tasks = Tasks()
        self._tasks.spawn(self._run())

    def reconfigure(self, config: Config) -> None:
        self._subscriptions = subscriptions_in(config)
        by_id = {each.id: each for each in reversed(self._subscriptions)}
        for removed in self._senders.keys() - by_id.keys():
            self._senders.pop(removed).stop()
        for subscription in by_id.values():
            if subscription.id not in self._senders:
                self._senders[subscription.id] = Sender(subscription, self._store)
                self._tasks.spawn(self._senders[subscription.id].run())
            self._senders[subscription.id].subscription = subscription
        self._budgets.admission.watcher = self.watch if self._subscriptions else None
        self._swept_at = -math.inf  # a lower limit can put a budget past a threshold

    def watch(self, statuses: Sequence[BudgetStatus], exhausted: BudgetStatus | None = None) -> None:
        """Notes the thresholds that these budgets have reached. `exhausted` has just refused a call."""
        for subscription in self._subscriptions:
            for status in statuses:
                for crossing in subscription.crossings(status, is_refusing=False):
                    self._note(subscription, crossing)
            for crossing in subscription.crossings(exhausted, is_refusing=True) if exhausted else ():
                self._note(subscription, crossing)

    def samples(self) -> Iterator[Sample]:
        for sender in self._senders.values():
            yield from sender.samples()

    async def close(self) -> None:
        """Saves what is noted, and gives the attempts under way a moment to end."""
        self._is_stopping = True
        self._woken.set()
        for sender in self._senders.values():
            sender.stop()
        await self._tasks.finish(_CLOSE_SECONDS)

    def _note(self, subscription: Subscription, crossing: Crossing) -> None:
        delivery_id = subscription.delivery_id(crossing)
        if (
            delivery_id in self._saved_ids
            or delivery_id in self._unsaved
            or len(self._unsaved) >= _MAX_UNSAVED
        ):
            return
        now = self._store.clock()
        body = body_for(subscription.webhook, crossing, now)
        keep_seconds = _SESSION_SECONDS if crossing.status.budget.each == "session" else _FOR_EVER_SECONDS
        keep_until = crossing.status.keep_until or now + keep_seconds
        self._unsaved[delivery_id] = Delivery(delivery_id, subscription.id, body, keep_until)
        self._woken.set()

    async def _run(self) -> None:
        while not self._is_stopping:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._woken.wait(), self._store.timing.maintenance_interval_seconds)
            self._woken.clear()
            with contextlib.suppress(Refusal):  # the store is down, and has logged so
                await self._save()
                await self._sweep()

    async def _save(self) -> None:
        now = self._store.clock()
        if now - self._forgot_at >= _REMEMBER_SECONDS or len(self._saved_ids) >= _MAX_REMEMBERED:
            self._saved_ids, self._forgot_at = set(), now
        while deliveries := list(self._unsaved.values()):
            await self._add_to_outbox(deliveries)

    async def _add_to_outbox(self, deliveries: list[Delivery]) -> None:
        await self._store.query(lambda ledger: ledger.outbox.add(deliveries, self._store.clock()))
        for delivery in deliveries:
            del self._unsaved[delivery.id]
            self._saved_ids.add(delivery.id)
        for sender in self._senders.values():
            sender.wake()

    async def _sweep(self) -> None:
        """Finds spend that no call here has seen: a replayed spool's, a lapsed hold's, an older replica's."""
        now = self._store.clock()
        if self._subscriptions and not self._is_stopping and now - self._swept_at >= SWEEP_SECONDS:
            self.watch(await self._budgets.balances.budget_statuses())
            self._swept_at = now
