"""Tells a newcomer what there is to find in the sample data, with figures that the admin API gives."""

import functools
import shlex
import textwrap
from datetime import datetime
from decimal import Decimal

import aiohttp

from tokenweir.demo.company import FAILED_REGION, SPARE_REGION, key_of
from tokenweir.demo.servers import SAMPLE_NOTICE, DemoServers
from tokenweir.demo.story import STUCK_AGENT
from tokenweir.prompt import Json

_LINE_CHARS = 100


async def print_story(client: aiohttp.ClientSession, servers: DemoServers) -> None:
    ask = functools.partial(_ask, client, servers.admin_url)
    change = await ask("explain", team="helpdesk")
    chats = await ask("calls", team="chatbot", outcome="ok", limit="300")
    run = await ask("calls", session=STUCK_AGENT.session)

    first_failover = [call for call in chats["calls"] if len(call["attempts"]) > 1][-1]
    served = [call for call in run["calls"] if call["outcome"] == "ok"]
    repeats = sum("looping_tool" in call for call in served)
    run_usd = sum(Decimal(call["cost_usd"]) for call in served)
    console = f"{servers.admin_url}/#"
    print(f"\n{SAMPLE_NOTICE}\nThere are three things to find in them:")
    _print_finding(
        f"Team helpdesk spent ${Decimal(change['usd']):.2f} in the last seven days, and "
        f"${Decimal(change['before_usd']):.2f} in the seven before. A broken prompt cache explains "
        f"${Decimal(change['causes']['cache']):.2f} of the rise.",
        f"{console}/team?team=helpdesk",
        "explain --team helpdesk",
        "savings",
    )
    _print_finding(
        f"Region {FAILED_REGION} has been down since {datetime.fromisoformat(first_failover['time']):%H:%M} "
        f"UTC, and the calls of team chatbot fail over to {SPARE_REGION}.",
        f"{console}/call?id={first_failover['request_id']}",
        "usage --team chatbot --by upstream",
    )
    _print_finding(
        f"An agent of team {STUCK_AGENT.team} got stuck, and made {repeats} calls in a loop. Its session's "
        f"cap stopped it at ${run_usd:.2f}.",
        f"{console}/session?team={STUCK_AGENT.team}&session={STUCK_AGENT.session}",
        f"calls --session {STUCK_AGENT.session}",
    )


def print_addresses(servers: DemoServers, stays: bool) -> None:
    if stays:
        print("\nTo run those commands, begin another terminal with:")
        print(f"   export TOKENWEIR_CONFIG={shlex.quote(str(servers.config_file))}")
    print(f"\nOne team's own view: {servers.proxy_url}/tokenweir/  (enter the key {key_of('helpdesk')})")
    ending = "Ctrl-C ends the demo" if stays else "--stay keeps it open, for the commands too"
    print(f"Console: {servers.admin_url}/  ({ending})", flush=True)


async def _ask(client: aiohttp.ClientSession, admin_url: str, route: str, **query: str) -> Json:
    async with client.get(f"{admin_url}/admin/{route}", params=query, raise_for_status=True) as reply:
        answer: Json = await reply.json()
    return answer


def _print_finding(text: str, page_url: str, *commands: str) -> None:
    print("\n" + textwrap.fill(text, _LINE_CHARS, initial_indent=" - ", subsequent_indent="   "))
    print(f"      {page_url}")
    for command in commands:
        print(f"      tokenweir {command}")
