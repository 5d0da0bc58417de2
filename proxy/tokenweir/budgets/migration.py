"""Copying a SQLite ledger into Redis. What is there is added to, and a second run adds only what is new."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import orjson

from tokenweir.budgets.accounts import SESSION_IDLE_SECONDS, Accounts, is_for_each, owner_of_book
from tokenweir.budgets.migration_holds import HandedOver, hand_over_long_holds
from tokenweir.config.schema import Config
from tokenweir.errors import Code, ConfigError, Refusal
from tokenweir.store.entries import TOTAL_COLUMNS
from tokenweir.store.ledger import StoreError, Totals, UsageQuery
from tokenweir.store.locations import ledger_at, spool_for
from tokenweir.store.redis.ledger import RedisLedger
from tokenweir.store.redis.scripts import META, tenant_key
from tokenweir.store.sqlite.ledger import SqliteLedger
from tokenweir.store.timing import Timing, within

_CONNECT_DEADLINE_SECONDS = 5
_BALANCES = """SELECT book, member, spent, granted, keep_until FROM accounts
    WHERE book NOT LIKE '%:calls' AND keep_until NOT BETWEEN 1 AND ?"""


@dataclass(frozen=True, slots=True)
class Migration:
    """What a copy of a ledger carried over."""

    source: str
    target: str
    accounts: int
    daily_totals: int
    keys: int
    calls_in_flight: int  # their charges are not in the copy


async def copy_ledger(path: Path, target_url: str, config: Config, now: float) -> Migration:
    if not await asyncio.to_thread(path.is_file):
        raise ConfigError(f"There is no SQLite ledger at {path}. Name it with --from.")
    async with contextlib.AsyncExitStack() as opened:
        target = ledger_at(target_url)
        opened.push_async_callback(target.close)
        if not isinstance(target, RedisLedger):
            raise ConfigError("The target must be Redis. Set store.url to it, or name it with --to.")
        source = SqliteLedger(path)
        opened.push_async_callback(source.close)
        try:
            await source.check()
            await target.check_shards(Timing(store_deadline_seconds=_CONNECT_DEADLINE_SECONDS))
            await within(_CONNECT_DEADLINE_SECONDS, target.check())
            for folder in dict.fromkeys([None, config.store.spool_dir]):
                await spool_for(source, folder).replay(source, lambda: now, Timing().report_deadline_seconds)
            return await _copy(source, target, Accounts(config), now)
        except StoreError as error:
            message = f"The copy to {target.location} stopped: {error}. It is safe to run again."
            raise Refusal(Code.STORE_UNAVAILABLE, message) from error


async def _copy(source: SqliteLedger, target: RedisLedger, accounts: Accounts, now: float) -> Migration:
    name = "sqlite:" + (await source.query("SELECT value FROM meta WHERE name = 'ledger_id'"))[0][0]
    totals = await source.usage(UsageQuery(date.min, date.max), now)
    balances = await source.query(_BALANCES, now)
    top_ups = await source.query("SELECT owner, record FROM top_ups")
    owners = {owner_of_book(row[0]) for row in (*balances, *top_ups)}
    teams = {each.names[1] for each in totals} | {owner for kind, owner in owners if kind == "team"}
    tenants = {team: await _first_tenant(target, name, team, accounts) for team in teams}
    await target.memberships.register(tenants.items())
    await target.memberships.save()

    def tenant_of(book: str) -> str:
        kind, owner = owner_of_book(book)
        return tenants[owner] if kind == "team" else accounts.tenant_of(kind, owner)

    handed = await hand_over_long_holds(source, target, now)
    await _copy_balances(target, name, balances, tenant_of, handed, now)
    await _copy_totals(target, name, totals, tenants, handed, now)
    await _copy_lapse_notices(source, target, tenants, handed, now)
    await target.client.call_all(
        [("SADD", tenant_key(tenant_of(owner), f"top_ups:{owner}"), record) for owner, record in top_ups]
    )
    await target.adopt(accounts, now)
    await target.put_owners(await source.all_owners(now), now)
    await target.outbox.add(await source.outbox.remembered(now), now)
    await source.batches.copy_to(target.batches, now)
    keys = await _copy_keys(source, target)
    ((in_flight,),) = await source.query(
        "SELECT count(*) FROM holds WHERE id NOT IN (SELECT id FROM long_holds)"
    )
    return Migration(source.location, target.location, len(balances), len(totals), keys, in_flight)


async def _copy_balances(
    target: RedisLedger,
    source_name: str,
    balances: list[tuple[str, str, int, int, int]],
    tenant_of: Callable[[str], str],
    handed: HandedOver,
    now: float,
) -> None:
    books: dict[str, Counter[str]] = {}
    kept_until: dict[str, dict[str, int]] = {}
    for book, member, spent, granted, keep_until in balances:
        books.setdefault(book, Counter()).update({f"spent:{member}": spent, f"granted:{member}": granted})
        kept_until.setdefault(book, {})[member] = keep_until
    for book, member, amount in handed.spent:
        if member in kept_until.get(book, ()):
            books[book][f"spent:{member}"] -= amount
    for book, sums in books.items():
        tenant, keep_until = tenant_of(book), max(kept_until[book].values())
        if is_for_each(book, "session"):
            keep_until = int(now) + SESSION_IDLE_SECONDS
            await target.memberships.carry_idle_times(tenant, book, kept_until[book], SESSION_IDLE_SECONDS)
        await target.memberships.carry(source_name, tenant_key(tenant, f"book:{book}"), sums, keep_until, now)


async def _copy_totals(
    target: RedisLedger,
    source_name: str,
    totals: list[Totals],
    tenants: dict[str, str],
    handed: HandedOver,
    now: float,
) -> None:
    rows = [(day, "\t".join(names), counts) for (day, *names), counts in totals]
    rows += [(day, row, tuple(-count for count in counts)) for day, row, counts in handed.totals]
    days: dict[tuple[str, str], Counter[str]] = {}
    for day, row, counts in rows:
        sums = days.setdefault((tenants[row.partition("\t")[0]], day), Counter())
        sums.update({f"{row}\t{column}": count for column, count in zip(TOTAL_COLUMNS, counts, strict=False)})
    for (tenant, day), sums in days.items():
        await target.client.call("SADD", tenant_key(tenant, "days"), day)
        await target.memberships.carry(source_name, tenant_key(tenant, f"totals:{day}"), sums, 0, now)


async def _copy_lapse_notices(
    source: SqliteLedger, target: RedisLedger, tenants: dict[str, str], handed: HandedOver, now: float
) -> None:
    for (text,) in await source.query("SELECT text FROM lapse_notices"):
        _, _, hold_id, _, row, _ = orjson.loads(text)
        if hold_id not in handed.part_ids and (tenant := tenants.get(row.partition("\t")[0])):
            await target.client.call("ZADD", tenant_key(tenant, "lapse_notices"), now, text)


async def _first_tenant(target: RedisLedger, source_name: str, team: str, accounts: Accounts) -> str:
    """Where an earlier run put the team, so that a move in between does not make it count twice."""
    field = f"copied\t{source_name}\t{team}"
    await target.client.call("HSETNX", META, field, accounts.tenant_of("team", team))
    return str(await target.client.call("HGET", META, field))


async def _copy_keys(source: SqliteLedger, target: RedisLedger) -> int:
    keys = await source.keys()
    report_keys, last_uses = await source.key_details.report_keys(), await source.key_details.last_uses()
    for key in keys:
        # Once only, so that a second run does not bring back a key that was revoked in Redis.
        field = f"copied\tkey\t{key.sha256}"
        if not await target.client.call("HEXISTS", META, field):
            if key.sha256 in report_keys:
                await target.key_details.allow_reports(key.sha256)
            if key.sha256 in last_uses:
                await target.key_details.put_last_uses({key.sha256: last_uses[key.sha256]})
            await target.add_key(key)
            await target.client.call("HSET", META, field, 1)
    return len(keys)
