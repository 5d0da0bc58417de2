"""What budgets cost: the budgets's CPU for each call, and what one Redis shard sustains.

    python -m bench.ledger

A call is one `admit` and one `settle` of an uncapped request. The floor is what a bare relay would do
instead: one trivial redis-py script before and one after. Last comes a report on a year of totals for 200
teams and 20 models, with the longest that a call took meanwhile.
"""

import asyncio
import contextlib
import itertools
import sqlite3
import tempfile
import time
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import psutil
import uvloop
from redis.asyncio import Redis

from tests.support import redis_servers
from tokenweir.budgets.demand import Caller, Charge, Demand
from tokenweir.budgets.service import Budgets
from tokenweir.catalog.model import Rates
from tokenweir.config.schema import Config
from tokenweir.planning.output_cap import OutputCap
from tokenweir.store.entries import COLUMNS
from tokenweir.store.timing import Timing
from tokenweir.usage import Usage

CALLS = 20_000
RATES = Rates(Decimal(2_500), Decimal(10_000))
CHARGE = Charge(Usage(uncached_input_tokens=250, output_tokens=20), 825_000)
ONE_BUDGET = {"budgets": [{"usd": 100_000, "per": "month"}]}
MANY_LIMITS = {
    "budgets": [
        *ONE_BUDGET["budgets"],
        {"tokens": 10**10, "per": "day"},
        {"usd": 10_000, "per": "day", "each": "user"},
    ],
    "rate_limits": {"requests_per_minute": 10**8, "tokens_per_minute": 10**10, "concurrent": 1_000},
}
DAYS = [(date(2026, 1, 1) + timedelta(days)).isoformat() for days in range(365)]
TEAMS = [f"team-{number:03}" for number in range(200)]
MODELS = [f"model-{number:02}" for number in range(20)]


async def one_call(budgets, team, user=""):
    cap = OutputCap(None, False, 16_384, 256)
    hold = await budgets.admission.reserve(
        Demand(Caller(team, "web", user), "gpt-4o", "openai", 250, 250, cap, 1, RATES, RATES)
    )
    hold.charge(CHARGE)
    await hold.close()


async def measure(label, call, at_once, servers, calls=CALLS):
    def redis_seconds():
        return sum(sum(psutil.Process(server.process.pid).cpu_times()[:2]) for server in servers)

    async def caller(numbers):
        for number in numbers:
            await call(number)

    for _ in ("warm-up", "measured"):
        numbers, own_before, redis_before = iter(range(calls)), time.process_time(), redis_seconds()
        await asyncio.gather(*(caller(numbers) for _ in range(at_once)))
    own, redis = (time.process_time() - own_before) / calls, (redis_seconds() - redis_before) / calls
    shard = f"{redis * 1e6:9.0f} µs {1 / redis:13,.0f}" if servers else ""
    print(f"{label:<38}{at_once:>8}{own * 1e6:9.0f} µs{shard}")


async def measure_floor(server, at_once):
    async with Redis.from_url(server.url) as redis:
        script = redis.register_script("return redis.call('INCRBY', KEYS[1], ARGV[1])")

        async def call(_):
            await script(["spent"], [10])
            await script(["spent"], [-9])

        await measure("floor: two redis-py scripts", call, at_once, [server], CALLS // 4)


async def measure_budgets(label, url, servers, folder, settings, team_count, at_once):
    teams = {f"team-{number}": settings for number in range(team_count)}
    config = Config.model_validate({"store": {"url": url, "spool_dir": folder}, "teams": teams})
    budgets = Budgets(config, timing=Timing(store_deadline_seconds=10))
    await budgets.start()
    names = itertools.cycle(teams)

    async def call(number):
        await one_call(budgets, next(names), f"user-{number % 100}")

    await measure(label, call, at_once, servers, CALLS if at_once > 1 else CALLS // 4)
    if team_count > 1_000:
        before = time.process_time()
        await budgets.balances.budget_statuses()
        print(f"  reading every budget for the gauges: {(time.process_time() - before) * 1e3:.0f} ms")
    await budgets.close()


def fill_sqlite(path):
    rows = itertools.product(DAYS, TEAMS, MODELS)
    with contextlib.closing(sqlite3.connect(path)) as ledger:
        with ledger:
            ledger.executemany("INSERT INTO daily_totals VALUES (?, ?, '', ?, '', 5, 5, 5, 5, 5, 5, 5)", rows)
        ledger.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def fill_redis(client):
    for team in TEAMS:
        prefix, pipeline = f"tokenweir:{{team:{team}}}", client.pipeline(transaction=False)
        fields = {f"{team}\t\t{model}\t\t{column}": 5 for model in MODELS for column in COLUMNS}
        pipeline.sadd("tokenweir:{directory}:homes", f"{team}\tteam:{team}").sadd(f"{prefix}:days", *DAYS)
        pipeline.hset(f"{prefix}:totals:{DAYS[0]}", mapping=fields)
        for day in DAYS[1:]:
            pipeline.copy(f"{prefix}:totals:{DAYS[0]}", f"{prefix}:totals:{day}")
        pipeline.execute()


async def measure_report(label, url, folder, fill):
    config = Config.model_validate({"store": {"url": url, "spool_dir": folder}})
    budgets, process = Budgets(config, timing=Timing(store_deadline_seconds=10)), psutil.Process()
    await budgets.start()
    fill()
    before_bytes, most_bytes, longest_seconds, started = process.memory_info().rss, 0, 0, time.perf_counter()
    report = asyncio.create_task(budgets.balances.usage_totals(date.min, date.max, by=["team"]))
    while not report.done():
        due = time.perf_counter() + 0.02
        await asyncio.sleep(0.02)
        await one_call(budgets, "another")
        longest_seconds = max(longest_seconds, time.perf_counter() - due)
        most_bytes = max(most_bytes, process.memory_info().rss - before_bytes)
    print(
        f"{label}: {len(report.result())} teams in {time.perf_counter() - started:.1f} s and "
        f"{most_bytes / 1e6:.0f} MB more; the longest call took {longest_seconds * 1e3:.0f} ms"
    )
    await budgets.close()


async def measure_reports(folder):
    path = folder / "year.db"
    await measure_report("SQLite", f"sqlite:///{path}", folder, lambda: fill_sqlite(path))
    with redis_servers.standalone(folder, "--appendonly", "no") as server:
        await measure_report("Redis", server.url, folder, lambda: fill_redis(server.client))


async def main(folder):
    cases = [
        ("one budget", ONE_BUDGET, 10, 1),
        ("one budget", ONE_BUDGET, 10, 8),
        ("one budget", ONE_BUDGET, 10, 64),
        ("3 budgets, 3 rate limits", MANY_LIMITS, 10, 8),
        ("one budget, 10,000 teams", ONE_BUDGET, 10_000, 8),
    ]
    print(f"{'':<38}{'at once':>8}{'proxy CPU':>12}{'Redis CPU':>12}{'calls/s/shard':>14}")
    for label, *case in cases:
        await measure_budgets(f"SQLite: {label}", f"sqlite:///{folder}/ledger.db", [], folder, *case)
    with redis_servers.standalone(folder) as server:
        for at_once in (1, 8):
            await measure_floor(server, at_once)
        for label, *case in cases:
            await measure_budgets(f"Redis: {label}", server.url, [server], folder, *case)
    with redis_servers.cluster(folder) as group:
        for label, *case in (cases[1], cases[4]):
            await measure_budgets(f"Cluster: {label}", group.url, group.servers, folder, *case)
    await measure_reports(folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        uvloop.run(main(Path(name)))
