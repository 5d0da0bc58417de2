"""The history's counts of calls by what they are indexed under, and the names of the tags in use."""

from collections.abc import Sequence
from typing import NamedTuple
from zoneinfo import ZoneInfo

from tokenweir.history.database import Database
from tokenweir.history.periods import Period, day_at

_MOST_TAGS = 50  # callers can make up any number


class TermCount(NamedTuple):
    """How many calls of one team have a term, such as `outcome=rate_limited`."""

    term: str
    team: str
    calls: int
    last_at_ms: int


def count_terms(
    database: Database, team: str | None, period: Period, terms: Sequence[str]
) -> list[TermCount]:
    if not terms:
        return []
    named = {f"term_{number}": each for number, each in enumerate(terms)}
    rows = database.execute(
        f"SELECT term, team, COUNT(*), MAX(at) FROM call_terms WHERE term IN (:{', :'.join(named)}) "
        f"AND at >= :start AND at < :end{_scope(team)} GROUP BY term, team",
        {**named, "start": period.start_ms, "end": period.end_ms, "team": team or ""},
    )
    return [TermCount(*row) for row in rows]


def read_tag_names(database: Database, zone: ZoneInfo, team: str | None, period: Period) -> list[str]:
    """The tags of the charged calls on the days that a period touches."""
    rows = database.execute(
        f"SELECT DISTINCT tag FROM detail_totals WHERE kind = 'tag' AND day BETWEEN :first AND :last"
        f"{_scope(team)} ORDER BY tag LIMIT {_MOST_TAGS}",
        {"first": day_at(period.start_ms, zone), "last": day_at(period.end_ms - 1, zone), "team": team or ""},
    )
    return [tag for (tag,) in rows]


def _scope(team: str | None) -> str:
    return "" if team is None else " AND team = :team"
