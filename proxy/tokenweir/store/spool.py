"""Settlements that the store could not take, kept on disk until it can.

The spool is a small SQLite file, so workers can share it and any of them can replay what another left.
Batches are replayed oldest first under their writer and number, which makes a second replay do nothing.
"""

import asyncio
import contextlib
import logging
import math
import secrets
import sqlite3
from collections.abc import Callable, Iterator
from pathlib import Path

import orjson

from tokenweir.errors import ConfigError
from tokenweir.store.entries import Batch, Entry, Settlement
from tokenweir.store.ledger import Ledger, newer_format
from tokenweir.store.timing import within

log = logging.getLogger(__name__)

FORMAT = 1
_SCHEMA = """CREATE TABLE IF NOT EXISTS batches (
    id INTEGER PRIMARY KEY, writer TEXT NOT NULL, number INTEGER NOT NULL, charges INTEGER NOT NULL,
    settlements BLOB NOT NULL, UNIQUE (writer, number))"""
_BATCHES_PER_READ = 200
_DISK_ERRORS = (OSError, sqlite3.Error, ConfigError, orjson.JSONDecodeError)


class Spool:
    """Batches of settlements that wait for the store, on disk or, if the disk refuses, in memory."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "spool.db"
        self._writer = secrets.token_hex(8)
        self._number = 0
        self._unsaved: list[Batch] = []
        self._saved_charges = 0
        self._has_saved = False
        self._last_complaint = ""
        self._lock = asyncio.Lock()

    @property
    def charges(self) -> int:
        return self._saved_charges + sum(map(_count_charges, self._unsaved))

    def add(self, settlements: list[Entry]) -> None:
        """Take settlements that were never sent."""
        self._number += 1
        self._unsaved.append(Batch(self._writer, self._number, settlements))

    def add_sent(self, batch: Batch) -> None:
        """Take settlements that the store may have applied."""
        self._unsaved.append(batch)

    async def save(self) -> None:
        """Write what was added. If the disk refuses, it stays in memory and is replayed from there."""
        async with self._lock:
            if not (batches := self._unsaved[:]):
                return
            try:
                await asyncio.to_thread(self._insert, batches)
            except _DISK_ERRORS as error:
                self._complain("written, so charges wait in memory and a restart would lose them", error)
                return
            del self._unsaved[: len(batches)]
            self._saved_charges += sum(map(_count_charges, batches))
            self._has_saved = True

    async def recount(self) -> None:
        """Count what other workers and earlier runs have left too."""
        await self._oldest()

    async def replay(
        self,
        ledger: Ledger,
        clock: Callable[[], float],
        deadline_seconds: float,
        for_seconds: float = math.inf,
    ) -> None:
        loop = asyncio.get_running_loop()
        stop_at = loop.time() + for_seconds
        while batches := await self._oldest():
            applied = []
            for batch in batches:
                await within(deadline_seconds, ledger.apply(batch, clock()))
                applied.append(batch)
                await asyncio.sleep(0)  # SQLite answers without yielding
                if loop.time() >= stop_at:
                    break
            if not await self._remove(applied) or loop.time() >= stop_at:
                return

    async def _oldest(self) -> list[Batch]:
        async with self._lock:
            saved: list[Batch] = []
            try:
                if self._path.exists():
                    saved, self._saved_charges = await asyncio.to_thread(self._select)
            except _DISK_ERRORS as error:
                self._complain("read", error)
                if self._has_saved:  # a later batch would make the store ignore the earlier ones
                    return []
            return saved or self._unsaved[:_BATCHES_PER_READ]

    async def _remove(self, batches: list[Batch]) -> bool:
        """Forget batches that the store has applied, and say whether that worked."""
        stamps = {(batch.writer, batch.number) for batch in batches}
        async with self._lock:
            self._unsaved = [batch for batch in self._unsaved if (batch.writer, batch.number) not in stamps]
            try:
                if self._path.exists():
                    await asyncio.to_thread(self._delete, stamps)
            except _DISK_ERRORS as error:
                self._complain("cleared", error)
                return False
            return True

    def _complain(self, action: str, error: Exception) -> None:
        if self._last_complaint != action:
            self._last_complaint = action
            log.error("The spool %s cannot be %s: %s. Check store.spool_dir.", self._path, action, error)

    def _insert(self, batches: list[Batch]) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        rows = [
            (each.writer, each.number, _count_charges(each), orjson.dumps(each.entries)) for each in batches
        ]
        with self._open() as connection:
            connection.executemany("INSERT OR IGNORE INTO batches VALUES (NULL, ?, ?, ?, ?)", rows)

    def _select(self) -> tuple[list[Batch], int]:
        with self._open() as connection:
            query = "SELECT writer, number, settlements FROM batches ORDER BY id LIMIT ?"
            rows = connection.execute(query, (_BATCHES_PER_READ,)).fetchall()
            charges = connection.execute("SELECT total(charges) FROM batches").fetchone()[0]
        return [Batch(writer, number, _parse(text)) for writer, number, text in rows], int(charges)

    def _delete(self, stamps: set[tuple[str, int]]) -> None:
        with self._open() as connection:
            connection.executemany("DELETE FROM batches WHERE writer = ? AND number = ?", stamps)

    @contextlib.contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        with contextlib.closing(sqlite3.connect(self._path)) as connection, connection:
            found = connection.execute("PRAGMA user_version").fetchone()[0]
            if found > FORMAT:
                raise newer_format("It", found, FORMAT)
            if found == 0:
                connection.execute("BEGIN IMMEDIATE")
                connection.execute(_SCHEMA)
                connection.execute(f"PRAGMA user_version = {FORMAT}")
            yield connection


def _count_charges(batch: Batch) -> int:
    return sum(1 for entry in batch.entries if entry.kind == "settle" and any(entry.counts[:1]))


def _parse(text: bytes) -> list[Entry]:
    return [Settlement.from_json(fields) for fields in orjson.loads(text)]
