"""Holds that outlive the process, for work such as a provider's batch that ends hours after its request.

A long hold is one ordinary hold for each model, with a distant lease. Whoever has its `LongHold` can settle
it, on any replica, and the store applies the first settlement alone.
"""

import asyncio
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import orjson
from msgspec import structs

from tokenweir.budgets.accounts import Accounts, TeamAccounts, is_for_each, stored_name
from tokenweir.budgets.admission import AdmissionControl, refusal_by_settings
from tokenweir.budgets.amounts import MAX_AMOUNT, counts_of, estimate_counts, remaining_in, row_of
from tokenweir.budgets.demand import Caller, Charge, Remaining
from tokenweir.budgets.messages import refusal_for
from tokenweir.errors import Refusal
from tokenweir.store.connection import StoreConnection, releases_of, store_unavailable
from tokenweir.store.entries import (
    NO_LIMIT,
    UNPRICED_SUFFIX,
    Account,
    LongReservation,
    LongSettlement,
    Reading,
    Renewal,
    Reservation,
    Settlement,
    Verdict,
    account_from_json,
)

_MAX_SUM = 4 * 10**18  # above any limit, and within the stores' 64 bits


class LongDemand(NamedTuple):
    """All that a long hold is to cover for one model."""

    caller: Caller
    model: str
    upstream: str
    max_nano_usd: int | None  # None if the model has no price
    max_tokens: int
    estimate: Charge  # what soft budgets hold, and what a lapse is charged


class ModelCharge(NamedTuple):
    """What the work under a long hold used of one model."""

    model: str
    upstream: str
    charge: Charge


@dataclass(frozen=True, slots=True)
class LongHold:
    """All that it takes to extend or settle a long hold. Its fields are a stored format."""

    id: str
    tenant: str
    team: str
    key_name: str
    day: str  # like a call, the work belongs to the periods in which it was admitted
    accounts: tuple[Account, ...]  # those with `each: model` take their member from each charge
    part_ids: tuple[str, ...] = ()
    would: str | None = None  # for an observed team: the code of the refusal that it was spared

    def to_text(self) -> str:
        return orjson.dumps(self).decode()

    @classmethod
    def from_text(cls, text: str) -> "LongHold":
        fields = orjson.loads(text)
        accounts = tuple(map(account_from_json, fields["accounts"]))
        return replace(cls(**fields), accounts=accounts, part_ids=tuple(fields["part_ids"]))


