"""What the tests of budgets say to them."""

import asyncio
import time
from datetime import date, datetime
from decimal import Decimal

import pytest

from tokenweir.budgets.demand import Caller, Charge, Demand
from tokenweir.catalog.model import Rates
from tokenweir.config.schema import Config
from tokenweir.errors import Refusal
from tokenweir.planning.output_cap import OutputCap
from tokenweir.store.timing import Timing
from tokenweir.usage import Usage

GPT_4O = Rates(Decimal(2_500), Decimal(10_000))
ALL_TIME = (date.min, date.max)

# A busy machine must not pass for a frozen store.
PATIENT = Timing(store_deadline_seconds=20, maintenance_interval_seconds=0.05, wait_poll_seconds=0.01)


class Clock:
    def __init__(self, at="2027-03-10T12:00:00Z"):
        self.set(at)

    def set(self, at):
        self.now = datetime.fromisoformat(at).timestamp()

    def __call__(self):
        return self.now


def configuration(
    url, spool_dir, *, on_failure="refuse", timezone="UTC", organizations=None, teams=None, **team
):
    """Settings given by name are those of the team `search`."""
    return Config.model_validate(
        {
            "store": {"url": url, "spool_dir": spool_dir, "on_failure": on_failure},
            "timezone": timezone,
            "organizations": organizations or {},
            **({"team_defaults": team} if teams == {} else {"teams": {"search": team, **(teams or {})}}),
        }
    )


def demand(
    input_tokens=100,
    cap=100,
    *,
    team="search",
    key="",
    user="",
    session="",
    model="gpt-4o",
    rates=GPT_4O,
    **fields,
):
    largest = fields.pop("max_output_tokens", 16_384)
    defaults = {
        "max_input_tokens": input_tokens,
        "cap": OutputCap(cap, False, largest, 256 if cap is None else min(cap, 256)),
        "choices": 1,
        "plain_rates": rates,
        "highest_rates": rates,
    }
    return Demand(Caller(team, key, user, session), model, "openai", input_tokens, **defaults | fields)


def charge(input_tokens=100, output_tokens=0):
    usage = Usage(uncached_input_tokens=input_tokens, output_tokens=output_tokens)
    return Charge(usage, 2_500 * input_tokens + 10_000 * output_tokens)


async def settle(hold, charged):
    if charged:
        hold.charge(charged)
    await hold.close()
    return hold.remaining


async def spend(budgets, tokens, **fields):
    hold = await budgets.admission.reserve(demand(tokens, 0, **fields))
    return await settle(hold, charge(tokens))


async def refusal(call):
    with pytest.raises(Refusal) as raised:
        await call
    return raised.value


async def standing(budgets, team="search", index=0):
    """Spent and held of one budget, as the admin API writes them."""
    budget = (await budgets.balances.team_report(team))["budgets"][index]
    return budget["spent"], budget["held"]


async def eventually(read, expected=True, seconds=30):
    deadline = time.monotonic() + seconds
    while True:
        try:
            found = read()
            found = await found if asyncio.iscoroutine(found) else found
        except Refusal as refused:
            found = refused
        if found == expected or time.monotonic() > deadline:
            assert found == expected
            return
        await asyncio.sleep(0.01)
