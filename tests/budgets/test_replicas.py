"""Several replicas on one real Redis, and what becomes of them and of it."""

import asyncio
import random
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest

from tests.budgets.calls import (
    ALL_TIME,
    PATIENT,
    charge,
    demand,
    eventually,
    refusal,
    settle,
    spend,
    standing,
)
from tests.support import redis_servers
from tests.support.programs import ROOT, free_port
from tokenweir.budgets.demand import Caller
from tokenweir.budgets.long_holds import LongDemand, ModelCharge
from tokenweir.errors import ConfigError, Refusal
from tokenweir.money import format_usd

DOLLAR = {"budgets": [{"usd": 1, "per": "day"}]}
TOKENS = {"budgets": [{"tokens": 100_000, "per": "day"}]}
WATCHFUL = replace(PATIENT, store_deadline_seconds=2)

DOOMED_REPLICA = """
import asyncio, sys
from tests.budgets.calls import *
from tokenweir.budgets.service import Budgets

async def main():
    config = configuration(sys.argv[1], sys.argv[2], budgets=[{"tokens": 100_000, "per": "day"}])
    budgets = Budgets(config, Clock(), timing=PATIENT)
    await budgets.start()
    await budgets.admission.reserve(demand(100, 5_000))
    for _ in range(50):
        await spend(budgets, 10)
    print("settled", flush=True)
    await asyncio.sleep(600)

asyncio.run(main())
"""


@pytest.fixture(params=["sqlite", "redis", "cluster"])
def real_store(request, store_at, tmp_path):
    if request.param == "sqlite":
        return store_at(f"sqlite:///{tmp_path}/ledger.db")
    return store_at(request.getfixturevalue(f"empty_{request.param}").url)


async def test_racing_calls_never_pass_a_hard_limit(real_store):
    replicas = [await real_store.open(**DOLLAR, budget_wait_seconds=60) for _ in range(3)]
    chance, billed_nano_usd, codes = random.Random(6), 0, set()

    async def call(budgets, input_tokens, cap):
        nonlocal billed_nano_usd
        try:
            hold = await budgets.admission.reserve(demand(input_tokens, cap))
        except Refusal as refused:
            codes.add(refused.code)
            return
        await asyncio.sleep(chance.random() / 200)
        billed = charge(input_tokens, min(hold.admission.cap.written_tokens or cap, chance.randint(1, 600)))
        if chance.random() < 0.1:
            billed = None
        billed_nano_usd += billed.cost_nano_usd if billed else 0
        await settle(hold, billed)

    sizes = [(chance.randint(1, 2_000), chance.choice([None, 16, 500, 4_000])) for _ in range(1_000)]
    await asyncio.gather(*(call(replicas[index % 3], *size) for index, size in enumerate(sizes)))
    assert 990_000_000 < billed_nano_usd <= 1_000_000_000
    assert codes == {"budget_exhausted"}
    for budgets in replicas:
        assert await standing(budgets) == (format_usd(billed_nano_usd), "0")
    assert (
        sum(row.cost_nano_usd for row in await replicas[0].balances.usage_rows(*ALL_TIME)) == billed_nano_usd
    )


