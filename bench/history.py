"""The history at scale: its reports, what it adds to a call, and a crash of PostgreSQL under load."""

import argparse
import asyncio
import contextlib
import itertools
import os
import statistics
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import aiohttp
import psycopg
import uvloop

from bench.history_traffic import DAYS, TEAMS, Traffic, fill
from bench.overhead.cpu import compare, show, small_chats
from bench.overhead.rig import HEADERS, Rig, Upstream
from tests.history.postgres_server import postgres_server
from tests.support import redis_servers
from tests.support.proxy import CHAT, eventually
from tokenweir.config import Config
from tokenweir.store.sqlite.database import open_database as open_ledger

_REPEATS = 3
_GROUPINGS = (
    *("organization", "hour", "user", "session", "tag:feature"),
    *("team,tag:feature", "user,model", "day,user", "user,tag:feature", "session,user"),
)
_FILTERS = (
    *("", "team=team-199", "user=u-7", "outcome=rate_limited&team=team-150", "tag=env=staging&team=team-0"),
    *("tag=env=prod&model=none", "tag=env=prod&tag=env=staging"),
)


def history_of(calls, url):
    """The settings of a history that holds this many calls. One that has some already is used as it is."""
    settings = {"url": url, "keep_days": 2 * DAYS, "max_bytes": "100GB"}
    started = time.monotonic()
    if calls and fill(Config(history=settings), calls):
        print(f"Stored {calls:,} calls in {time.monotonic() - started:.0f} s.", flush=True)
    if url.startswith("postgresql"):
        with psycopg.connect(url, autocommit=True) as connection:
            connection.execute("VACUUM ANALYZE")  # as autovacuum would have over those days
            size_bytes = connection.execute("SELECT pg_database_size(current_database())").fetchone()[0]
    else:
        size_bytes = Path(url.removeprefix("sqlite:///")).stat().st_size if calls else 0
    print(f"The history takes {size_bytes / 1e6:,.0f} MB.")
    return settings


async def _time_report(rig, proxy, path):
    """Its seconds, the proxy's CPU seconds, its size, and the longest of the calls that ran beside it."""

    async def ask():
        started, size_bytes = time.perf_counter(), 0
        async with rig.client.get(f"{proxy.admin_url}/admin/{path}") as reply:
            reply.raise_for_status()
            async for piece in reply.content.iter_any():
                size_bytes += len(piece)
        return time.perf_counter() - started, size_bytes

    (body,), latencies = small_chats(1), []
    cpu_before = sum(proxy.process.cpu_times()[:2])  # unlike the scheduler's files, this has ended threads
    report = asyncio.ensure_future(ask())
    while not report.done():
        latencies.append(await rig.post(proxy, CHAT, body))
        await asyncio.wait([report], timeout=0.02)
    seconds, size_bytes = report.result()
    return seconds, sum(proxy.process.cpu_times()[:2]) - cpu_before, max(latencies), size_bytes


