"""Admits a call by reserving a hold for it, which is later charged and closed."""

import asyncio
import functools
import itertools
import secrets
from collections.abc import Callable

from tokenweir.budgets.accounts import Accounts, TeamAccounts, members_of
from tokenweir.budgets.amounts import (
    counts_of,
    remaining_in,
    request_count_for,
    reservation_for,
    row_of,
    settlement_for,
)
from tokenweir.budgets.demand import Admission, Caller, Charge, Demand, Remaining
from tokenweir.budgets.messages import (
    not_named,
    not_priced,
    refusal_for,
    status_in_the_way,
    still_moving,
    team_removed,
)
from tokenweir.budgets.status import BudgetStatus, Watcher, status_of
from tokenweir.budgets.wait_queues import Place, WaitQueues
from tokenweir.errors import Code, Refusal
from tokenweir.store.connection import Answer, StoreConnection, store_unavailable
from tokenweir.store.entries import (
    EXHAUSTED,
    UNMETERED_COUNTS,
    Account,
    Balance,
    Outcome,
    Renewal,
    Reservation,
    Settlement,
    Verdict,
)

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
        self.watcher: Watcher | None = None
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

    async def reserve(
        self,
        demand: Demand,
        replacing: Hold | None = None,
        *,
        within: Hold | None = None,
        may_wait: bool = True,
    ) -> Hold:
        """Takes a hold, after waiting if only other holds are in the way. Raises Refusal. Safe to cancel.

        A call that moves to another target closes its hold by `replacing` it. The new hold takes the old
        one's place ahead of any waiting call, and does not count as another request. Nor does one that is
        `within` the hold of an open connection, which also has the place among the concurrent calls.
        """
        if replacing:
            replacing.begin_closing()
        if self._moving and (moved := self._moving.get(demand.caller.team)):
            await self._wait_for_move(demand.caller.team, moved)
        prepare = functools.partial(self._prepare, demand, replacing is None, within is not None)
        team, reservation = prepare()
        must_queue = reservation.mode == "enforce" and replacing is None and may_wait
        queued_at = self._queues.first_with_queue(reservation.accounts) if must_queue else None
        if queued_at is not None:
            reservation.mode = (
                "preview"  # it may not overtake, but should hear at once if waiting is pointless
            )
        outcome = await self._submit(reservation)
        if outcome is not None and reservation.mode != "observe":
            if queued_at is not None and outcome.verdict in (Verdict.OK, Verdict.HARD_BUSY):
                outcome.verdict, outcome.account_index = Verdict.HARD_BUSY, queued_at
            if outcome.verdict is Verdict.HARD_BUSY and may_wait:
                return await self._wait(demand, prepare, team, reservation, outcome)
        return self._open(self._admit(demand, team, reservation, outcome), reservation, outcome)

    async def preview(self, demand: Demand, within: Hold | None = None) -> Admission:
        """Answers as `reserve` would if no other call ended meanwhile, and changes nothing."""
        team, reservation = self._prepare(demand, True, within is not None)
        reservation.mode = "preview"
        return self._admit(demand, team, reservation, await self._store.submit(reservation))

    def charge_without_hold(self, caller: Caller, model: str, upstream: str, charge: Charge) -> Settlement:
        """Charges what has been spent already, whatever the budgets have left."""
        team = self._accounts.of_team(caller.team, self._store.clock())
        row, accounts = row_of(team.name, caller, model, upstream), team.of_call(caller, model)
        settlement = Settlement(team.tenant, team.name, "", accounts, team.day, row, counts_of(charge))
        self._submit_settlement(settlement)
        return settlement

    def count_unmetered(self, caller: Caller, model: str, upstream: str) -> Settlement:
        """Adds a request whose cost the proxy cannot know to the daily totals."""
        team = self._accounts.of_team(caller.team, self._store.clock())
        row = row_of(team.name, caller, model, upstream)
        settlement = Settlement(team.tenant, team.name, "", (), team.day, row, UNMETERED_COUNTS)
        self._store.submit(settlement)
        return settlement

    def tell_watcher(
        self,
        team_name: str,
        accounts: tuple[Account, ...],
        balances: list[Balance],
        exhausted: BudgetStatus | None = None,
    ) -> None:
        """Accounts of a period that has ended, or of a budget that has been removed, are left out."""
        if self.watcher is None:
            return
        groups = self._accounts.of_team(team_name, self._store.clock()).group_of_book
        statuses = [
            status_of(group, budget, account.member, balance)
            for account, balance in zip(accounts, balances, strict=True)
            if (group := groups.get(account.book))
            for budget in group.budgets_of(account.member)
        ]
        self.watcher(statuses, exhausted)

    def team_of(self, caller: Caller) -> TeamAccounts:
        """The caller's accounts at present. Raises Refusal if its team has been removed."""
        configured = self._accounts.config.teams
        if configured and caller.team not in configured:  # it would get the defaults, and no budget
            raise team_removed()
        return self._accounts.of_team(caller.team, self._store.clock())

    def refuses_without_store(self) -> bool:
        return self._accounts.config.store.on_failure == "refuse"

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

    def _prepare(
        self, demand: Demand, is_new_request: bool, is_within: bool
    ) -> tuple[TeamAccounts, Reservation]:
        team = self.team_of(demand.caller)
        refusal = refusal_by_settings(team, demand.caller, demand.model, demand.highest_rates is not None)
        if refusal and team.settings.mode == "enforce":
            raise refusal
        lease_until = self._store.clock() + self._store.timing.lease_seconds
        reservation = reservation_for(team, demand, f"{self._holder}-{next(self._serials)}", lease_until)
        if is_within or not is_new_request:
            reservation.requests_per_minute = 0
        if is_within:
            reservation.accounts = reservation.accounts[len(team.concurrency) :]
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
        self,
        demand: Demand,
        prepare: Callable[[], tuple[TeamAccounts, Reservation]],
        team: TeamAccounts,
        reservation: Reservation,
        busy: Outcome,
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
                team, reservation = prepare()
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
        answer = self._submit_settlement(settlement)
        self._queues.wake(settlement.accounts)  # whoever wakes is queued behind this settlement
        return answer

    def _submit_settlement(self, settlement: Settlement) -> Answer:
        answer = self._store.submit(settlement)
        if self.watcher and settlement.counts and settlement.accounts:
            answer.add_done_callback(functools.partial(self._tell_of_charge, settlement))
        return answer

    def _tell_of_charge(self, settlement: Settlement, answer: Answer) -> None:
        if not answer.cancelled() and (outcome := answer.result()):
            self.tell_watcher(settlement.team, settlement.accounts, outcome.balances)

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
            if self.refuses_without_store():
                raise store_unavailable()
        elif outcome.verdict is not Verdict.OK:
            if outcome.verdict in EXHAUSTED and reservation.mode == "enforce":
                exhausted = None if outcome.long_held else status_in_the_way(team, reservation, outcome)
                self.tell_watcher(team.name, reservation.accounts, outcome.balances, exhausted)
            raise refusal_for(team, reservation, outcome)

    def _would(
        self, demand: Demand, team: TeamAccounts, reservation: Reservation, outcome: Outcome | None
    ) -> str | None:
        if refusal := refusal_by_settings(
            team, demand.caller, demand.model, demand.highest_rates is not None
        ):
            return refusal.code.value
        if outcome is None:
            return Code.STORE_UNAVAILABLE.value if self.refuses_without_store() else None
        if outcome.verdict is not Verdict.OK:
            return refusal_for(team, reservation, outcome).code.value
        return "lower_output_cap" if outcome.cap < reservation.wanted_cap else None


def refusal_by_settings(team: TeamAccounts, caller: Caller, model: str, is_priced: bool) -> Refusal | None:
    """Why the team's budgets cannot take a call, however much they have left."""
    if team.needs_price and not is_priced:
        return not_priced(team, model)
    for group, budget in team.needs_names:
        if budget.each and not members_of(caller, model)[budget.each]:
            return not_named(group, budget)
    return None


def _remaining(reservation: Reservation, outcome: Outcome | None) -> Remaining:
    return remaining_in(reservation.accounts, outcome.balances) if outcome else Remaining()
