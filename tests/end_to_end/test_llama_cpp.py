"""A real model with a 512-token window, behind the proxy."""

import logging
import random
from decimal import Decimal

import anthropic
import openai
import pytest

from tests.support.llama import TOKENIZER, quick_server
from tests.support.proxy import TEAM_KEY, conversation
from tests.support.tokenizers import counter_for
from tests.trimming import conversations


async def in_front_of(llama_url, start_proxy, **team):
    """No window is configured: the proxy learns it from the server."""
    counter_for(TOKENIZER)
    smol = {"upstream": "local", "tokenizer": TOKENIZER, "usd_per_million_tokens": {"input": 1, "output": 4}}
    return await start_proxy(
        upstreams={"local": {"api": "openai", "base_url": f"{llama_url}/v1"}},
        models={"smol": smol},
        team={"budgets": [{"usd": 5, "per": "month"}], **team},
    )


@pytest.fixture
async def proxy(start_proxy, llama_url):
    return await in_front_of(llama_url, start_proxy)


@pytest.fixture
async def sdk(proxy):
    async with openai.AsyncOpenAI(base_url=f"{proxy.url}/v1", api_key=TEAM_KEY, max_retries=0) as client:
        yield client


async def assert_charged(proxy, input_tokens, output_tokens):
    cost = Decimal(input_tokens + 4 * output_tokens) / 10**6
    assert await proxy.spent() == cost
    await proxy.reaches(input_tokens + output_tokens, "tokens_total", team="search", model="smol")
    assert await proxy.metric("cost_usd_total", team="search") == pytest.approx(float(cost))
    assert await proxy.metric("estimated_charges_total") == 0


async def test_a_conversation_that_the_server_refuses_gets_an_answer(proxy, sdk, llama_url):
    question = {"role": "user", "content": "What is the capital of France?"}
    request = {
        "model": "smol",
        "messages": [*conversation(30)[:-1], question],
        "max_tokens": 12,
        "temperature": 0,
    }
    with pytest.raises(openai.BadRequestError, match="context"):
        await sdk.with_options(base_url=f"{llama_url}/v1").chat.completions.create(**request)

    raw = await sdk.chat.completions.with_raw_response.create(**request)
    answer = raw.parse()
    assert answer.choices[0].message.content.strip()
    assert int(raw.headers["x-tokenweir-forwarded-input-tokens"]) == answer.usage.prompt_tokens > 300
    assert int(raw.headers["x-tokenweir-trimmed-messages"]) > 0
    await assert_charged(proxy, answer.usage.prompt_tokens, answer.usage.completion_tokens)


async def test_a_stream_is_metered_without_the_caller_asking(proxy, sdk):
    request = {
        "model": "smol",
        "messages": conversation(30),
        "max_tokens": 5,
        "extra_body": {"ignore_eos": True},
    }
    raw = await sdk.chat.completions.with_raw_response.create(**request, stream=True)
    assert all([chunk.choices async for chunk in raw.parse()])
    await assert_charged(proxy, int(raw.headers["x-tokenweir-forwarded-input-tokens"]), 5)


async def test_the_responses_route(proxy, sdk):
    items = [{"type": "message", **message} for message in conversation(30)]
    request = {"model": "smol", "input": items, "max_output_tokens": 5}
    raw = await sdk.responses.with_raw_response.create(**request)
    plain = raw.parse().usage
    streamed = [event async for event in await sdk.responses.create(**request, stream=True)][
        -1
    ].response.usage
    assert int(raw.headers["x-tokenweir-forwarded-input-tokens"]) == plain.input_tokens
    await assert_charged(proxy, 2 * plain.input_tokens, plain.output_tokens + streamed.output_tokens)


async def test_the_messages_route(proxy):
    request = {"model": "smol", "system": "Be brief.", "messages": conversation(30)[1:], "max_tokens": 5}
    async with anthropic.AsyncAnthropic(base_url=proxy.url, api_key=TEAM_KEY, max_retries=0) as client:
        raw = await client.messages.with_raw_response.create(**request)
        plain = (await raw.parse()).usage
        async with client.messages.stream(**request) as stream:
            streamed = (await stream.get_final_message()).usage
    input_tokens = plain.input_tokens + (plain.cache_read_input_tokens or 0)
    assert int(raw.headers["x-tokenweir-forwarded-input-tokens"]) == input_tokens
    await assert_charged(proxy, 2 * input_tokens, plain.output_tokens + streamed.output_tokens)


async def test_the_servers_own_refusal_corrects_a_wrong_window(start_proxy, llama_url):
    counter_for(TOKENIZER)
    proxy = await start_proxy(
        upstreams={"local": {"api": "openai", "base_url": f"{llama_url}/v1"}},
        models={"smol": {"tokenizer": TOKENIZER, "context_window": 8192}},
    )
    got = await proxy.post({"model": "smol", "messages": conversation(30), "max_tokens": 1})
    assert (got.status, "x-tokenweir-trimmed-tokens" in got.headers) == (200, True)


@pytest.mark.parametrize("strategy", ["oldest", "essentials"])
async def test_200_oversize_conversations_are_all_served_at_the_first_attempt(
    start_proxy, quick_llama_url, caplog, strategy
):
    proxy = await in_front_of(quick_llama_url, start_proxy, trim_strategy=strategy)
    served, rng = 0, random.Random(1)
    caplog.set_level(logging.INFO, "tokenweir.requests")
    while served < 200:
        request = conversations.chat(rng) | {"model": "smol", "max_tokens": 1}
        if "image_url" in str(request) or len(str(request)) < 3000:  # the model cannot see
            continue
        got = await proxy.post(request)
        assert (got.status, "x-tokenweir-trimmed-tokens" in got.headers) == (200, True), got.raw
        served += 1
    await proxy.reaches(200, "requests_total", outcome="ok")
    assert (caplog.text.count("old_turn") > 50, "retried" in caplog.text) == (True, False)


async def test_a_miss_of_the_servers_own_prefix_cache(start_proxy, logged, tmp_path):
    with quick_server(tmp_path / "llama.log", window_tokens=2048) as server:
        proxy = await in_front_of(server.url, start_proxy)
        for turns, system in ((16, "Be brief."), (17, "Be brief."), (18, "It is noon. Be brief.")):
            messages = [{"role": "system", "content": system}, *conversation(turns)[1:-2]]
            await proxy.post({"model": "smol", "max_tokens": 1, "messages": messages})
    _, healthy, missed = await logged(3)
    assert ("cache_miss" in healthy, missed["cache_miss"]) == (False, "system_changed")
    assert missed["cache_miss_tokens"] == pytest.approx(healthy["input_tokens"], rel=0.15)
