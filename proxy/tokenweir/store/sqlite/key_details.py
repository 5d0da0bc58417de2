"""The details of issued keys, in the table `key_details`."""

import sqlite3
from collections.abc import Mapping

from tokenweir.store.sqlite.database import InThread, transaction

_PUT_LAST_USE = (
    "INSERT INTO key_details (sha256, last_used_at) VALUES (?, ?) "
    "ON CONFLICT DO UPDATE SET last_used_at = max(excluded.last_used_at, coalesce(last_used_at, 0))"
)
_ALLOW_REPORTS = (
    "INSERT INTO key_details (sha256, reports) VALUES (?, 1) ON CONFLICT DO UPDATE SET reports = 1"
)


class SqliteKeyDetails:
    """The `KeyDetails` of a SQLite ledger."""

    def __init__(self, in_thread: InThread) -> None:
        self._in_thread = in_thread

    async def last_uses(self) -> dict[str, float]:
        query = "SELECT sha256, last_used_at FROM key_details WHERE last_used_at IS NOT NULL"
        return await self._in_thread(lambda connection: dict(connection.execute(query)))

    async def put_last_uses(self, used_at: Mapping[str, float]) -> None:
        def write(connection: sqlite3.Connection) -> None:
            with transaction(connection):
                connection.executemany(_PUT_LAST_USE, used_at.items())

        await self._in_thread(write)

    async def report_keys(self) -> set[str]:
        query = "SELECT sha256 FROM key_details WHERE reports"
        return await self._in_thread(lambda connection: {sha256 for (sha256,) in connection.execute(query)})

    async def allow_reports(self, sha256: str) -> None:
        await self._in_thread(lambda connection: connection.execute(_ALLOW_REPORTS, (sha256,)).rowcount)

    async def forget(self, sha256: str) -> None:
        statement = "DELETE FROM key_details WHERE sha256 = ?"
        await self._in_thread(lambda connection: connection.execute(statement, (sha256,)).rowcount)
