"""The shared ledger. A batch is one script, or in a cluster one script for each tenant in it."""

import contextlib
import logging
import secrets
from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from tokenweir.errors import ConfigError
from tokenweir.store.entries import Account, Balance, Batch, Entry, LedgerOutcome, LongHeld, Reading, Verdict
from tokenweir.store.ledger import (
    LapseNotice,
    OwnerRow,
    ShardDown,
    StoredKey,
    Tenants,
    Totals,
    UsageQuery,
    newer_format,
)
from tokenweir.store.redis import reports
from tokenweir.store.redis.batches import RedisBatches
from tokenweir.store.redis.client import Client, Command
from tokenweir.store.redis.errors import WrongCredentials
from tokenweir.store.redis.key_details import RedisKeyDetails
from tokenweir.store.redis.memberships import Memberships
from tokenweir.store.redis.outbox import RedisOutbox
from tokenweir.store.redis.scripts import BATCH, ISSUED_KEYS, KEY, LAPSES, META, OWNER_PREFIX, tenant_key
from tokenweir.store.timing import Timing

log = logging.getLogger(__name__)

FORMAT = 1
_TENANTS_PER_SWEEP = 100
_TENANTS_PER_CLAIM = 25
_VERDICTS = {verdict.value: verdict for verdict in Verdict}


