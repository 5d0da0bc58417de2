"""Proxies in this process, in front of stand-in providers that cache."""

import contextlib
import itertools
import json
import tempfile

import aiohttp

from bench import sessions
from tests.support.caching_provider import CachingProvider
from tests.support.provider import Provider
from tokenweir.config import Config
from tokenweir.service import main as service

MODELS = {"messages": "claude-sonnet-4-5", "chat": "gpt-4.1", "gemini": "gemini-2.5-flash"}


def all_sessions():
    """Every other coding session has its commands as real tool calls."""
    swe = sessions.load("swe")
    return [*sessions.load("tau"), *swe[::2], *map(sessions.as_tool_calls, swe[1::2])]


def requests_of(session):
    return [sessions.request(session, messages) for messages, _ in sessions.steps(session)]


def in_api(api, request, model=None, is_marked=True):
    """The path and body of a chat request in another API."""
    model = model or MODELS[api]
    if api == "messages":
        return "/v1/messages", sessions.as_messages(request, model, is_marked)
    if api == "gemini":
        return f"/v1beta/models/{model}:generateContent", sessions.as_gemini(request)
    return "/v1/chat/completions", request | {"model": model}


class Rig:
    """Sends each call to the next replica in turn."""

    def __init__(self, client, proxies, providers):
        self.providers, self.proxies = providers, proxies
        self._client, self._turns, self._records = client, itertools.cycle(proxies), []
        for proxy in proxies:
            proxy.telemetry.sinks[:] = [self]
            proxy.gateway.clock = lambda: self.cache.clock()
        self.empty_caches()

    def empty_caches(self):
        for provider in self.providers:
            provider.default = CachingProvider()
        self.cache = self.providers[0].default

    def write(self, records):
        self._records += records

    async def send(self, path, body, team="bench", **headers):
        """The call's record. `answer` is then what its caller got."""
        proxy = next(self._turns)
        for provider in self.providers:
            provider.received.clear()
        headers |= {"x-tokenweir-team": team}
        async with self._client.post(
            proxy.proxy_url + path, data=json.dumps(body), headers=headers
        ) as answer:
            self.answer = await answer.read()
        proxy.gateway.records.flush()
        return self._records.pop()


@contextlib.asynccontextmanager
async def running(replicas=1, settings=lambda urls: {}):
    """`settings` makes sections of the configuration from the two providers' addresses."""
    async with contextlib.AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        providers = [await Provider().start() for _ in range(2)]
        for provider in providers:
            stack.push_async_callback(provider.stop)
        upstream = {"base_url": providers[0].url, "discover_window": False, "use_count_route": False}
        sections = {
            "listen": {"port": 0},
            "admin": {"port": 0},
            "history": {"enabled": False},
            "upstreams": {api: {"api": api, **upstream} for api in ("openai", "anthropic", "gemini")},
            **settings([provider.url for provider in providers]),
        }
        configs = (Config(store={"url": f"sqlite:///{folder}/{at}.db"}, **sections) for at in range(replicas))
        proxies = [await stack.enter_async_context(service.running(config)) for config in configs]
        yield Rig(await stack.enter_async_context(aiohttp.ClientSession()), proxies, providers)
