"""Two proxies on one Redis and one PostgreSQL. `python -m bench.history restart` does this for longer."""

import asyncio
import json

from tests.support.proxy import eventually
from tests.support.redis_servers import standalone


async def test_the_history_equals_the_ledger_across_a_crash_of_postgres(start_proxy, postgres, tmp_path):
    async def load(proxy, user):
        while not is_over:
            statuses.append((await proxy.post(headers={"x-tokenweir-user": user})).status)
            proxy.handle.telemetry.history.writer.write_now()  # so that the crash meets a transaction

    async def calls_go_on():
        so_far = len(statuses)
        await eventually(lambda: len(statuses) > so_far + 30)

    async def total(by):
        return json.loads((await proxies[0].admin(f"/admin/usage?by={by}")).raw).get("total")

    async def is_equal():
        return await total("user") == await total("hour") == await total("team")

    statuses, is_over = [], False
    with standalone(tmp_path) as redis:
        settings = {"store": {"url": redis.url}, "history": {"url": postgres.new_database()}}
        proxies = [await start_proxy(**settings) for _ in range(2)]
        loads = asyncio.gather(*(load(proxy, user) for proxy in proxies for user in ("al", "bo")))
        for step in (postgres.crash, postgres.start):
            await calls_go_on()
            await asyncio.to_thread(step)
        await calls_go_on()
        is_over = True
        await loads
        await eventually(is_equal)
        assert set(statuses) == {200}
        assert (await total("user"))["requests"] == len(statuses)