class RedisLedger:
    """The `Ledger` in Redis, which replicas share."""

    is_shared = True

    def __init__(self, client: Client) -> None:
        self.location = client.location
        self.charges_lapses = True
        self.client = client
        self.shards = client.shards
        self.memberships = Memberships(client)
        self.key_details = RedisKeyDetails(client)
        self.outbox = RedisOutbox(client)
        self.batches = RedisBatches(client)
        self._has_answered = False
        self._unvisited: list[str] = []

    async def check_shards(self, timing: Timing) -> None:
        if self.shards:
            with self._credentials_checked():
                await self.shards.check(timing)

    async def check(self) -> str:
        with self._credentials_checked():
            found, keys_version = await self.client.call("HMGET", META, "format", "keys_version")
        if found is None:
            await self.client.call("HSETNX", META, "format", FORMAT)
            self.memberships.known = set()
            if self._has_answered:
                log.error("Redis at %s has lost its data: spend starts again from zero.", self.location)
        elif found != str(FORMAT):
            raise newer_format(f"The ledger at {self.location}", found, FORMAT)
        self._has_answered = True
        return str(keys_version or "")

    async def warnings(self) -> list[str]:
        warnings = set()
        for info in await self.client.server_infos():
            if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
                warnings.add(
                    f"Redis at {self.location} may evict spend when it is full (maxmemory-policy {policy}). "
                    "Set maxmemory-policy noeviction."
                )
            if not info.get("aof_enabled", True):
                warnings.add(
                    f"Redis at {self.location} does not persist each write, so a restart loses the spend and "
                    "keys since its last snapshot. Set appendonly yes."
                )
        if await self.client.needs_every_shard():
            warnings.add(
                f"Redis at {self.location} stops all its shards when one fails, and so every team. "
                "Set cluster-require-full-coverage no."
            )
        return sorted(warnings)

    async def adopt(self, tenants: Tenants, now: float) -> None:
        await self.memberships.adopt(tenants, now)

    async def maintain(self, tenants: Tenants, now: float) -> None:
        await self.client.follow_master()
        await self.memberships.maintain(tenants, now)

    async def apply(self, batch: Batch, now: float) -> list[LedgerOutcome] | None:
        entries = batch.entries
        if new_memberships := self._new_memberships(entries):
            await self.memberships.register(new_memberships)
        if self.shards is None:
            (reply,) = await self.client.run(BATCH, [self._script_call("directory", batch, entries, now)])
            return None if reply is None else [_outcome(each) for each in orjson.loads(reply)]
        parts: dict[str, list[Entry]] = {}
        for entry in entries:
            parts.setdefault(entry.tenant, []).append(entry)
        calls = [self._script_call(tenant, batch, part, now) for tenant, part in parts.items()]
        replies = await self.client.run(BATCH, calls)
        if None in replies:
            return None
        answers = {tenant: iter(orjson.loads(reply)) for tenant, reply in zip(parts, replies, strict=True)}
        return [_outcome(next(answers[entry.tenant])) for entry in entries]

    async def usage(self, query: UsageQuery, now: float) -> list[Totals]:
        tenants = await self._tenants_of(query.team)
        await self._charge_lapsed_holds(tenants, now)
        return await reports.usage(self.client, tenants, query)

    async def members(self, accounts: Sequence[tuple[str, Account]], now: float) -> list[dict[str, Balance]]:
        await self._charge_lapsed_holds(list({tenant for tenant, _ in accounts}), now)
        return [await reports.members(self.client, tenant, account, now) for tenant, account in accounts]

    async def top_ups(self, owner: str, tenant: str, team: str) -> list[str]:
        tenants = await self._tenants_of(team) if team else [tenant]
        found = await self.client.call_all(
            [("SMEMBERS", tenant_key(each, f"top_ups:{owner}")) for each in tenants]
        )
        return list(set().union(*found))

    async def claim_lapses(self, now: float) -> list[LapseNotice]:
        """Looks at some of the tenants, in turn, so that the work does not grow with their number."""
        if not self._unvisited:
            with contextlib.suppress(ShardDown):  # those that were known before will do
                await self.memberships.load()
            self._unvisited = sorted({tenant for _, tenant in self.memberships.known})
        tenants, self._unvisited = self._unvisited[:_TENANTS_PER_CLAIM], self._unvisited[_TENANTS_PER_CLAIM:]
        if self.shards:
            tenants = [tenant for tenant in tenants if self.shards.of_tenant(tenant) not in self.shards.down]
        calls = [
            (1, tenant_key(tenant, "lapse_notices"), tenant, now, self._lapsed_by(tenant, now))
            for tenant in tenants
        ]
        claimed = zip(tenants, await self.client.run(LAPSES, calls), strict=True)
        return [LapseNotice(tenant, text) for tenant, texts in claimed for text in texts]

    async def forget_lapses(self, notices: Sequence[LapseNotice]) -> None:
        await self.client.call_all(
            [("ZREM", tenant_key(tenant, "lapse_notices"), text) for tenant, text in notices]
        )

    async def teams(self) -> list[str]:
        return list({team for team, _ in await self.memberships.load()})

    async def keys(self) -> list[StoredKey]:
        records = await self.client.call("HGETALL", ISSUED_KEYS)
        return [StoredKey(**orjson.loads(record)) for record in records.values()]

    async def add_key(self, key: StoredKey) -> None:
        await self._change_key("add", key.sha256, orjson.dumps(key))

    async def replace_key(self, key: StoredKey) -> None:
        await self._change_key("replace", key.sha256, orjson.dumps(key))

    async def remove_key(self, sha256: str) -> None:
        await self._change_key("remove", sha256, b"")

    async def put_owners(self, rows: Sequence[OwnerRow], now: float) -> None:
        await self.client.call_all(
            [
                ("SET", OWNER_PREFIX + key, owner, "EX", max(1, int(expires_at - now)))
                for key, owner, expires_at in rows
            ]
        )

    async def owners(self, keys: Sequence[str], now: float) -> list[str | None]:
        return await self.client.call_all([("GET", OWNER_PREFIX + key) for key in keys])

    async def close(self) -> None:
        await self.memberships.try_to_save()
        await self.client.close()

    @contextlib.contextmanager
    def _credentials_checked(self) -> Iterator[None]:
        try:
            yield
        except WrongCredentials as error:
            raise ConfigError(
                f"Redis at {self.location} refused the user name or password in store.url."
            ) from error

    async def _change_key(self, action: str, sha256: str, record: bytes) -> None:
        # A random version, since a counter could come round again after a failover.
        await self.client.run(KEY, [(2, ISSUED_KEYS, META, action, sha256, record, secrets.token_hex(8))])

    def _new_memberships(self, entries: list[Entry]) -> list[tuple[str, str]]:
        known = self.memberships.known
        return [
            (entry.team, entry.tenant)
            for entry in entries
            if (
                (entry.kind == "reserve" and entry.mode != "preview")
                or (entry.kind == "settle" and entry.counts)
                or (entry.kind == "grant" and entry.team)
                or entry.kind == "reserve_long"
                or entry.kind == "settle_long"
            )
            and (entry.team, entry.tenant) not in known
        ]

    async def _tenants_of(self, team: str | None) -> list[str]:
        """Every tenant that the team, or any team, has belonged to."""
        return sorted({tenant for name, tenant in await self.memberships.load() if team in (None, name)})

    async def _charge_lapsed_holds(self, tenants: list[str], now: float) -> None:
        for first in range(0, len(tenants), _TENANTS_PER_SWEEP):
            sweeps: list[Entry] = [Reading(tenant) for tenant in tenants[first : first + _TENANTS_PER_SWEEP]]
            await self.apply(Batch("", 0, sweeps), now)

    def _lapsed_by(self, tenant: str, now: float) -> float:
        return now if self.charges_lapses and (self.shards is None or self.shards.is_steady(tenant)) else 0

    def _script_call(self, tenant: str, batch: Batch, entries: list[Entry], now: float) -> Command:
        only_reads = entries[0].kind == "read" and all(entry.kind == "read" for entry in entries)
        writer_key = tenant_key(tenant, f"writer:{batch.writer}")
        return (
            1,
            writer_key,
            orjson.dumps(entries),
            now,
            self._lapsed_by(tenant, now),
            0 if only_reads else batch.number,
        )


def _outcome(reply: Sequence[Any]) -> LedgerOutcome:
    balances = [
        Balance(int(reply[at]), int(reply[at + 1]), int(reply[at + 2])) for at in range(4, len(reply), 3)
    ]
    outcome = LedgerOutcome(balances, _VERDICTS[reply[0]], int(reply[1]), int(reply[2]))
    if isinstance(detail := reply[3], list):
        outcome.long_held = LongHeld(int(detail[0]), detail[1])
    else:
        outcome.wait_seconds = detail
    return outcome