async def test_racing_calls_and_batches_never_pass_a_members_limit(real_store, clock):
    sessions = {"tokens": 3_000, "per": "total", "each": "session", "overrides": {"nightly": 9_000}}
    replicas = [await real_store.open(budgets=[sessions], budget_wait_seconds=60) for _ in range(3)]
    chance, billed = random.Random(7), Counter()

    async def call(budgets, session, tokens):
        hold = await budgets.admission.reserve(demand(tokens, 100, session=session))
        await asyncio.sleep(chance.random() / 200)
        billed[session] += tokens + 100
        await settle(hold, charge(tokens, 100))

    async def batch(budgets, session, tokens):
        asked = LongDemand(Caller("search", session=session), "gpt-4o", "openai", 1, tokens, charge(1))
        hold = await budgets.long_holds.reserve([asked], "a batch", clock.now + 999)
        billed[session] += tokens
        charges = [ModelCharge("gpt-4o", "openai", charge(tokens))]
        await asyncio.gather(*(each.long_holds.settle(hold, charges) for each in replicas))

    work = [
        chance.choice([call, call, batch])(
            replicas[index % 3], chance.choice(["a", "b", "nightly"]), chance.randint(1, 300)
        )
        for index in range(400)
    ]
    ends = await asyncio.gather(*work, return_exceptions=True)
    assert {end.code for end in ends if end} <= {"budget_exhausted", "budget_busy"}
    members = await replicas[0].balances.members("team", "search", "tokens-per-total-each-session")
    assert {each.member: (each.spent, each.held) for each in members} == {
        name: (billed[name], 0) for name in ("a", "b", "nightly")
    }
    assert all(each.limit - 400 < each.spent <= each.limit for each in members)


async def uncapped_calls(budgets, upstream_seconds):
    async def call():
        hold = await budgets.admission.reserve(demand(20, None))
        await asyncio.sleep(upstream_seconds)
        await settle(hold, charge(20, 20))
        return "served"

    ends = await asyncio.gather(*(call() for _ in range(200)), return_exceptions=True)
    return [getattr(end, "code", end) for end in ends]


async def test_uncapped_calls_are_not_locked_out(real_store):
    budgets = await real_store.open(**DOLLAR)
    assert await uncapped_calls(budgets, 0.05) == ["served"] * 200
    assert await standing(budgets) == ("0.05", "0")


async def test_a_slow_upstream_makes_a_budget_busy_but_not_exhausted(store_at, empty_redis):
    ends = await uncapped_calls(await store_at(empty_redis.url).open(**DOLLAR), 2)
    assert ends.count("served") >= 80
    assert set(ends) == {"served", "budget_busy"}


def run_until_killed(store):
    command = [sys.executable, "-c", DOOMED_REPLICA, store.url, str(store.spool_dir)]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as replica:
        line = replica.stdout.readline()
        replica.kill()
    assert line == "settled\n"


async def test_a_killed_replica_loses_no_charge_and_its_hold_lapses(real_store, clock):
    run_until_killed(real_store)
    survivor = await real_store.open(**TOKENS)
    assert await standing(survivor) == ("500", "5100")
    clock.now += 60
    assert await standing(survivor) == ("856", "0")


async def test_a_frozen_redis_ends_with_the_ledger_right(store_at, empty_redis):
    store = store_at(empty_redis.url)
    strict = await store.open(timing=WATCHFUL, **TOKENS)
    lenient = await store.open(timing=WATCHFUL, on_failure="allow", **TOKENS)
    first, second = await strict.admission.reserve(demand()), await strict.admission.reserve(demand())
    with empty_redis.frozen():
        # Redis still gets these, and runs them when it thaws.
        refused, _, allowed = await asyncio.gather(
            refusal(strict.admission.reserve(demand())),
            settle(first, charge(1)),
            lenient.admission.reserve(demand()),
        )
        assert (refused.code, strict.store.is_up, lenient.store.is_up) == ("store_unavailable", False, False)
        await settle(second, charge(20))
        await settle(allowed, charge(300))
        assert (await refusal(strict.balances.team_report("search"))).code == "store_unavailable"
        await eventually(lambda: strict.store.spool.charges, 3)
    await eventually(lambda: (strict.store.spool.charges, lenient.store.spool.charges), (0, 0))
    await eventually(lambda: standing(strict), ("321", "0"))


async def test_an_idle_replica_notices_a_frozen_redis(store_at, empty_redis):
    budgets = await store_at(empty_redis.url).open(timing=WATCHFUL)
    with empty_redis.frozen():
        assert (await refusal(budgets.balances.usage_rows(*ALL_TIME))).code == "store_unavailable"
        assert not budgets.store.is_up
    await eventually(lambda: budgets.store.is_up)


