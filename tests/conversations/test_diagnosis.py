"""Which calls are named as cache misses, with which cause, place and dollars."""

import copy
import itertools
import json
from decimal import Decimal

import pytest

from tests.conversations.agents import Agent, prose
from tests.support.caching_provider import CachingProvider
from tests.support.provider import reply
from tests.support.proxy import TEAM_KEY, upstreams_at

APIS = ("messages", "chat", "gemini")


def causes(lines):
    return [line.get("cache_miss") for line in lines]


def stamp(agent, rig):
    agent.system = f"It is 10:{len(rig.cache.bills)}. " + prose("system", 120)


def stamp_inside(agent, rig):
    lines = agent.system.splitlines()
    agent.system = "\n".join([*lines[:20], "It is 10:42.", *lines[20:]])


def reword_tool(agent, rig):
    agent.tools["book"] += " Today."


def reverse_tools(agent, rig):
    agent.tools = dict(reversed(agent.tools.items()))


def drop_tool(agent, rig):
    del agent.tools["cancel"]


def edit_result(agent, rig):
    agent.steps[0] = (*agent.steps[0][:3], "Again: " + agent.steps[0][3])


def pause(agent, rig):
    rig.cache.skipped_seconds += 400


def evict(agent, rig):
    rig.cache.forget()


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("change", "cause", "place"),
    [
        (stamp, "system_changed", "the start of the system text"),
        (stamp_inside, "system_changed", "about 2,700 characters into the system text"),
        (reword_tool, "tools_changed", "tool book"),
        (reverse_tools, "tools_changed", "the order of the tools"),
        (drop_tool, "tools_changed", "tool cancel"),
        (edit_result, "history_changed", "message {first_result}"),
        (pause, "expired", "a pause of up to an hour"),
        (evict, "unexplained", None),
    ],
)
async def test_a_miss_has_its_cause_place_and_the_dollars_that_it_added(start_rig, api, change, cause, place):
    rig, agent = await start_rig(), Agent(api)
    assert causes(await rig.run(agent, 6)) == [None] * 7
    # What the same turn costs if nothing changes.
    cached, healthy = copy.deepcopy(rig.cache.__dict__), copy.deepcopy(agent).step()
    change(agent, rig)
    line = await rig.send(agent.step())
    assert (line["cache_miss"], line.get("cache_miss_place")) == (
        cause,
        place and place.format(first_result=2 + (api == "chat")),
    )
    assert await rig.proxy.metric("cache_miss_usd_total", team="search", cause=cause) == pytest.approx(
        float(line["cache_miss_usd"])
    )
    rig.cache.__dict__.update(cached)
    added_usd = Decimal(line["cost_usd"]) - Decimal((await rig.send(healthy))["cost_usd"])
    assert Decimal(line["cache_miss_usd"]) == pytest.approx(added_usd, rel=Decimal("0.06"))


@pytest.mark.parametrize("api", APIS)
async def test_first_turns_branches_repeats_and_interleaved_conversations_are_no_miss(start_rig, api):
    rig, agents = await start_rig(), [Agent(api, seed) for seed in range(3)]
    lines = [await rig.send(agent.step() if turn else agent) for turn in range(5) for agent in agents]
    lines.append(await rig.send(agents[0]))
    agents[0].steps[2:] = []
    lines += await rig.run(agents[0].step(query="another way"), 3)
    rig.cache.skipped_seconds += 400
    lines += await rig.run(Agent(api, 9), 1)
    assert set(causes(lines)) == {None}


async def test_conversations_with_openings_of_their_own_are_no_miss(start_rig):
    rig, lines = await start_rig(), []
    for seed in range(3):
        agent = Agent(seed=seed)
        agent.system = f"The user is number {seed}.\n{agent.system}"
        lines += await rig.run(agent, 2)
    assert set(causes(lines)) == {None}


async def test_a_subagent_in_the_same_session_is_no_miss(start_rig):
    rig, main, helper = await start_rig(), Agent(), Agent(seed=1)
    helper.system, helper.tools = prose("helper", 100), {"read": "Reads."}
    session = {"headers": {"x-claude-code-session-id": "one"}}
    lines = [line for agent in (main, helper, main) for line in await rig.run(agent, 2, **session)]
    assert set(causes(lines)) == {None}


@pytest.mark.parametrize("api", APIS)
async def test_a_timestamp_is_found_in_calls_that_have_no_conversation(start_rig, api):
    rig, lines = await start_rig(), []
    for seed in range(4):
        stamp(agent := Agent(api, seed), rig)
        lines.append(await rig.send(agent))
    assert causes(lines) == [None, *["system_changed"] * 3]


async def test_a_timestamp_is_found_in_a_system_text_of_one_line(start_rig):
    rig, lines = await start_rig(), []
    for seed in (9, 10):
        agent = Agent("chat", seed)
        agent.system = f"{seed} o'clock " + agent.system.replace("\n", " ")
        lines.append(await rig.send(agent))
    assert causes(lines) == [None, "system_changed"]


async def test_unmarked_calls_lose_what_marks_would_have_read(start_rig):
    rig, agent = await start_rig(), Agent()
    agent.marks = None
    lines = await rig.run(agent)
    assert causes(lines) == [None, *["not_marked"] * 3]
    assert Decimal(lines[-1]["cache_miss_usd"]) == lines[-2]["input_tokens"] * Decimal("2.7e-6")


