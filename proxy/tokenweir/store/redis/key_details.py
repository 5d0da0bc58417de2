"""The details of issued keys, in two Redis keys that earlier versions never read."""

from collections.abc import Mapping

from tokenweir.store.redis.client import Client
from tokenweir.store.redis.scripts import KEY_USE

_LAST_USES = "tokenweir:{directory}:key_uses"
_REPORT_KEYS = "tokenweir:{directory}:report_keys"


class RedisKeyDetails:
    """The `KeyDetails` of a Redis ledger."""

    def __init__(self, client: Client) -> None:
        self._client = client

    async def last_uses(self) -> dict[str, float]:
        return {sha256: float(at) for sha256, at in (await self._client.call("HGETALL", _LAST_USES)).items()}

    async def put_last_uses(self, used_at: Mapping[str, float]) -> None:
        await self._client.run(KEY_USE, [(1, _LAST_USES, *use) for use in used_at.items()])

    async def report_keys(self) -> set[str]:
        return set(await self._client.call("SMEMBERS", _REPORT_KEYS))

    async def allow_reports(self, sha256: str) -> None:
        await self._client.call("SADD", _REPORT_KEYS, sha256)

    async def forget(self, sha256: str) -> None:
        await self._client.call_all([("HDEL", _LAST_USES, sha256), ("SREM", _REPORT_KEYS, sha256)])