async def test_charges_outlive_a_restart_of_both_redis_and_the_proxy(store_at, tmp_path):
    with redis_servers.standalone(tmp_path) as server:
        store = store_at(server.url)
        before = await store.open(**TOKENS)
        await spend(before, 1)
        holds = [await before.admission.reserve(demand()) for _ in range(3)]
        server.kill()
        for hold in holds:
            await settle(hold, charge(10))
        await before.close()

        workers = [await store.open(**TOKENS) for _ in range(3)]
        assert [(each.store.is_up, each.store.spool.charges) for each in workers] == [(False, 3)] * 3
        server.start()
        await eventually(lambda: all(each.store.is_up and not each.store.spool.charges for each in workers))
        assert await standing(workers[0]) == ("31", "0")


async def test_a_redis_that_forgets_everything_still_takes_the_charges_in_flight(
    store_at, empty_redis, caplog
):
    budgets = await store_at(empty_redis.url).open(**TOKENS)
    hold = await budgets.admission.reserve(demand())
    empty_redis.client.flushall()
    await eventually(lambda: "has lost its data" in caplog.text)
    await settle(hold, charge(40))
    assert await standing(budgets) == ("40", "0")
    assert len(await budgets.balances.usage_rows(*ALL_TIME)) == 1


async def test_a_full_redis_is_down_until_it_has_room(store_at, tmp_path):
    with redis_servers.standalone(tmp_path) as server:
        budgets = await store_at(server.url).open(**TOKENS)
        hold = await budgets.admission.reserve(demand())
        server.client.config_set("maxmemory", 1)
        await settle(hold, charge(40))
        assert (await refusal(budgets.admission.reserve(demand()))).code == "store_unavailable"
        server.client.config_set("maxmemory", 0)
        await eventually(lambda: standing(budgets), ("40", "0"))


@pytest.mark.parametrize("topology", ["redis", "cluster"])
async def test_flushing_scripts_under_load_changes_nothing(store_at, request, topology):
    running = request.getfixturevalue(f"empty_{topology}")
    budgets = await store_at(running.url).open(teams={}, **TOKENS)
    teams = [f"team-{number}" for number in range(12)]

    async def flush():
        for server in getattr(running, "servers", [running]):
            await asyncio.sleep(0)
            server.client.script_flush()

    for _ in range(10):
        await asyncio.gather(flush(), *(spend(budgets, 1, team=team) for team in teams))
    assert [await standing(budgets, team) for team in teams] == [("10", "0")] * 12


async def test_tenants_spread_over_a_cluster_and_survive_a_shards_restart(store_at, tmp_path):
    with redis_servers.cluster(tmp_path) as group:
        budgets = await store_at(group.url).open(teams={}, **TOKENS)
        teams = [f"team-{number}" for number in range(12)]
        holds = await asyncio.gather(*(budgets.admission.reserve(demand(team=team)) for team in teams))
        assert all(server.client.keys("*:book:*") for server in group.servers)
        group.servers[1].kill()
        await asyncio.gather(*(settle(hold, charge(7)) for hold in holds))
        group.servers[1].start()
        for team in teams:
            await eventually(lambda team=team: standing(budgets, team), ("7", "0"))


@pytest.mark.parametrize("fate", ["killed", "frozen"])
async def test_a_sentinel_failover_keeps_what_the_replica_had(store_at, tmp_path, fate):
    with redis_servers.with_sentinel(tmp_path) as group:
        master, replica = group.servers
        budgets = await store_at(group.url).open(timing=WATCHFUL, **TOKENS)
        await spend(budgets, 100)
        hold = await budgets.admission.reserve(demand())
        master.client.set("written", "last")
        redis_servers.wait_until(lambda: replica.client.get("written"))
        with master.frozen():
            if fate == "killed":
                master.kill()
            await settle(hold, charge(11))
            await eventually(lambda: standing(budgets), ("111", "0"))
        assert replica.client.info()["role"] == "master"


