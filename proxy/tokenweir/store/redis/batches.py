"""Batches and their files, under Redis keys that earlier versions never read."""

from tokenweir.store.batches import OwnedRow
from tokenweir.store.redis.client import Client
from tokenweir.store.redis.scripts import OPEN_BATCHES, OWNED

# A hash of records and a sorted set of due times. The braces put both on one shard.
_OPEN_KEYS = ("tokenweir:{batches}:open", "tokenweir:{batches}:due")


class RedisBatches:
    """The `BatchStore` of a Redis ledger."""

    def __init__(self, client: Client) -> None:
        self._client = client

    async def put_owned(self, row: OwnedRow, now: float) -> None:
        fields = (row.object_id, row.record, row.created_at, row.expires_at)
        await self._client.run(OWNED, [(3, *_scope_keys(row.scope), "put", now, *fields)])

    async def owned(self, scope: str, object_id: str, now: float) -> str | None:
        (record,) = await self._client.run(OWNED, [(3, *_scope_keys(scope), "get", now, object_id)])
        return None if record is None else str(record)

    async def owned_ids(self, scope: str, most: int, now: float) -> list[str]:
        (ids,) = await self._client.run(OWNED, [(3, *_scope_keys(scope), "list", now, most)])
        return list(ids)

    async def remove_owned(self, scope: str, object_id: str) -> None:
        await self._client.run(OWNED, [(3, *_scope_keys(scope), "remove", 0, object_id)])

    async def put_open(self, key: str, record: str, due_at: float) -> None:
        await self._client.run(OPEN_BATCHES, [(2, *_OPEN_KEYS, "put", key, record, due_at)])

    async def open(self, key: str) -> str | None:
        record: str | None = await self._client.call("HGET", _OPEN_KEYS[0], key)
        return record

    async def count_open(self) -> int:
        return int(await self._client.call("HLEN", _OPEN_KEYS[0]))

    async def claim_due(self, now: float, lease_until: float, most: int) -> list[str]:
        (records,) = await self._client.run(OPEN_BATCHES, [(2, *_OPEN_KEYS, "claim", now, lease_until, most)])
        return list(records)

    async def postpone(self, key: str, due_at: float) -> None:
        await self._client.call("ZADD", _OPEN_KEYS[1], "XX", due_at, key)

    async def remove_open(self, key: str) -> None:
        await self._client.run(OPEN_BATCHES, [(2, *_OPEN_KEYS, "remove", key)])


def _scope_keys(scope: str) -> list[str]:
    return [f"tokenweir:{{batches:{scope}}}:{name}" for name in ("records", "created", "expires")]
