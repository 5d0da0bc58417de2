"""A batch is charged exactly once, although the proxy is killed between its submission and its results."""

import asyncio
import json

import pytest

from tests.support import redis_servers
from tests.support.batches import BATCH_TEAM, ITEM_USD, balance, charged, get, submit
from tests.support.proxy import CALL_USD, HELLO, RELEASED, eventually

ALL_USD = 2 * sum(ITEM_USD.values())


@pytest.fixture
def redis(tmp_path):
    with redis_servers.standalone(tmp_path) as server:
        yield server


async def submit_and_kill(proxy):
    submitted = {vendor: await submit(proxy, vendor) for vendor in ITEM_USD}
    before = await balance(proxy)
    proxy.handle.kill()
    return submitted, before


def logged_charges(proxy):
    lines = proxy.log_path.read_text().splitlines()
    return sorted(json.loads(line)["batch_id"] for line in lines if '"batch_id"' in line)


async def test_on_sqlite_with_no_caller(serve, batches):
    _, before = await submit_and_kill(await serve(team=BATCH_TEAM))
    proxy = await serve(team=BATCH_TEAM)
    assert await balance(proxy) == before > (0, 0)
    for batch in batches.batches.values():
        batches.end(batch)
    assert await charged(proxy) == ALL_USD
    await eventually(lambda: logged_charges(proxy) == sorted(batches.batches))


async def test_on_redis_with_two_replicas_and_a_released_one(redis, serve, start_proxy, batches, tmp_path):
    budgets = {"budgets": BATCH_TEAM["budgets"]}
    released, first = await asyncio.gather(
        serve(store_url=redis.url, team=budgets, commit=RELEASED), serve(store_url=redis.url, team=BATCH_TEAM)
    )
    store = {"url": redis.url, "spool_dir": tmp_path / "spool"}
    replicas = [await start_proxy(store=store, history={"enabled": False}, team=BATCH_TEAM) for _ in range(2)]
    submitted, (_, held) = await submit_and_kill(first)
    assert (await released.post(HELLO)).status == 200
    assert await balance(released) == (CALL_USD, held) > (CALL_USD, 0)
    for batch in batches.batches.values():
        batches.end(batch)
    polls = [get(proxy, batch.path, vendor) for vendor, batch in submitted.items() for proxy in replicas * 3]
    assert {each.status for each in await asyncio.gather(*polls)} == {200}
    assert await charged(released) == ALL_USD + CALL_USD

    async def is_counted_once():
        costs = [await proxy.metric("cost_usd_total") for proxy in replicas]
        return sum(costs) == pytest.approx(float(ALL_USD))

    await eventually(is_counted_once)
    assert await released.spent() == ALL_USD + CALL_USD