def _peak_memory_mb(proxy, from_now=False):
    folder = Path(f"/proc/{proxy.process.pid}")
    if from_now:
        (folder / "clear_refs").write_text("5")
    return int((folder / "status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


async def _show_reports(rig, proxy, paths):
    _, alone = await rig.load(proxy, CHAT, small_chats(200), connections=1)
    memory_mb = _peak_memory_mb(proxy, from_now=True)
    print(f"  {'':<44}{'wall':>9}{'CPU':>9}{'call delay':>12}{'answer':>11}")
    for name, path in paths.items():
        runs = [await _time_report(rig, proxy, path) for _ in range(_REPEATS)]
        seconds, cpu_seconds, longest, size_bytes = map(statistics.median, zip(*runs, strict=True))
        delay_ms = (longest - statistics.median(alone)) * 1000
        print(
            f"  {name:<44}{seconds * 1e3:>6.0f} ms{cpu_seconds * 1e3:>6.0f} ms{delay_ms:>9.0f} ms"
            f"{size_bytes / 1e3:>8,.0f} KB",
            flush=True,
        )
    print(f"  The proxy's memory rose by at most {_peak_memory_mb(proxy) - memory_mb:.0f} MB.")


async def reports(rig, calls, url, _):
    print(f"\nReports over {calls:,} calls")
    history, now = history_of(calls, url), datetime.now(UTC)
    first, middle = now - timedelta(days=DAYS), now - timedelta(days=DAYS / 2)
    paths = {f"calls?{query}": f"calls?{query}" for query in _FILTERS}
    paths |= {f"usage by {by}": f"usage?by={by}&start={first.date()}" for by in _GROUPINGS}
    paths["usage by user, one team"] = f"usage?by=user&start={first.date()}&team=team-0"
    paths["explain, the month against none"] = f"explain?start={first:%FT%TZ}"
    paths["explain, one half against the other"] = f"explain?start={middle:%FT%TZ}"
    paths["explain, one team"] = f"explain?start={middle:%FT%TZ}&team=team-0"
    with rig.tokenweir("sqlite", history=history, teams={}) as proxy:
        await _show_reports(rig, proxy, paths)


async def ledger(rig, *_):
    print(f"\nReports over a year of the ledger's totals, for {TEAMS} teams and 20 models")
    path, today = rig.folder / "year.db", datetime.now(UTC).date()
    days = [str(today - timedelta(days=offset)) for offset in reversed(range(365))]
    with contextlib.closing(open_ledger(path)) as connection, connection:
        connection.execute("BEGIN")
        connection.executemany(
            "INSERT INTO daily_totals "
            "VALUES (?, 'team-' || ?, '', 'model-' || ?, 'openai', 9, 0, 9, 9, 9, 9, 9)",
            itertools.product(days, range(TEAMS), range(20)),
        )
    paths = {
        "usage by team, a year": f"usage?by=team&start={days[0]}",
        "the console's 90 days": "console/spend?days=90",
        "teams, with the month so far": "teams",
    }
    with rig.tokenweir(f"sqlite:///{path}", teams={}) as proxy:
        await _show_reports(rig, proxy, paths)


def _callers_headers():
    traffic = Traffic()

    def headers():
        _, user, session, tags = traffic.caller()
        named = {"user": f"u-{user}", "session": session, "tags": ",".join(map("=".join, tags.items()))}
        return HEADERS | {f"x-tokenweir-{name}": value for name, value in named.items()}

    return headers


async def cpu(rig, calls, url, _):
    print(f"\nA small call's CPU, in all of the proxy's threads, with {calls:,} calls stored")
    history = history_of(calls, url)
    store = "redis" if url.startswith("postgresql") else "sqlite"
    with rig.tokenweir(store, history={"enabled": False}) as off, rig.tokenweir(store, history=history) as on:
        for title, headers in (
            ("Calls that name nobody", lambda: HEADERS),
            ("Calls with a user, a session and two tags", _callers_headers()),
        ):
            # A round ends once its last batch is stored.
            options = {"headers": headers, "settle_seconds": 1.2}
            seconds, _ = await compare(
                rig, {"no history": off, "history": on}, CHAT, small_chats, 1000, **options
            )
            show(title, seconds, seconds["no history"])


async def restart(rig, _, url, postgres):
    print("\nTwo replicas on Redis and PostgreSQL, which crashes three times under load")
    headers, history = _callers_headers(), {"url": url}

    async def usage(by):
        async with rig.client.get(f"{one.admin_url}/admin/usage?by={by}") as reply:
            return await reply.json()

    async def crash():
        for _ in range(3):
            await asyncio.sleep(3)
            await asyncio.to_thread(postgres.crash)
            await asyncio.sleep(2)
            await asyncio.to_thread(postgres.start)

    async def has_caught_up():
        return (await usage("user")).get("total") == in_ledger

    with rig.tokenweir(history=history) as one, rig.tokenweir(history=history) as two:
        crashes, (body,) = asyncio.ensure_future(crash()), small_chats(1)
        loads = (
            rig.load(
                each,
                CHAT,
                itertools.takewhile(lambda _: not crashes.done(), itertools.repeat(body)),
                headers=headers,
            )
            for each in (one, two)
        )
        latencies = [seconds for _, measured in await asyncio.gather(*loads) for seconds in measured]
        crashes.result()
        in_ledger = (await usage("team"))["total"]
        with contextlib.suppress(TimeoutError):
            await eventually(has_caught_up, 60)
        print(f"  {len(latencies):,} calls were all served, the slowest in {max(latencies) * 1e3:.0f} ms.")
        for name, total in (("ledger", in_ledger), ("history", (await usage("user"))["total"])):
            print(f"  The {name} has {total['requests']:,} requests for ${total['cost_usd']}.")
        if not await has_caught_up():
            raise SystemExit("The history differs from the ledger.")


PARTS = {part.__name__: part for part in (reports, ledger, cpu, restart)}


async def run(part, calls, database):
    upstream = await Upstream().start()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis, postgres = stack.enter_context(redis_servers.standalone(folder)), None
        if database == "postgres" or part == "restart":
            postgres = stack.enter_context(postgres_server(max_wal_size="4GB"))
            url = postgres.new_database()
        else:
            url = f"sqlite:///{folder / 'history.db' if database == 'sqlite' else database}"
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as client:
            await PARTS[part](Rig(folder, upstream, redis.url, client), calls, url, postgres)
    await upstream.stop()


def main():
    parser = argparse.ArgumentParser("python -m bench.history", description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--calls", type=int, default=1_000_000, help="how many calls to store first")
    parser.add_argument("--database", default="sqlite", help="sqlite, postgres, or a SQLite file to keep")
    arguments = parser.parse_args()
    os.environ["HF_HUB_OFFLINE"] = "1"
    is_file = arguments.database not in ("sqlite", "postgres")
    database = Path(arguments.database).absolute() if is_file else arguments.database
    uvloop.run(run(arguments.part, arguments.calls, database))


if __name__ == "__main__":
    main()
