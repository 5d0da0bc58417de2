import asyncio
import json

import aiohttp
import pytest
from aiohttp import web

from tests.support.provider import DROP, chat_chunk, event, stream
from tests.support.proxy import CALL_USD, CLAUDE_HELLO, GEMINI_HELLO, HELLO, eventually

BUDGET = {"budgets": [{"usd": 100, "per": "month"}]}
STREAMED = {**HELLO, "stream": True}
PLAIN_STREAM = chat_chunk("Hel") + chat_chunk("lo.", "stop") + b"data: [DONE]\n\n"


async def test_usage_is_asked_for_and_its_chunk_withheld(start_proxy, provider):
    proxy = await start_proxy(team=BUDGET)
    assert (await proxy.post(STREAMED)).raw == PLAIN_STREAM
    assert provider.last.body == STREAMED | {"stream_options": {"include_usage": True}}
    assert await proxy.spent() == CALL_USD
    assert await proxy.metric("time_to_first_token_seconds_count") == 1


async def test_a_caller_who_asks_for_usage_gets_it(start_proxy):
    proxy = await start_proxy()
    assert b"prompt_tokens" in (await proxy.post(STREAMED | {"stream_options": {"include_usage": True}})).raw


async def test_asking_for_usage_can_be_turned_off(start_proxy, provider):
    proxy = await start_proxy(upstream={"request_stream_usage": False})
    assert (await proxy.post(STREAMED)).raw == PLAIN_STREAM
    assert provider.last.body == STREAMED
    await proxy.reaches(1, "estimated_charges_total")


async def test_each_chunk_and_ping_is_relayed_before_the_next_exists(start_proxy, provider):
    proxy, gates = await start_proxy(), [asyncio.Event(), asyncio.Event()]
    provider.then(stream(b": ping\n\n", gates[0], chat_chunk("Hi"), gates[1], b"data: [DONE]\n\n"))
    async with proxy.open(STREAMED) as reply:
        assert await reply.content.readany() == b": ping\n\n"
        assert await proxy.metric("streams_in_flight") == 1
        gates[0].set()
        assert await reply.content.readany() == chat_chunk("Hi")
        gates[1].set()
        assert await reply.content.read() == b"data: [DONE]\n\n"


async def test_the_timeout_is_for_silence_not_for_the_whole_stream(start_proxy, provider):
    proxy = await start_proxy(upstream={"silence_timeout_seconds": 1})
    provider.then(stream(*[b": ping\n\n", 0.1] * 15, PLAIN_STREAM))
    assert (await proxy.post(STREAMED)).raw.endswith(PLAIN_STREAM)


async def test_a_stream_that_falls_silent_is_ended_and_pays_for_what_arrived(start_proxy, provider):
    team = {"budgets": [{"tokens": 1_000_000, "per": "day"}]}
    proxy = await start_proxy(team=team, upstream={"silence_timeout_seconds": 0.5})
    provider.then(stream(*[chat_chunk(" word"), 0.1] * 8, asyncio.Event()))
    async with proxy.open(STREAMED) as reply:
        await reply.content.readexactly(len(chat_chunk(" word")) * 8)
        with pytest.raises(aiohttp.ClientPayloadError):
            await reply.content.read()
    await eventually(provider.hung_up.is_set)
    assert await proxy.spent() == 9 + 8
    await proxy.reaches(1, "requests_total", outcome="upstream_timeout")


async def test_hanging_up_closes_the_upstream_and_is_charged_once(start_proxy, provider):
    proxy = await start_proxy(team={"budgets": [{"tokens": 1_000_000, "per": "day"}]})
    provider.then(stream(chat_chunk(" word") * 50, asyncio.Event()))
    async with proxy.open(STREAMED) as reply:
        await reply.content.readexactly(len(chat_chunk(" word")) * 50)
        reply.close()
    await eventually(provider.hung_up.is_set)
    assert await proxy.spent() == 9 + 50
    await proxy.reaches(1, "requests_total", outcome="client_closed")
    assert await proxy.metric("estimated_charges_total") == 1
    assert await proxy.metric("streams_in_flight") == 0


async def test_hanging_up_after_the_last_event_is_a_served_call(start_proxy, provider):
    proxy = await start_proxy(team=BUDGET)
    usage = event({"choices": [], "usage": {"prompt_tokens": 100, "completion_tokens": 20}})
    provider.then(stream(usage + b"data: [DONE]\n\n", asyncio.Event()))
    async with proxy.open(STREAMED) as reply:
        await reply.content.readany()
        reply.close()
    await proxy.reaches(1, "requests_total", outcome="ok")
    assert await proxy.spent() == CALL_USD


async def test_hidden_reasoning_is_estimated_from_time(start_proxy, provider):
    proxy = await start_proxy()
    provider.then(stream(b": thinking\n\n", 0.3, b": thinking\n\n", 0.05, DROP))
    with pytest.raises(aiohttp.ClientPayloadError):
        await proxy.post(STREAMED | {"model": "gpt-5", "max_completion_tokens": 12})
    await proxy.reaches(12, "tokens_total", type="output")


async def test_an_error_inside_a_stream_pays_reported_input_and_counted_output(start_proxy, provider):
    proxy = await start_proxy()
    usage = {"input_tokens": 7, "cache_read_input_tokens": 500, "output_tokens": 1}
    events = [
        {"type": "message_start", "message": {"usage": usage}},
        {"type": "content_block_delta", "delta": {"text": " word" * 40}},
        {"type": "error", "error": {"type": "overloaded_error"}},
    ]
    provider.then(stream(*map(event, events)))
    got = await proxy.post(CLAUDE_HELLO | {"stream": True}, "/v1/messages")
    assert got.raw == b"".join(map(event, events))
    await proxy.reaches(1, "requests_total", outcome="upstream_error")
    assert await proxy.metric("tokens_total", type="cache_read") == 500
    assert 40 <= await proxy.metric("tokens_total", type="output") <= 60


async def test_a_gemini_array_stream_is_metered_by_its_last_usage(start_proxy, provider):
    proxy = await start_proxy()
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 100, "thoughtsTokenCount": 900}
    body = json.dumps(
        [{"usageMetadata": {"promptTokenCount": 10}}, {"usageMetadata": usage}], indent=1
    ).encode()
    provider.then(stream(body[:30], body[30:], content_type="application/json"))
    assert (await proxy.post(GEMINI_HELLO, "/v1/models/gemini-2.5-pro:streamGenerateContent")).raw == body
    await proxy.reaches(1000, "tokens_total", type="output", model="gemini-2.5-pro")


async def test_a_caller_who_stops_reading_holds_the_upstream_back_and_is_dropped(start_proxy, provider):
    proxy, written = await start_proxy(team=BUDGET, limits={"client_timeout_seconds": 0.5}), []

    async def flood(request, received):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        for _ in range(2000):
            await response.write(b": " + b"x" * 100_000 + b"\n\n")
            written.append(1)
        return response

    provider.then(flood)
    async with proxy.open(STREAMED):
        await proxy.reaches(1, "requests_total", outcome="client_closed")
    assert len(written) < 500
    assert await proxy.spent() > 0


async def test_an_endless_event_ends_the_stream(start_proxy, provider):
    proxy = await start_proxy(limits={"max_event_bytes": 10_000})
    provider.then(stream(b"data: " + b"x" * 20_000, asyncio.Event()))
    with pytest.raises(aiohttp.ClientPayloadError):
        await proxy.post(STREAMED)
    await proxy.reaches(1, "requests_total", outcome="reply_too_large")
    assert await proxy.metric("estimated_charges_total") == 1
