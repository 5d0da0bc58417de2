"""Dropping calls that are too old, that take too much room, or whose user is to be erased.

All of it goes in short transactions, between which new calls are stored.
"""

import time
from zoneinfo import ZoneInfo

from tokenweir.budgets.accounts import stored_name
from tokenweir.history.changes import remove_calls
from tokenweir.history.database import Database
from tokenweir.history.entries import term
from tokenweir.history.periods import DAY_MS, Period, span_at

_CALLS_PER_STEP = 2000
_CALL_BYTES = 1500  # about what a call takes, with its charge and indexes
_TOTAL_BYTES = 120  # and a row of totals
_SHARE_AFTER_DROPPING = 0.95  # of `max_bytes`, so that the next batch does not begin it all again
_PAUSE_SECONDS = 0.05  # SQLite does not queue its writers, so another gets its turn only in a pause


def drop_expired_calls(database: Database, before_ms: int) -> bool:
    """Drops some of the calls that began before an instant. Returns whether more may be left."""
    with database.writing():
        return _drop_oldest_calls(database, _CALLS_PER_STEP, before_ms) == _CALLS_PER_STEP


def drop_to_fit(database: Database, max_bytes: int, zone: ZoneInfo) -> None:
    """Drops the oldest calls until a file is within `max_bytes`.

    Totals go only where they would leave the calls less than half of the room.
    """
    with database.reading():
        if (database.used_bytes() or 0) <= max_bytes:
            return
        ((rows,),) = database.execute(
            "SELECT (SELECT COUNT(*) FROM hourly_totals) + (SELECT COUNT(*) FROM daily_totals)"
        )
    while True:
        with database.writing():
            excess_bytes = (database.used_bytes() or 0) - int(max_bytes * _SHARE_AFTER_DROPPING)
            if excess_bytes <= 0:
                break
            if rows * _TOTAL_BYTES > max_bytes / 2 and (dropped := _drop_oldest_totals(database, zone)):
                rows -= dropped
            elif not _drop_oldest_calls(database, min(_CALLS_PER_STEP, excess_bytes // _CALL_BYTES + 1)):
                break
    database.release_space()


def erase_user(database: Database, user: str, team: str | None) -> int:
    """Deletes a user's calls, in one team or in all, and returns how many there were."""
    query = "SELECT call_id FROM call_terms WHERE term = :term"
    parameters = {"term": term("user", stored_name(user))}
    if team is not None:
        query, parameters["team"] = f"{query} AND team = :team", stored_name(team)
    erased = 0
    while True:
        with database.writing():
            found = database.execute(f"{query} LIMIT {_CALLS_PER_STEP}", parameters)
            remove_calls(database, [call_id for (call_id,) in found])
        erased += len(found)
        if len(found) < _CALLS_PER_STEP:
            database.release_space()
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


def _drop_oldest_totals(database: Database, zone: ZoneInfo) -> int:
    """Drops the oldest day's totals, but never the latest day's. Returns how many rows went."""
    ((first_ms, last_ms),) = database.execute(
        "SELECT (SELECT MIN(hour) FROM hourly_totals), (SELECT MAX(hour) FROM hourly_totals)"
    )
    if first_ms is None or last_ms - first_ms <= DAY_MS:
        return 0
    end_ms = span_at("day", first_ms, zone).end_ms
    days = database.execute("DELETE FROM hourly_totals WHERE hour < :end RETURNING day", {"end": end_ms})
    rows = database.execute("DELETE FROM daily_totals WHERE day <= :day RETURNING 1", {"day": max(days)[0]})
    _move_start(database, "totals_from", end_ms)
    return len(days) + len(rows)


def _move_start(database: Database, column: str, at_ms: int) -> None:
    database.execute(f"UPDATE extent SET {column} = :at WHERE {column} < :at", {"at": at_ms})
