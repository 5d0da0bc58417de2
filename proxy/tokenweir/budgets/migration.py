"""Copying a SQLite ledger into Redis. What is there is added to, and a second run adds only what is new."""

import asyncio
import contextlib
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from tokenweir.budgets.accounts import Accounts, owner_of_book
from tokenweir.config.schema import Config
from tokenweir.errors import Code, ConfigError, Refusal
from tokenweir.store.entries import TOTAL_COLUMNS
from tokenweir.store.ledger import StoreError, UsageQuery, UsageRow
from tokenweir.store.locations import default_spool_folder, ledger_at
from tokenweir.store.redis.ledger import RedisLedger
from tokenweir.store.redis.scripts import META, tenant_key
from tokenweir.store.spool import Spool
from tokenweir.store.sqlite.ledger import SqliteLedger
from tokenweir.store.timing import Timing, within

_CONNECT_DEADLINE_SECONDS = 5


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
            await within(_CONNECT_DEADLINE_SECONDS, target.check())
            await Spool(default_spool_folder(path)).replay(
                source, lambda: now, Timing().report_deadline_seconds
            )
            return await _copy(source, target, Accounts(config), now)
        except StoreError as error:
            message = f"The copy to {target.location} stopped: {error}. It is safe to run again."
            raise Refusal(Code.STORE_UNAVAILABLE, message) from error


async def _copy(source: SqliteLedger, target: RedisLedger, accounts: Accounts, now: float) -> Migration:
    name = f"sqlite:{await source.ledger_id()}"
    rows = list(map(UsageRow.of, await source.usage(UsageQuery(date.min, date.max), now)))
    balances = await source.accounts()
    books: dict[tuple[str, int], dict[str, int]] = {}
    for book, member, spent, granted, keep_until in balances:
        books.setdefault((book, keep_until), {}).update(
            {f"spent:{member}": spent, f"granted:{member}": granted}
        )
    owners = {owner_of_book(book) for book, _ in books}
    teams = {row.team for row in rows} | {owner for kind, owner in owners if kind == "team"}
    tenants = {team: await _first_tenant(target, name, team, accounts) for team in teams}
    await target.memberships.register(tenants.items())

    for (book, keep_until), sums in books.items():
        kind, owner = owner_of_book(book)
        tenant = tenants[owner] if kind == "team" else accounts.tenant_of(kind, owner)
        await target.memberships.carry(name, tenant_key(tenant, f"book:{book}"), sums, keep_until, now)

    days: dict[tuple[str, str], dict[str, int]] = {}
    for row in rows:
        names = "\t".join((row.team, row.key, row.model, row.upstream))
        sums = days.setdefault((tenants[row.team], row.day.isoformat()), {})
        sums.update({f"{names}\t{column}": getattr(row, column) for column in TOTAL_COLUMNS})
    for (tenant, day), sums in days.items():
        await target.client.call("SADD", tenant_key(tenant, "days"), day)
        await target.memberships.carry(name, tenant_key(tenant, f"totals:{day}"), sums, 0, now)

    await target.adopt(accounts, now)
    await target.put_owners(await source.all_owners(now), now)
    await target.outbox.add(await source.outbox.remembered(now), now)
    keys = await _copy_keys(source, target)
    return Migration(source.location, target.location, len(balances), len(rows), keys, await source.holds())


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
