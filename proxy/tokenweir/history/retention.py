"""Dropping calls that are too old, that take too much room, or whose user is to be erased.

All of it goes in short transactions, between which new calls are stored.
"""

import time
from zoneinfo import ZoneInfo

from tokenweir.budgets.accounts import stored_name
from tokenweir.history.changes import erase_calls, remove_calls
from tokenweir.history.database import Database
from tokenweir.history.entries import term
from tokenweir.history.periods import DAY_MS, Period, day_at, span_at
from tokenweir.history.sqlite import SqliteDatabase

_CALLS_PER_STEP = 2000
_CALL_BYTES = 1800  # about what a call takes, with its charge and indexes
_TOTAL_BYTES = 120  # and a row of totals
_PAUSE_SECONDS = 0.05  # SQLite does not queue its writers, so another gets its turn only in a pause


def drop_expired_calls(database: Database, before_ms: int) -> bool:
    """Drops some of the calls that began before an instant. Returns whether more may be left."""
    with database.writing():
        return _drop_oldest_calls(database, _CALLS_PER_STEP, before_ms) == _CALLS_PER_STEP


def drop_to_fit(database: SqliteDatabase, max_bytes: int, zone: ZoneInfo) -> bool:
    """Drops some of the oldest calls from a file that is past `max_bytes`. Returns whether more must go.

    Totals go only where they would leave the calls less than half of the room.
    """
    if database.size().file_bytes <= max_bytes:
        return False
    # It makes room for more than the next batch, so that this is not done for each one.
    wanted_bytes = max_bytes - min(max_bytes // 20, _CALLS_PER_STEP * _CALL_BYTES)
    with database.writing():
        ((rows,),) = database.execute(
            "SELECT (SELECT COUNT(*) FROM hourly_totals) + (SELECT COUNT(*) FROM daily_totals)"
        )
        has_dropped = rows * _TOTAL_BYTES > max_bytes / 2 and _drop_oldest_totals(database, zone)
        if not has_dropped and (excess_bytes := database.size().used_bytes - wanted_bytes) > 0:
            calls = min(2 * _CALLS_PER_STEP, excess_bytes // _CALL_BYTES + 1)
            has_dropped = _drop_oldest_calls(database, calls) > 0
    database.shrink_to(max_bytes)
    return has_dropped and database.size().file_bytes > max_bytes


def erase_user(database: Database, user: str, team: str | None) -> int:
    """Erases a user's calls, in one team or in all, and returns how many there were."""
    query = "SELECT call_id FROM call_terms WHERE term = :term"
    parameters = {"term": term("user", stored_name(user))}
    if team is not None:
        query, parameters["team"] = f"{query} AND team = :team", stored_name(team)
    erased = 0
    while True:
        with database.writing():
            found = database.execute(f"{query} LIMIT {_CALLS_PER_STEP}", parameters)
            erase_calls(database, [call_id for (call_id,) in found])
        erased += len(found)
        if len(found) < _CALLS_PER_STEP:
            return erased
        time.sleep(_PAUSE_SECONDS)


def _drop_oldest_calls(database: Database, most: int, before_ms: int = Period().end_ms) -> int:
    oldest = database.execute(
        "SELECT id, at FROM calls WHERE at < :before ORDER BY at LIMIT :most",
        {"before": before_ms, "most": most},
    )
    if oldest:
        remove_calls(database, [call_id for call_id, _ in oldest])
        _move_start(database, "calls_from", oldest[-1][1] + 1)
    return len(oldest)


def _drop_oldest_totals(database: Database, zone: ZoneInfo) -> bool:
    """Drops the oldest day's totals, unless it is the latest too. Returns whether it did."""
    ((first_ms, last_ms),) = database.execute(
        "SELECT (SELECT MIN(hour) FROM hourly_totals), (SELECT MAX(hour) FROM hourly_totals)"
    )
    if first_ms is None or last_ms - first_ms <= DAY_MS:
        return False
    end_ms = span_at("day", first_ms, zone).end_ms
    database.execute("DELETE FROM hourly_totals WHERE hour < :end", {"end": end_ms})
    database.execute("DELETE FROM daily_totals WHERE day < :day", {"day": day_at(end_ms, zone)})
    _move_start(database, "totals_from", end_ms)
    return True


def _move_start(database: Database, column: str, at_ms: int) -> None:
    database.execute(f"UPDATE extent SET {column} = :at WHERE {column} < :at", {"at": at_ms})
