"""Reads that grow with the ledger. They go in small pieces, so that Redis and the event loop keep serving."""

import asyncio
from collections.abc import Sequence

from tokenweir.store.entries import TOTAL_COLUMNS, Account, Balance, SessionAccount
from tokenweir.store.ledger import DIMENSIONS, Totals, UsageQuery
from tokenweir.store.redis.client import Client
from tokenweir.store.redis.scripts import tenant_key

_FIELDS_PER_READ = 2000  # about 2 ms on the event loop
_KEYS_PER_READ = 100
_MOST_PARSED_FIELDS = 200_000
_COLUMN_INDEX = {name: index for index, name in enumerate(TOTAL_COLUMNS)}


class _Groups:
    """Adds up the fields of daily totals as they are read, so that memory grows with the answer alone."""

    def __init__(self, query: UsageQuery) -> None:
        self._query = query
        self._sums: dict[str, dict[tuple[str, ...], list[int]]] = {}  # by day, if that is a dimension
        self._places: dict[str, tuple[tuple[str, ...], int] | None] = {}  # each day has much the same fields

    def add(self, day: str, fields: dict[str, str]) -> None:
        groups, places = self._sums.setdefault(day if "day" in self._query.by else "", {}), self._places
        if len(places) > _MOST_PARSED_FIELDS:
            places.clear()
        for field, value in fields.items():
            if field not in places:
                places[field] = self._place_of(field)
            if place := places[field]:
                names, column = place
                if names not in groups:
                    groups[names] = [0] * len(TOTAL_COLUMNS)
                groups[names][column] += int(value)

    def sorted_totals(self) -> list[Totals]:
        by = self._query.by
        at = by.index("day") if "day" in by else None
        return sorted(
            Totals(names if at is None else (*names[:at], day, *names[at:]), tuple(counts))
            for day, groups in self._sums.items()
            for names, counts in groups.items()
            if any(counts)
        )

    def _place_of(self, field: str) -> tuple[tuple[str, ...], int] | None:
        """The names of the field's group, apart from the day, and its column. None if it is not wanted."""
        *names, column = field.split("\t")
        # The receipts of a migration have more parts.
        if len(names) != 4 or column not in _COLUMN_INDEX or self._query.team not in (None, names[0]):
            return None
        named = dict(zip(DIMENSIONS[1:], names, strict=True))
        return tuple(named[name] for name in self._query.by if name != "day"), _COLUMN_INDEX[column]


async def usage(client: Client, tenants: Sequence[str], query: UsageQuery) -> list[Totals]:
    groups, start, end = _Groups(query), query.start.isoformat(), query.end.isoformat()
    wanted: list[tuple[str, str]] = []
    for tenant in tenants:
        days = await client.call("SMEMBERS", tenant_key(tenant, "days"))
        wanted += [(day, tenant_key(tenant, f"totals:{day}")) for day in days if start <= day <= end]
        if len(wanted) >= _KEYS_PER_READ:
            await _add_hashes(client, groups, wanted)
            wanted = []
    await _add_hashes(client, groups, wanted)
    return await asyncio.to_thread(groups.sorted_totals)


async def members(client: Client, tenant: str, account: Account, now: float) -> dict[str, Balance]:
    figures: dict[str, dict[str, int]] = {}
    async for fields in client.scan_hash(tenant_key(tenant, f"book:{account.book}")):
        for field, value in fields.items():
            figure, _, member = field.partition(":")
            if figure in Balance._fields:
                figures.setdefault(member, dict.fromkeys(Balance._fields, 0))[figure] = int(value)
    if isinstance(account, SessionAccount):
        for member in await client.call("ZRANGEBYSCORE", tenant_key(tenant, f"idle:{account.book}"), 0, now):
            figures.pop(member, None)
    return await asyncio.to_thread(lambda: {member: Balance(**each) for member, each in figures.items()})


async def _add_hashes(client: Client, groups: _Groups, hashes: list[tuple[str, str]]) -> None:
    """Reads small hashes several at a time, and large ones in pieces. Each is given with its day."""
    small: list[tuple[str, str]] = []
    small_fields = 0

    async def add_small() -> None:
        replies = await client.call_all([("HGETALL", key) for _, key in small])
        for (day, _), fields in zip(small, replies, strict=True):
            groups.add(day, fields)
        small.clear()

    for (day, key), size in zip(
        hashes, await client.call_all([("HLEN", key) for _, key in hashes]), strict=True
    ):
        if size > _FIELDS_PER_READ:
            seen: set[str] = set()
            async for fields in client.scan_hash(key):
                groups.add(day, {field: value for field, value in fields.items() if field not in seen})
                seen.update(fields)
            continue
        if small_fields + size > _FIELDS_PER_READ:
            await add_small()
            small_fields = 0
        small.append((day, key))
        small_fields += size
    await add_small()
