"""The demo's servers: the stand-in provider, and the real proxy and console on a temporary ledger."""

import contextlib
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass

from aiohttp import web

from tokenweir.admin import admin_app
from tokenweir.config import Config
from tokenweir.demo import history
from tokenweir.demo.provider import provider_app
from tokenweir.prompt import Json
from tokenweir.server.gateway import Gateway
from tokenweir.service.app import proxy_app
from tokenweir.service.listening import listen, url_of
from tokenweir.telemetry.sinks import Telemetry

SAMPLE_NOTICE = f"Organization {history.ORGANIZATION} and its {history.DAYS} days of history are sample data."
_HOST = "127.0.0.1"


@dataclass(frozen=True, slots=True)
class DemoServers:
    """The addresses of the running demo."""

    proxy_url: str
    admin_url: str


def key_of(team: str) -> str:
    return f"demo-{team}"


@contextlib.asynccontextmanager
async def running_servers(teams: dict[str, Json]) -> AsyncIterator[DemoServers]:
    """`teams` begin with nothing spent: the sample history belongs to others."""
    async with contextlib.AsyncExitStack() as stack:

        async def serve(app: web.Application) -> str:
            runner = await listen(app, _HOST, 0, "another loopback port")
            stack.push_async_callback(runner.cleanup)
            return url_of(_HOST, runner.addresses[0][1])

        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="tokenweir-demo-"))
        config = _config(await serve(provider_app()), folder, teams | history.sample_teams())
        await history.write_history(config)
        telemetry = Telemetry(config)
        await telemetry.start()
        stack.push_async_callback(telemetry.close)
        gateway = Gateway(config, telemetry.write)
        proxy_url = await serve(proxy_app(gateway))
        notice = f"This is the demo, and no provider is billed. {SAMPLE_NOTICE}"
        admin_url = await serve(admin_app(gateway, telemetry, lambda: [gateway.load()], notice))
        await stack.enter_async_context(history.call_in_flight(gateway.budgets, gateway.setup.router))
        yield DemoServers(proxy_url, admin_url)


def _config(provider_url: str, folder: str, teams: dict[str, Json]) -> Config:
    return Config.model_validate(
        {
            "listen": {"drain_seconds": 1},
            "store": {"url": f"sqlite:///{folder}/demo.db"},
            "upstreams": {
                "openai": {"api": "openai", "base_url": f"{provider_url}/v1", "provider": "openai"},
                "anthropic": {"api": "anthropic", "base_url": provider_url, "provider": "anthropic"},
            },
            "organizations": history.sample_organizations(),
            "teams": {name: {"keys": [key_of(name)], **settings} for name, settings in teams.items()},
        }
    )
