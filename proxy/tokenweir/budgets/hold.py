"""The budget that is set aside for one call, and the renewal of its lease while the call runs."""

import asyncio
from collections.abc import Callable, Iterable

from tokenweir.budgets.amounts import estimate_counts, remaining_in, settlement_for
from tokenweir.budgets.demand import Admission, Charge, Remaining
from tokenweir.store.connection import Answer, StoreConnection
from tokenweir.store.entries import Renewal, Reservation, Settlement, amount_of

_FIRST_ESTIMATE_SECONDS = 2.5  # a typical call's charge covers this much of a stream
_RENEWALS_PER_TURN = 20  # an estimate counts text, and calls should not wait for many


class Hold:
    """Budget that is set aside for one call on one target. Whoever reserves it must close it."""

    def __init__(
        self,
        admission: Admission,
        reservation: Reservation,
        opened_at: float,
        settle: Callable[[Settlement], Answer],
    ) -> None:
        self.admission = admission
        self.reservation = reservation
        self.remaining = admission.remaining  # before the call; after it, once the hold is closed
        self.settlement: Settlement | None = None  # what the ledger was told, once it is closing
        # What the call will have cost so many seconds from now, if known: its charge, should the proxy die.
        self.estimate: Callable[[float], Charge | None] | None = None
        self.opened_at = opened_at
        self.estimate_at = opened_at + _FIRST_ESTIMATE_SECONDS
        self._settle = settle
        self._charge: Charge | None = None
        self._answer: Answer | None = None

    def charge(self, charge: Charge) -> None:
        """Sets what the call pays when the hold is closed. Without this it pays nothing."""
        self._charge = charge

    async def close(self) -> None:
        """Swaps the hold for its charge, once. That completes even if this is cancelled."""
        outcome = await self.begin_closing()
        self.remaining = remaining_in(self.reservation.accounts, outcome.balances) if outcome else Remaining()

    def begin_closing(self) -> Answer:
        """Queues the settlement, so that it reaches the store before whatever is queued next."""
        if self._answer is None:
            self.estimate = None  # it refers to the call, which refers to this
            self.settlement = settlement_for(self.reservation, self._charge)
            self._answer = self._settle(self.settlement)
        return self._answer


async def renew_holds(store: StoreConnection, holds: Iterable[Hold], renews_all: bool) -> None:
    """Renews each lease once a third of it has passed, and sooner while a young call's estimate grows."""
    now, timing = store.clock(), store.timing
    interval_seconds, lease_until = timing.lease_seconds / 3, now + timing.lease_seconds
    due = [
        hold
        for hold in holds
        if renews_all
        or lease_until - hold.reservation.lease_until >= interval_seconds
        or (hold.estimate and now >= hold.estimate_at)
    ]
    for count, hold in enumerate(due, start=1):
        if hold.settlement is None:
            call = hold.reservation
            renewal = Renewal(call.tenant, call.hold_id, lease_until)
            if hold.estimate and (renews_all or now >= hold.estimate_at):
                next_seconds = min(interval_seconds, 2 * max(_FIRST_ESTIMATE_SECONDS, now - hold.opened_at))
                hold.estimate_at = now + next_seconds
                if charge := hold.estimate(next_seconds + timing.maintenance_interval_seconds):
                    renewal.counts = estimate_counts(charge)
                    renewal.estimates = tuple(amount_of(renewal.counts, each.unit) for each in call.accounts)
            call.lease_until = lease_until
            store.submit(renewal)
        if count % _RENEWALS_PER_TURN == 0:
            await asyncio.sleep(0)
