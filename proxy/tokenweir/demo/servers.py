"""The demo's servers: the stand-in provider, and the real proxy and console on a temporary ledger."""

import asyncio
import contextlib
import tempfile
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import yaml
from aiohttp import web

from tokenweir.admin import admin_app
from tokenweir.config import load_config
from tokenweir.demo.company import ORGANIZATION, demo_settings, key_of
from tokenweir.demo.provider import outage_app, provider_app
from tokenweir.demo.sample_data import call_in_flight, write_sample_data
from tokenweir.prompt import Json
from tokenweir.server.gateway import Gateway
from tokenweir.service.app import proxy_app
from tokenweir.service.listening import listen, url_of
from tokenweir.telemetry.sinks import Telemetry

SAMPLE_NOTICE = f"Organization {ORGANIZATION} and its calls of this month and last are sample data."
_HOST = "127.0.0.1"


@dataclass(frozen=True, slots=True)
class DemoServers:
    """The addresses of the running demo, and the configuration with which commands can read its data."""

    proxy_url: str
    admin_url: str
    config_file: Path


@contextlib.asynccontextmanager
async def running_servers(teams: dict[str, Json]) -> AsyncIterator[DemoServers]:
    """`teams` begin with nothing spent: the sample data belongs to others."""
    async with contextlib.AsyncExitStack() as stack:

        async def serve(app: web.Application) -> str:
            runner = await listen(app, _HOST, 0, "another loopback port")
            stack.push_async_callback(runner.cleanup)
            return url_of(_HOST, runner.addresses[0][1])

        folder, now = stack.enter_context(tempfile.TemporaryDirectory(prefix="tokenweir-demo-")), time.time()
        settings = demo_settings(await serve(provider_app()), await serve(outage_app()), folder, teams, now)
        config_file = Path(folder, "demo.yaml")
        await asyncio.to_thread(config_file.write_text, yaml.safe_dump(settings, sort_keys=False))
        config = load_config(config_file)
        records = await write_sample_data(config, now)

        telemetry = Telemetry(config)
        telemetry.recent_events.write(records)
        await telemetry.start()
        stack.push_async_callback(telemetry.close)
        gateway = Gateway(config, telemetry.write)
        proxy_url = await serve(proxy_app(gateway))
        notice = f"This is the demo, and no provider is billed. {SAMPLE_NOTICE}"
        admin_url = await serve(admin_app(gateway, telemetry, lambda: [gateway.load()], notice))
        await stack.enter_async_context(call_in_flight(gateway.budgets, gateway.setup.router))
        await _meet_outage(proxy_url)
        yield DemoServers(proxy_url, admin_url, config_file)


async def _meet_outage(proxy_url: str) -> None:
    """Makes one real call that fails over, since the proxy knows a target's health only from its calls."""
    body = {"model": "chat", "messages": [{"role": "user", "content": "What is a weir?"}], "max_tokens": 300}
    headers = {
        "Authorization": f"Bearer {key_of('chatbot')}",
        "x-tokenweir-user": "u-203",
        "x-tokenweir-tags": "feature=assistant",
    }
    url = f"{proxy_url}/v1/chat/completions"
    async with aiohttp.request("POST", url, json=body, headers=headers, raise_for_status=True) as reply:
        await reply.read()
