"""The warnings, in the table `deliveries`. One that has been sent keeps its row, with no `due_at`."""

import sqlite3
from collections.abc import Sequence

from tokenweir.store.outbox import Delivery, with_due_times
from tokenweir.store.sqlite.database import InThread, transaction

_FIELDS = ", ".join(Delivery._fields)
_ADD = (
    f"INSERT INTO deliveries ({_FIELDS}, due_at) VALUES (?, ?, ?, ?, ?, ?) "
    "ON CONFLICT DO UPDATE SET keep_until = excluded.keep_until"
)
_LONGEST_DUE = f"SELECT {_FIELDS} FROM deliveries WHERE webhook = ? AND due_at <= ? ORDER BY due_at LIMIT 1"
_CLAIM = "UPDATE deliveries SET attempts = attempts + 1, due_at = ? WHERE id = ? AND due_at <= ?"


class SqliteOutbox:
    """The `Outbox` of a SQLite ledger."""

    def __init__(self, in_thread: InThread) -> None:
        self._in_thread = in_thread

    async def add(self, deliveries: Sequence[Delivery], now: float) -> None:
        rows = [(*each, due_at if each.body else None) for each, due_at in with_due_times(deliveries, now)]

        def write(connection: sqlite3.Connection) -> None:
            with transaction(connection):
                connection.execute("DELETE FROM deliveries WHERE keep_until < ?", (now,))
                connection.executemany(_ADD, rows)

        await self._in_thread(write)

    async def claim(self, webhook: str, now: float, lease_until: float) -> Delivery | None:
        def take(connection: sqlite3.Connection) -> Delivery | None:
            # Reading first spares the write lock while nothing is due, which is nearly always.
            for due in map(Delivery._make, connection.execute(_LONGEST_DUE, (webhook, now)).fetchall()):
                if connection.execute(_CLAIM, (lease_until, due.id, now)).rowcount:
                    return due._replace(attempts=due.attempts + 1)
            return None

        return await self._in_thread(take)

    async def postpone(self, delivery: Delivery, due_at: float) -> None:
        statement = "UPDATE deliveries SET due_at = ? WHERE id = ? AND due_at IS NOT NULL"
        await self._in_thread(
            lambda connection: connection.execute(statement, (due_at, delivery.id)).rowcount
        )

    async def finish(self, delivery: Delivery) -> None:
        statement = "UPDATE deliveries SET body = '', due_at = NULL WHERE id = ?"
        await self._in_thread(lambda connection: connection.execute(statement, (delivery.id,)).rowcount)

    async def waiting(self, webhook: str) -> int:
        query = "SELECT count(*) FROM deliveries WHERE webhook = ? AND due_at IS NOT NULL"
        return int(
            await self._in_thread(lambda connection: connection.execute(query, (webhook,)).fetchone()[0])
        )

    async def remembered(self, now: float) -> list[Delivery]:
        """Every delivery, sent or not, for a move to another store."""
        query = f"SELECT {_FIELDS} FROM deliveries WHERE keep_until > ? ORDER BY due_at"
        rows = await self._in_thread(lambda connection: connection.execute(query, (now,)).fetchall())
        return list(map(Delivery._make, rows))
