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
from tokenweir.budgets.hold import Hold, renew_holds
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
    LedgerOutcome,
    Reservation,
    Settlement,
    Verdict,
)

_Prepare = Callable[[], tuple[TeamAccounts, Reservation]]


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
        self._in_flight: dict[str, Hold] = {}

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
        is_last_resort: bool = True,
    ) -> Hold:
        """Takes a hold, after waiting if only other holds are in the way. Raises Refusal. Safe to cancel.

        A call that moves to another target closes its hold by `replacing` it. The new hold takes the old
        one's place ahead of any waiting call, and does not count as another request. Nor does one that is
        `within` the hold of an open connection, which also has the place among the concurrent calls.
        The watcher hears of `budget_exhausted` only from a call's last resort.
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
            reservation.mode = "preview"  # it must queue, but should hear at once if that is pointless
        outcome, waited_seconds = await self._submit(reservation), 0.0
        if outcome is not None and reservation.mode != "observe":
            if queued_at is not None and outcome.verdict in (Verdict.OK, Verdict.HARD_BUSY):
                outcome.verdict, outcome.account_index = Verdict.HARD_BUSY, queued_at
            if outcome.verdict is Verdict.HARD_BUSY and may_wait:
                team, reservation, outcome, waited_seconds = await self._wait(
                    prepare, team, reservation, outcome
                )
            if outcome and outcome.verdict in EXHAUSTED and is_last_resort:
                exhausted = None if outcome.long_held else status_in_the_way(team, reservation, outcome)
                self.tell_watcher(team.name, reservation.accounts, outcome.balances, exhausted)
        admission = self._admit(demand, team, reservation, outcome, waited_seconds)
        if outcome is None or outcome.verdict is not Verdict.OK:
            reservation.tokens_per_minute = 0  # it took nothing from the rate, so there is nothing to correct
        hold = self._in_flight[reservation.hold_id] = Hold(
            admission, reservation, self._store.clock(), self._settle
        )
        return hold

    async def preview(self, demand: Demand, within: Hold | None = None) -> Admission:
        """Answers as `reserve` would if no other call ended meanwhile, and changes nothing."""
        team, reservation = self._prepare(demand, True, within is not None)
        reservation.mode = "preview"
        return self._admit(demand, team, reservation, await self._store.submit(reservation))

    def charge_without_hold(self, caller: Caller, model: str, upstream: str, charge: Charge) -> Settlement:
        """Charges what has been spent already, whatever the budgets have left."""
        team = self._accounts.of_team(caller.team, self._store.clock())
        row, accounts = row_of(team.name, caller.key_name, model, upstream), team.of_call(caller, model)
        settlement = Settlement(team.tenant, team.name, "", accounts, team.day, row, counts_of(charge))
        self._submit_settlement(settlement)
        return settlement

    def count_unmetered(self, caller: Caller, model: str, upstream: str) -> Settlement:
        """Adds a request whose cost the proxy cannot know to the daily totals."""
        team = self._accounts.of_team(caller.team, self._store.clock())
        row = row_of(team.name, caller.key_name, model, upstream)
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

    async def renew_leases(self, renews_all: bool) -> None:
        await renew_holds(self._store, self._in_flight.values(), renews_all)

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

    async def _submit(self, reservation: Reservation) -> LedgerOutcome | None:
        try:
            return await self._store.submit(reservation)
        except asyncio.CancelledError:
            # Entries are applied in order, so this undoes the hold if there is to be one.
            self._store.submit(settlement_for(reservation, None))
            raise

    async def _wait(
        self, prepare: _Prepare, team: TeamAccounts, reservation: Reservation, busy: LedgerOutcome
    ) -> tuple[TeamAccounts, Reservation, LedgerOutcome | None, float]:
        """Asks again at each of the call's turns. Returns the last try, and the seconds that it all took."""
        loop = asyncio.get_running_loop()
        started_at = loop.time()
        deadline = started_at + team.settings.budget_wait_seconds
        place = Place()
        outcome: LedgerOutcome | None = busy
        try:
            while (
                outcome is not None and outcome.verdict is Verdict.HARD_BUSY and reservation.mode != "observe"
            ):
                self._queues.join(place, reservation, outcome)
                if not await self._queues.wait_for_turn(place, deadline):
                    break
                # The period or the configuration may have changed.
                team, reservation = prepare()
                outcome = await self._submit(reservation)
        finally:
            is_held = outcome is not None and outcome.verdict is Verdict.OK
            self._queues.leave(place, reservation.hold_id if is_held else None)
        return team, reservation, outcome, loop.time() - started_at

    def _settle(self, settlement: Settlement) -> Answer:
        del self._in_flight[settlement.hold_id]
        answer = self._submit_settlement(settlement)
        self._queues.wake(settlement.accounts, settlement.hold_id, answer)  # whoever wakes is behind this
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
        self,
        demand: Demand,
        team: TeamAccounts,
        reservation: Reservation,
        outcome: LedgerOutcome | None,
        waited_seconds: float = 0,
    ) -> Admission:
        """Turns the ledger's answer into the call's terms, or raises its refusal."""
        cap = demand.cap
        remaining = remaining_in(reservation.accounts, outcome.balances) if outcome else Remaining()
        if team.settings.mode == "observe":
            return Admission(cap, remaining, self._would(demand, team, reservation, outcome))
        self._refuse_unless_allowed(team, reservation, outcome)
        return Admission(cap.lowered_to(outcome.cap) if outcome else cap, remaining, None, waited_seconds)

    def _refuse_unless_allowed(
        self, team: TeamAccounts, reservation: Reservation, outcome: LedgerOutcome | None
    ) -> None:
        if outcome is None:
            if self.refuses_without_store():
                raise store_unavailable()
        elif outcome.verdict is not Verdict.OK:
            raise refusal_for(team, reservation, outcome)

    def _would(
        self, demand: Demand, team: TeamAccounts, reservation: Reservation, outcome: LedgerOutcome | None
    ) -> str | None:
        is_priced = demand.highest_rates is not None
        if refusal := refusal_by_settings(team, demand.caller, demand.model, is_priced):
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
