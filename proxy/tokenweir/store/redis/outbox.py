"""The warnings, under Redis keys that earlier versions never read. Each webhook's are on one shard."""

from collections.abc import Sequence

from tokenweir.store.outbox import Delivery, with_due_times
from tokenweir.store.redis.client import Client
from tokenweir.store.redis.scripts import OUTBOX


class RedisOutbox:
    """The `Outbox` of a Redis ledger."""

    def __init__(self, client: Client) -> None:
        self._client = client

    async def add(self, deliveries: Sequence[Delivery], now: float) -> None:
        for delivery, due_at in with_due_times(deliveries, now):
            keep_seconds = max(1, int(delivery.keep_until - now))
            fields = (delivery.id, delivery.body, delivery.keep_until, keep_seconds, due_at)
            await self._client.run(OUTBOX, [(1, _queue(delivery.webhook), "add", *fields)])

    async def claim(self, webhook: str, now: float, lease_until: float) -> Delivery | None:
        (found,) = await self._client.run(OUTBOX, [(1, _queue(webhook), "claim", now, lease_until)])
        if found is None:
            return None
        delivery_id, body, keep_until, attempts = found
        return Delivery(delivery_id, webhook, body, float(keep_until), attempts)

    async def postpone(self, delivery: Delivery, due_at: float) -> None:
        await self._client.call("ZADD", _queue(delivery.webhook), "XX", due_at, delivery.id)

    async def finish(self, delivery: Delivery) -> None:
        await self._client.run(OUTBOX, [(1, _queue(delivery.webhook), "finish", delivery.id)])

    async def waiting(self, webhook: str) -> int:
        return int(await self._client.call("ZCARD", _queue(webhook)))


def _queue(webhook: str) -> str:
    return f"tokenweir:{{webhook:{webhook}}}:deliveries"
