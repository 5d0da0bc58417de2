"""Calls taken together: those that were refused, failed or trimmed, and those of one session."""

from collections.abc import Mapping
from decimal import Decimal

from pydantic import Field

from tokenweir.admin.console.scope import DaysQuery, Scope
from tokenweir.admin.inputs import Input, validated
from tokenweir.errors import Code
from tokenweir.history.entries import TRIMMED, term
from tokenweir.history.periods import format_ms
from tokenweir.history.reader import CallFilter, Reader
from tokenweir.prompt import Json

_MOST_TURNS = 1000
_KINDS = {term("outcome", outcome): outcome for outcome in (*Code, "upstream_error")} | {TRIMMED: "trimmed"}


class _IncidentsQuery(DaysQuery):
    size: int = Field(8, ge=1, le=100)


class _SessionQuery(Input):
    session: str


async def incidents(scope: Scope, query: Mapping[str, str]) -> Json:
    """A group for each team and outcome, and for each team's trims, the latest first."""
    asked = validated(_IncidentsQuery, query)
    period = scope.period(asked)
    counts = await scope.read(lambda reader: reader.term_counts(period, list(_KINDS)))
    counts.sort(key=lambda each: -each.last_at_ms)
    groups = [
        {
            "team": each.team,
            "kind": _KINDS[each.term],
            "calls": each.calls,
            "last_at": format_ms(each.last_at_ms),
        }
        for each in counts[: asked.size]
    ]
    return {"groups": groups, "found": len(counts)}


async def session(scope: Scope, query: Mapping[str, str]) -> Json:
    """The latest calls of a session, oldest first, and what they cost."""
    scope.require_calls()
    wanted = CallFilter(session=validated(_SessionQuery, query).session)

    def report(reader: Reader) -> Json:
        page = reader.calls(wanted, _MOST_TURNS)
        return {
            "calls": page.calls[::-1],
            "has_earlier": page.next is not None,
            **{name: _sum_usd(page.calls, name) for name in ("cost_usd", "cache_miss_usd")},
        }

    return await scope.read(report)


def _sum_usd(calls: list[Json], name: str) -> str:
    return f"{sum((Decimal(call[name]) for call in calls if name in call), Decimal()).normalize():f}"
