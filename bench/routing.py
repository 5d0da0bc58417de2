"""What routing does to the prompt cache, and what an outage costs callers: python -m bench.routing

Two replicas take the calls in turn. Behind them are stand-in providers, each with a prefix cache of its own.
"""

import asyncio
import contextlib
import itertools
import random
import tempfile
import time

import aiohttp

from bench.texts import Writer
from tokenweir.config import Config
from tokenweir.demo.provider import provider_app
from tokenweir.service import main as service
from tokenweir.service.listening import listen

TARGETS = ("east", "west", "north")
CONVERSATIONS = 120
TURNS = 15
OUTAGE_SECONDS = 60
CALLS_PER_SECOND = 20


@contextlib.asynccontextmanager
async def rig():
    """Gives the providers by name, and a function that makes a call and returns its usage and attempts."""
    async with contextlib.AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        providers = {name: await listen(provider_app(), "127.0.0.1", 0, "") for name in TARGETS}
        for runner in providers.values():
            stack.push_async_callback(runner.cleanup)
        replicas = [
            await stack.enter_async_context(service.running(_config(providers, folder))) for _ in "ab"
        ]
        urls = itertools.cycle(f"{replica.proxy_url}/v1/chat/completions" for replica in replicas)
        client = await stack.enter_async_context(aiohttp.ClientSession(raise_for_status=True))

        async def call(model, messages):
            async with client.post(next(urls), json={"model": model, "messages": messages}) as reply:
                return (await reply.json())["usage"], int(reply.headers["x-tokenweir-attempts"])

        yield providers, call


def _config(providers, folder):
    targets = [{"upstream": name, "model": "gpt-4o"} for name in TARGETS]
    upstreams = {
        name: {
            "api": "openai",
            "provider": "openai",
            "base_url": f"http://127.0.0.1:{runner.addresses[0][1]}/v1",
        }
        for name, runner in providers.items()
    }
    models = {target["upstream"]: {"targets": [target]} for target in targets}
    models |= {routing: {"routing": routing, "targets": targets} for routing in ("spread", "ordered")}
    ports = {"listen": {"port": 0}, "admin": {"port": 0}}
    store = {"url": f"sqlite:///{folder}/ledger.db"}
    return Config.model_validate({**ports, "store": store, "upstreams": upstreams, "models": models})


def _requests():
    """The turns of all conversations, interleaved. They share a system text, as one app's do."""
    writer = Writer()
    system = {"role": "system", "content": writer.prose(2000)}
    histories = [[system, *writer.turns(TURNS, 3000)] for _ in range(CONVERSATIONS)]
    return [history[: 2 * turn + 2] for turn in range(TURNS) for history in histories]


async def cached_share(choose_model, requests):
    async with rig() as (_, call):
        usages = [(await call(choose_model(), messages))[0] for messages in requests]
    cached_tokens = sum(usage["prompt_tokens_details"]["cached_tokens"] for usage in usages)
    return cached_tokens / sum(usage["prompt_tokens"] for usage in usages)


async def outage(model, requests):
    """The calls and attempts while the first target is down."""
    async with rig() as (providers, call), asyncio.TaskGroup() as group:
        for site in providers[TARGETS[0]].sites:
            await site.stop()
        calls, started = [], time.monotonic()
        for number, messages in enumerate(requests[: OUTAGE_SECONDS * CALLS_PER_SECOND]):
            await asyncio.sleep(started + number / CALLS_PER_SECOND - time.monotonic())
            calls.append(group.create_task(call(model, messages)))
    return len(calls), sum(each.result()[1] for each in calls)


async def main():
    requests, chance = _requests(), random.Random(0)
    print(f"Input read from the cache, in {CONVERSATIONS} conversations of {TURNS} turns")
    choices = {
        "one target": lambda: TARGETS[0],
        "spread over three": lambda: "spread",
        "random among three": lambda: chance.choice(TARGETS),
    }
    shares = {name: await cached_share(choose, requests) for name, choose in choices.items()}
    for name, share in shares.items():
        print(f"  {name:<20}{share:>7.1%}{share / shares['one target']:>8.1%} of one target's", flush=True)

    print(f"\nOne of three down for {OUTAGE_SECONDS} s, at {CALLS_PER_SECOND} calls a second")
    for model in ("spread", "ordered"):
        calls, attempts = await outage(model, requests)
        print(
            f"  {model:<20}{calls:>7,} calls, all served;{attempts / calls - 1:>7.2%} extra attempts",
            flush=True,
        )


if __name__ == "__main__":
    asyncio.run(main())
