"""Settlements that the store could not take, kept on disk until it can.

The spool is a small SQLite file, so workers can share it and any of them can replay what another left.
Batches are replayed oldest first under their writer and number, which makes a second replay do nothing.
Each store has a file of its own, so proxies on different stores can share the folder.
"""

import asyncio
import contextlib
import hashlib
import logging
import math
import operator
import secrets
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import orjson

from tokenweir.errors import ConfigError
from tokenweir.money import format_usd
from tokenweir.store.entries import TOTAL_COLUMNS, Batch, Entry, Settlement, all_counts
from tokenweir.store.ledger import DIMENSIONS, Ledger, newer_format
from tokenweir.store.timing import within

log = logging.getLogger(__name__)

FORMAT = 1
_SCHEMA = """CREATE TABLE IF NOT EXISTS batches (
    id INTEGER PRIMARY KEY, writer TEXT NOT NULL, number INTEGER NOT NULL, charges INTEGER NOT NULL,
    settlements BLOB NOT NULL, UNIQUE (writer, number))"""
_UNCLAIMED_NAME = "spool.db"  # any store's to take: earlier versions write it, and operators can rename to it
_BATCHES_PER_READ = 200
_DISK_ERRORS = (OSError, sqlite3.Error, ConfigError, orjson.JSONDecodeError)

_Stamp = tuple[str, int]  # a batch's writer and number


class Spool:
    """Batches of settlements that wait for the store, on disk or, if the disk refuses, in memory."""

    def __init__(self, folder: Path, store_name: str) -> None:
        self.unsaved: list[Batch] = []  # in memory alone
        self._store_name = store_name
        self._path = folder / f"spool-{hashlib.sha256(store_name.encode()).hexdigest()[:16]}.db"
        self._replayed_paths = (folder / _UNCLAIMED_NAME, self._path)
        self._writer = secrets.token_hex(8)
        self._number = 0
        self._saved_charges = 0
        self._has_saved = False
        self._complaints: set[tuple[Path, str]] = set()  # logged since the disk last took a write
        self._postponed: set[str] = set()  # tenants whose settlements were passed over
        self._read_up_to: dict[Path, _Stamp] = {}  # each file's last batch with any of those
        self._lock = asyncio.Lock()

    @property
    def charges(self) -> int:
        return self._saved_charges + sum(map(_count_charges, self.unsaved))

    def add(self, settlements: list[Entry]) -> None:
        """Take settlements that were never sent."""
        self._number += 1
        self.unsaved.append(Batch(self._writer, self._number, settlements))

    def add_sent(self, batch: Batch) -> None:
        """Take settlements that the store may have applied."""
        self.unsaved.append(batch)

    async def save(self) -> None:
        """Write what was added. If the disk refuses, it stays in memory and is replayed from there."""
        async with self._lock:
            if not (batches := self.unsaved[:]):
                return
            try:
                await asyncio.to_thread(self._insert, batches)
            except _DISK_ERRORS as error:
                self._complain(
                    self._path, "written, so charges wait in memory and a restart would lose them", error
                )
                return
            del self.unsaved[: len(batches)]
            self._saved_charges += sum(map(_count_charges, batches))
            self._has_saved = True
            self._complaints = {each for each in self._complaints if each[0] != self._path}

    async def recount(self) -> None:
        """Count what other workers and earlier runs have left too."""
        await self._oldest()

    async def warn_of_others(self) -> None:
        """Names the other stores whose charges wait in the folder: one may be this store's old address."""
        for path in self._path.parent.glob("spool-*.db"):
            if path != self._path:
                with contextlib.suppress(*_DISK_ERRORS):
                    await asyncio.to_thread(_warn_if_waiting, path)

    def log_unsaved(self) -> int:
        """Logs what the charges that are in memory alone add up to, and returns their number."""
        sums: dict[tuple[str, str], list[int]] = {}
        for entry in (entry for batch in self.unsaved for entry in batch.entries):
            if entry.kind == "settle" and entry.counts:
                before = sums.get((entry.day, entry.row), all_counts(()))
                sums[entry.day, entry.row] = list(map(operator.add, before, all_counts(entry.counts)))
        for (day, row), counts in sums.items():
            named = dict(zip((*DIMENSIONS, *TOTAL_COLUMNS), (day, *row.split("\t"), *counts), strict=True))
            log.error("Unsaved: %s", orjson.dumps(named | {"cost_usd": format_usd(counts[6])}).decode())
        if charges := sum(map(_count_charges, self.unsaved)):
            log.error("Charges lost, as neither the store nor %s would take them: %d.", self._path, charges)
        return charges

    async def replay(
        self,
        ledger: Ledger,
        clock: Callable[[], float],
        deadline_seconds: float,
        for_seconds: float = math.inf,
    ) -> None:
        """Applies what waits. A batch with a tenant whose shard is down is applied in part, and stays."""
        loop = asyncio.get_running_loop()
        stop_at = loop.time() + for_seconds
        if not all(_is_down(ledger, tenant) for tenant in self._postponed):
            self._postponed, self._read_up_to = set(), {}
        while True:
            path, batches = await self._oldest()
            applied = []
            for batch in batches:
                # Once postponed, always: the store would ignore a batch that came after a later one.
                self._postponed.update(each.tenant for each in batch.entries if _is_down(ledger, each.tenant))
                if entries := [each for each in batch.entries if each.tenant not in self._postponed]:
                    await within(deadline_seconds, ledger.apply(replace(batch, entries=entries), clock()))
                if len(entries) == len(batch.entries):
                    applied.append(batch)
                elif path:
                    self._read_up_to[path] = (batch.writer, batch.number)
                await asyncio.sleep(0)  # SQLite answers without yielding
                if loop.time() >= stop_at:
                    break
            if (applied and not await self._remove(applied)) or path is None or loop.time() >= stop_at:
                return

    async def _oldest(self) -> tuple[Path | None, list[Batch]]:
        """The next batches to replay, and their file. Those in memory have none, and come last."""
        async with self._lock:
            found = []
            charges = 0
            for path in filter(Path.exists, self._replayed_paths):
                try:
                    after = self._read_up_to.get(path, ("", 0))
                    batches, its_charges = await asyncio.to_thread(_select, path, after)
                except _DISK_ERRORS as error:
                    self._complain(path, "read", error)
                    if self._has_saved and path == self._path:
                        return None, []  # a later batch would make the store ignore the earlier ones
                else:
                    found += [(path, batches)] if batches else []
                    charges += its_charges
            self._saved_charges = charges
            return found[0] if found else (None, self.unsaved[:])

    async def _remove(self, batches: list[Batch]) -> bool:
        """Forget batches that the store has applied, and say whether that worked."""
        stamps = {(batch.writer, batch.number) for batch in batches}
        async with self._lock:
            self.unsaved = [batch for batch in self.unsaved if (batch.writer, batch.number) not in stamps]
            is_cleared = True
            for path in filter(Path.exists, self._replayed_paths):
                try:
                    await asyncio.to_thread(_delete, path, stamps)
                except _DISK_ERRORS as error:
                    self._complain(path, "cleared", error)
                    is_cleared = False
            return is_cleared

    def _complain(self, path: Path, action: str, error: Exception) -> None:
        if (path, action) not in self._complaints:
            self._complaints.add((path, action))
            log.error("The spool %s cannot be %s: %s. Check store.spool_dir.", path, action, error)

    def _insert(self, batches: list[Batch]) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        rows = [
            (each.writer, each.number, _count_charges(each), orjson.dumps(each.entries)) for each in batches
        ]
        with _open(self._path) as connection:
            connection.executemany("INSERT OR IGNORE INTO batches VALUES (NULL, ?, ?, ?, ?)", rows)
            connection.execute("CREATE TABLE IF NOT EXISTS store (name TEXT PRIMARY KEY)")
            connection.execute("INSERT OR IGNORE INTO store VALUES (?)", (self._store_name,))


