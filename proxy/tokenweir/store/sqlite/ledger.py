"""The ledger for one process, which commands in other processes can share.

Batches are written on the event loop: a commit only appends to the operating system's cache, and that is
quicker than handing the work to a thread and taking the GIL back after each statement. Whatever can wait
(for a lock, for the disk, for a long query) waits asynchronously or in a thread, on a second connection.
"""

import asyncio
import math
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple
from pathlib import Path
from typing import Any, TypeVar

from tokenweir.store.entries import Account, Balance, Batch, LedgerOutcome
from tokenweir.store.ledger import (
    CLAIM_SECONDS,
    NOTICES_PER_CLAIM,
    LapseNotice,
    OwnerRow,
    StoredKey,
    StoreError,
    Tenants,
    Totals,
    UsageQuery,
)
from tokenweir.store.sqlite import database, reports
from tokenweir.store.sqlite.batches import SqliteBatches
from tokenweir.store.sqlite.key_details import SqliteKeyDetails
from tokenweir.store.sqlite.outbox import SqliteOutbox
from tokenweir.store.sqlite.transaction import Transaction
from tokenweir.store.timing import Timing

_T = TypeVar("_T")

_LOCK_POLL_SECONDS = 0.002
_LOCK_POLLS = 2500
_MAX_LOG_PAGES = 8000
_LAPSE_INTERVAL_SECONDS = 1
_PRUNE_INTERVAL_SECONDS = 3600
# Jumps from each team to the next in the index, where DISTINCT could read every row.
_TEAMS = """WITH RECURSIVE teams (name) AS (
    SELECT min(team) FROM daily_totals
    UNION ALL SELECT (SELECT min(team) FROM daily_totals WHERE team > name) FROM teams WHERE name NOT NULL
) SELECT name FROM teams WHERE name NOT NULL"""


