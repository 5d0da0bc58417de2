"""Admits a call by reserving a hold for it, which is later charged and closed."""

import asyncio
import itertools
import secrets
from collections.abc import Callable

from tokenweir.budgets.accounts import Accounts, TeamAccounts
from tokenweir.budgets.amounts import remaining_in, request_count_for, reservation_for, settlement_for
from tokenweir.budgets.demand import Admission, Charge, Demand, Remaining
from tokenweir.budgets.messages import not_priced, refusal_for, still_moving
from tokenweir.budgets.wait_queues import Place, WaitQueues
from tokenweir.errors import Code, Refusal
from tokenweir.store.connection import Answer, StoreConnection, store_unavailable
from tokenweir.store.entries import Outcome, Renewal, Reservation, Settlement, Verdict

_Settle = Callable[[Settlement], Answer]


class Hold:
    """Budget that is set aside for one call on one target. Whoever reserves it must close it."""

    def __init__(self, admission: Admission, reservation: Reservation, settle: _Settle) -> None:
        self.admission = admission
        self.remaining = admission.remaining  # before the call; after it, once the hold is closed
        self.settlement: Settlement | None = None  # what the ledger was told, once it is closing
        self._reservation = reservation
        self._settle = settle
        self._charge: Charge | None = None
        self._answer: Answer | None = None

    def charge(self, charge: Charge) -> None:
        """Sets what the call pays when the hold is closed. Without this it pays nothing."""
        self._charge = charge

    async def close(self) -> None:
        """Swaps the hold for its charge, once. That completes even if this is cancelled."""
        self.remaining = _remaining(self._reservation, await self.begin_closing())

    def begin_closing(self) -> Answer:
        """Queues the settlement, so that it reaches the store before whatever is queued next."""
        if self._answer is None:
            self.settlement = settlement_for(self._reservation, self._charge)
            self._answer = self._settle(self.settlement)
        return self._answer