class LongHolds:
    """Reserves, extends and settles long holds."""

    def __init__(self, store: StoreConnection, accounts: Accounts, admission: AdmissionControl) -> None:
        self._store = store
        self._accounts = accounts
        self._admission = admission
        self._unanswered: dict[str, str] = {}  # by hold, the settler of a settlement that may have arrived

    def needs_cap(self, team_name: str) -> bool:
        """Whether a hard budget applies, so that the worst case must be known."""
        team = self._accounts.of_team(team_name, self._store.clock())
        is_hard = any(group.account.hard_limit != NO_LIMIT for group in team.groups)
        return is_hard and team.settings.mode == "enforce"

    async def reserve(self, demands: Sequence[LongDemand], name: str, until: float) -> LongHold:
        """Holds all the demands or none, and never waits. Raises Refusal. Safe to cancel.

        `name` is what the calls that it blocks are told. At `until`, it lapses and is charged its estimates.
        """
        caller = demands[0].caller
        await self._admission.count_request(caller.team)
        team, hold = self._admission.team_of(caller), self.track(caller)
        parts = tuple(
            _part(team, demand, f"{hold.id}-{index}", until) for index, demand in enumerate(demands)
        )
        entry = LongReservation(team.tenant, team.name, stored_name(name), _checks(parts), parts)
        refusal = _refusal_by_settings(team, demands) or await self._refusal_by_store(team, entry)
        if refusal and team.settings.mode == "enforce":
            raise refusal
        if refusal:
            await self._refusal_by_store(team, replace(entry, checks=()))
        return replace(
            hold,
            part_ids=tuple(part.hold_id for part in parts),
            would=refusal.code.value if refusal else None,
        )

    async def preview(self, demands: Sequence[LongDemand]) -> None:
        """Raises the Refusal that `reserve` would give an enforced team for its budgets. Changes nothing."""
        team = self._admission.team_of(demands[0].caller)
        checks = _checks([_part(team, demand, "", 0) for demand in demands])
        entry = LongReservation(team.tenant, team.name, "", checks, ())
        if refusal := _refusal_by_settings(team, demands) or await self._refusal_by_store(team, entry):
            raise refusal

    def track(self, caller: Caller) -> LongHold:
        """A long hold of nothing. It is never refused, never lapses, and is settled once like any other."""
        team = self._accounts.of_team(caller.team, self._store.clock())
        accounts = _budget_accounts(team, caller, "any")
        return LongHold(secrets.token_hex(12), team.tenant, team.name, caller.key_name, team.day, accounts)

    async def remaining(self, hold: LongHold) -> Remaining:
        """What the hold's budgets have left, apart from those for each model."""
        accounts = tuple(account for account in hold.accounts if not is_for_each(account.book, "model"))
        outcome = await self._store.submit(Reading(hold.tenant, accounts))
        return remaining_in(accounts, outcome.balances) if outcome else Remaining()

    async def extend(self, hold: LongHold, name: str, until: float) -> None:
        """Gives the hold another name and end, unless it is settled. Raises Refusal if the store is down."""
        renewals = [Renewal(hold.tenant, part, until, name=stored_name(name)) for part in hold.part_ids]
        await self._store.submit_all(renewals)

    async def settle(self, hold: LongHold, charges: Sequence[ModelCharge]) -> tuple[Settlement, ...] | None:
        """Swaps the hold, or its lapse, for the charges. Returns None if it had been settled before.

        Raises Refusal if the store is down; then try again later.
        """
        releases = [Settlement(hold.tenant, hold.team, part_id) for part_id in hold.part_ids]
        charged = [_settlement(hold, each) for each in charges]
        settler = self._unanswered.pop(hold.id, None) or secrets.token_hex(8)
        entry = LongSettlement(hold.tenant, hold.team, hold.id, settler, (*releases, *charged))
        accounts = tuple(
            {(each.book, each.member): each for row in charged for each in row.accounts}.values()
        )
        settling, reading = self._store.submit(entry), self._store.submit(Reading(hold.tenant, accounts))
        outcome = None
        try:
            after, outcome = await reading, await settling
        finally:
            if outcome is None:
                self._unanswered.setdefault(hold.id, settler)
        if outcome is None:
            raise store_unavailable()
        if outcome.verdict is Verdict.UNCHANGED:
            return None
        if after:
            self._admission.tell_watcher(hold.team, accounts, after.balances)
        return entry.settlements

    async def _refusal_by_store(self, team: TeamAccounts, entry: LongReservation) -> Refusal | None:
        try:
            outcome = await self._store.submit(entry)
        except asyncio.CancelledError:
            for release in releases_of(entry):
                self._store.submit(release)
            raise
        if outcome is None:
            return store_unavailable() if self._admission.refuses_without_store() else None
        if outcome.verdict is Verdict.OK:
            return None
        return refusal_for(
            team, entry.checks[outcome.account_index], structs.replace(outcome, account_index=0), "this batch"
        )


def _refusal_by_settings(team: TeamAccounts, demands: Sequence[LongDemand]) -> Refusal | None:
    refusals = (
        refusal_by_settings(team, each.caller, each.model, each.max_nano_usd is not None) for each in demands
    )
    return next(filter(None, refusals), None)


def _budget_accounts(team: TeamAccounts, caller: Caller, model: str) -> tuple[Account, ...]:
    return team.of_call(caller, model)[len(team.concurrency) :]


def _part(team: TeamAccounts, demand: LongDemand, hold_id: str, until: float) -> Reservation:
    return Reservation(
        team.tenant,
        team.name,
        team.settings.mode,
        requests_per_minute=0,
        accounts=_budget_accounts(team, demand.caller, demand.model),
        hold_id=hold_id + UNPRICED_SUFFIX if demand.max_nano_usd is None else hold_id,
        lease_until=until,
        input_nano_usd=min(demand.max_nano_usd or 0, MAX_AMOUNT),
        input_tokens=min(demand.max_tokens, MAX_AMOUNT),
        day=team.day,
        row=row_of(team.name, demand.caller.key_name, demand.model, demand.upstream),
        counts=estimate_counts(demand.estimate),
    )


def _checks(parts: Sequence[Reservation]) -> tuple[Reservation, ...]:
    """For each account, a preview of one call that needs as much as all the parts on it."""
    checks: dict[tuple[str, str], Reservation] = {}
    for part in parts:
        for account in part.accounts:
            empty = Reservation(part.tenant, part.team, "preview", 0, accounts=(account,))
            check = checks.setdefault((account.book, account.member), empty)
            check.input_nano_usd = min(check.input_nano_usd + part.input_nano_usd, _MAX_SUM)
            check.input_tokens = min(check.input_tokens + part.input_tokens, _MAX_SUM)
    return tuple(checks.values())


def _settlement(hold: LongHold, charged: ModelCharge) -> Settlement:
    accounts = tuple(
        replace(account, member=stored_name(charged.model)) if is_for_each(account.book, "model") else account
        for account in hold.accounts
    )
    row = row_of(hold.team, hold.key_name, charged.model, charged.upstream)
    return Settlement(hold.tenant, hold.team, "", accounts, hold.day, row, counts_of(charged.charge))
