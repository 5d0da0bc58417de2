"""The shards of a Redis Cluster: which has a key, and which do not answer."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable
from typing import Any

from redis.asyncio import RedisCluster
from redis.asyncio.cluster import ClusterNode
from redis.exceptions import SlotNotCoveredError

from tokenweir.store.ledger import ShardDown, StoreError
from tokenweir.store.redis.errors import as_store_errors
from tokenweir.store.redis.scripts import tenant_key
from tokenweir.store.timing import Timing, within

log = logging.getLogger(__name__)

_PROBE_KEYS = 100_000  # enough for one in nearly every slot


class ClusterShards:
    """The `Shards` of a Redis Cluster. A shard is named by its master's address.

    A shard that is down is asked directly, since the client would hold up other commands to look for it.
    """

    def __init__(self, cluster: RedisCluster) -> None:
        self.down: set[str] = set()
        self._cluster: Any = cluster  # redis-py's generic commands are untyped
        self._steady: set[str] | None = None  # around an outage, the shards that it has not touched
        self._last_down_at = 0.0
        self._is_client_ready = False

    def of_tenant(self, tenant: str) -> str:
        return self._of_key(tenant_key(tenant, ""))

    def is_steady(self, tenant: str) -> bool:
        """False until the owners of the tenant's holds have had time to renew them after an outage."""
        return self._steady is None or self.of_tenant(tenant) in self._steady

    def require(self, key: str) -> None:
        """Raises ShardDown if the key is on a shard that is down."""
        if self.down and (shard := self._of_key(key)) in self.down:
            raise ShardDown(f"its shard {shard} is down")

    def answering(self) -> list[ClusterNode]:
        return [node for node in self._cluster.get_primaries() if node.name not in self.down]

    def mark_down(self, shard: str, error: Exception) -> None:
        if shard not in self.down:
            log.error("The store's shard %s is unavailable: %s", shard, error)
        self.down.add(shard)
        answering = {node.name for node in self.answering()}
        self._steady = answering if self._steady is None else self._steady & answering
        self._last_down_at = time.monotonic()

    async def check(self, timing: Timing) -> None:
        """Asks each shard, and follows the cluster's changes. Raises StoreError if no shard answers."""
        cluster, patience_seconds = self._cluster, timing.reconnect_deadline_seconds
        if not cluster.get_primaries():
            with as_store_errors():
                await within(patience_seconds, cluster.nodes_manager.initialize())
        elif self.down:  # a replica may have taken its place
            with contextlib.suppress(StoreError), as_store_errors():
                refresh = cluster.nodes_manager.initialize(last_failed_node_name=min(self.down))
                await within(patience_seconds, refresh)
        masters = cluster.get_primaries()
        for shard in self.down - {node.name for node in masters}:
            self.down.discard(shard)
            log.warning("The store's shard %s has been replaced.", shard)
        errors = await asyncio.gather(*(self._check_one(node, timing) for node in masters))
        if not (answering := self.answering()):
            raise next(filter(None, errors), StoreError("no shard answers"))
        if not self._is_client_ready:
            with as_store_errors():
                await within(patience_seconds, self._prepare_client(answering[0]))
        if not self.down and time.monotonic() - self._last_down_at >= timing.outage_grace_seconds:
            self._steady = None

    async def _prepare_client(self, node: ClusterNode) -> None:
        """Left to itself, the client reads the table of commands from the first shard, or fails."""
        await self._cluster.commands_parser.initialize(node)
        await self._cluster.initialize(last_failed_node_name=min(self.down, default=None))
        self._is_client_ready = True

    async def _check_one(self, node: ClusterNode, timing: Timing) -> StoreError | None:
        was_down = node.name in self.down
        try:
            with as_store_errors():
                if was_down:
                    await within(timing.reconnect_deadline_seconds, self._write_to(node))
                else:
                    await within(timing.store_deadline_seconds, node.execute_command("PING"))
        except StoreError as error:
            self.mark_down(node.name, error)
            return error
        if was_down:
            self.down.discard(node.name)
            log.warning("The store's shard %s is back.", node.name)
        return None

    def _write_to(self, node: ClusterNode) -> Awaitable[object]:
        """A shard can answer and still refuse writes: full, or cut off from the cluster."""
        keys = (tenant_key(f"probe:{number}", "probe") for number in range(_PROBE_KEYS))
        key = next((key for key in keys if self._of_key(key) == node.name), "")
        return node.execute_command("SET", key, 1, "EX", 60)

    def _of_key(self, key: str) -> str:
        try:
            return str(self._cluster.get_node_from_key(key).name)
        except SlotNotCoveredError:  # as before the cluster first answers
            return ""
