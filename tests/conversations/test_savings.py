"""`savings`: what it finds in real traffic through the proxy, and what it advises."""

import contextlib
import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from msgspec import structs
from typer.testing import CliRunner

from tests.conversations.agents import Agent, prose
from tests.history.fixtures import NOON, charged_call, store
from tests.support.provider import chat_reply, reply
from tests.support.proxy import TEAM_KEY, eventually
from tokenweir.apis.called_tools import called_tools
from tokenweir.cli import app
from tokenweir.conversations import diagnosis
from tokenweir.conversations.diagnosis import CacheMiss, Cause
from tokenweir.history.locations import open_database
from tokenweir.history.retention import drop_expired_calls, erase_user
from tokenweir.history.savings import savings_json
from tokenweir.history.service import reading
from tokenweir.telemetry.record import ToolSpend


async def findings(rig, calls, query=""):
    async def are_stored():
        return len(json.loads((await rig.proxy.admin("/admin/calls?limit=1000")).raw)["calls"]) == calls

    await eventually(are_stored)
    return json.loads((await rig.proxy.admin(f"/admin/savings{query}")).raw)["findings"]


def total(lines, field):
    return sum(Decimal(line.get(field, 0)) for line in lines)


async def test_findings_are_ranked_and_add_up_to_their_calls(start_rig, history_url):
    teams = {"search": {"keys": [TEAM_KEY]}, "other": {"keys": ["tw-other"]}}
    rig, stamped, unmarked = (
        await start_rig(teams=teams, history={"url": history_url}),
        Agent(),
        Agent(seed=1),
    )
    stamped.tools, unmarked.tools, unmarked.marks, lines = {}, {}, None, []
    for turn in range(6):
        stamped.system = f"Turn {turn}\n{prose('system', 120)}"
        lines.append(await rig.send(stamped.step()))
    others = await rig.run(unmarked, 2, key="tw-other")
    first, second = await findings(rig, 9)
    assert (first["kind"], first["team"], first["calls"]) == ("system_changed", "search", 5)
    assert Decimal(first["usd"]) == total(lines, "cache_miss_usd")
    assert "at the start of the system text" in first["advice"]
    assert (second["kind"], Decimal(second["usd"])) == ("not_marked", total(others, "cache_miss_usd"))
    assert "prompt_cache: auto" in second["advice"]
    assert await findings(rig, 9, "?team=other") == [second]
    assert await findings(rig, 9, "?end=2020-01-01") == []
    assert len(json.loads((await rig.proxy.admin("/admin/calls?waste=not_marked")).raw)["calls"]) == 2


@pytest.mark.parametrize("api", ["messages", "chat", "gemini"])
async def test_unused_tools_cost_what_leaving_them_out_saves(start_rig, api):
    rig, agent, lean = await start_rig(), Agent(api), Agent(api)
    agent.tools["cancel"] = prose("cancel", 100)
    lines = [await rig.send(agent.step("book" if turn == 7 else "search")) for turn in range(8)]
    [finding] = await findings(rig, 8)
    assert (finding["kind"], finding["calls"], finding["places"]) == ("unused_tools", 8, ["cancel"])
    assert "tool cancel" in finding["advice"]
    rig.cache.forget()
    del lean.tools["cancel"]
    without = [await rig.send(lean.step("book" if turn == 7 else "search")) for turn in range(8)]
    saved_usd = total(lines, "cost_usd") - total(without, "cost_usd")
    assert Decimal(finding["usd"]) == pytest.approx(saved_usd, rel=Decimal("0.15"))


async def test_a_tool_that_only_a_reply_calls_is_used(start_rig, provider):
    rig = await start_rig()
    answer = chat_reply()
    answer["choices"][0]["message"]["tool_calls"] = [{"function": {"name": "book", "arguments": "{}"}}]
    provider.then(reply(answer))
    for seed in range(5):
        await rig.send(Agent("chat", seed))
    assert sorted((await findings(rig, 5))[0]["places"]) == ["cancel", "search"]


@pytest.mark.parametrize(
    "document",
    [
        {"choices": [{"delta": {"tool_calls": [{"function": {"name": "book"}}]}}]},
        {"type": "response.output_item.added", "item": {"type": "function_call", "name": "book"}},
        {"response": {"tools": [{"name": "offered"}], "output": [{"type": "function_call", "name": "book"}]}},
        {"content": [{"type": "tool_use", "name": "book", "input": {"name": "an argument"}}]},
        {"type": "content_block_start", "content_block": {"type": "tool_use", "name": "book"}},
        {"candidates": [{"content": {"parts": [{"functionCall": {"name": "book"}}]}}]},
        {"output": {"message": {"content": [{"toolUse": {"name": "book"}}]}}},
        {"contentBlockStart": {"start": {"toolUse": {"name": "book"}}}},
    ],
)
def test_calls_are_found_in_each_apis_reply(document):
    assert called_tools(document) == {"book"}


