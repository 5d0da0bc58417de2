"""Where budgets stand, what was used, and top-ups."""

import asyncio
import heapq
import logging
from collections.abc import Mapping, Sequence
from datetime import date
from decimal import Decimal
from typing import Any

from tokenweir.budgets.accounts import Accounts, BudgetGroup, OwnerKind, scope_of, stored_name
from tokenweir.budgets.messages import format_amount
from tokenweir.budgets.status import BudgetStatus, status_of, statuses_of
from tokenweir.budgets.top_ups import TopUp, one_line, whole_amount
from tokenweir.config.teams import Budget
from tokenweir.errors import Code, Refusal
from tokenweir.store.connection import MAX_BATCH_ENTRIES, StoreConnection
from tokenweir.store.entries import Balance, Grant, Reading, Verdict
from tokenweir.store.ledger import DIMENSIONS, Totals, UsageQuery, UsageRow

log = logging.getLogger(__name__)

# A scrape reads every budget. Calls share the store with it, and run in the pauses.
_OWNERS_PER_READ = 25
_PAUSE_SECONDS = 0.001


class Balances:
    """Reads balances and daily totals, and grants top-ups.

    Each method raises Refusal for a wrong name, and while the store is down.
    """

    def __init__(self, store: StoreConnection, accounts: Accounts) -> None:
        self._store = store
        self._accounts = accounts

    async def team_names(self) -> list[str]:
        seen = await self._store.query(lambda ledger: ledger.teams())
        return sorted({*self._accounts.configured_teams(), *seen})

    async def team_report(self, team: str) -> dict[str, Any]:
        """A budget with `each` shows the bucket of calls that name no member."""
        await self._require_owner("team", team)
        return await self._team_report(team)

    async def team_reports(self) -> list[dict[str, Any]]:
        names, reports = await self.team_names(), []
        for start in range(0, len(names), MAX_BATCH_ENTRIES):
            reports += await asyncio.gather(*map(self._team_report, names[start : start + MAX_BATCH_ENTRIES]))
        return reports

    async def _team_report(self, team: str) -> dict[str, Any]:
        own = self._accounts.of_team(team, self._store.clock())
        statuses = await self._read(own.tenant, own.groups, {})
        return {"team": own.name, "mode": own.settings.mode, **self._budgets_json(team, statuses)}

    async def user_report(self, team: str, user: str) -> dict[str, Any]:
        await self._require_owner("team", team)
        own = self._accounts.of_team(team, self._store.clock())
        statuses = await self._read(
            own.tenant, [group for group in own.groups if group.each == "user"], {"user": user}
        )
        return {"team": own.name, "user": stored_name(user), **self._budgets_json(team, statuses)}

    async def budget_statuses(self) -> list[BudgetStatus]:
        """Every budget of every team and organization, but none that has `each`."""
        accounts = self._accounts.snapshot(now := self._store.clock())  # a reload may come between batches
        owners, statuses = await self._owners(accounts), []
        for start in range(0, max(1, len(owners)), _OWNERS_PER_READ):
            asked = [
                (accounts.tenant_of(kind, owner), groups)
                for kind, owner in owners[start : start + _OWNERS_PER_READ]
                if (groups := [group for group in accounts.groups(kind, owner, now) if not group.each])
            ]
            readings = [Reading(tenant, tuple(group.account for group in groups)) for tenant, groups in asked]
            for (_, groups), outcome in zip(asked, await self._store.submit_all(readings), strict=True):
                statuses += statuses_of(groups, [""] * len(groups), outcome.balances)
            await asyncio.sleep(_PAUSE_SECONDS)
        return statuses

    async def fullest_members(self, most: int) -> list[BudgetStatus]:
        """Up to `most` members of every budget that has `each`, of every team and organization."""
        accounts = self._accounts.snapshot(now := self._store.clock())
        owners = await self._owners(accounts)
        groups = [
            group for kind, owner in owners for group in accounts.groups(kind, owner, now) if group.each
        ]
        asked = [
            (accounts.tenant_of(group.owner_kind, group.owner), group.account_of("")) for group in groups
        ]
        books = await self._store.query(lambda ledger: ledger.members(asked, now))
        return await asyncio.to_thread(
            list,
            (
                status
                for group, balances in zip(groups, books, strict=True)
                for budget in group.budgets
                for status in _fullest(group, budget, balances, most)
            ),
        )

    async def _owners(self, accounts: Accounts) -> list[tuple[OwnerKind, str]]:
        """The teams and organizations that can have budgets."""
        by_header = not accounts.config.teams and accounts.config.team_defaults.budgets
        teams = await self.team_names() if by_header else accounts.configured_teams()
        owners: list[tuple[OwnerKind, str]] = [("team", team) for team in teams]
        return owners + [("organization", name) for name in accounts.config.organizations]

    async def own_statuses(
        self, owner_kind: str, owner: str, members: Mapping[str, str]
    ) -> list[BudgetStatus]:
        """One owner's budgets, in the file's order. `members` is by `each`, such as {"user": "ann"}."""
        kind, config = await self._require_owner(owner_kind, owner), self._accounts.config
        budgets = (config.team(owner) if kind == "team" else config.organizations[owner]).budgets
        groups = self._accounts.groups(kind, owner, self._store.clock())
        statuses = await self._read(self._accounts.tenant_of(kind, owner), groups, members)
        return sorted(statuses, key=lambda status: budgets.index(status.budget))

    async def members(
        self, owner_kind: str, owner: str, budget_label: str, limit: int | None = None
    ) -> list[BudgetStatus]:
        """The members of a budget with `each` that have a balance in this period, fullest first."""
        group, budget = await self._find_budget(owner_kind, owner, budget_label)
        if group.each is None:
            raise _invalid(f"Budget '{budget_label}' is for the whole {owner_kind}, so it has no members.")
        tenant, account = self._accounts.tenant_of(group.owner_kind, owner), group.account_of("")
        (balances,) = await self._store.query(
            lambda ledger: ledger.members([(tenant, account)], self._store.clock())
        )
        return await asyncio.to_thread(_fullest, group, budget, balances, limit or len(balances))

    async def usage_totals(
        self, start: date, end: date, team: str | None = None, by: Sequence[str] = DIMENSIONS
    ) -> list[Totals]:
        """Daily totals from `start` to `end`, both included, added up by some of the `DIMENSIONS`."""
        if start > end:
            raise _invalid(f"The range starts on {start}, after its end on {end}.")
        if not set(by) <= set(DIMENSIONS):
            raise _invalid(f"The ledger groups by {', '.join(DIMENSIONS)}.")
        if team is not None:
            await self._require_owner("team", team)
        query = UsageQuery(start, end, None if team is None else stored_name(team), tuple(by))
        return await self._store.query(lambda ledger: ledger.usage(query, self._store.clock()))

    async def usage_rows(self, start: date, end: date, team: str | None = None) -> list[UsageRow]:
        """Every daily total from `start` to `end`. `usage_totals` serves a long range better."""
        return await asyncio.to_thread(list, map(UsageRow.of, await self.usage_totals(start, end, team)))

    async def top_up(
        self,
        owner_kind: str,
        owner: str,
        budget_label: str,
        amount: Decimal,
        member: str | None = None,
        reason: str = "",
    ) -> BudgetStatus:
        """Raises a budget's limit until its period ends. A negative amount takes top-ups back."""
        group, budget = await self._find_budget(owner_kind, owner, budget_label)
        kind = group.owner_kind
        if group.each and member is None:
            raise _invalid(f"Budget '{budget_label}' is for each {group.each}; say which one as the member.")
        if not group.each and member is not None:
            raise _invalid(f"Budget '{budget_label}' is for the whole {kind}; leave the member out.")
        account, whole = group.account_of(member or ""), whole_amount(amount, budget.unit)
        member = account.member if group.each else None
        record = TopUp(self._store.clock(), budget_label, member, budget.unit, whole, one_line(reason))
        scope, tenant, team = self._place_of(kind, owner)
        (outcome,) = await self._store.submit_all(
            [Grant(tenant, team, account, whole, scope, record.to_text())]
        )
        status = status_of(group, budget, account.member, outcome.balances[0])
        whose = f"'{budget_label}' of {kind} '{owner}'" + (
            f" for {group.each} '{member}'" if group.each else ""
        )
        if outcome.verdict is Verdict.UNCHANGED:
            granted = format_amount(status.topped_up, budget.unit)
            raise _invalid(
                f"Budget {whose} has top-ups of {granted} in this period. No more can be taken back."
            )
        because = f" Reason: {record.reason}" if record.reason else ""
        log.info("Topped up budget %s by %s %s.%s", whose, amount, budget.unit, because)
        return status

    async def top_ups(self, owner_kind: str, owner: str) -> list[TopUp]:
        """Every change to the top-ups of a team or an organization, newest first."""
        place = self._place_of(await self._require_owner(owner_kind, owner), owner)
        records = await self._store.query(lambda ledger: ledger.top_ups(*place))
        return sorted(map(TopUp.from_text, records), key=lambda each: each.at, reverse=True)

    def _place_of(self, kind: OwnerKind, owner: str) -> tuple[str, str, str]:
        """The owner, tenant and team of a `Grant`."""
        return (
            scope_of(kind, owner),
            self._accounts.tenant_of(kind, owner),
            stored_name(owner) if kind == "team" else "",
        )

    async def _find_budget(self, owner_kind: str, owner: str, label: str) -> tuple[BudgetGroup, Budget]:
        kind = await self._require_owner(owner_kind, owner)
        groups = self._accounts.groups(kind, owner, self._store.clock())
        by_label = {budget.label: (group, budget) for group in groups for budget in group.budgets}
        if label not in by_label:
            known = ", ".join(by_label) or "none"
            raise _invalid(f"The {kind} '{owner}' has no budget '{stored_name(label)}'. It has: {known}.")
        return by_label[label]

    async def _read(
        self, tenant: str, groups: Sequence[BudgetGroup], members: Mapping[str, str]
    ) -> list[BudgetStatus]:
        accounts = tuple(group.account_of(members.get(group.each or "", "")) for group in groups)
        (outcome,) = await self._store.submit_all([Reading(tenant, accounts)])
        return statuses_of(groups, [account.member for account in accounts], outcome.balances)

    def _budgets_json(self, team: str, statuses: list[BudgetStatus]) -> dict[str, Any]:
        own = self._accounts.of_team(team, self._store.clock())

        def in_file_order(kind: OwnerKind, budgets: tuple[Budget, ...]) -> list[dict[str, Any]]:
            of_kind = [status for status in statuses if status.owner_kind == kind]
            return [status.to_json() for budget in budgets for status in of_kind if status.budget is budget]

        organization = None
        if (name := own.organization) is not None:
            budgets = in_file_order("organization", self._accounts.config.organizations[name].budgets)
            organization = {"name": name, "budgets": budgets}
        return {"budgets": in_file_order("team", own.settings.budgets), "organization": organization}

    async def _require_owner(self, owner_kind: str, owner: str) -> OwnerKind:
        config = self._accounts.config
        if owner_kind == "organization" and owner in config.organizations:
            return "organization"
        # Without `teams`, callers name their own, so any name is a team.
        if owner_kind == "team" and (
            not config.teams or owner in config.teams or owner in await self.team_names()
        ):
            return "team"
        raise _invalid(f"There is no {stored_name(owner_kind)} '{stored_name(owner)}'.")


def _fullest(
    group: BudgetGroup, budget: Budget, balances: Mapping[str, Balance], most: int
) -> list[BudgetStatus]:
    balances = {
        member: balance
        for member, balance in balances.items()
        if any(balance) and (member or budget.for_unnamed != "exempt")
    }
    # Most members have the same limit, so that their spend ranks them without a status for each.
    special = {
        member for member, balance in balances.items() if balance.granted or member in group.overridden
    }
    usual = [(-each.spent, -each.held, member) for member, each in balances.items() if member not in special]
    members = [*special, *(member for *_, member in heapq.nsmallest(most, usual))]
    return sorted((status_of(group, budget, each, balances[each]) for each in members), key=_fullest_first)[
        :most
    ]


def _fullest_first(status: BudgetStatus) -> tuple[float, int, str]:
    return -status.spent_share, -status.held, status.member


def _invalid(message: str) -> Refusal:
    return Refusal(Code.INVALID_REQUEST, message)
