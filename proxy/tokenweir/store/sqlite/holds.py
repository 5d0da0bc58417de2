"""The life of a hold, inside one transaction. `redis/holds.lua` is the same in Lua."""

import sqlite3
from collections.abc import Sequence

import orjson

from tokenweir.store.decision import hold_amount
from tokenweir.store.entries import (
    UNPRICED_SUFFIX,
    Account,
    LongHeld,
    Renewal,
    Reservation,
    amount_of,
)
from tokenweir.store.sqlite.books import Books


def lapse_counts(hold_id: str, counts: Sequence[int]) -> Sequence[int]:
    """What the lapse of a hold with these counts adds to the daily totals."""
    return [*counts, counts[0], 0] if hold_id.endswith(UNPRICED_SUFFIX) else counts


class Holds:
    """Takes, renews and undoes holds, and charges those that lapse. `schema.sql` describes their records."""

    def __init__(self, connection: sqlite3.Connection, books: Books, now: float) -> None:
        self._execute = connection.execute
        self._books = books
        self._now = now

    def take(self, call: Reservation, cap: int) -> None:
        books, parts = self._books, []
        for account in call.accounts:
            held, keep_until = hold_amount(call, account, cap), books.keep_until(account)
            books.add(account.book, account.member, keep_until, held=held)
            parts.append(
                (account.book, account.member, held, amount_of(call.counts, account.unit), keep_until)
            )
        record = orjson.dumps((parts, call.day, call.row, call.counts))
        self._execute("INSERT INTO holds VALUES (?, ?, ?)", (call.hold_id, call.lease_until, record))

    def undo(self, hold_id: str) -> bool:
        """Gives a hold back, or takes back the charge for its lapse. Says whether there was either."""
        if record := self._remove("holds", hold_id):
            self._add_held(record, -1)
            return True
        return self._undo_lapse(hold_id) is not None

    def renew(self, entry: Renewal) -> None:
        record = self._remove("holds", entry.hold_id)
        if record is None:
            if (record := self._undo_lapse(entry.hold_id)) is None:
                return
            self._add_held(record, 1)
        if entry.counts:
            parts, day, row, _ = orjson.loads(record)
            for part, estimate in zip(parts, entry.estimates, strict=True):
                part[3] = estimate
            record = orjson.dumps((parts, day, row, entry.counts))
        self._execute("INSERT INTO holds VALUES (?, ?, ?)", (entry.hold_id, entry.lease_until, record))
        if entry.name:
            self.mark_long(entry.tenant, entry.hold_id, entry.name)

    def charge_lapsed(self) -> None:
        lapsed = self._execute("SELECT id, record FROM holds WHERE lease_until <= ?", (self._now,)).fetchall()
        for hold_id, record in lapsed:
            self._add_held(record, -1)
            self._charge_estimate(hold_id, record, 1)
            self._execute("DELETE FROM holds WHERE id = ?", (hold_id,))
            self._execute("REPLACE INTO lapsed_holds VALUES (?, ?, ?)", (hold_id, self._now, record))

    def mark_long(self, tenant: str, hold_id: str, name: str) -> None:
        self._execute("REPLACE INTO long_holds VALUES (?, ?, ?)", (hold_id, tenant, name))

    def unmark_long(self, hold_id: str) -> None:
        self._execute("DELETE FROM long_holds WHERE id = ?", (hold_id,))

    def long_held(self, accounts: tuple[Account, ...]) -> list[LongHeld | None]:
        by_account: dict[tuple[str, str], list[LongHeld]] = {}
        for name, record in self._execute("SELECT name, record FROM long_holds CROSS JOIN holds USING (id)"):
            for book, member, held, _, _ in orjson.loads(record)[0]:
                if held:
                    by_account.setdefault((book, member), []).append(LongHeld(held, name))
        return [
            LongHeld(sum(part.amount for part in parts), max(parts).name) if parts else None
            for parts in [by_account.get((account.book, account.member)) for account in accounts]
        ]

    def _remove(self, table: str, hold_id: str) -> bytes | None:
        found = self._execute(f"SELECT record FROM {table} WHERE id = ?", (hold_id,)).fetchone()
        if found is None:
            return None
        self._execute(f"DELETE FROM {table} WHERE id = ?", (hold_id,))
        record: bytes = found[0]
        return record

    def _undo_lapse(self, hold_id: str) -> bytes | None:
        if record := self._remove("lapsed_holds", hold_id):
            self._charge_estimate(hold_id, record, -1)
        return record

    def _add_held(self, record: bytes, sign: int) -> None:
        for book, member, held, _, keep_until in orjson.loads(record)[0]:
            self._books.add(book, member, keep_until, held=sign * held)

    def _charge_estimate(self, hold_id: str, record: bytes, sign: int) -> None:
        parts, day, row, counts = orjson.loads(record)
        counts = lapse_counts(hold_id, counts)
        for book, member, _, estimate, keep_until in parts:
            self._books.add(book, member, keep_until, spent=sign * estimate)
        self._books.add_to_totals(day, row, [sign * count for count in counts])
        notice = orjson.dumps((self._now, sign, hold_id, day, row, counts)).decode()
        self._execute("REPLACE INTO lapse_notices VALUES (?, ?)", (notice, self._now))
