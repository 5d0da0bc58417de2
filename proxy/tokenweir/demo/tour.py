"""What `tokenweir demo` prints: three calls through the real proxy, their cost, and where to look next."""

import asyncio
import textwrap

import aiohttp

from tokenweir.demo.company import LIVE_TEAM, key_of
from tokenweir.demo.guide import print_addresses, print_story
from tokenweir.demo.servers import running_servers
from tokenweir.demo.traffic import send_traffic
from tokenweir.prompt import Json
from tokenweir.service.main import listen_for_signals

TOUR_TEAMS: dict[str, Json] = {
    "search": {"budgets": [{"usd": 5, "per": "month"}]},
    "support": {
        "max_input_tokens": 2000,
        "trim_strategy": "essentials",
        "budgets": [{"usd": 1, "per": "day"}],
    },
    "interns": {"budgets": [{"usd": "0.01", "per": "day"}]},
}
_SAMPLE_CALLS_PER_SECOND = 0.1
_QUESTION = {"role": "user", "content": "What is a weir?"}
_SHOWN_HEADERS = (
    "forwarded-input-tokens",
    "trimmed-tokens",
    "trimmed-messages",
    "cost-usd",
    "budget-remaining-usd",
    "error",
)


def _long_conversation() -> list[Json]:
    messages: list[Json] = [{"role": "system", "content": "You are a helpful river keeper."}]
    for day in range(1, 101):
        messages.append(
            {"role": "user", "content": f"Day {day}: the gauge reads {day % 7 + 1} feet. Is that high?"}
        )
        messages.append({"role": "assistant", "content": "It is within the usual range for the season. " * 3})
    return [*messages, _QUESTION]


async def run_tour(stay: bool) -> None:
    async with running_servers(TOUR_TEAMS) as servers:
        print(f"The real proxy is on {servers.proxy_url}, in front of a stand-in for gpt-4o.")
        async with aiohttp.ClientSession() as client:
            await _make_calls(client, servers.proxy_url)
            await _print_spend(client, servers.admin_url)
            await print_story(client, servers)
        signals = listen_for_signals()  # before the line that invites one
        print_addresses(servers, stay)
        if stay:
            keys = [key_of(LIVE_TEAM)]
            async with asyncio.TaskGroup() as tasks:
                traffic = tasks.create_task(send_traffic(servers.proxy_url, keys, _SAMPLE_CALLS_PER_SECOND))
                await signals.get()
                traffic.cancel()


async def _make_calls(client: aiohttp.ClientSession, url: str) -> None:
    print("\n1. Served: team search asks a question.")
    await _call(client, url, "search", [_QUESTION])
    print("\n2. Trimmed: team support sends 100 turns, and may send 2,000 tokens.")
    await _call(client, url, "support", _long_conversation())
    print("\n3. Refused: team interns sends the same, with one cent a day.")
    await _call(client, url, "interns", _long_conversation())


async def _call(client: aiohttp.ClientSession, url: str, team: str, messages: list[Json]) -> None:
    body = {"model": "gpt-4o", "messages": messages, "max_tokens": 300}
    headers = {"Authorization": f"Bearer {key_of(team)}"}
    async with client.post(f"{url}/v1/chat/completions", json=body, headers=headers) as reply:
        answer = await reply.json()
    text = answer["choices"][0]["message"]["content"] if reply.ok else answer["error"]["message"]
    print(textwrap.fill(f"{reply.status} {text}", 100, initial_indent="   ", subsequent_indent="       "))
    for name in _SHOWN_HEADERS:
        if value := reply.headers.get(f"x-tokenweir-{name}"):
            print(f"   x-tokenweir-{name}: {value}")


async def _print_spend(client: aiohttp.ClientSession, admin_url: str) -> None:
    print("\nSpend, from the ledger:")
    for team in TOUR_TEAMS:
        async with client.get(f"{admin_url}/admin/teams/{team}") as reply:
            (budget,) = (await reply.json())["budgets"]
        print(f"   {team:<8} ${budget['spent']:<10} of ${budget['limit']} per {budget['per']}")
