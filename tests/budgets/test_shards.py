"""A real Redis Cluster of which one shard fails. The teams on the other shards must not notice."""

import asyncio
import contextlib
from dataclasses import replace

import pytest
from redis.crc import key_slot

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
from tests.support.programs import free_port
from tokenweir.store.redis.scripts import META, tenant_key

TOKENS = {"teams": {}, "budgets": [{"tokens": 100_000, "per": "day"}]}
WATCHFUL = replace(PATIENT, store_deadline_seconds=1, outage_grace_seconds=1)


def shard_of(key):
    return next(shard for shard in range(3) if key_slot(key.encode()) < 16384 * (shard + 1) // 3)


def teams_on(shard):
    names = (f"team-{number}" for number in range(100))
    return [name for name in names if shard_of(tenant_key(f"team:{name}", "")) == shard]


DIRECTORY = shard_of(META)  # the shard that also has the issued keys and the list of teams
ANOTHER = (DIRECTORY + 1) % 3
THIRD = (DIRECTORY + 2) % 3


@contextlib.contextmanager
def killed(server):
    server.kill()
    try:
        yield
    finally:
        server.start()


@pytest.fixture(scope="module")
def own_cluster(tmp_path_factory):
    with redis_servers.cluster(tmp_path_factory.mktemp("cluster")) as group:
        yield group


@pytest.fixture
def cluster(own_cluster):
    for server in own_cluster.servers:
        redis_servers.wait_until(server.client.flushall)
        redis_servers.wait_until(lambda server=server: redis_servers.sees_whole_cluster(server))
    return own_cluster


@pytest.mark.parametrize(
    ("fail", "shard"), [(killed, ANOTHER), (redis_servers.Server.frozen, DIRECTORY)], ids=["killed", "frozen"]
)
async def test_a_shard_stops_only_its_own_teams(store_at, cluster, fail, shard):
    store, stopped, (spared, newcomer, *_) = store_at(cluster.url), teams_on(shard)[0], teams_on(THIRD)
    budgets = await store.open(timing=WATCHFUL, **TOKENS)
    holds = [await budgets.admission.reserve(demand(team=team)) for team in (stopped, spared)]
    with fail(cluster.servers[shard]):
        ending = asyncio.gather(*(settle(hold, charge(1)) for hold in holds))
        for _ in range(20):
            await asyncio.gather(spend(budgets, 10, team=spared), spend(budgets, 10, team=newcomer))
        await ending
        assert (await refusal(budgets.admission.reserve(demand(team=stopped)))).code == "store_unavailable"
        assert (await refusal(budgets.balances.usage_rows(*ALL_TIME))).code == "store_unavailable"
        assert await standing(budgets, spared) == ("201", "0")
        assert (await refusal(spend(budgets, 100_000, team=spared))).code == "budget_exhausted"
    await eventually(lambda: standing(budgets, stopped), ("1", "0"))
    await eventually(lambda: budgets.store.is_wholly_up)
    rows = await (await store.open(**TOKENS)).balances.usage_rows(*ALL_TIME)
    assert {row.team: row.requests for row in rows} == {stopped: 1, spared: 21, newcomer: 20}


async def test_a_spool_is_replayed_past_the_charges_of_a_dead_shard(store_at, cluster, monkeypatch):
    monkeypatch.setattr("tokenweir.store.spool._BATCHES_PER_READ", 2)
    store, late, early = store_at(cluster.url), teams_on(DIRECTORY)[0], teams_on(ANOTHER)[0]
    with killed(cluster.servers[DIRECTORY]):
        with killed(cluster.servers[ANOTHER]), killed(cluster.servers[THIRD]):
            before = await store.open(on_failure="allow", **TOKENS)
            for _ in range(5):  # each of these batches has both teams
                await asyncio.gather(spend(before, 1, team=late), spend(before, 10, team=early))
            await before.close()
        after = await store.open(**TOKENS)
        await eventually(lambda: standing(after, early), ("50", "0"))
    await eventually(lambda: standing(after, late), ("5", "0"))
    await eventually(lambda: after.store.spool.charges, 0)
    assert await standing(after, early) == ("50", "0")


async def test_holds_outlast_their_shards_outage_and_others_still_lapse(store_at, cluster, clock):
    store, stopped, spared = store_at(cluster.url), teams_on(DIRECTORY)[0], teams_on(THIRD)[0]
    doomed, budgets, lapses = await store.open(**TOKENS), await store.open(**TOKENS), []
    await doomed.admission.reserve(demand(team=spared))
    await doomed.close()
    await spend(budgets, 1, team=spared)
    budgets.lapses.listener = lapses.extend
    await budgets.admission.reserve(demand(team=stopped))
    with killed(cluster.servers[DIRECTORY]):
        await eventually(lambda: budgets.store.is_wholly_up, False)
        clock.now += 60
        await eventually(lambda: [lapse.row.split("\t")[0] for lapse in lapses], [spared])
    await eventually(lambda: standing(budgets, stopped), ("0", "200"))
    assert not cluster.servers[DIRECTORY].client.keys("*:lapse_notices")
    assert len(lapses) == 1


async def test_a_replica_stays_ready_and_reports_the_store_down(start_proxy, cluster, tmp_path):
    store = {"url": cluster.url, "spool_dir": tmp_path / "spool"}
    proxy = await start_proxy(store=store)
    with killed(cluster.servers[(shard_of(tenant_key("team:search", "")) + 1) % 3]):
        await proxy.reaches(0, "store_up")
        assert ((await proxy.admin("/readyz")).status, (await proxy.post()).status) == (200, 200)
    await proxy.reaches(1, "store_up")


async def test_a_shards_replica_takes_over_its_charges(store_at, tmp_path):
    team = teams_on(0)[0]
    options = (
        "--cluster-enabled",
        "yes",
        "--cluster-port",
        free_port(),
        "--cluster-require-full-coverage",
        "no",
    )
    with (
        redis_servers.cluster(tmp_path, "--repl-diskless-sync-delay", 0) as group,
        redis_servers.standalone(tmp_path, *options) as replica,
    ):
        master, command = group.servers[0], replica.client.execute_command
        for server in group.servers:  # gossip through the master alone would end when that is frozen
            server.client.execute_command("CLUSTER", "MEET", "127.0.0.1", replica.port, options[3])
        master_id = master.client.execute_command("CLUSTER", "MYID")
        redis_servers.wait_until(lambda: len(command("CLUSTER", "SLOTS")) == 3)  # or it takes over no slots
        redis_servers.wait_until(lambda: command("CLUSTER", "REPLICATE", master_id))
        budgets = await store_at(group.url).open(timing=WATCHFUL, **TOKENS)
        hold = await budgets.admission.reserve(demand(team=team))
        redis_servers.wait_until(lambda: replica.client.dbsize() == master.client.dbsize())
        with master.frozen():
            await settle(hold, charge(11))
            command("CLUSTER", "FAILOVER", "TAKEOVER")
            await eventually(lambda: standing(budgets, team), ("11", "0"))
            await eventually(lambda: budgets.store.is_wholly_up)


async def test_start_up_warns_of_a_cluster_that_needs_every_shard(store_at, cluster, caplog):
    await store_at(cluster.url).open()
    assert not caplog.text
    cluster.servers[1].client.config_set("cluster-require-full-coverage", "yes")
    await store_at(cluster.url).open()
    cluster.servers[1].client.config_set("cluster-require-full-coverage", "no")
    assert "Set cluster-require-full-coverage no" in caplog.text