async def test_a_failover_with_writes_paused_loses_nothing(store_at, tmp_path):
    with redis_servers.with_sentinel(tmp_path) as group:
        master, replica = group.servers
        budgets = await store_at(group.url).open(timing=WATCHFUL, **TOKENS)
        hold = await budgets.admission.reserve(demand())
        master.client.set("written", "last")
        redis_servers.wait_until(lambda: replica.client.get("written"))
        master.client.client_pause(10_000, all=False)
        group.sentinels[0].client.execute_command("SENTINEL", "FAILOVER", "ledger")
        await settle(hold, charge(11))
        await eventually(lambda: standing(budgets), ("11", "0"))
        assert replica.client.keys("*:totals:*")


async def test_sentinels_and_clusters_can_use_tls(store_at, tmp_path):
    file = tmp_path / "sentinel.conf"
    with redis_servers.with_tls(tmp_path) as master:
        file.write_text(f"sentinel monitor ledger 127.0.0.1 {master.port} 1\n")
        with redis_servers.with_tls(tmp_path, file, "--sentinel") as sentinel:
            url = sentinel.url.replace("rediss:", "rediss+sentinel:").replace("?", "/ledger?")
            budgets = await store_at(url).open(**TOKENS)
            await eventually(lambda: standing(budgets), ("0", "0"))
    with redis_servers.with_tls(tmp_path, "--cluster-enabled", "yes", "--cluster-port", free_port()) as shard:
        shard.client.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16_383)
        budgets = await store_at(shard.url.replace("rediss:", "rediss+cluster:")).open(**TOKENS)
        await eventually(lambda: standing(budgets), ("0", "0"))


async def test_tls_checks_the_servers_certificate(store_at, tmp_path):
    with redis_servers.with_tls(tmp_path) as server:
        assert (await spend(await store_at(server.url).open(**TOKENS), 1)).tokens == 99_999
        assert not (await store_at(server.url.partition("?")[0]).open()).store.is_up


async def test_a_password_is_used_and_never_shown(store_at, tmp_path, caplog):
    with redis_servers.standalone(tmp_path, password="p@ss/word") as server:
        assert (await store_at(server.url.replace("//", "//:p%40ss%2Fword@")).open()).store.is_up
        with pytest.raises(ConfigError, match="refused the user name or password") as raised:
            await store_at(server.url.replace("//", "//:hunter2@")).open()
    for scheme, path in (("redis", ""), ("redis+cluster", ""), ("redis+sentinel", "/ledger")):
        url = f"{scheme}://:hunter2@127.0.0.1:{server.port}{path}?" + (
            "sentinel_password=hunter2" if path else ""
        )
        assert not (await store_at(url).open()).store.is_up
    assert "hunter2" not in str(raised.value) + caplog.text


async def test_start_up_warns_of_a_redis_that_can_lose_spend(store_at, empty_redis, tmp_path, caplog):
    await store_at(empty_redis.url).open()
    assert not caplog.text
    with redis_servers.standalone(
        tmp_path, "--appendonly", "no", "--maxmemory-policy", "allkeys-lru"
    ) as server:
        await store_at(server.url).open()
    assert "Set appendonly yes" in caplog.text
    assert "Set maxmemory-policy noeviction" in caplog.text


async def test_a_newer_format_is_refused(store_at, empty_redis):
    empty_redis.client.hset("tokenweir:{directory}:meta", "format", 2)
    with pytest.raises(ConfigError, match="has format 2"):
        await store_at(empty_redis.url).open()


async def test_an_observed_team_passes_while_the_store_is_down(store_at):
    budgets = await store_at(f"redis://127.0.0.1:{free_port()}").open(mode="observe", **TOKENS)
    assert (await budgets.admission.reserve(demand())).admission.would == "store_unavailable"
    assert not budgets.issued_keys.are_loaded
