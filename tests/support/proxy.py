"""The real proxy in front of the scripted provider: in this process, or as `tokenweir serve`."""

import asyncio
import contextlib
import json
import logging
import sys
from decimal import Decimal
from types import SimpleNamespace

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.programs import environment_at, free_port, running
from tests.support.provider import Provider
from tokenweir.config import Config
from tokenweir.service import main as service

RELEASED = "9769d27"  # the commit whose stores every later one must share
TEAM_KEY = "tw-team-key-0123456789"
PROVIDER_KEY = "sk-provider-key-9876543210"
CHAT = "/v1/chat/completions"
HELLO = {"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello there"}]}
CLAUDE_HELLO = {**HELLO, "model": "claude-sonnet-4-5", "max_tokens": 100}
GEMINI = "/v1beta/models/gemini-2.5-flash:generateContent"
GEMINI_HELLO = {"contents": [{"role": "user", "parts": [{"text": "Hello there"}]}]}
CALL_USD = Decimal("0.00045")  # the scripted usage at gpt-4o's prices


def conversation(turns, words=20):
    messages = [{"role": "system", "content": "Be brief."}]
    for turn in range(turns):
        messages.append({"role": "user", "content": f"Question {turn}:" + " why" * words})
        messages.append({"role": "assistant", "content": f"Answer {turn}:" + " so" * words})
    return [*messages, {"role": "user", "content": "And finally?"}]


def settings_for(provider_url, store_url, team=None, upstream=None, **sections):
    """One team, `search`, and one upstream for each API, all of them the scripted provider."""
    upstream = {"api_key": PROVIDER_KEY, "discover_window": False, **(upstream or {})}
    upstream = {name: value for name, value in upstream.items() if value is not None}
    return {
        "listen": {"port": 0, "drain_seconds": 1},
        "admin": {"port": 0},
        "store": {"url": store_url},
        "upstreams": {
            api: {"api": api, "base_url": provider_url + "/v1" * (api == "openai"), **upstream}
            for api in ("openai", "anthropic", "gemini")
        },
        "teams": {"search": {"keys": [TEAM_KEY], **(team or {})}},
        **sections,
    }


class Proxy:
    def __init__(self, url, admin_url, client, handle):
        self.url, self.admin_url, self.client = url, admin_url, client
        self.handle = handle  # the Service, or the process

    def open(self, body=HELLO, path=CHAT, headers=None, key=TEAM_KEY, method="POST"):
        headers = ({"Authorization": f"Bearer {key}"} if key else {}) | (headers or {})
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        url = aiohttp.client.URL(self.url + path, encoded=True)
        return self.client.request(method, url, data=data, headers=headers, allow_redirects=False)

    async def post(self, *arguments, **options):
        """The reply, read to its end; `raw` is its body."""
        async with self.open(*arguments, **options) as reply:
            reply.raw = await reply.read()
        return reply

    async def admin(self, path, method="GET", token=None, **options):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        async with self.client.request(
            method, self.admin_url + path, **{"headers": headers} | options
        ) as reply:
            reply.raw = await reply.read()
        return reply

    async def budget(self, team="search"):
        """The team's first budget, once no hold is left on it."""

        async def settled():
            budget = json.loads((await self.admin(f"/admin/teams/{team}")).raw)["budgets"][0]
            return budget["held"] == "0" and budget

        return await eventually(settled)

    async def spent(self, team="search"):
        return Decimal((await self.budget(team))["spent"])

    async def samples(self):
        text = (await self.admin("/metrics")).raw.decode()
        return [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    async def metric(self, name, **labels):
        samples = await self.samples()
        return sum(
            s.value for s in samples if s.name == f"tokenweir_{name}" and labels.items() <= s.labels.items()
        )

    async def reaches(self, value, name, **labels):
        async def is_there():
            return await self.metric(name, **labels) == value

        await eventually(is_there)


async def eventually(condition, seconds=20):
    async with asyncio.timeout(seconds):
        while True:
            value = condition()
            if value := await value if asyncio.iscoroutine(value) else value:
                return value
            await asyncio.sleep(0.02)


@pytest.fixture
async def provider():
    started = await Provider().start()
    yield started
    await started.stop()


@pytest.fixture
async def providers():
    """Four more providers, each of which is to be an upstream of this name."""
    started = {name: await Provider().start() for name in ("east", "west", "north", "south")}
    yield SimpleNamespace(**started)
    for each in started.values():
        await each.stop()


def upstreams_at(providers, api="openai", **settings):
    """One upstream for each of `providers`. An argument named after one of them has its own settings."""
    own = {name: settings.pop(name, {}) for name in vars(providers)}
    return {
        name: {
            "api": api,
            "base_url": each.url + "/v1" * (api == "openai"),
            "api_key": f"key-of-{name}",
            "discover_window": False,
            **settings,
            **own[name],
        }
        for name, each in vars(providers).items()
    }


@pytest.fixture
def logged(caplog):
    """Waits until the in-process proxies have logged `count` calls, and returns their lines."""
    caplog.set_level(logging.INFO, "tokenweir.requests")

    def lines():
        return [json.loads(each.message) for each in caplog.records if each.name == "tokenweir.requests"]

    async def wait(count=1):
        await eventually(lambda: len(lines()) >= count)
        return lines()

    return wait


@pytest.fixture
async def client():
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        yield session


@pytest.fixture
async def start_proxy(provider, client, tmp_path, monkeypatch):
    """Takes the arguments of `settings_for`."""
    monkeypatch.chdir(tmp_path)  # where a proxy on Redis keeps its history
    async with contextlib.AsyncExitStack() as stack:

        async def start(**settings):
            config = Config.model_validate(
                settings_for(provider.url, f"sqlite:///{tmp_path}/ledger.db", **settings)
            )
            started = await stack.enter_async_context(service.running(config))
            return Proxy(started.proxy_url, started.admin_url, client, started)

        yield start


@pytest.fixture
async def serve(provider, client, tmp_path):
    """Like `start_proxy`, but runs the command. The proxy has `config_path` and `log_path` too."""
    stack = contextlib.ExitStack()

    async def start(*flags, store_url=f"sqlite:///{tmp_path}/ledger.db", commit=None, **settings):
        port, admin_port = free_port(), free_port()
        config_path, log_path = tmp_path / f"{port}.yaml", tmp_path / f"{port}.log"
        config_path.write_text(json.dumps(settings_for(provider.url, store_url, **settings)))
        command = [sys.executable, "-m", "tokenweir", "serve", "--config", config_path, *flags]
        command += ["--port", port, "--admin-port", admin_port]
        admin_url = f"http://127.0.0.1:{admin_port}"
        variables = environment_at(commit, tmp_path) if commit else None
        process = await asyncio.to_thread(
            stack.enter_context,
            running(command, f"{admin_url}/readyz", log_path, cwd=tmp_path, env=variables),
        )
        proxy = Proxy(f"http://127.0.0.1:{port}", admin_url, client, process)
        proxy.config_path, proxy.log_path = config_path, log_path
        await eventually(lambda: "is listening" in log_path.read_text())
        return proxy

    yield start
    await asyncio.to_thread(stack.close)