async def test_a_loop_costs_the_calls_that_follow_its_fourth_round(start_rig):
    rig, stuck, busy = await start_rig(), Agent("chat"), Agent("chat", 1)
    stuck.tools = busy.tools = {"search": "Searches."}
    session = {"headers": {"x-tokenweir-session": "run-7"}}
    lines = [await rig.send(stuck.step(query="the same"), **session) for _ in range(6)]
    for turn in range(8):
        await rig.send(busy.step(query=f"one of two: {turn % 2}"))
    [finding] = await findings(rig, 14)
    assert (finding["kind"], finding["calls"], finding["session"]) == ("loop", 3, "run-7")
    assert Decimal(finding["usd"]) == total(lines[3:], "cost_usd")
    assert all(word in finding["advice"] for word in ("run-7", "search", "each: session"))


def missed(at=NOON, cause=Cause.EXPIRED, place=diagnosis.SHORT_PAUSE, nano_usd=10**9, **fields):
    return charged_call(at, cache_miss=CacheMiss(cause, place, 5000, nano_usd), **fields)


def stored_findings(config, start="2027-03-01", end="2027-03-31"):
    with reading(config) as reader:
        return savings_json(reader, start, end)["findings"]


@pytest.mark.parametrize(
    ("cause", "place", "model", "words"),
    [
        (Cause.EXPIRED, diagnosis.SHORT_PAUSE, "claude-sonnet-4-5", '"ttl": "1h"'),
        (Cause.EXPIRED, diagnosis.SHORT_PAUSE, "gpt-4o", "longer lifetime"),
        (Cause.EXPIRED, diagnosis.LONG_PAUSE, "claude-sonnet-4-5", "more than an hour"),
        (Cause.NOT_MARKED, diagnosis.AFTER_LAST_MARK, "claude-sonnet-4-5", "on the last message"),
        (Cause.TOOLS_CHANGED, diagnosis.TOOL_ORDER, "gpt-4o", "sort them"),
        (Cause.TOOLS_CHANGED, "tool {book}", "gpt-4o", "mostly tool {book}:"),
        (Cause.SYSTEM_CHANGED, "about 900 characters into the system text", "gpt-4o", "mostly about 900"),
        (Cause.HISTORY_CHANGED, "message 3", "gpt-4o", "from message 3 on"),
        (Cause.MODEL_CHANGED, "a to b", "gpt-4o", "from a to b"),
        (Cause.UPSTREAM_CHANGED, "east to west", "gpt-4o", "from east to west"),
        (Cause.TRIMMED, "message 1", "gpt-4o", "raise the input limit"),
        (Cause.UNEXPLAINED, None, "gpt-4o", "start was the same"),
    ],
)
@pytest.mark.parametrize("history_url", ["sqlite"], indirect=True)
def test_the_advice_fits_the_dearest_evidence(history_config, cause, place, model, words):
    store(history_config, missed(NOON, cause, place, model=model), missed(NOON, cause, "elsewhere", 5))
    [finding] = stored_findings(history_config)
    assert words in finding["advice"]


def test_any_period_is_exact_and_waste_goes_with_its_calls(history_config):
    tools = ToolSpend(("a", "b"), (10, 40), 400, frozenset("a"), None)
    hours = range(0, 96, 6)
    store(
        history_config,
        *(missed(NOON + timedelta(hours=hour), user=f"u{hour % 12}", tools=tools) for hour in hours),
    )

    def figures(*period):
        return [
            (each["kind"], each["usd"], each["calls"]) for each in stored_findings(history_config, *period)
        ]

    assert figures() == [("expired", "16", 16), ("unused_tools", "0.0000048", 16)]
    assert figures("2027-03-10T13:00:00Z", "2027-03-13T06:00:00Z")[0] == ("expired", "10", 10)
    with contextlib.closing(open_database(history_config)) as database:
        erase_user(database, "u6", None)
        assert figures() == [("expired", "8", 8), ("unused_tools", "0.0000024", 8)]
        drop_expired_calls(database, 2**60)
        with database.reading():
            assert not any(
                database.execute(f"SELECT 1 FROM {name}") for name in ("waste_totals", "tool_sets")
            )


def test_the_command(tmp_path, history_config, history_url):
    now = datetime.now(UTC)
    unpriced = missed(now, nano_usd=None, team="lab")
    unpriced = structs.replace(unpriced, spend=structs.replace(unpriced.spend, is_priced=False))
    store(history_config, missed(now, Cause.TOOLS_CHANGED, "tool book", 12_345 * 10**6), unpriced)
    (config := tmp_path / "tokenweir.yaml").write_text(json.dumps({"history": {"url": history_url}}))
    printed = CliRunner().invoke(app, ["savings", "-c", str(config)]).stdout
    assert (
        "$12.34  search: tools_changed, in 1 call\n    The tools change between calls, mostly tool book"
        in printed
    )
    assert "No price  lab: expired" in printed
    answer = json.loads(CliRunner().invoke(app, ["savings", "-c", str(config), "--json"]).stdout)
    assert [finding["usd"] for finding in answer["findings"]] == ["12.345", None]
