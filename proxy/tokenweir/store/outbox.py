"""What a store must do so that each warning is sent once, by whichever replica gets to it first."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Delivery(NamedTuple):
    """One warning on its way to one webhook."""

    id: str  # the same on every replica, and in every attempt
    webhook: str  # a hash of the address, which is itself never stored
    body: str  # empty once it has been sent
    keep_until: float  # for how long its id is remembered
    attempts: int = 0


class Outbox(Protocol):
    """The warnings that wait for delivery, and the ids of those sent. Each method can raise `StoreError`."""

    async def add(self, deliveries: Sequence[Delivery], now: float) -> None:
        """Queues those with a new id, in order. For the others it only sets `keep_until`."""

    async def claim(self, webhook: str, now: float, lease_until: float) -> Delivery | None:
        """The delivery that is longest due, with this attempt counted. Nobody else gets it until then."""

    async def postpone(self, delivery: Delivery, due_at: float) -> None:
        """Sets when the next attempt is due, unless the delivery has been finished meanwhile."""

    async def finish(self, delivery: Delivery) -> None: ...

    async def waiting(self, webhook: str) -> int: ...


def with_due_times(deliveries: Sequence[Delivery], now: float) -> list[tuple[Delivery, float]]:
    """All are due already, and a microsecond apart, which keeps them in order."""
    return [(delivery, now + (index - len(deliveries)) / 1e6) for index, delivery in enumerate(deliveries)]
