"""Batches and their files, in the tables `batch_objects` and `open_batches`."""

import sqlite3
from typing import Any

from tokenweir.store.batches import BatchStore, OwnedRow
from tokenweir.store.sqlite.database import InThread, transaction

_PUT_OWNED = (
    "INSERT INTO batch_objects VALUES (?, ?, ?, ?, ?) "
    "ON CONFLICT DO UPDATE SET record = excluded.record, expires_at = excluded.expires_at"
)
_NEWEST = "SELECT id FROM batch_objects WHERE scope = ? AND expires_at > ? ORDER BY created_at DESC LIMIT ?"
_DUE = "SELECT key, record FROM open_batches WHERE due_at <= ? ORDER BY due_at LIMIT ?"
_POSTPONE = "UPDATE open_batches SET due_at = ? WHERE key = ?"


class SqliteBatches:
    """The `BatchStore` of a SQLite ledger."""

    def __init__(self, in_thread: InThread) -> None:
        self._in_thread = in_thread

    async def put_owned(self, row: OwnedRow, now: float) -> None:
        await self._run(_PUT_OWNED, *row)

    async def owned(self, scope: str, object_id: str, now: float) -> str | None:
        query = "SELECT record FROM batch_objects WHERE scope = ? AND id = ? AND expires_at > ?"
        return next((record for (record,) in await self._run(query, scope, object_id, now)), None)

    async def owned_ids(self, scope: str, most: int, now: float) -> list[str]:
        return [object_id for (object_id,) in await self._run(_NEWEST, scope, now, most)]

    async def remove_owned(self, scope: str, object_id: str) -> None:
        await self._run("DELETE FROM batch_objects WHERE scope = ? AND id = ?", scope, object_id)

    async def put_open(self, key: str, record: str, due_at: float) -> None:
        await self._run("REPLACE INTO open_batches VALUES (?, ?, ?)", key, record, due_at)

    async def open(self, key: str) -> str | None:
        rows = await self._run("SELECT record FROM open_batches WHERE key = ?", key)
        return next((record for (record,) in rows), None)

    async def count_open(self) -> int:
        return int((await self._run("SELECT count(*) FROM open_batches"))[0][0])

    async def claim_due(self, now: float, lease_until: float, most: int) -> list[str]:
        def claim(connection: sqlite3.Connection) -> list[str]:
            if not connection.execute(_DUE, (now, 1)).fetchall():  # which spares an idle proxy the lock
                return []
            with transaction(connection):
                due = dict(connection.execute(_DUE, (now, most)))
                connection.executemany(_POSTPONE, [(lease_until, key) for key in due])
            return list(due.values())

        return await self._in_thread(claim)

    async def postpone(self, key: str, due_at: float) -> None:
        await self._run(_POSTPONE, due_at, key)

    async def remove_open(self, key: str) -> None:
        await self._run("DELETE FROM open_batches WHERE key = ?", key)

    async def copy_to(self, target: BatchStore, now: float) -> None:
        """Copies every record to the store that takes this one's place."""
        for row in await self._run("SELECT * FROM batch_objects WHERE expires_at > ?", now):
            await target.put_owned(OwnedRow(*row), now)
        for key, record, due_at in await self._run("SELECT * FROM open_batches"):
            await target.put_open(key, record, due_at)

    async def _run(self, statement: str, *values: object) -> list[Any]:
        return await self._in_thread(lambda connection: connection.execute(statement, values).fetchall())
