"""Queries that grow with the ledger. Each runs in a thread, on a connection that nothing else waits for."""

import asyncio
import contextlib
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from tokenweir.store.entries import COLUMNS, TOTAL_COLUMNS, Balance
from tokenweir.store.ledger import StoreError, Totals, UsageQuery
from tokenweir.store.sqlite.database import open_database

_T = TypeVar("_T")

_STEPS_PER_CHECK = 1_000_000  # each check takes the GIL


async def run_report(path: Path, report: Callable[[sqlite3.Connection], _T]) -> _T:
    """Runs a report, which stops soon after this is cancelled."""
    is_abandoned = False

    def run() -> _T:
        with contextlib.closing(open_database(path)) as connection:
            connection.set_progress_handler(lambda: is_abandoned, _STEPS_PER_CHECK)
            return report(connection)

    try:
        return await asyncio.to_thread(run)
    except sqlite3.Error as error:
        raise StoreError(str(error)) from error
    finally:
        is_abandoned = True


def usage(connection: sqlite3.Connection, query: UsageQuery) -> list[Totals]:
    names = ["key_name" if name == "key" else name for name in query.by]
    grouping = f"GROUP BY {', '.join(names)}" if names else ""
    where = "WHERE day BETWEEN :start AND :end" + ("" if query.team is None else " AND team = :team")

    def select(source: str, columns: tuple[str, ...]) -> str:
        sums = [f"sum({name}) AS {name}" if name in columns else f"0 AS {name}" for name in TOTAL_COLUMNS]
        return f"SELECT {', '.join(names + sums)} FROM {source} {grouping}"

    charges = select(f"daily_totals {where}", COLUMNS)
    unknowns = select(f"daily_unknowns {where}", TOTAL_COLUMNS[len(COLUMNS) :])
    statement = select(f"({charges} UNION ALL {unknowns})", TOTAL_COLUMNS)
    values = {"start": query.start.isoformat(), "end": query.end.isoformat(), "team": query.team}
    rows = connection.execute(statement + (f" ORDER BY {', '.join(names)}" if names else ""), values)
    return [Totals(row[: len(names)], counts) for row in rows if any(counts := row[len(names) :])]


def members(connection: sqlite3.Connection, book: str, now: float) -> dict[str, Balance]:
    query = (
        "SELECT member, spent, held, granted FROM accounts WHERE book = ? AND keep_until NOT BETWEEN 1 AND ?"
    )
    return {member: Balance(*figures) for member, *figures in connection.execute(query, (book, now))}
