"""Balances, daily totals and rates, as one transaction changes them. `redis/books.lua` is the same in Lua."""

import operator
import sqlite3
from collections.abc import Sequence

from tokenweir.store.decision import drained
from tokenweir.store.entries import COLUMNS, TOTAL_COLUMNS, Account, Balance, SessionAccount


def _adding_to(table: str, columns: Sequence[str]) -> str:
    sums = ", ".join(f"{column} = {column} + excluded.{column}" for column in columns)
    return (
        f"INSERT INTO {table} VALUES (?, ?, ?, ?, ?{', ?' * len(columns)}) ON CONFLICT DO UPDATE SET {sums}"
    )


EMPTY = Balance(0, 0, 0)
_ADD_TO_TOTALS = _adding_to("daily_totals", COLUMNS)
_ADD_TO_UNKNOWNS = _adding_to("daily_unknowns", TOTAL_COLUMNS[len(COLUMNS) :])
_READ_BALANCE = (
    "SELECT spent, held, granted FROM accounts WHERE book = ? AND member = ? "
    "AND keep_until NOT BETWEEN 1 AND ?"
)
_WRITE_BALANCE = (
    "INSERT INTO accounts VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET spent = excluded.spent, "
    "held = excluded.held, granted = excluded.granted, keep_until = max(keep_until, excluded.keep_until)"
)


class Books:
    """The sums that one batch touches. Its calls mostly share accounts, so each is read and written once."""

    def __init__(self, connection: sqlite3.Connection, now: float) -> None:
        self._execute = connection.execute
        self._now = now
        self._balances: dict[tuple[str, str], Balance] = {}
        self._changed: dict[tuple[str, str], int] = {}  # with `keep_until`
        self._totals: dict[tuple[str, str], Sequence[int]] = {}  # what is added to each day and row

    def read(self, accounts: tuple[Account, ...]) -> list[Balance]:
        keys = [(account.book, account.member) for account in accounts]
        return [self._balances.get(key) or self._load(key) for key in keys]

    def keep_until(self, account: Account) -> int:
        """When the account's row may go, if it is used now and never again."""
        if isinstance(account, SessionAccount):
            idle_at = int(self._now) + account.idle_seconds
            return min(idle_at, account.keep_until or idle_at)
        return account.keep_until

    def add(
        self, book: str, member: str, keep_until: int, spent: int = 0, held: int = 0, granted: int = 0
    ) -> None:
        key = (book, member)
        old = self._balances.get(key) or self._load(key)
        self._balances[key] = Balance(old.spent + spent, old.held + held, old.granted + granted)
        if keep_until >= self._changed.get(key, 0):
            self._changed[key] = keep_until

    def add_to_totals(self, day: str, row: str, counts: Sequence[int]) -> None:
        if len(counts) > len(COLUMNS):
            self._execute(_ADD_TO_UNKNOWNS, (day, *row.split("\t"), *counts[len(COLUMNS) :]))
            counts = counts[: len(COLUMNS)]
        before = self._totals.get((day, row))
        self._totals[day, row] = tuple(map(operator.add, before, counts)) if before else counts

    def write(self) -> None:
        for key, keep_until in self._changed.items():
            self._execute(_WRITE_BALANCE, (*key, *self._balances[key], keep_until))
        for (day, row), counts in self._totals.items():
            self._execute(_ADD_TO_TOTALS, (day, *row.split("\t"), *counts))
        self._balances.clear()
        self._changed.clear()
        self._totals.clear()

    def used(self, team: str, unit: str, per_minute: int) -> float:
        """What still counts against a rate limit."""
        query = "SELECT used, updated_at FROM rates WHERE team = ? AND unit = ?"
        found = self._execute(query, (team, unit)).fetchone()
        return drained(found[0], self._now - found[1], per_minute) if found else 0

    def set_used(self, team: str, unit: str, used: float) -> None:
        self._execute("REPLACE INTO rates VALUES (?, ?, ?, ?)", (team, unit, used, self._now))

    def _load(self, key: tuple[str, str]) -> Balance:
        found = self._execute(_READ_BALANCE, (*key, self._now)).fetchone()
        balance = self._balances[key] = Balance._make(found) if found else EMPTY
        return balance
