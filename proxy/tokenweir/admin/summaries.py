"""Budgets and daily totals, cut down to what one screen shows however many teams and models there are."""

import math
from collections import Counter
from collections.abc import Sequence
from datetime import date, timedelta

from tokenweir.budgets.status import BudgetStatus
from tokenweir.budgets.usage_report import figures_json, sum_counts
from tokenweir.config import Config
from tokenweir.money import format_usd
from tokenweir.prompt import Json
from tokenweir.store.entries import amount_of
from tokenweir.store.ledger import Totals

_OWNERS_PER_PAGE = 9
_NAMED_MODELS = 5
_NEARLY_SPENT_SHARE = 0.8

_Owner = tuple[str, str]  # kind and name


def budget_page(
    config: Config, teams: Sequence[str], statuses: Sequence[BudgetStatus], search: str, page: int
) -> Json:
    """Teams and organizations, those nearest to a limit first. An organization's name finds its teams too."""
    organization_of = {team: name for name, each in config.organizations.items() for team in each.teams}
    owned: dict[_Owner, list[BudgetStatus]] = {("organization", name): [] for name in config.organizations}
    owned |= {("team", name): [] for name in teams}
    for status in statuses:
        owned.setdefault((status.owner_kind, status.owner), []).append(status)
    wanted = search.strip().casefold()
    found = [
        (kind, name)
        for kind, name in owned
        if wanted in name.casefold()
        or (kind == "team" and wanted in organization_of.get(name, "").casefold())
    ]
    found.sort(key=lambda owner: (-max(map(_spent_share, owned[owner]), default=-1), owner))
    pages = max(1, math.ceil(len(found) / _OWNERS_PER_PAGE))
    page = min(page, pages)
    shown = found[(page - 1) * _OWNERS_PER_PAGE :][:_OWNERS_PER_PAGE]
    return {
        "owners": [_owner_json(config, owner, owned[owner], organization_of) for owner in shown],
        "found": len(found),
        "page": page,
        "pages": pages,
        "states": Counter(map(_state, statuses)),
    }


def _owner_json(
    config: Config, owner: _Owner, statuses: list[BudgetStatus], organization_of: dict[str, str]
) -> Json:
    kind, name = owner
    is_team = kind == "team"
    budgets = config.team(name).budgets if is_team else config.organizations[name].budgets
    return {
        "kind": kind,
        "name": name,
        "organization": organization_of.get(name) if is_team else None,
        "observes": is_team and config.team(name).mode == "observe",
        "budgets": [status.to_json() | {"state": _state(status)} for status in statuses],
        # One bar cannot show these: each user, key or model has a balance of its own.
        "member_budgets": [
            {
                "unit": budget.unit,
                "limit": str(budget.tokens if budget.usd is None else budget.usd),
                "per": budget.per,
                "each": budget.each,
            }
            for budget in budgets
            if budget.each
        ],
    }


def _spent_share(status: BudgetStatus) -> float:
    return status.spent / status.limit if status.limit else 1


def _state(status: BudgetStatus) -> str:
    share = _spent_share(status)
    return "spent" if share >= 1 else "near" if share >= _NEARLY_SPENT_SHARE else "ok"


def spend_by_day(rows: Sequence[Totals], start: date, end: date) -> Json:
    """From totals by day and model: a series for each of the dearest models, and null for the rest."""
    costs: Counter[str] = Counter()
    for (_, model), counts in rows:
        costs[model] += amount_of(counts, "usd")
    series: dict[str | None, list[Totals]] = {model: [] for model, _ in costs.most_common(_NAMED_MODELS)}
    for row in rows:
        series.setdefault(row.names[1] if row.names[1] in series else None, []).append(row)
    days = [(start + timedelta(days=offset)).isoformat() for offset in range((end - start).days + 1)]
    return {
        "days": days,
        "models": [{"model": model, **_figures(own, days)} for model, own in series.items()],
        "total": _figures(rows, days),
    }


def _figures(rows: Sequence[Totals], days: list[str]) -> Json:
    daily: Counter[str] = Counter()
    for (day, _), counts in rows:
        daily[day] += amount_of(counts, "usd")
    total = figures_json(sum_counts(row.counts for row in rows))
    return total | {"daily_cost_usd": [format_usd(daily[day]) for day in days]}
