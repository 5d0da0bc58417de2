"""Reads that grow with the ledger. They go in small pieces, so that Redis and the event loop keep serving."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tokenweir.store.entries import TOTAL_COLUMNS, Account, Balance, SessionAccount
from tokenweir.store.ledger import DIMENSIONS, Totals, UsageQuery
from tokenweir.store.redis.client import Client
from tokenweir.store.redis.scripts import READ_TOTALS, tenant_key

_FIELDS_PER_READ = 2000  # about 1 ms of Redis, and as much of the event loop
_KEYS_PER_READ = 31
_MOST_REMEMBERED_FIELDS = 200_000
_UNWANTED = -1
_EMPTY = Balance(0, 0, 0)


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

    def add(self, day: str, fields: Iterable[tuple[str, str]]) -> None:
        sums, cells = self._sums["" if self._day_at is None else day], self._cells
        for field, value in fields:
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
    for tenant in tenants:
        days = [
            day for day in await client.call("SMEMBERS", tenant_key(tenant, "days")) if start <= day <= end
        ]
        while days:
            keys = [tenant_key(tenant, f"totals:{day}") for day in days[:_KEYS_PER_READ]]
            (texts,) = await client.run(READ_TOTALS, [(len(keys), *keys, _FIELDS_PER_READ)])
            for day, text in zip(days, texts, strict=False):
                lines = iter(text.split("\n"))
                groups.add(day, zip(lines, lines, strict=False))
            if not texts:
                await _add_large_hash(client, groups, days[0], keys[0])
            del days[: max(1, len(texts))]
    return await asyncio.to_thread(groups.sorted_totals)


async def members(client: Client, tenant: str, account: Account, now: float) -> dict[str, Balance]:
    balances: dict[str, Balance] = {}
    async for fields in client.scan_hash(tenant_key(tenant, f"book:{account.book}")):
        for field, value in fields.items():
            figure, _, member = field.partition(":")
            if figure in Balance._fields:
                balances[member] = balances.get(member, _EMPTY)._replace(**{figure: int(value)})
    if isinstance(account, SessionAccount):
        for member in await client.call("ZRANGEBYSCORE", tenant_key(tenant, f"idle:{account.book}"), 0, now):
            balances.pop(member, None)
    return balances


async def _add_large_hash(client: Client, groups: _Groups, day: str, key: str) -> None:
    seen: set[str] = set()
    async for fields in client.scan_hash(key):
        groups.add(day, [(field, value) for field, value in fields.items() if field not in seen])
        seen.update(fields)
