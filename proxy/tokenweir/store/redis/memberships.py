"""Which tenants each team has belonged to, and carrying its spend from the former ones to the present one.

A team's books lie on its tenant's shard, so a change of organization changes shard, and no one script can
move them. Instead each tenant's own share is copied, in place of the last copy. That can be repeated, cut
short or run by all replicas at once, and it picks up what replicas with the old configuration still spend.
"""

import contextlib
import math
from collections.abc import Iterable, Mapping

from tokenweir.store.entries import SessionAccount
from tokenweir.store.ledger import StoreError, Tenants
from tokenweir.store.redis.client import Client, Command
from tokenweir.store.redis.scripts import CARRY, MEMBERSHIPS, tenant_key
from tokenweir.store.timing import within

_NAMES_PER_COMMAND = 500
_SAVE_SECONDS = 0.2
# Often while a new configuration may still be rolling out, and seldom after that.
_ROLLOUT_SECONDS = 900
_ROLLOUT_INTERVAL_SECONDS = 2
_SETTLED_INTERVAL_SECONDS = 300


class Memberships:
    """The teams and tenants that Redis has seen, and the carrying of a moved team's spend."""

    def __init__(self, client: Client) -> None:
        self.known: set[tuple[str, str]] = set()  # team and tenant
        self._unsaved: set[tuple[str, str]] = set()
        self._client = client
        self._changed_at = self._carried_at = -math.inf

    async def register(self, memberships: Iterable[tuple[str, str]]) -> None:
        """On a cluster the list may be on a shard that is down. What it does not take soon is saved later."""
        is_behind = bool(self._unsaved)
        self._unsaved.update(memberships)
        if self._client.shards is None:
            await self.save()
        elif not is_behind:
            await self.try_to_save()

    async def try_to_save(self) -> None:
        with contextlib.suppress(StoreError):
            await within(_SAVE_SECONDS, self.save())

    async def save(self) -> None:
        new = list(self._unsaved)
        for start in range(0, len(new), _NAMES_PER_COMMAND):
            some = new[start : start + _NAMES_PER_COMMAND]
            await self._client.call("SADD", MEMBERSHIPS, *("\t".join(membership) for membership in some))
            self.known.update(some)
            self._unsaved.difference_update(some)

    async def load(self) -> set[tuple[str, str]]:
        await self.save()
        if await self._client.call("SCARD", MEMBERSHIPS) != len(self.known):
            members = await self._client.call("SMEMBERS", MEMBERSHIPS)
            self.known = {(team, tenant) for team, _, tenant in (each.partition("\t") for each in members)}
        return self.known

    async def adopt(self, tenants: Tenants, now: float) -> None:
        self._changed_at = now
        await self._carry_moved(tenants, now)

    async def maintain(self, tenants: Tenants, now: float) -> None:
        await self.save()
        is_rolling_out = now - self._changed_at < _ROLLOUT_SECONDS
        interval_seconds = _ROLLOUT_INTERVAL_SECONDS if is_rolling_out else _SETTLED_INTERVAL_SECONDS
        if now - self._carried_at >= interval_seconds:
            await self._carry_moved(tenants, now)

    async def carry(
        self, source: str, key: str, sums: Mapping[str, int], keep_until: int, now: float
    ) -> None:
        """Add `sums` to the hash at `key`, in place of what `source` added before."""
        keep_seconds = max(60, int(keep_until - now)) if keep_until else 0
        pairs = list(sums.items())
        for start in range(0, len(pairs), _NAMES_PER_COMMAND):
            some = pairs[start : start + _NAMES_PER_COMMAND]
            call: Command = (1, key, source, keep_seconds, *(item for pair in some for item in pair))
            await self._client.run(CARRY, [call])

    async def carry_idle_times(
        self, tenant: str, book: str, idle_at: Mapping[str, float], keep_seconds: float
    ) -> None:
        """Says when each session of a book will have been idle for too long, unless a later time is known."""
        key = tenant_key(tenant, f"idle:{book}")
        commands: list[Command] = [("ZADD", key, "GT", at, member) for member, at in idle_at.items()]
        await self._client.call_all([*commands, ("EXPIRE", key, int(keep_seconds))])

    async def _carry_moved(self, tenants: Tenants, now: float) -> None:
        self._carried_at = now
        for team, former in [
            membership
            for membership in await self.load()
            if membership[1] != tenants.tenant_of_team(membership[0])
        ]:
            for account in tenants.own_accounts(team, now):
                book = f"book:{account.book}"
                sums = await self._own_sums(tenant_key(former, book))
                tenant, keep_until = tenants.tenant_of_team(team), account.keep_until
                if sums and isinstance(account, SessionAccount):
                    keep_until = int(now) + account.idle_seconds
                    idle_at = await self._client.read_scores(tenant_key(former, f"idle:{account.book}"))
                    await self.carry_idle_times(tenant, account.book, idle_at, keep_until - now)
                await self.carry(f"tenant:{former}", tenant_key(tenant, book), sums, keep_until, now)

    async def _own_sums(self, key: str) -> dict[str, int]:
        """Spend and top-ups, less what other tenants gave, which would otherwise come back doubled."""
        fields: dict[str, str] = {}
        async for some in self._client.scan_hash(key):
            fields |= some
        sums = {name: int(value) for name, value in fields.items() if name.startswith(("spent:", "granted:"))}
        for name, value in fields.items():
            if name.startswith("from\ttenant:") and (field := name.split("\t", 2)[2]) in sums:
                sums[field] -= int(value)
        return sums
