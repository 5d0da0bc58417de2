"""What was spent: in all, over time and ranked. Answers stay small however many teams there are."""

import asyncio
import calendar
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from pydantic import Field, PositiveInt

from tokenweir.admin.console.paging import page_of
from tokenweir.admin.console.scope import Days, DaysQuery, Scope
from tokenweir.admin.inputs import validated
from tokenweir.budgets.usage_report import figures_json, parse_dimensions, sum_counts
from tokenweir.errors import Code, Refusal
from tokenweir.money import format_usd
from tokenweir.prompt import Json
from tokenweir.store.entries import amount_of
from tokenweir.store.ledger import Totals

_NAMED_SERIES = 5
_PACE_DAYS = 7  # so that every weekday counts once
_DAY = timedelta(days=1)
_SECOND = timedelta(seconds=1)


class _ComparedQuery(DaysQuery):
    before_start: date | None = None
    before_end: date | None = None

    def before(self, timezone: str) -> Days | None:
        return Days.checked(self.before_start, self.before_end, timezone) if self.before_end else None


class _SeriesQuery(DaysQuery):
    by: str = "model"


class _RankingQuery(_ComparedQuery):
    by: str = "team"
    search: str = ""
    page: PositiveInt = 1
    size: int = Field(10, ge=1, le=100)


async def summary(scope: Scope, query: Mapping[str, str]) -> Json:
    """A period's total and running total, those of an earlier one, and where the month is heading."""
    asked, timezone = validated(_ComparedQuery, query), scope.config.timezone
    days, before, now = scope.days(asked), asked.before(timezone), datetime.now(ZoneInfo(timezone))
    is_this_month = days == (now.date().replace(day=1), now.date())
    last_month = Days.checked(None, days.start - _DAY, timezone) if is_this_month else None
    needed = [day for each in (days, before, last_month) if each for day in each]
    rows, _ = await scope.totals(Days(min(needed), max(needed)), ("day",))
    by_day = {day: counts for (day,), counts in rows}
    answer = _period_json(days, by_day)
    if before:
        answer["before"] = _period_json(before, by_day)
    if last_month:
        costs = {date.fromisoformat(day): amount_of(counts, "usd") for day, counts in by_day.items()}
        answer["projected_usd"] = format_usd(projected_nano_usd(costs, now))
        answer["last_month"] = _period_json(last_month, by_day)
    return answer


def projected_nano_usd(costs: Mapping[date, int], now: datetime) -> int:
    """The month's spend so far, and the rest of the month at the pace of the last week."""
    today = now.date()
    since = max(today - _PACE_DAYS * _DAY, min(costs, default=today))  # a new team has no week yet
    lately = sum(cost for day, cost in costs.items() if day >= since)
    elapsed = max(_DAY, now - datetime.combine(since, time(), now.tzinfo))
    last_day = today.replace(day=calendar.monthrange(today.year, today.month)[1])
    left = datetime.combine(last_day + _DAY, time(), now.tzinfo) - now
    so_far = sum(cost for day, cost in costs.items() if day >= today.replace(day=1))
    return so_far + lately * (left // _SECOND) // (elapsed // _SECOND)


async def ranking(scope: Scope, query: Mapping[str, str]) -> Json:
    """One page of the teams, models, keys, users, sessions or values of a tag, the dearest first."""
    asked = validated(_RankingQuery, query)
    by, before = _one_dimension(asked.by), asked.before(scope.config.timezone)
    (rows, gaps), *earlier = await asyncio.gather(
        *(scope.totals(days, (by,)) for days in (scope.days(asked), before) if days)
    )
    totals: dict[str, Sequence[int]] = {name: counts for (name,), counts in rows}
    if by == "team" and scope.team is None:  # one that spent nothing still has keys and budgets
        totals = dict.fromkeys(scope.config.teams, sum_counts([])) | totals
    before_costs = {name: amount_of(counts, "usd") for rows, _ in earlier for (name,), counts in rows}
    return await asyncio.to_thread(_ranking_json, totals, before_costs if before else None, asked) | gaps


async def series(scope: Scope, query: Mapping[str, str]) -> Json:
    """Each day's spend for the dearest names of a dimension, and under the name null for the rest."""
    asked = validated(_SeriesQuery, query)
    days = scope.days(asked)
    rows, gaps = await scope.totals(days, ("day", _one_dimension(asked.by)))
    return await asyncio.to_thread(_series_json, rows, days.each()) | gaps


async def tags(scope: Scope, query: Mapping[str, str]) -> Json:
    period = scope.period(validated(DaysQuery, query))
    return {"tags": await scope.read(lambda reader: reader.tag_names(period))}


def _one_dimension(text: str) -> str:
    by, *others = parse_dimensions(text)
    if others or by in ("day", "hour"):
        raise Refusal(Code.INVALID_REQUEST, "`by` takes one of team, model, key, user, session and tag:NAME.")
    return by


def _period_json(days: Days, by_day: Mapping[str, Sequence[int]]) -> Json:
    total, running = sum_counts([]), []
    for day in days.each():
        total = sum_counts([total, by_day.get(day, sum_counts([]))])
        running.append(format_usd(amount_of(total, "usd")))
    return {"days": days.each(), "running_usd": running, **figures_json(total)}


def _ranking_json(
    totals: Mapping[str, Sequence[int]], before_costs: Mapping[str, int] | None, asked: _RankingQuery
) -> Json:
    names = sorted(totals, key=lambda name: (-amount_of(totals[name], "usd"), name))
    wanted = asked.search.strip().casefold()
    found = [(rank, name) for rank, name in enumerate(names, 1) if wanted in name.casefold()]
    shown, paging = page_of(found, asked.page, asked.size)
    rows = [
        {"rank": rank, "name": name, **figures_json(totals[name])}
        | ({} if before_costs is None else {"before_usd": format_usd(before_costs.get(name, 0))})
        for rank, name in shown
    ]
    return {"rows": rows, "total": figures_json(sum_counts(totals.values())), **paging}


def _series_json(rows: Sequence[Totals], days: list[str]) -> Json:
    named = [
        {"name": name, "daily_usd": daily_usd(own, days)} for name, own in grouped_by_dearest(rows).items()
    ]
    return {"days": days, "daily_usd": daily_usd(rows, days), "series": named}


def grouped_by_dearest(rows: Sequence[Totals]) -> dict[str | None, list[Totals]]:
    """Totals by day and name, under each of the dearest names, and the rest under None."""
    costs = Counter[str]()
    for (_, name), counts in rows:
        costs[name] += amount_of(counts, "usd")
    dearest = sorted(costs, key=lambda name: (-costs[name], name))[:_NAMED_SERIES]
    groups: dict[str | None, list[Totals]] = {name: [] for name in dearest}
    for row in rows:
        groups.setdefault(row.names[1] if row.names[1] in groups else None, []).append(row)
    return groups


def daily_usd(rows: Sequence[Totals], days: list[str]) -> list[str]:
    costs = Counter[str]()
    for (day, _), counts in rows:
        costs[day] += amount_of(counts, "usd")
    return [format_usd(costs[day]) for day in days]
