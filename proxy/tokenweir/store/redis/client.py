"""One way to talk to a standalone Redis, a Sentinel's master or a Cluster."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import Any

import hiredis
from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.cluster import ClusterNode
from redis.asyncio.connection import AbstractConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import NoScriptError

from tokenweir.store.redis.errors import FAILURES, store_error
from tokenweir.store.redis.scripts import Script
from tokenweir.store.redis.shards import ClusterShards
from tokenweir.store.redis.urls import RedisAddress, parse_address

Command = tuple[str | bytes | int | float, ...]

_COMMANDS_PER_PIPELINE = 200
_SCAN_COUNT = 1000
# A frozen sentinel or cluster node must time out inside the client, which then tries the next one.
_SENTINEL_TIMEOUT_SECONDS = 0.5
_NODE_TIMEOUT_SECONDS = 1.5


class Client:
    """A Redis client for any topology. Every failure comes out as `StoreError`."""

    def __init__(self, redis: Redis | RedisCluster, location: str, sentinel: Sentinel | None = None) -> None:
        self.location = location
        self.shards = ClusterShards(redis) if isinstance(redis, RedisCluster) else None
        self._redis: Any = redis  # redis-py's generic commands are untyped
        self._sentinel = sentinel
        self._kept: list[AbstractConnection] = []  # idle, but out of the pool

    async def call(self, *command: str | bytes | int | float) -> Any:
        self._require_shards([command])
        try:
            return await self._redis.execute_command(*command)
        except FAILURES as error:
            raise store_error(error) from error

    async def call_all(self, commands: Sequence[Command]) -> list[Any]:
        replies = await self._pipelined(commands)
        for reply in replies:
            if isinstance(reply, Exception):
                raise store_error(reply) from reply
        return replies

    async def run(self, script: Script, calls: Sequence[Command]) -> list[Any]:
        """Run a script once for each of `calls`: the number of keys, the keys, then the arguments."""
        if len(calls) == 1:
            try:
                return [await self._execute(("EVALSHA", script.sha1, *calls[0]))]
            except NoScriptError:
                return [await self.call("EVAL", script.text, *calls[0])]
            except FAILURES as error:
                raise store_error(error) from error
        replies = await self._pipelined([("EVALSHA", script.sha1, *call) for call in calls])
        for index, reply in enumerate(replies):
            if isinstance(reply, NoScriptError):
                (replies[index],) = await self.run(script, [calls[index]])
            elif isinstance(reply, Exception):
                raise store_error(reply) from reply
        return replies

    async def scan_hash(self, key: str) -> AsyncIterator[dict[str, str]]:
        """Read a hash of any size in pieces, so that Redis keeps serving others. A field can come twice."""
        cursor = 0
        while True:
            cursor, fields = await self.call("HSCAN", key, cursor, "COUNT", _SCAN_COUNT)
            yield fields
            if not cursor:
                return

    async def read_scores(self, key: str) -> dict[str, float]:
        """Read a sorted set of any size, in pieces."""
        self._require_shards([("ZSCAN", key)])
        try:
            return {member: score async for member, score in self._redis.zscan_iter(key, count=_SCAN_COUNT)}
        except FAILURES as error:
            raise store_error(error) from error

    async def follow_master(self) -> None:
        """Leave a master that the sentinels have replaced, though it may still take writes."""
        if self._sentinel is not None:
            with contextlib.suppress(*FAILURES):  # a master can be well while its sentinels are not
                await self._redis.connection_pool.get_master_address()

    async def server_infos(self) -> list[dict[str, Any]]:
        """INFO of every master that is willing to give it."""
        try:
            if self.shards:
                return [await self._redis.info(target_nodes=node) for node in self.shards.answering()]
            return [await self._redis.info()]
        except FAILURES:
            return []

    async def needs_every_shard(self) -> bool:
        """Whether this is a cluster that stops altogether when one shard fails, as far as it will say."""
        name = "cluster-require-full-coverage"
        with contextlib.suppress(*FAILURES):
            for node in self.shards.answering() if self.shards else ():
                if (await self._redis.config_get(name, target_nodes=node)).get(name) == "yes":
                    return True
        return False

    async def close(self) -> None:
        with contextlib.suppress(*FAILURES):
            await self._redis.aclose()
            if self._sentinel is not None:
                await self._sentinel.aclose()

    async def _execute(self, command: Command) -> Any:
        """One server needs no routing, so this skips the pool and the client: a third of a command's CPU."""
        if self.shards:
            self._require_shards([command])
        elif self._sentinel is None:
            connection = (
                self._kept.pop() if self._kept else await self._redis.connection_pool.get_connection()
            )
            try:  # after a failure or a cancellation, a connection closes itself, and later opens again
                packed = hiredis.pack_command(command)  # type: ignore[arg-type]
                await connection.send_packed_command(packed, check_health=False)
                return await connection.read_response()
            except (RedisConnectionError, RuntimeError):
                pass  # it may just have gone stale
            finally:
                self._kept.append(connection)
        return await self._redis.execute_command(*command)

    def _require_shards(self, commands: Sequence[Command]) -> None:
        if self.shards and self.shards.down:
            for command in commands:
                self.shards.require(str(command[3 if command[0] in ("EVAL", "EVALSHA") else 1]))

    async def _pipelined(self, commands: Sequence[Command]) -> list[Any]:
        self._require_shards(commands)
        replies = []
        try:
            for start in range(0, len(commands), _COMMANDS_PER_PIPELINE):
                pipeline = self._redis.pipeline(transaction=False)
                for command in commands[start : start + _COMMANDS_PER_PIPELINE]:
                    pipeline.execute_command(*command)
                replies += await pipeline.execute(raise_on_error=False)
        except FAILURES as error:
            raise store_error(error) from error
        return replies


def connect(url: str) -> Client:
    """Make a client, which connects when it is first used."""
    address = parse_address(url)
    options: dict[str, Any] = {
        **address.credentials,
        **address.tls,
        "decode_responses": True,
        "protocol": 2,
        # Once, for a connection that went stale. A batch that is sent twice is applied once.
        "retry": Retry(NoBackoff(), 1),
    }
    if address.topology == "cluster":
        nodes = [ClusterNode(host, port) for host, port in address.nodes]
        # Keeping the URL's nodes lets the client find a cluster whose addresses have all changed.
        cluster = RedisCluster(
            startup_nodes=nodes, dynamic_startup_nodes=False, **_timeouts(_NODE_TIMEOUT_SECONDS), **options
        )
        return Client(cluster, address.location)
    # The caller has a deadline for each batch; a second timer for each read would only cost time.
    options |= {"db": address.db, "socket_timeout": None}
    if address.topology == "sentinel":
        sentinel = _sentinel(address)
        return Client(sentinel.master_for(address.service, **options), address.location, sentinel)
    host, port = address.nodes[0]
    return Client(Redis(host=host, port=port, **options), address.location)


def _sentinel(address: RedisAddress) -> Sentinel:
    options = {
        **address.sentinel_credentials,
        **address.tls,
        **_timeouts(_SENTINEL_TIMEOUT_SECONDS),
        "protocol": 2,
        "retry": Retry(NoBackoff(), 0),
    }
    return Sentinel(address.nodes, sentinel_kwargs=options)


def _timeouts(seconds: float) -> dict[str, Any]:
    return {"socket_timeout": seconds, "socket_connect_timeout": seconds}