def _is_down(ledger: Ledger, tenant: str) -> bool:
    return ledger.shards is not None and ledger.shards.of_tenant(tenant) in ledger.shards.down


def _select(path: Path, after: _Stamp) -> tuple[list[Batch], int]:
    """A file's oldest batches, or those after one that it still has, and the number of all its charges."""
    with _open(path) as connection:
        query = """SELECT writer, number, settlements FROM batches
            WHERE id > coalesce((SELECT id FROM batches WHERE writer = ? AND number = ?), 0)
            ORDER BY id LIMIT ?"""
        rows = connection.execute(query, (*after, _BATCHES_PER_READ)).fetchall()
        charges = connection.execute("SELECT total(charges) FROM batches").fetchone()[0]
    return [Batch(writer, number, _parse(text)) for writer, number, text in rows], int(charges)


def _delete(path: Path, stamps: set[_Stamp]) -> None:
    with _open(path) as connection:
        connection.executemany("DELETE FROM batches WHERE writer = ? AND number = ?", stamps)


def _warn_if_waiting(path: Path) -> None:
    with _open(path) as connection:
        store_name, charges = connection.execute("SELECT name, total(charges) FROM store, batches").fetchone()
    if charges:
        log.warning(
            "%s has charges for another store, %s. If that is this store under an earlier address, "
            "rename the file to %s, and they will be applied here.",
            path,
            store_name,
            _UNCLAIMED_NAME,
        )


@contextlib.contextmanager
def _open(path: Path) -> Iterator[sqlite3.Connection]:
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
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