class SqliteLedger:
    """The `Ledger` in one SQLite file."""

    is_shared = False
    shards = None

    def __init__(self, path: Path) -> None:
        self.location = str(path)
        self.charges_lapses = True
        self.key_details = SqliteKeyDetails(self.in_thread)
        self.outbox = SqliteOutbox(self.in_thread)
        self.batches = SqliteBatches(self.in_thread)
        self._path = path
        self._thread = ThreadPoolExecutor(1, "tokenweir-ledger")
        self._background: sqlite3.Connection | None = None  # used by the thread alone
        self._connection: sqlite3.Connection | None = None
        self._writes_paused = False
        self._lapsed_at = self._pruned_at = -math.inf

    async def check_shards(self, timing: Timing) -> None:
        """A file has none."""

    async def check(self) -> str:
        if self._connection is None:
            self._connection = await self.in_thread(lambda _: database.open_database(self._path))
            self._connection.execute("PRAGMA busy_timeout = 0")
        query = "SELECT value FROM meta WHERE name = 'keys_version'"
        return str(await self._on_loop(lambda connection: connection.execute(query).fetchone()[0]))

    async def warnings(self) -> list[str]:
        return []

    async def adopt(self, tenants: Tenants, now: float) -> None:
        """Nothing to do: here accounts are not kept by tenant."""

    async def maintain(self, tenants: Tenants, now: float) -> None:
        await self.in_thread(self._flush_log)
        if now - self._pruned_at >= _PRUNE_INTERVAL_SECONDS:
            self._pruned_at = now
            await self.in_thread(lambda connection: database.prune(connection, now))

    async def apply(self, batch: Batch, now: float) -> list[LedgerOutcome] | None:
        def post(connection: sqlite3.Connection) -> list[LedgerOutcome] | None:
            connection.execute("BEGIN IMMEDIATE")
            with connection:
                transaction = Transaction(connection, now)
                if abs(now - self._lapsed_at) >= _LAPSE_INTERVAL_SECONDS and self.charges_lapses:
                    transaction.charge_lapsed_holds()
                    self._lapsed_at = now
                return transaction.apply(batch)

        return await self._on_loop(post)

    async def usage(self, query: UsageQuery, now: float) -> list[Totals]:
        await self._charge_lapsed_holds(now)
        return await reports.run_report(self._path, lambda connection: reports.usage(connection, query))

    async def members(self, accounts: Sequence[tuple[str, Account]], now: float) -> list[dict[str, Balance]]:
        await self._charge_lapsed_holds(now)
        return await reports.run_report(
            self._path,
            lambda connection: [reports.members(connection, each.book, now) for _, each in accounts],
        )

    async def top_ups(self, owner: str, tenant: str, team: str) -> list[str]:
        return [record for (record,) in await self.query("SELECT record FROM top_ups WHERE owner = ?", owner)]

    async def claim_lapses(self, now: float) -> list[LapseNotice]:
        query = f"SELECT text FROM lapse_notices WHERE due_at <= ? ORDER BY due_at LIMIT {NOTICES_PER_CLAIM}"

        def claim(connection: sqlite3.Connection) -> list[LapseNotice]:
            if not connection.execute(query, (now,)).fetchall():  # an idle ledger is not written to
                return []
            with database.transaction(connection):
                due = connection.execute(query, (now,)).fetchall()
                statement = "UPDATE lapse_notices SET due_at = ? WHERE text = ?"
                connection.executemany(statement, [(now + CLAIM_SECONDS, text) for (text,) in due])
            return [LapseNotice("", text) for (text,) in due]

        await self._charge_lapsed_holds(now)
        return await self._on_loop(claim)

    async def forget_lapses(self, notices: Sequence[LapseNotice]) -> None:
        def forget(connection: sqlite3.Connection) -> None:
            with database.transaction(connection):
                texts = [(notice.text,) for notice in notices]
                connection.executemany("DELETE FROM lapse_notices WHERE text = ?", texts)

        await self._on_loop(forget)

    async def teams(self) -> list[str]:
        return [team for (team,) in await self.query(_TEAMS)]

    async def keys(self) -> list[StoredKey]:
        return [StoredKey(*row) for row in await self.query("SELECT * FROM issued_keys")]

    async def add_key(self, key: StoredKey) -> None:
        await self._change_keys("INSERT OR IGNORE INTO issued_keys VALUES (?, ?, ?, ?, ?)", astuple(key))

    async def replace_key(self, key: StoredKey) -> None:
        statement = (
            "UPDATE issued_keys SET team = ?, name = ?, created_at = ?, expires_at = ? WHERE sha256 = ?"
        )
        await self._change_keys(statement, (*astuple(key)[1:], key.sha256))

    async def remove_key(self, sha256: str) -> None:
        await self._change_keys("DELETE FROM issued_keys WHERE sha256 = ?", (sha256,))

    async def put_owners(self, rows: Sequence[OwnerRow], now: float) -> None:
        await self._on_loop(
            lambda connection: connection.executemany("REPLACE INTO owners VALUES (?, ?, ?)", rows)
        )

    async def owners(self, keys: Sequence[str], now: float) -> list[str | None]:
        def read(connection: sqlite3.Connection) -> list[str | None]:
            query = "SELECT max(owner) FROM owners WHERE key = ? AND expires_at > ?"
            return [connection.execute(query, (key, now)).fetchone()[0] for key in keys]

        return await self._on_loop(read)

    async def all_owners(self, now: float) -> list[OwnerRow]:
        rows = await self.query("SELECT * FROM owners")
        return [owner for owner in map(OwnerRow._make, rows) if owner.expires_at > now]

    async def close(self) -> None:
        connection, self._connection = self._connection, None

        def close_both() -> None:
            for each in (connection, self._background):
                if each is not None:
                    each.close()

        await asyncio.get_running_loop().run_in_executor(self._thread, close_both)
        self._thread.shutdown()

    def _flush_log(self, connection: sqlite3.Connection) -> None:
        if database.checkpoint(connection) > _MAX_LOG_PAGES:
            # Under steady writes a checkpoint never catches up, and the log would grow for ever.
            self._writes_paused = True
            try:
                database.restart_log(connection)
            finally:
                self._writes_paused = False

    async def _charge_lapsed_holds(self, now: float) -> None:
        def charge(connection: sqlite3.Connection) -> None:
            query = "SELECT 1 FROM holds WHERE lease_until <= ? LIMIT 1"
            if self.charges_lapses and connection.execute(query, (now,)).fetchall():
                with database.transaction(connection):
                    Transaction(connection, now).charge_lapsed_holds()

        await self._on_loop(charge)

    async def query(self, query: str, *values: object) -> list[Any]:
        return await self.in_thread(lambda connection: connection.execute(query, values).fetchall())

    async def _change_keys(self, statement: str, values: tuple[object, ...]) -> None:
        def change(connection: sqlite3.Connection) -> None:
            with database.transaction(connection):
                connection.execute(statement, values)
                connection.execute("UPDATE meta SET value = value + 1 WHERE name = 'keys_version'")

        await self.in_thread(change)

    async def _on_loop(self, work: Callable[[sqlite3.Connection], _T]) -> _T:
        for _ in range(_LOCK_POLLS):
            if self._connection is None:
                raise StoreError("the ledger is not open")
            try:
                if not self._writes_paused:
                    return work(self._connection)
            except (sqlite3.Error, OverflowError) as error:
                if not database.is_busy(error):
                    raise StoreError(str(error)) from error
            await asyncio.sleep(_LOCK_POLL_SECONDS)
        raise StoreError("another process keeps the ledger locked")

    async def in_thread(self, work: Callable[[sqlite3.Connection], _T]) -> _T:
        """Runs work on the ledger's second connection, off the event loop. Raises StoreError."""

        def run() -> _T:
            if self._background is None:
                self._background = database.open_database(self._path)
            return work(self._background)

        try:
            return await asyncio.get_running_loop().run_in_executor(self._thread, run)
        except sqlite3.Error as error:
            raise StoreError(str(error)) from error
