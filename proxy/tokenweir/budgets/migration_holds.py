"""Hands a SQLite ledger's long holds over to Redis, so that each is charged once whichever store ends it.

From the run that finds a hold open, Redis is in charge of it. What SQLite charges for it afterwards is left
out of the sums that later runs copy, and its settlement is applied to Redis, which takes only the first.
"""

import math
import secrets
from dataclasses import replace
from typing import Any, NamedTuple

import orjson

from tokenweir.budgets.accounts import is_for_each
from tokenweir.store.entries import Batch, LongSettlement, Settlement, amount_of
from tokenweir.store.ledger import SETTLED_MEMORY_SECONDS
from tokenweir.store.redis.ledger import RedisLedger
from tokenweir.store.redis.scripts import ADOPT_HOLD, tenant_key
from tokenweir.store.sqlite.holds import lapse_counts
from tokenweir.store.sqlite.ledger import SqliteLedger

_PARTS = """SELECT id, tenant, name, record, lease_until FROM long_holds JOIN holds USING (id)
    UNION ALL SELECT id, tenant, name, record, 0 FROM long_holds JOIN lapsed_holds USING (id)"""


class HandedOver(NamedTuple):
    """The parts of long holds that Redis is in charge of, and what SQLite has charged for them."""

    part_ids: set[str]
    spent: list[tuple[str, str, int]]  # book, member and amount
    totals: list[tuple[str, str, tuple[int, ...]]]  # day, row and counts


async def hand_over_long_holds(source: SqliteLedger, target: RedisLedger, now: float) -> HandedOver:
    handed = HandedOver(set(), [], [])
    for part_id, tenant, name, record, lease_until in await source.query(_PARTS):
        parts, day, row, counts = orjson.loads(record)
        keys = (tenant_key(tenant, "copied_holds"), tenant_key(tenant, "copied_lapses"))
        # Redis keeps a held amount as text, and a session's expiry apart from its book's.
        in_redis = [
            (book, member, str(held), estimate, 0 if is_for_each(book, "session") else keep_until)
            for book, member, held, estimate, keep_until in parts
        ]
        hold = (part_id.partition("-")[0], part_id, name, orjson.dumps((in_redis, day, row, counts)))
        await target.client.run(ADOPT_HOLD, [(2, *keys, tenant, now, 0, *hold, math.ceil(lease_until))])
        if not lease_until and await _was_handed_over(target, tenant, part_id):
            handed.part_ids.add(part_id)
            handed.spent.extend((book, member, estimate) for book, member, _, estimate, _ in parts)
            handed.totals.append((day, row, tuple(lapse_counts(part_id, counts))))
    for (text,) in await source.query("SELECT entry FROM long_settlements"):
        await _copy_settlement(orjson.loads(text), target, handed, now)
    return handed


async def _copy_settlement(
    fields: dict[str, Any], target: RedisLedger, handed: HandedOver, now: float
) -> None:
    settlements = tuple(map(Settlement.from_json, fields["settlements"]))
    entry = replace(LongSettlement(**fields), settlements=settlements)
    part_ids = [each.hold_id for each in settlements if each.hold_id]
    if part_ids and await _was_handed_over(target, entry.tenant, part_ids[0]):
        await target.apply(Batch(secrets.token_hex(8), 1, [entry]), now)
        handed.part_ids.update(part_ids)
    else:
        key = tenant_key(entry.tenant, f"settled:{entry.hold_id}")
        await target.client.call("SET", key, entry.settler, "NX", "EX", SETTLED_MEMORY_SECONDS)
        if await target.client.call("GET", key) == entry.settler:  # Redis had not settled it too
            return
    for charged in (each for each in settlements if each.counts):
        handed.spent.extend(
            (each.book, each.member, amount_of(charged.counts, each.unit)) for each in charged.accounts
        )
        handed.totals.append((charged.day, charged.row, charged.counts))


async def _was_handed_over(target: RedisLedger, tenant: str, part_id: str) -> bool:
    return bool(await target.client.call("SISMEMBER", tenant_key(tenant, "copied_holds"), part_id))
