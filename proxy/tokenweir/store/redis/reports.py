"""Reads that grow with the ledger. They go in small pieces, so that Redis and the event loop keep serving."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence

from tokenweir.store.entries import TOTAL_COLUMNS, Account, Balance, SessionAccount
from tokenweir.store.ledger import DIMENSIONS, Totals, UsageQuery
from tokenweir.store.redis.client import Client
from tokenweir.store.redis.scripts import tenant_key

_FIELDS_PER_READ = 1500  # about 1 ms on the event loop
_KEYS_PER_READ = 100
_MOST_REMEMBERED_FIELDS = 200_000
_UNWANTED = -1


class _Cells(dict[str, int]):
    """A number for the group and column of each field. It is kept, as days have much the same fields."""

    def __init__(self, query: UsageQuery) -> None:
        self.numbers: dict[
            tuple[tuple[str, ...], int], int
        ] = {}  # by the group's names but the day, and column
        self._query = query

    def __missing__(self, field: str) -> int:
        if len(self) >= _MOST_REMEMBERED_FIELDS:
            self.clear()
        *names, column = field.split("\t")
        number = _UNWANTED  # such as the receipt of a migration, which has more parts
        if len(names) == 4 and column in TOTAL_COLUMNS and self._query.team in (None, names[0]):
            named = dict(zip(DIMENSIONS[1:], names, strict=True))
            group = tuple(named[name] for name in self._query.by if name != "day")
            number = self.numbers.setdefault((group, TOTAL_COLUMNS.index(column)), len(self.numbers))
        self[field] = number
        return number


class _Groups:
    """Adds up the fields of daily totals as they are read, so that memory grows with the answer alone."""

    def __init__(self, query: UsageQuery) -> None:
        self._day_at = query.by.index("day") if "day" in query.by else None
        self._cells = _Cells(query)
        self._sums: defaultdict[str, defaultdict[int, int]] = defaultdict(lambda: defaultdict(int))

    def add(self, day: str, fields: dict[str, str]) -> None:
        sums, cells = self._sums["" if self._day_at is None else day], self._cells
        for field, value in fields.items():
            sums[cells[field]] += int(value)

    def sorted_totals(self) -> list[Totals]:
        places, at = list(self._cells.numbers), self._day_at
        groups: defaultdict[tuple[str, ...], list[int]] = defaultdict(lambda: [0] * len(TOTAL_COLUMNS))
        for day, sums in self._sums.items():
            sums.pop(_UNWANTED, None)
            for number, amount in sums.items():
                names, column = places[number]
                groups[names if at is None else (*names[:at], day, *names[at:])][column] = amount
        return sorted(Totals(names, tuple(counts)) for names, counts in groups.items() if any(counts))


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
