"""`prompt_cache: auto`: what is marked, what that saves, and what it never costs."""

import json
from decimal import Decimal

import pytest

from tests.conversations.agents import MARK, Agent, prose
from tests.support.provider import reply
from tests.support.proxy import PROVIDER_KEY

AUTO = {"prompt_cache": "auto"}
HEADER = "x-tokenweir-cache-marks"


def unmarked(api="messages", seed=0):
    agent = Agent(api, seed)
    agent.marks = None
    return agent


def cost_of(lines):
    return sum(Decimal(line["cost_usd"]) for line in lines)


def unchanged_but_for_marks(sent):
    """The request without its marks, and with a lone block of text as a string."""
    if isinstance(sent, list):
        blocks = [
            unchanged_but_for_marks(each) for each in sent if each != {"cachePoint": {"type": "default"}}
        ]
        return blocks[0]["text"] if len(blocks) == 1 and blocks[0].get("type") == "text" else blocks
    if isinstance(sent, dict):
        return {
            name: unchanged_but_for_marks(value) for name, value in sent.items() if name != "cache_control"
        }
    return sent


async def test_a_conversation_is_marked_from_its_second_call_and_costs_far_less(start_rig, provider):
    rig, agent = await start_rig(team=AUTO), unmarked()
    lines = await rig.run(agent, 14)
    assert [line["reply"].headers.get(HEADER) for line in lines] == [None, *"3" * 14]
    assert provider.last.raw.count(b"cache_control") == lines[-1]["cache_marks"] == 3
    assert unchanged_but_for_marks(provider.last.body) == agent.body()
    list_usd = sum(line["input_tokens"] for line in lines) * Decimal("3e-6")
    assert cost_of(lines) < list_usd * Decimal("0.3")
    assert not any("cache_miss" in line for line in lines)
    assert await rig.proxy.metric("cache_marked_requests_total", team="search") == 14


async def test_a_prompt_that_is_used_once_goes_on_byte_for_byte(start_rig, provider):
    rig = await start_rig(team=AUTO)
    for seed in range(3):
        agent = unmarked(seed=seed)
        agent.system, agent.tools = prose(seed, 200), {}
        await rig.send(agent)
        assert provider.last.raw == json.dumps(agent.body()).encode()


@pytest.mark.parametrize("shared_in", ["system", "message"])
async def test_only_the_shared_start_of_separate_calls_is_written(start_rig, shared_in):
    rig, agent, lines = await start_rig(team=AUTO), unmarked(), []
    for seed in range(4):
        document, question = ({"type": "text", "text": text} for text in (agent.system, prose(seed, 200)))
        body = {
            "model": agent.model,
            "max_tokens": 9,
            "messages": [{"role": "user", "content": [document, question]}],
        }
        if shared_in == "system":
            body |= {"system": agent.system, "messages": [{"role": "user", "content": question["text"]}]}
        lines.append(await rig.send(agent, body))
    written = lines[1]["cache_write_tokens"]
    assert 0 < written < lines[1]["input_tokens"] / 2
    assert [(line["cache_write_tokens"], line["cache_read_tokens"]) for line in lines[2:]] == [
        (0, written)
    ] * 2


@pytest.mark.parametrize("hindrance", ["timestamp", "slow", "small"])
async def test_nothing_is_marked_that_would_not_be_read(start_rig, hindrance):
    rig, agent = await start_rig(team=AUTO), unmarked()
    for turn in range(3):
        if hindrance == "timestamp":
            agent.system = f"{turn}\n{prose('system', 120)}"
        elif hindrance == "slow":
            rig.cache.skipped_seconds += 400
        else:
            agent.model, agent.system = "claude-haiku-4-5", "Be brief."
        assert HEADER not in (await rig.send(agent.step()))["reply"].headers


@pytest.mark.parametrize(
    ("team", "api", "members"),
    [
        ({}, "messages", {}),
        (AUTO | {"mode": "observe"}, "messages", {}),
        (AUTO, "chat", {}),
        (AUTO, "messages", MARK),
    ],
)
async def test_other_requests_stay_as_they_were_sent(start_rig, provider, team, api, members):
    rig, agent = await start_rig(team=team), unmarked(api)
    for _ in range(3):
        await rig.send(agent, body := agent.step().body() | members)
        assert provider.last.raw == json.dumps(body).encode()