class AdmissionControl:
    """Checks calls against budgets and rate limits, and keeps the holds of those in flight alive."""

    def __init__(self, store: StoreConnection, accounts: Accounts) -> None:
        self._store = store
        self._accounts = accounts
        self._queues = WaitQueues(store.timing.wait_poll_seconds)
        # Teams that changed organization, whose calls wait until their spend has followed them.
        self._moving: dict[str, asyncio.Event] = {}
        self._holder = secrets.token_hex(8)
        self._serials = itertools.count()
        self._in_flight: dict[str, Reservation] = {}

    @property
    def waiting_calls(self) -> int:
        return len(self._queues)

    async def reserve(self, demand: Demand, replacing: Hold | None = None) -> Hold:
        """Takes a hold, after waiting if only other holds are in the way. Raises Refusal. Safe to cancel.

        A call that moves to another target closes its hold by `replacing` it. The new hold takes the old
        one's place ahead of any waiting call, and does not count as another request.
        """
        if replacing:
            replacing.begin_closing()
        if self._moving and (moved := self._moving.get(demand.caller.team)):
            await self._wait_for_move(demand.caller.team, moved)
        team, reservation = self._prepare(demand, is_new_request=replacing is None)
        must_queue = reservation.mode == "enforce" and replacing is None
        queued_at = self._queues.first_with_queue(reservation.accounts) if must_queue else None
        if queued_at is not None:
            reservation.mode = (
                "preview"  # it may not overtake, but should hear at once if waiting is pointless
            )
        outcome = await self._submit(reservation)
        if outcome is not None and reservation.mode != "observe":
            if queued_at is not None and outcome.verdict in (Verdict.OK, Verdict.HARD_BUSY):
                outcome.verdict, outcome.account_index = Verdict.HARD_BUSY, queued_at
            if outcome.verdict is Verdict.HARD_BUSY:
                return await self._wait(demand, team, reservation, outcome)
        return self._open(self._admit(demand, team, reservation, outcome), reservation, outcome)

    async def preview(self, demand: Demand) -> Admission:
        """Answers as `reserve` would if no other call ended meanwhile, and changes nothing."""
        team, reservation = self._prepare(demand)
        reservation.mode = "preview"
        return self._admit(demand, team, reservation, await self._store.submit(reservation))

    async def count_request(self, team_name: str) -> None:
        """Takes one from the request rate alone, for a request that holds nothing. Raises Refusal."""
        team = self._accounts.of_team(team_name, self._store.clock())
        if team.settings.rate_limits.requests_per_minute is None:
            return
        reservation = request_count_for(team)
        outcome = await self._store.submit(reservation)
        if team.settings.mode == "enforce":
            self._refuse_unless_allowed(team, reservation, outcome)

    def renew_leases(self) -> None:
        lease_seconds = self._store.timing.lease_seconds
        lease_until = self._store.clock() + lease_seconds
        for reservation in self._in_flight.values():
            if lease_until - reservation.lease_until >= lease_seconds / 3:
                reservation.lease_until = lease_until
                self._store.submit(Renewal(reservation.tenant, reservation.hold_id, lease_until))

    def pause_team(self, team_name: str) -> None:
        """Makes a team's calls wait until `resume_teams`, while its spend moves to another tenant."""
        self._moving.setdefault(team_name, asyncio.Event())

    def resume_teams(self) -> None:
        for moved in self._moving.values():
            moved.set()
        self._moving.clear()

    def _prepare(self, demand: Demand, is_new_request: bool = True) -> tuple[TeamAccounts, Reservation]:
        now, configured = self._store.clock(), self._accounts.config.teams
        if configured and demand.caller.team not in configured:  # it would get the defaults, and no budget
            raise Refusal(Code.INVALID_KEY, "This key's team was removed while the call was on its way.")
        team = self._accounts.of_team(demand.caller.team, now)
        if team.needs_price and demand.highest_rates is None and team.settings.mode == "enforce":
            raise not_priced(team, demand.model)
        hold_id = f"{self._holder}-{next(self._serials)}"
        reservation = reservation_for(team, demand, hold_id, now + self._store.timing.lease_seconds)
        if not is_new_request:
            reservation.requests_per_minute = 0
        return team, reservation

    async def _wait_for_move(self, team_name: str, moved: asyncio.Event) -> None:
        if self._accounts.config.team(team_name).mode == "observe":
            return
        try:
            await asyncio.wait_for(moved.wait(), self._store.timing.store_deadline_seconds)
        except TimeoutError:
            raise still_moving(team_name) from None

    async def _submit(self, reservation: Reservation) -> Outcome | None:
        try:
            return await self._store.submit(reservation)
        except asyncio.CancelledError:
            # Entries are applied in order, so this undoes the hold if there is to be one.
            self._store.submit(settlement_for(reservation, None))
            raise

    async def _wait(
        self, demand: Demand, team: TeamAccounts, reservation: Reservation, busy: Outcome
    ) -> Hold:
        loop = asyncio.get_running_loop()
        started_at = loop.time()
        deadline = started_at + team.settings.budget_wait_seconds
        place = Place()
        outcome: Outcome | None = busy
        try:
            while (
                outcome is not None and outcome.verdict is Verdict.HARD_BUSY and reservation.mode != "observe"
            ):
                self._queues.join(place, reservation.accounts[outcome.account_index])
                if not await self._queues.wait_for_turn(place, deadline):
                    break
                # The period or the configuration may have changed.
                team, reservation = self._prepare(
                    demand, is_new_request=bool(reservation.requests_per_minute)
                )
                outcome = await self._submit(reservation)
        finally:
            self._queues.leave(place)
        admission = self._admit(demand, team, reservation, outcome)
        return self._open(admission._replace(waited_seconds=loop.time() - started_at), reservation, outcome)

    def _open(self, admission: Admission, reservation: Reservation, outcome: Outcome | None) -> Hold:
        if outcome is None or outcome.verdict is not Verdict.OK:
            reservation.tokens_per_minute = 0  # it took nothing from the rate, so there is nothing to correct
        self._in_flight[reservation.hold_id] = reservation
        return Hold(admission, reservation, self._settle)

    def _settle(self, settlement: Settlement) -> Answer:
        del self._in_flight[settlement.hold_id]
        answer = self._store.submit(settlement)
        self._queues.wake(settlement.accounts)  # whoever wakes is queued behind this settlement
        return answer

    def _admit(
        self, demand: Demand, team: TeamAccounts, reservation: Reservation, outcome: Outcome | None
    ) -> Admission:
        """Turns the ledger's answer into the call's terms, or raises its refusal."""
        cap, remaining = demand.cap, _remaining(reservation, outcome)
        if team.settings.mode == "observe":
            return Admission(cap, remaining, self._would(demand, team, reservation, outcome))
        self._refuse_unless_allowed(team, reservation, outcome)
        return Admission(cap.lowered_to(outcome.cap) if outcome else cap, remaining)

    def _refuse_unless_allowed(
        self, team: TeamAccounts, reservation: Reservation, outcome: Outcome | None
    ) -> None:
        if outcome is None:
            if self._refuses_without_store():
                raise store_unavailable()
        elif outcome.verdict is not Verdict.OK:
            raise refusal_for(team, reservation, outcome)

    def _would(
        self, demand: Demand, team: TeamAccounts, reservation: Reservation, outcome: Outcome | None
    ) -> str | None:
        if team.needs_price and demand.highest_rates is None:
            return Code.MODEL_NOT_PRICED.value
        if outcome is None:
            return Code.STORE_UNAVAILABLE.value if self._refuses_without_store() else None
        if outcome.verdict is not Verdict.OK:
            return refusal_for(team, reservation, outcome).code.value
        return "lower_output_cap" if outcome.cap < reservation.wanted_cap else None

    def _refuses_without_store(self) -> bool:
        return self._accounts.config.store.on_failure == "refuse"


def _remaining(reservation: Reservation, outcome: Outcome | None) -> Remaining:
    return remaining_in(reservation.accounts, outcome.balances) if outcome else Remaining()
