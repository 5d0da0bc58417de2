"""Tells of the holds that lapsed and were charged, since those charges have no call to record them."""

from collections.abc import Callable
from typing import NamedTuple

import orjson

from tokenweir.store.connection import StoreConnection


class Lapse(NamedTuple):
    """The estimate that a lapsed hold was charged, or the news that it has been taken back."""

    hold_id: str
    at: float  # when it lapsed or was withdrawn, which may be after `day`
    day: str
    row: str  # team, key, model and upstream, joined by tabs
    counts: tuple[int, ...]
    is_withdrawn: bool  # by a late settlement or renewal


class Lapses:
    """Hands each lapse to the listener of one process. If that dies meanwhile, another hears of it again."""

    def __init__(self, store: StoreConnection) -> None:
        self.listener: Callable[[list[Lapse]], None] | None = None
        self._store = store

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
                Lapse(hold_id, at, day, row, tuple(map(int, counts)), sign < 0)
                for at, sign, hold_id, day, row, counts in in_order
                if any(counts)
            ]
        )
        await self._store.query(lambda ledger: ledger.forget_lapses(notices))
