"""Delivers one webhook's warnings from the store's outbox, and tries again those that fail."""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import Iterator

from tokenweir.errors import Refusal
from tokenweir.notify.sending import TIMEOUT_SECONDS, Failure, send
from tokenweir.notify.thresholds import Subscription
from tokenweir.samples import Sample
from tokenweir.store.connection import StoreConnection
from tokenweir.store.outbox import Delivery

log = logging.getLogger(__name__)

MAX_ATTEMPTS = 100  # with the pauses below, about a day
_LONGEST_PAUSE_SECONDS = 900
_LEASE_SECONDS = TIMEOUT_SECONDS + 5  # after which another replica takes over from one that died


class Sender:
    """Works through one webhook's deliveries, one at a time. Each process has one for each webhook."""

    def __init__(self, subscription: Subscription, store: StoreConnection) -> None:
        self.subscription = subscription
        self._store = store
        self._woken = asyncio.Event()
        self._is_stopping = False
        self._unfinished: Delivery | None = None  # done with, though the store has not heard so yet
        self._outcomes = Counter[str](delivered=0, failed=0, abandoned=0)
        self._waiting = 0

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        """Makes `run` return after the attempt under way, which would else be repeated by another replica."""
        self._is_stopping = True
        self.wake()

    async def run(self) -> None:
        while not self._is_stopping:
            self._woken.clear()
            with contextlib.suppress(Refusal):  # the store is down, and has logged so
                await self._deliver_due()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._woken.wait(), self._store.timing.maintenance_interval_seconds)

    def samples(self) -> Iterator[Sample]:
        webhook = ("webhook", self.subscription.name)
        for outcome, count in self._outcomes.items():
            text = "Attempts to deliver a budget's warning, by how they ended."
            yield Sample("webhook_attempts", text, count, labels=(webhook, ("outcome", outcome)))
        yield Sample(
            "warnings_waiting", "Warnings that are not delivered yet.", self._waiting, "max", (webhook,)
        )

    async def _deliver_due(self) -> None:
        await self._finish()
        while not self._is_stopping and (delivery := await self._claim()):
            if failure := await send(self.subscription.webhook, delivery.id, delivery.body):
                await self._give_back(delivery, failure)
            else:
                self._outcomes["delivered"] += 1
                self._unfinished = delivery
            await self._finish()

    async def _claim(self) -> Delivery | None:
        webhook, now = self.subscription.id, self._store.clock()
        self._waiting = await self._store.query(lambda ledger: ledger.outbox.waiting(webhook))
        if not self._waiting:
            return None
        return await self._store.query(
            lambda ledger: ledger.outbox.claim(webhook, now, self._store.clock() + _LEASE_SECONDS)
        )

    async def _give_back(self, delivery: Delivery, failure: Failure) -> None:
        what = f"Warning {delivery.id} did not reach {self.subscription.name}: {failure.cause}."
        if delivery.attempts >= MAX_ATTEMPTS:
            log.error("%s It is given up after %d attempts.", what, delivery.attempts)
            self._outcomes["abandoned"] += 1
            self._unfinished = delivery
            return
        pause = min(max(2 ** (delivery.attempts - 1), failure.retry_after_seconds), _LONGEST_PAUSE_SECONDS)
        due_at = self._store.clock() + pause
        await self._store.query(lambda ledger: ledger.outbox.postpone(delivery, due_at))
        log.warning("%s The next attempt is in %d s.", what, pause)
        self._outcomes["failed"] += 1

    async def _finish(self) -> None:
        if delivery := self._unfinished:
            await self._store.query(lambda ledger: ledger.outbox.finish(delivery))
            self._unfinished = None
