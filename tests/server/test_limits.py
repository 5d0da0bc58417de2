"""Input past a stated limit, or that parsers would read differently, is refused with the remedy."""

import asyncio
import gzip
import json

import pytest

from tests.support.provider import chat_reply, reply
from tests.support.proxy import CHAT, GEMINI, GEMINI_HELLO, HELLO, TEAM_KEY, conversation, eventually

LIMITS = {
    "max_body_bytes": 100_000,
    "max_nesting": 20,
    "max_messages": 50,
    "max_values": 5000,
    "max_schema_nodes": 1000,
}
BOMB = {f"d{n}": {"properties": {side: {"$ref": f"#/$defs/d{n + 1}"} for side in "ab"}} for n in range(40)}
BOMB_TOOL = {
    "type": "function",
    "function": {"name": "f", "parameters": {"$defs": BOMB, "$ref": "#/$defs/d0"}},
}


@pytest.mark.parametrize(
    ("body", "headers", "status", "named"),
    [
        (b" " * 100_001, {}, 413, "max_body_bytes"),
        (gzip.compress(b" " * 50_000_000), {"Content-Encoding": "gzip"}, 413, "max_body_bytes"),
        (b"not gzip at all", {"Content-Encoding": "gzip"}, 400, "Content-Encoding"),
        (b'{"a":' + b"[" * 21 + b"]" * 21 + b"}", {}, 400, "max_nesting"),
        (b"[" * 4000, {}, 400, "nested"),
        (HELLO | {"metadata": [[]] * 3000}, {}, 413, "max_values"),
        (HELLO | {"a": "\\", "b": '"', "metadata": [0] * 5000}, {}, 413, "max_values"),
        (HELLO | {"messages": conversation(30)}, {}, 413, "max_messages"),
        (HELLO | {"messages": [1, *conversation(30)]}, {}, 413, "max_messages"),
        (HELLO | {"tools": [BOMB_TOOL]}, {}, 400, "max_schema_nodes"),
        (b'{"model": "gpt-4o-mini", "mod\\u0065l": "o1-pro"}', {}, 400, "same key twice"),
        (b'{"model":"gpt-4o","messages":[{"content":"a","content":"b"}]}', {}, 400, "same key twice"),
        (HELLO | {"max_tokens": 1, "Max_Tokens": 9999}, {}, 400, "lower case"),
        (b'{"max_tokens": NaN}', {}, 400, "NaN"),
        (b"[]", {}, 400, "object"),
        (b"", {}, 400, "JSON"),
        (b'{"a": "\xff"}', {}, 400, "UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_refusals(start_proxy, provider, body, headers, status, named):
    got = await (await start_proxy(limits=LIMITS)).post(body, headers=headers)
    assert (got.status, provider.received) == (status, [])
    assert named in json.loads(got.raw)["error"]["message"]


async def test_commas_and_brackets_in_text_are_no_values(start_proxy):
    text = '[{"a": "\\"}],' * 30_000
    body = HELLO | {"messages": [{"role": "user", "content": text}]}
    assert (await (await start_proxy(limits={"max_values": 20})).post(body)).status == 200


@pytest.mark.parametrize(
    "twins",
    [
        {"generationConfig": {"maxOutputTokens": 1}, "generation_config": {"maxOutputTokens": 9999}},
        {"generationConfig": {"candidateCount": 1, "candidate_count": 8}},
        {"contents": [{"parts": [{"inlineData": {}, "inline_data": {"data": "AAAA"}}]}]},
    ],
)
async def test_a_gemini_field_in_both_spellings_is_refused(start_proxy, twins):
    got = await (await start_proxy()).post(GEMINI_HELLO | twins, GEMINI)
    assert got.headers["x-tokenweir-error"] == "invalid_request"


async def test_a_body_that_stalls_is_refused(start_proxy):
    proxy = await start_proxy(limits={"client_timeout_seconds": 0.2})
    reader, writer = await asyncio.open_connection(*proxy.url.removeprefix("http://").split(":"))
    writer.write(
        f"POST {CHAT} HTTP/1.1\r\nHost: x\r\napi-key: {TEAM_KEY}\r\nContent-Length: 9\r\n\r\n{{".encode()
    )
    assert b" 408 " in await reader.readline()
    writer.close()


async def test_bytes_in_flight_are_bounded_and_given_back(start_proxy, provider):
    proxy, go = await start_proxy(limits={"max_bytes_in_flight": 15_000}), asyncio.Event()
    body = HELLO | {"messages": [{"role": "user", "content": "word " * 2000}]}
    provider.then(reply(chat_reply(), after=go))
    first = asyncio.create_task(proxy.post(body))
    await eventually(lambda: provider.received)
    refused = await proxy.post(body)
    assert (refused.status, refused.headers["x-tokenweir-error"], refused.headers["retry-after"]) == (
        503,
        "overloaded",
        "1",
    )
    go.set()
    assert [(await first).status, (await proxy.post(body)).status] == [200, 200]


async def test_an_oversize_reply_is_refused_and_charged(start_proxy, provider):
    proxy = await start_proxy(limits={"max_reply_bytes": 1000})
    provider.then(reply(chat_reply(padding="x" * 2000)))
    assert (await proxy.post()).headers["x-tokenweir-error"] == "reply_too_large"
    assert await proxy.metric("estimated_charges_total") == 1


async def test_one_team_cannot_take_all_the_bytes_in_flight(start_proxy, provider):
    teams = {"search": {"keys": [TEAM_KEY]}, "other": {"keys": ["other-key"]}}
    proxy, go = await start_proxy(limits={"max_bytes_in_flight": 41_000}, teams=teams), asyncio.Event()
    body = HELLO | {"messages": [{"role": "user", "content": "word " * 2000}]}
    provider.then(*[reply(chat_reply(), after=go)] * 3)
    open_calls = asyncio.gather(*(proxy.post(body) for _ in range(3)))
    await eventually(lambda: len(provider.received) == 3)
    assert [(await proxy.post(body, key=key)).status for key in (TEAM_KEY, "other-key")] == [503, 200]
    go.set()
    await open_calls


async def test_a_strangers_compressed_body_is_not_inflated(start_proxy):
    bomb = gzip.compress(b" " * 20_000_000)
    got = await (await start_proxy()).post(bomb, key="wrong", headers={"Content-Encoding": "gzip"})
    assert (got.status, got.headers["Connection"]) == (401, "close")


async def test_a_call_with_no_model_under_a_dollar_budget_is_told_to_name_one(start_proxy):
    proxy = await start_proxy(team={"budgets": [{"usd": 1, "per": "day"}]})
    reply = await proxy.post({"messages": [{"role": "user", "content": "Hello"}]})
    assert b"names no model" in reply.raw
