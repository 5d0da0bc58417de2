import json

import pytest

from tests.support.caching_provider import CachingProvider


class Rig:
    """A proxy in front of a provider with a prompt cache, on one clock."""

    def __init__(self, proxy, cache, logged):
        self.proxy, self.cache, self._logged, self._calls = proxy, cache, logged, 0
        proxy.handle.gateway.clock = cache.clock

    async def send(self, agent, body=None, **options):
        """The call's log line, with its `reply`."""
        reply = await self.proxy.post(body or agent.body(), agent.path, **options)
        assert reply.status == 200, reply.raw
        self._calls += 1
        self.proxy.handle.gateway.records.flush()
        return (await self._logged(self._calls))[-1] | {"reply": reply}

    async def run(self, agent, steps=3, **options):
        """Sends the agent's request as it stands, and then that many further steps."""
        return [await self.send(agent.step() if at else agent, **options) for at in range(steps + 1)]

    async def dry_run(self, agent, body=None, **options):
        line = await self.send(agent, body, headers={"x-tokenweir-dry-run": "true"}, **options)
        return json.loads(line["reply"].raw)


@pytest.fixture
def start_rig(start_proxy, provider, logged):
    async def start(**settings):
        provider.default = cache = CachingProvider()
        return Rig(await start_proxy(**settings), cache, logged)

    return start
