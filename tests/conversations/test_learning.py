"""A follow-up turn is counted as the last bill plus what is new."""

from decimal import Decimal

import pytest

from tests.conversations.agents import Agent, prose
from tests.support.provider import chat_reply, reply
from tests.support.proxy import HELLO, conversation


def billing(tokens):
    return reply(chat_reply({"prompt_tokens": tokens, "completion_tokens": 5}))


def chat(turns, model="gpt-4o", **members):
    return {"model": model, "max_tokens": 10, "messages": conversation(turns)[:-2], **members}


@pytest.fixture
def agent():
    return Agent("chat")


async def test_the_count_and_the_hold_build_on_the_bill(start_rig, provider, agent):
    models = {"own": {"usd_per_million_tokens": {"input": 1, "output": 1}}}
    rig = await start_rig(models=models)
    first, second = [await rig.dry_run(agent, chat(turns, "own")) for turns in (20, 21)]
    provider.then(billing(first["input_tokens"] + 500))
    await rig.send(agent, chat(20, "own"))
    learned = await rig.dry_run(agent, chat(21, "own"))
    assert learned["input_tokens"] == learned["forwarded_input_tokens"] == second["input_tokens"] + 500
    assert learned["margin_tokens"] < second["input_tokens"] - first["input_tokens"] < second["margin_tokens"]
    assert Decimal(learned["max_cost_usd"]) * 10**6 == learned["input_tokens"] + learned["margin_tokens"] + 10
    assert (await rig.send(agent, chat(21, "own")))["counted_tokens"] == learned["input_tokens"]


async def test_a_bill_that_contradicts_an_exact_count_ends_the_label_for_that_conversation(
    start_rig, provider, agent
):
    rig = await start_rig()
    counts = {turns: (await rig.dry_run(agent, chat(turns)))["input_tokens"] for turns in (1, 2, 3, 4)}
    labels = []
    for turns, excess in ((1, 0), (2, 7), (3, 0)):
        provider.then(billing(counts[turns] + excess))
        await rig.send(agent, chat(turns))
        labels.append((await rig.dry_run(agent, chat(turns + 1)))["exact"])
    assert labels == [True, False, False]
    assert (await rig.dry_run(agent, HELLO))["exact"]


async def test_bills_with_hidden_input_teach_nothing(start_rig, provider, agent):
    rig = await start_rig()
    before = await rig.dry_run(agent, chat(3))
    provider.then(billing(9000))
    await rig.send(agent, chat(2, web_search_options={}))
    assert await rig.dry_run(agent, chat(3)) == before

    claude = Agent()
    search = {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}
    first, second = claude.body() | search, claude.step().body() | search
    before = await rig.dry_run(claude, second)
    await rig.send(claude, first)
    assert await rig.dry_run(claude, second) == before


async def test_a_bill_for_a_prompt_that_the_server_cut_short_lowers_no_hold(start_rig, provider, agent):
    rig = await start_rig()
    before = await rig.dry_run(agent, chat(21, "own"))
    provider.then(billing(100))
    await rig.send(agent, chat(20, "own"))
    assert await rig.dry_run(agent, chat(21, "own")) == before


async def test_what_is_learned_changes_no_trim(start_rig, provider, agent):
    rig = await start_rig(team={"max_input_tokens": 1000})
    unlearned = [(await rig.dry_run(agent, chat(turns)))["request"] for turns in range(10, 30)]
    provider.default = billing(3000)
    for turns in range(10, 30):
        await rig.send(agent, chat(turns))
    assert [each.body for each in provider.received] == unlearned
    assert len(unlearned[-1]["messages"]) < 2 * 29


async def test_reasoning_that_is_sent_back_has_the_size_that_its_reply_reported(start_rig, provider, agent):
    rig, agent.path = await start_rig(), "/v1/responses"
    task = [{"role": "user", "content": prose("task", 5)}]
    call = [
        {"type": "function_call", "call_id": "c", "name": "search", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "Found."},
    ]
    reasoning = [{"type": "reasoning", "id": "rs_1", "summary": []}]
    question = [{"role": "assistant", "content": "Done."}, {"role": "user", "content": "Thanks. And then?"}]

    async def counted(items):
        return await rig.dry_run(agent, {"model": "gpt-5", "input": items})

    async def bill(items, input_tokens, reasoning_tokens):
        details = {"reasoning_tokens": reasoning_tokens}
        usage = {
            "input_tokens": input_tokens,
            "output_tokens": reasoning_tokens + 9,
            "output_tokens_details": details,
        }
        provider.then(reply({"object": "response", "status": "completed", "output": [], "usage": usage}))
        await rig.send(agent, {"model": "gpt-5", "input": items})

    first, second, third = [
        (await counted(items))["input_tokens"] for items in (task, task + call, task + call + question)
    ]
    await bill(task, first, 1500)
    learned = await counted(task + reasoning + call)
    assert learned["input_tokens"] == second + 1500
    assert learned["margin_tokens"] < 50
    # Once the user speaks again, OpenAI leaves it out.
    await bill(task + reasoning + call, second + 1500, 0)
    assert (await counted(task + reasoning + call + question))["input_tokens"] == third


async def test_encrypted_reasoning_through_a_gateway_has_its_reported_size_too(start_rig, provider, agent):
    rig, body = await start_rig(upstream={"provider": "openrouter"}), chat(30, "google/gemini-3-pro-preview")
    first = await rig.dry_run(agent, body)
    usage = {"prompt_tokens": first["input_tokens"], "completion_tokens": 999}
    provider.then(reply(chat_reply(usage | {"completion_tokens_details": {"reasoning_tokens": 900}})))
    await rig.send(agent, body)
    body = chat(31, body["model"])
    without = await rig.dry_run(agent, body)
    body["messages"][-2]["reasoning_details"] = [{"type": "reasoning.encrypted", "data": "c2ln"}]
    assert (await rig.dry_run(agent, body))["input_tokens"] == without["input_tokens"] + 900