async def test_many_parallel_calls_do_not_hide_the_last_entry(start_rig):
    rig, agent = await start_rig(team=AUTO), unmarked()
    before = (await rig.run(agent, 2))[-1]
    for _ in range(15):
        agent.step()
    assert (await rig.send(agent))["cache_read_tokens"] == before["cache_read_tokens"] + before[
        "cache_write_tokens"
    ]


async def test_blank_text_and_thinking_carry_no_mark(start_rig, provider):
    rig, agent = await start_rig(team=AUTO), unmarked()
    await rig.send(agent)
    body = agent.body()
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
    body["messages"].append({"role": "assistant", "content": [thinking, {"type": "text", "text": " "}]})
    await rig.send(agent, body)
    assert provider.last.body["messages"][1] == body["messages"][1]
    assert provider.last.body["messages"][0]["content"][0]["cache_control"]


async def test_the_hold_allows_for_the_write_and_a_dry_run_teaches_nothing(start_rig):
    rig, agent = await start_rig(team=AUTO), unmarked()
    for _ in range(2):
        assert "cache_control" not in json.dumps((await rig.dry_run(agent))["request"])
    await rig.send(agent)
    planned = await rig.dry_run(agent.step())
    assert "cache_control" in json.dumps(planned["request"])
    held_tokens = planned["input_tokens"] + planned["margin_tokens"]
    assert Decimal(planned["max_cost_usd"]) == held_tokens * Decimal("3.75e-6") + 100 * Decimal("15e-6")


async def test_on_bedrocks_converse(start_rig, provider):
    upstreams = {"bedrock": {"api": "bedrock", "base_url": provider.url, "api_key": PROVIDER_KEY}}
    rig, agent = await start_rig(team=AUTO, upstreams=upstreams), unmarked()
    agent.path = "/model/us.anthropic.claude-sonnet-4-5-20250929-v1:0/converse"
    body = {"system": [{"text": agent.system}], "messages": [], "inferenceConfig": {"maxTokens": 9}}
    lines = []
    for turn in range(3):
        body["messages"] += [{"role": "assistant", "content": [{"text": "Yes."}]}] * bool(turn)
        body["messages"].append({"role": "user", "content": [{"text": prose(turn, 9)}]})
        lines.append(await rig.send(agent, body))
    assert unchanged_but_for_marks(provider.last.body) == body
    assert lines[2]["cache_read_tokens"] == lines[1]["cache_write_tokens"] > 2000


async def test_through_a_gateway_in_openais_format(start_rig, provider):
    rig, agent = await start_rig(team=AUTO, upstream={"provider": "openrouter"}), unmarked("chat")
    agent.model = "anthropic/claude-sonnet-4.5"
    await rig.run(agent, 2)
    messages = provider.last.body["messages"]
    assert [at for at, message in enumerate(messages) if "cache_control" in json.dumps(message)] == [0, 3, 5]
    assert unchanged_but_for_marks(messages) == agent.body()["messages"]


async def test_a_host_that_refuses_marks_gets_the_call_without_them_from_then_on(start_rig, provider):
    rig, agent = await start_rig(team=AUTO), unmarked()
    await rig.send(agent)
    provider.then(
        reply({"type": "error", "error": {"message": "cache_control: Extra inputs are not permitted"}}, 400)
    )
    lines = await rig.run(agent.step(), 1)
    assert [len(line["attempts"]) for line in lines] == [2, 1]
    assert [b"cache_control" in each.raw for each in provider.received] == [False, True, False, False]


async def test_a_trimmed_conversation_keeps_its_marks(start_rig):
    rig = await start_rig(team=AUTO | {"max_input_tokens": 12_000, "trim_strategy": "essentials"})
    lines = await rig.run(unmarked(), 20)
    assert "trimmed_tokens" in lines[-1]
    assert all(
        line["input_tokens"] - line["cache_read_tokens"] - line["cache_write_tokens"] < 9
        for line in lines[1:]
    )