async def test_a_mark_that_stays_on_the_system_text_loses_the_history(start_rig):
    rig, agent = await start_rig(), Agent()
    agent.marks = "system"
    last = (await rig.run(agent))[-1]
    assert (last["cache_miss"], last["cache_miss_place"]) == ("not_marked", "after the last mark")


async def test_a_prompt_below_the_models_least_size_is_no_miss(start_rig):
    rig, agent = await start_rig(), Agent()
    agent.marks, agent.model = None, "claude-haiku-4-5"
    lines = await rig.run(agent, 3)
    assert [bool(cause) for cause in causes(lines[1:])] == [
        line["input_tokens"] >= 4096 for line in lines[:-1]
    ]
    assert causes(lines)[1::2] == [None, "not_marked"]


async def test_an_hours_cache_outlasts_a_pause(start_rig):
    rig, agent = await start_rig(), Agent()

    def for_an_hour():
        return json.loads(json.dumps(agent.step().body()).replace('"ephemeral"', '"ephemeral", "ttl": "1h"'))

    lines = []
    for seconds in (0, 1000, 4000):
        rig.cache.skipped_seconds += seconds
        lines.append(await rig.send(agent, for_an_hour()))
    assert causes(lines) == [None, None, "expired"]
    assert Decimal(lines[2]["cache_miss_usd"]) == lines[2]["cache_miss_tokens"] * Decimal("5.7e-6")


async def test_another_model(start_rig):
    rig, agent = await start_rig(), Agent()
    await rig.run(agent)
    agent.model = "claude-opus-4-1"
    line = await rig.send(agent.step())
    assert (line["cache_miss"], line["cache_miss_place"]) == (
        "model_changed",
        "claude-sonnet-4-5 to claude-opus-4-1",
    )
    agent.model = "claude-sonnet-4-6"
    assert "cache_miss" not in await rig.send(agent)


async def test_a_failover(start_rig, providers):
    providers.east.default, providers.west.default = CachingProvider(), CachingProvider()
    models = {"claude-sonnet-4-5": {"targets": ["east", "west"]}}
    rig, agent = await start_rig(upstreams=upstreams_at(providers, "anthropic"), models=models), Agent()
    await rig.run(agent)
    providers.east.then(reply({"type": "error", "error": {"type": "overloaded_error"}}, 529))
    line = await rig.send(agent.step())
    assert (line["cache_miss"], line["cache_miss_place"]) == ("upstream_changed", "east to west")


@pytest.mark.parametrize("strategy", ["oldest", "essentials"])
async def test_only_the_calls_at_which_a_trim_moves_are_misses(start_rig, strategy):
    rig = await start_rig(team={"max_input_tokens": 9000, "trim_strategy": strategy})
    lines = await rig.run(Agent(), 16)
    has_moved = [
        now["cache_read_tokens"] < then["input_tokens"] - 10 for then, now in itertools.pairwise(lines)
    ]
    assert 0 < sum(has_moved) < sum("trimmed_tokens" in line for line in lines)
    assert causes(lines[1:]) == ["trimmed" if moved else None for moved in has_moved]


async def test_a_stream_is_diagnosed_too(start_rig):
    rig, agent = await start_rig(), Agent()
    await rig.send(agent, agent.body() | {"stream": True})
    stamp(agent, rig)
    assert (await rig.send(agent, agent.step().body() | {"stream": True}))["cache_miss"] == "system_changed"


async def test_a_server_that_shows_no_cache_has_no_misses(start_rig):
    rig, agent, lines = await start_rig(), Agent("chat"), []
    agent.model = "my-own-model"
    for _ in range(3):
        stamp(agent, rig)
        lines.append(await rig.send(agent.step()))
    assert set(causes(lines)) == {None}


async def test_a_miss_of_a_model_with_no_price_has_no_dollars(start_rig):
    rig, agent = await start_rig(), Agent("chat")
    agent.model = "my-own-model"
    await rig.run(agent)
    stamp(agent, rig)
    line = await rig.send(agent.step())
    assert (line["cache_miss"], "cache_miss_usd" in line) == ("system_changed", False)


async def test_claude_codes_billing_line_is_not_taken_for_a_change(start_rig, provider):
    rig, agent, lines = await start_rig(), Agent(), []
    for turn in range(2):
        body = agent.step().body()
        body["system"].insert(0, {"type": "text", "text": f"x-anthropic-billing-header: cch={turn}"})
        lines.append(await rig.send(agent, body))
        edit_result(agent, rig)
    assert "system_changed" not in causes(lines)


async def test_one_team_learns_nothing_of_anothers_prompts(start_rig):
    teams = {"search": {"keys": [TEAM_KEY]}, "other": {"keys": ["tw-other"], "prompt_cache": "auto"}}
    rig, agent = await start_rig(teams=teams), Agent()
    agent.marks = None
    following = copy.deepcopy(agent).step()
    before = await rig.dry_run(following, key="tw-other")
    await rig.send(agent)
    assert await rig.dry_run(following, key="tw-other") == before
    assert "cache_miss" not in await rig.send(following, key="tw-other")


async def test_a_conversation_too_large_for_the_event_loop(start_rig):
    rig, agent = await start_rig(), Agent()

    def padded():
        return json.dumps(agent.step().body()).encode() + b" " * 1_100_000

    await rig.send(agent, padded())
    reword_tool(agent, rig)
    assert (await rig.send(agent, padded()))["cache_miss_place"] == "tool book"
