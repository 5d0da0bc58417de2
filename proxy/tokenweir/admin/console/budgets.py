"""Where budgets stand, with the fullest members of those that have `each`, and a team's keys."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pydantic import Field, PositiveInt

from tokenweir.admin.console.paging import page_of
from tokenweir.admin.console.scope import Scope
from tokenweir.admin.inputs import Input, validated
from tokenweir.budgets.periods import format_instant
from tokenweir.budgets.status import BudgetStatus
from tokenweir.config import Config
from tokenweir.config.teams import Budget
from tokenweir.errors import Code, Refusal
from tokenweir.money import format_usd
from tokenweir.prompt import Json

_NEARLY_SPENT_SHARE = 0.8
_MEMBERS_IN_A_LIST = 3
_CHANGES_SHOWN = 5


class _Owner(NamedTuple):
    kind: str
    name: str


class _OwnersQuery(Input):
    search: str = ""
    page: PositiveInt = 1
    size: int = Field(9, ge=1, le=100)


class _BalancesQuery(Input):
    organization: str | None = None
    members: int = Field(5, ge=1, le=1000)  # of each budget


async def owners(scope: Scope, query: Mapping[str, str]) -> Json:
    """One page of the teams and organizations, those nearest to a limit first."""
    if scope.team is not None:
        raise Refusal(Code.ROUTE_NOT_ALLOWED, "This lists all teams. For one, ask for `console/balances`.")
    asked, ledger = validated(_OwnersQuery, query), scope.gateway.budgets.balances
    teams, whole, members = await asyncio.gather(
        ledger.team_names(), ledger.budget_statuses(), ledger.fullest_members(_MEMBERS_IN_A_LIST)
    )
    return await asyncio.to_thread(_owners_json, scope.config, teams, [*whole, *members], asked)


async def balances(scope: Scope, query: Mapping[str, str]) -> Json:
    """One owner's budgets and latest top-ups. A team never sees its organization's."""
    asked, ledger = validated(_BalancesQuery, query), scope.gateway.budgets.balances
    if scope.team is None and asked.organization:
        owner = _Owner("organization", asked.organization)
    else:
        owner = _Owner("team", scope.require_team())
    statuses = [status for status in await ledger.own_statuses(*owner, {}) if not status.budget.each]
    changes = []
    if scope.sees_calls:  # both name members
        for budget in _budgets_of(scope.config, owner):
            if budget.each:
                statuses += await ledger.members(*owner, budget.label, asked.members)
        changes = [each.to_json() for each in (await ledger.top_ups(*owner))[:_CHANGES_SHOWN]]
    monthly = _monthly_json(scope.config, [owner.name], statuses)
    return _owner_json(scope.config, owner, statuses) | {"top_ups": changes, "monthly": monthly}


async def keys(scope: Scope, _: Mapping[str, str]) -> Json:
    """The keys in the configuration, and the issued ones. Only an operator sees the ids that revoke them."""
    team = scope.require_team()
    settings = scope.config.teams.get(team)  # None where callers name their teams, and for a removed one
    written = [{"name": key.name, "reports": key.reports} for key in (settings.keys if settings else ())]
    issued = [key.to_json() for key in await scope.gateway.setup.issued_keys.list() if key.team == team]
    shown = [key | {"id": None} if scope.caller else key for key in issued]
    return {"keys": written + shown, "takes_keys": settings is not None}


def _owners_json(
    config: Config, teams: Sequence[str], statuses: Sequence[BudgetStatus], asked: _OwnersQuery
) -> Json:
    owned = defaultdict[_Owner, list[BudgetStatus]](list)
    fullest: dict[tuple[_Owner, str], BudgetStatus] = {}  # of each budget, whose members come fullest first
    for status in statuses:
        owner = _Owner(status.owner_kind, status.owner)
        owned[owner].append(status)
        fullest.setdefault((owner, status.budget.label), status)
    everyone = [
        *(_Owner("organization", name) for name in config.organizations),
        *(_Owner("team", name) for name in teams),
    ]
    wanted = asked.search.strip().casefold()
    found = [owner for owner in everyone if not wanted or _matches(config, owner, wanted)]
    found.sort(key=lambda owner: (-max((status.spent_share for status in owned[owner]), default=-1), owner))
    shown, paging = page_of(found, asked.page, asked.size)
    return {
        "owners": [_owner_json(config, owner, owned[owner]) for owner in shown],
        "states": Counter(_state(status) for status in fullest.values() if not status.budget.each),
        "member_states": Counter(_state(status) for status in fullest.values() if status.budget.each),
        "monthly": _monthly_json(config, teams, statuses),
        **paging,
    }


def _matches(config: Config, owner: _Owner, wanted: str) -> bool:
    """An organization's name finds its teams too."""
    budgets = (budget.label for budget in _budgets_of(config, owner))
    names = (owner.name, _organization_of(config, owner) or "", *budgets)
    return any(wanted in name.casefold() for name in names)


def _owner_json(config: Config, owner: _Owner, statuses: Sequence[BudgetStatus]) -> Json:
    return {
        **owner._asdict(),
        "organization": _organization_of(config, owner),
        "observes": owner.kind == "team" and config.team(owner.name).mode == "observe",
        "budgets": [_status_json(status) for status in statuses if not status.budget.each],
        "member_budgets": [
            {
                "name": budget.label,
                "unit": budget.unit,
                "limit": str(budget.tokens if budget.usd is None else budget.usd),
                "per": budget.per,
                "each": budget.each,
                "enforcement": budget.enforcement,
                "members": [_status_json(status) for status in statuses if status.budget == budget],
            }
            for budget in _budgets_of(config, owner)
            if budget.each
        ],
    }


def _status_json(status: BudgetStatus) -> Json:
    return status.to_member_json() | {"state": _state(status), "starts_at": format_instant(status.starts_at)}


def _monthly_json(config: Config, teams: Sequence[str], statuses: Sequence[BudgetStatus]) -> Json | None:
    """The sum of each owner's lowest monthly dollar budget. An organization's stands for its teams."""
    monthly = [s for s in statuses if (s.budget.unit, s.budget.per, s.budget.each) == ("usd", "month", None)]
    lowest = {_Owner(s.owner_kind, s.owner): s for s in sorted(monthly, key=lambda status: -status.limit)}

    def is_within_organization(owner: _Owner) -> bool:
        return _Owner("organization", _organization_of(config, owner) or "") in lowest

    summed = [status for owner, status in lowest.items() if not is_within_organization(owner)]
    if not summed:
        return None
    owners = [_Owner("team", team) for team in teams]
    return {
        "limit_usd": format_usd(sum(status.limit for status in summed)),
        "spent_usd": format_usd(sum(status.spent for status in summed)),
        "teams_without": sum(not (owner in lowest or is_within_organization(owner)) for owner in owners),
    }


def _budgets_of(config: Config, owner: _Owner) -> Sequence[Budget]:
    return (config.team(owner.name) if owner.kind == "team" else config.organizations[owner.name]).budgets


def _organization_of(config: Config, owner: _Owner) -> str | None:
    return config.organization_of_team.get(owner.name) if owner.kind == "team" else None


def _state(status: BudgetStatus) -> str:
    share = status.spent_share
    return "spent" if share >= 1 else "near" if share >= _NEARLY_SPENT_SHARE else "ok"
