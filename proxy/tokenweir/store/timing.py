"""Deadlines for the store, and the intervals of the work around it."""

import asyncio
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import TypeVar

from tokenweir.store.ledger import StoreError

_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Timing:
    """The deadlines and intervals in force. Tests and commands lengthen them."""

    store_deadline_seconds: float = 0.8  # on a call's path
    report_deadline_seconds: float = 60  # for work that grows with the ledger
    maintenance_interval_seconds: float = 0.5
    lease_seconds: float = 45  # renewed once a third has passed
    outage_grace_seconds: float = 5  # how long after an outage no hold lapses, so that its owner can renew it
    wait_poll_seconds: float = 0.05  # how soon a waiting call sees other replicas' settlements

    @property
    def reconnect_deadline_seconds(self) -> float:
        """A first connection can involve discovery and handshakes, and no call is waiting for it."""
        return self.store_deadline_seconds * 2.5


async def within(deadline_seconds: float, work: Awaitable[_T]) -> _T:
    """Await the store, and raise `StoreError` if it takes too long."""
    loop = asyncio.get_running_loop()
    try:
        async with asyncio.timeout(None) as timeout:
            # In two steps, so that a stall of our own loop leaves time to read a reply that has come.
            timer = loop.call_later(
                deadline_seconds * 0.75, lambda: timeout.reschedule(loop.time() + deadline_seconds * 0.25)
            )
            try:
                return await work
            finally:
                timer.cancel()
    except TimeoutError:
        raise StoreError(f"no answer within {deadline_seconds:g} s") from None
