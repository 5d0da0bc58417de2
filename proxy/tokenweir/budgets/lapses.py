"""Tells of the holds that lapsed and were charged, since those charges have no call to record them."""

from collections.abc import Callable
from datetime import date, datetime, time
from typing import NamedTuple

import orjson

from tokenweir.budgets.accounts import Accounts
from tokenweir.store.connection import StoreConnection


class Lapse(NamedTuple):
    """The estimate that a lapsed hold was charged, or the news that it has been taken back."""

    hold_id: str
    at: float  # when it lapsed, or the last second of `day` if that is earlier
    day: str
    row: str  # team, key, model and upstream, joined by tabs
    counts: tuple[int, ...]
    is_withdrawn: bool  # by a late settlement or renewal


class Lapses:
    """Hands each lapse to the listener of one process. If that dies meanwhile, another hears of it again."""

    def __init__(self, store: StoreConnection, accounts: Accounts) -> None:
        self.listener: Callable[[list[Lapse]], None] | None = None
        self._store = store
        self._accounts = accounts

    async def report(self) -> None:
        """Raises Refusal while the store is down."""
        if self.listener is None:
            return
        notices = await self._store.query(lambda ledger: ledger.claim_lapses(self._store.clock()))
        if not notices:
            return
        in_order = sorted((orjson.loads(each.text) for each in notices), key=lambda each: (each[0], -each[1]))
        self.listener(
            [
                Lapse(hold_id, self._within(day, at), day, row, tuple(map(int, counts)), sign < 0)
                for at, sign, hold_id, day, row, counts in in_order
                if any(counts)
            ]
        )
        await self._store.query(lambda ledger: ledger.forget_lapses(notices))

    def _within(self, day: str, at: float) -> float:
        last_second = datetime.combine(date.fromisoformat(day), time(23, 59, 59), self._accounts.zone)
        return min(at, last_second.timestamp())
