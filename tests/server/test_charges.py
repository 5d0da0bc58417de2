"""What a caller is charged, in dollars, for each provider's usage fields, fees and unbilled cases."""

import json
from decimal import Decimal

import pytest

from tests.support.provider import DROP, chat_chunk, event, reply, stream
from tests.support.proxy import CHAT, CLAUDE_HELLO, GEMINI_HELLO, HELLO

BUDGET = {"budgets": [{"usd": 1000, "per": "total"}]}
MESSAGES, RESPONSES = "/v1/messages", "/v1/responses"


def chat(model, prompt_tokens, completion_tokens, top=None, **usage):
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": completion_tokens, **usage}
    choice = {"message": {"role": "assistant", "content": "Hi"}, "finish_reason": "stop"}
    return (
        CHAT,
        HELLO | {"model": model},
        {"model": model, "choices": [choice], "usage": usage, **(top or {})},
    )


def response(model, input_tokens, output_tokens, asked=None, details=None, **members):
    usage = {"input_tokens": input_tokens, "output_tokens": output_tokens, "input_tokens_details": details}
    answer = {"model": model, "status": "completed", "usage": usage, **members}
    return RESPONSES, {"model": model, "input": "Hi", **(asked or {})}, answer


def message(model, input_tokens, output_tokens, top=None, **usage):
    usage = {"input_tokens": input_tokens, "output_tokens": output_tokens, **usage}
    answer = {"type": "message", "model": model, "content": [{"type": "text", "text": "Hi"}], "usage": usage}
    return MESSAGES, CLAUDE_HELLO | {"model": model}, answer | (top or {})


def gemini(model, grounding=None, **metadata):
    candidate = {
        "content": {"parts": [{"text": "Hi"}]},
        "finishReason": "STOP",
        "groundingMetadata": grounding,
    }
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 100, **metadata}
    answer = {"modelVersion": model, "candidates": [candidate], "usageMetadata": usage}
    return f"/v1beta/models/{model}:generateContent", GEMINI_HELLO, answer


def embedding(modality):
    usage = {"promptTokenCount": 8000, "promptTokenDetails": [{"modality": modality, "tokenCount": 8000}]}
    body = {"content": {"parts": [{"text": "Hi"}]}}
    return "/v1beta/models/gemini-embedding-2:embedContent", body, {"embedding": {}, "usageMetadata": usage}


def searches(*actions, status="completed"):
    return [{"type": "web_search_call", "status": status, "action": {"type": action}} for action in actions]


def drawing(model=None):
    return {"tools": [{"type": "image_generation", **({"model": model} if model else {})}]}


def refusal(category, content=()):
    return {"stop_reason": "refusal", "stop_details": {"category": category}, "content": list(content)}


def handed_over(category, declined_output_tokens):
    """Fable 5 declines at 10,000 input tokens, and Opus 4.8 answers at 10,000 and 1,000."""
    block = {"type": "fallback", "from": {"model": "claude-fable-5"}, "trigger": {"category": category}}
    iterations = [
        {
            "type": "message",
            "model": "claude-fable-5",
            "input_tokens": 10_000,
            "output_tokens": declined_output_tokens,
        },
        {
            "type": "fallback_message",
            "model": "claude-opus-4-8",
            "input_tokens": 10_000,
            "output_tokens": 1000,
        },
    ]
    top = {"model": "claude-opus-4-8", "content": [block, {"type": "text", "text": "Hi"}]}
    return message("claude-fable-5", 10_000, 1000, top, iterations=iterations)


DREW = {"tool_usage": {"image_gen": {"input_tokens": 0, "output_tokens": 7000, "total_tokens": 7000}}}
EDITED = {
    "input_tokens": 1100,
    "input_tokens_details": {"image_tokens": 1000, "text_tokens": 100},
    "output_tokens": 7000,
}
WRITTEN = {"cache_write_tokens": 100_000}
BYOK = {"is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}
ADVISED = [
    {"type": "message", "input_tokens": 10_000, "output_tokens": 1000},
    {"type": "advisor_message", "model": "claude-opus-4-8", "input_tokens": 10_000, "output_tokens": 1000},
]
TEXT = [{"type": "text", "text": "I was about to"}]

CASES = {
    "OpenRouter's cost": (chat("gpt-4o", 100, 20, cost=0.0123), "0.0123"),
    "a cost of nothing": (chat("gpt-4o", 100, 20, cost=0), "0"),
    "a cost with no tokens": (chat("gpt-4o", 0, 0, cost=0.002), "0.002"),
    "the host's cost beside OpenRouter's is not added": (
        chat("gpt-4o", 100, 20, cost=0.2, **BYOK | {"is_byok": False}),
        "0.2",
    ),
    "with the customer's own key it is": (chat("gpt-4o", 100, 20, cost=0.01, **BYOK), "0.21"),
    "and the list stands in for it": (chat("gpt-4o", 100, 20, cost=0.01, is_byok=True), "0.01045"),
    "Perplexity's cost": (chat("gpt-4o", 100, 20, cost={"total_cost": 0.006}), "0.006"),
    "xAI's ticks": (chat("grok-4.3", 100, 20, cost_in_usd_ticks=37_756_000), "0.0037756"),
    "DeepInfra's cost": (chat("gpt-4o", 100, 20, estimated_cost=1.5e-05), "0.000015"),
    "a cost in Messages": (message("claude-sonnet-4-6", 100, 20, cost=0.07), "0.07"),
    **{
        f"a cost of {odd!r} is none": (chat("gpt-4o", 100, 20, cost=odd), "0.00045")
        for odd in (None, -1, "NaN", True, 1e300, [], {})
    },
    "the image tool": (response("gpt-5.4", 2000, 100, **DREW, **drawing("gpt-image-2")), "0.2165"),
    "its default model": (response("gpt-5.4", 2000, 100, **DREW), "0.2165"),
    "its model in the request alone": (
        response("gpt-5.4", 2000, 100, drawing("gpt-image-1"), **DREW),
        "0.2865",
    ),
    "its input": (response("gpt-5.4", 2000, 100, tool_usage={"image_gen": EDITED}), "0.225"),
    "page actions": (
        response("gpt-5", 8000, 500, output=searches("search", "open_page", "find_in_page", "open_page")),
        "0.025",
    ),
    "a failed search": (response("gpt-5", 8000, 500, output=searches("search", status="failed")), "0.015"),
    "searches that are not billed": (
        response(
            "gpt-5",
            8000,
            500,
            output=searches("search", "search"),
            tool_usage={"web_search": {"num_requests": 0}},
        ),
        "0.015",
    ),
    "the preview search": (
        response("gpt-4o", 100, 20, output=searches("search"), tools=[{"type": "web_search_preview"}]),
        "0.02545",
    ),
    "a model that always searches": (chat("gpt-4o-search-preview", 100, 20), "0.02545"),
    "12 hours in the cache": (
        response(
            "gpt-6.2-sol",
            100_000,
            0,
            details=WRITTEN | {"cache_write_tokens_details": {"ttl_12h_tokens": 100_000}},
        ),
        "0.4",
    ),
    "30 minutes in the cache": (response("gpt-6.2-sol", 100_000, 0, details=WRITTEN), "0.25"),
    "a reply that shortens the name": (
        chat("davinci-002", 900, 100, {"model": "davinci:2023-07-21-v2"}),
        "0.002",
    ),
    "repeated and empty queries": (
        gemini("gemini-3-flash-preview", {"webSearchQueries": ["a", "b", "a", ""]}),
        "0.0288",
    ),
    "image queries": (
        gemini("gemini-3-flash-preview", {"webSearchQueries": ["a"], "imageSearchQueries": ["b"]}),
        "0.0288",
    ),
    "only an empty query": (gemini("gemini-3-flash-preview", {"webSearchQueries": [""]}), "0.0008"),
    "queries before Gemini 3": (gemini("gemini-2.5-flash-lite", {"webSearchQueries": ["a", "b"]}), "0.03514"),
    "Maps before Gemini 3": (gemini("gemini-2.5-flash-lite", {"groundingChunks": [{"maps": {}}]}), "0.02514"),
    "Gemini's priority": (gemini("gemini-3-flash-preview", serviceTier="priority"), "0.00144"),
    "enums as numbers": (
        gemini(
            "gemini-3-flash-preview", trafficType=4, promptTokensDetails=[{"modality": 4, "tokenCount": 1000}]
        ),
        "0.00065",
    ),
    "embedded audio": (embedding("AUDIO"), "0.052"),
    "embedded images": (embedding("IMAGE"), "0.0036"),
    "embedded pages": (embedding("DOCUMENT"), "0.0036"),
    "embedded video": (embedding("VIDEO"), "0.096"),
    "US-only inference": (message("claude-sonnet-4-6", 10_000, 1000, inference_geo="us"), "0.0495"),
    "global inference": (message("claude-sonnet-4-6", 10_000, 1000, inference_geo="global"), "0.045"),
    "a US-only advisor": (
        message("claude-sonnet-4-6", 10_000, 1000, inference_geo="us", iterations=ADVISED),
        "0.132",
    ),
    **{
        f"a refusal for {why}": (message("claude-fable-5", 50_000, 0, refusal(why)), "0")
        for why in ("cyber", "general_harms", None)
    },
    **{
        f"a refusal for {why}": (message("claude-fable-5", 50_000, 0, refusal(why)), "0.5")
        for why in ("bio", "something_new")
    },
    "a refusal partway": (message("claude-fable-5", 50_000, 200, refusal("cyber", TEXT)), "0.51"),
    "a refusal whose output is left out": (message("claude-fable-5", 50_000, 200, refusal("cyber")), "0.51"),
    "a fallback after output": (handed_over("cyber", 200), "0.185"),
    "a fallback before output": (handed_over("cyber", 0), "0.075"),
    "a fallback in a billed category": (handed_over("bio", 0), "0.175"),
}


async def charged(proxy, provider, path, body, answer):
    provider.then(reply(answer))
    return (await proxy.post(body, path)).headers


async def test_each_reply_is_charged_its_bill(start_proxy, provider):
    proxy = await start_proxy(team=BUDGET)
    replies = {name: await charged(proxy, provider, *exchange) for name, (exchange, _) in CASES.items()}
    assert {name: headers.get("x-tokenweir-cost-usd") for name, headers in replies.items()} == {
        name: usd for name, (_, usd) in CASES.items()
    }
    assert [name for name, headers in replies.items() if "x-tokenweir-estimated" in headers] == []
    assert await proxy.spent() == sum(Decimal(usd) for _, usd in CASES.values())


async def test_each_hosts_spelling_of_cached_tokens_is_read(start_proxy, provider):
    """Each has 1,000 uncached tokens, 12,000 read and 2,000 written, and 100 of output."""
    claudes = {"cache_read_input_tokens": 12_000, "cache_creation_input_tokens": 2000}
    spellings = {
        "Databricks": (15_000, claudes | {"total_tokens": 15_100}),
        "counted apart": (1000, claudes | {"total_tokens": 15_100}),
        "counted apart, in the total too": (1000, claudes | {"total_tokens": 1100}),
        "Perplexity": (15_000, {"prompt_tokens_details": claudes}),
        "Qwen": (
            15_000,
            {"prompt_tokens_details": {"cached_tokens": 12_000, "cache_creation_input_tokens": 2000}},
        ),
        "LiteLLM": (
            15_000,
            {"prompt_tokens_details": {"cached_tokens": 12_000, "cache_creation_tokens": 2000}},
        ),
        "OpenRouter": (
            15_000,
            {"prompt_tokens_details": {"cached_tokens": 12_000, "cache_write_tokens": 2000}},
        ),
    }
    proxy = await start_proxy()
    for host, (prompt_tokens, usage) in spellings.items():
        headers = await charged(proxy, provider, *chat("claude-sonnet-4-6", prompt_tokens, 100, **usage))
        assert headers["x-tokenweir-cost-usd"] == "0.0156", host
    long_lived = claudes | {"cache_creation": {"ephemeral_1h_input_tokens": 2000}}
    headers = await charged(proxy, provider, *chat("claude-sonnet-4-6", 15_000, 100, **long_lived))
    assert headers["x-tokenweir-cost-usd"] == "0.0201"


def claude_stream(model, opening, *steps, usage, delta=None):
    start = {"type": "message_start", "message": {"model": model, "content": [], "usage": opening}}
    end = {"type": "message_delta", "delta": delta or {"stop_reason": "end_turn"}, "usage": usage}
    return MESSAGES, CLAUDE_HELLO | {"model": model}, [start, *steps, end, {"type": "message_stop"}]


def block(content):
    return {"type": "content_block_start", "content_block": content}


def moonshot_end(index):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
    return {"choices": [{"index": index, "delta": {}, "finish_reason": "stop", "usage": usage}]}


OPENED = {"input_tokens": 9000, "output_tokens": 1}
HI = {"choices": [{"index": 0, "delta": {"content": "Hi"}}]}
_, _, FALLEN_BACK = handed_over("cyber", 0)
STREAMS = {
    "usage in the choice": ((CHAT, HELLO, [HI, moonshot_end(0)]), "0.0035"),
    "usage in two choices": ((CHAT, HELLO, [HI, moonshot_end(0), moonshot_end(1)]), "0.0045"),
    "a cost beside an error": (
        (CHAT, HELLO, [HI, {**HI, "error": {"code": 500}, "usage": {"prompt_tokens": 9, "cost": 0.3}}]),
        "0.3",
    ),
    "input that turns out to be cached": (
        claude_stream(
            "claude-sonnet-4-6",
            OPENED,
            usage={"input_tokens": 0, "cache_read_input_tokens": 9000, "output_tokens": 100},
        ),
        "0.0042",
    ),
    "input that is not repeated": (
        claude_stream("claude-sonnet-4-6", OPENED, usage={"input_tokens": 0, "output_tokens": 100}),
        "0.0285",
    ),
    "a refusal": (
        claude_stream("claude-fable-5", OPENED, usage={"output_tokens": 0}, delta=refusal("cyber")),
        "0",
    ),
    "a refusal partway": (
        claude_stream(
            "claude-fable-5", OPENED, block(TEXT[0]), usage={"output_tokens": 200}, delta=refusal("cyber")
        ),
        "0.1",
    ),
    "a fallback": (
        claude_stream(
            "claude-fable-5", OPENED, *map(block, FALLEN_BACK["content"]), usage=FALLEN_BACK["usage"]
        ),
        "0.075",
    ),
    "the image tool": (
        (
            RESPONSES,
            {"model": "gpt-5.4", "input": "Hi"},
            [{"type": "response.completed", "response": response("gpt-5.4", 2000, 100, **DREW)[2]}],
        ),
        "0.2165",
    ),
}


async def test_each_stream_is_charged_its_bill(start_proxy, provider, logged):
    proxy = await start_proxy()
    for (path, body, events), _ in STREAMS.values():
        provider.then(stream(*map(event, events)))
        await proxy.post(body | {"stream": True}, path)
    lines = await logged(len(STREAMS))
    assert {
        name: (line["cost_usd"], line["estimated"]) for name, line in zip(STREAMS, lines, strict=True)
    } == {name: (usd, False) for name, (_, usd) in STREAMS.items()}


async def test_a_running_cost_is_not_the_bill_of_a_stream_that_breaks(start_proxy, provider):
    proxy = await start_proxy(team=BUDGET)
    running = event({**HI, "usage": {"prompt_tokens": 1000, "completion_tokens": 100, "cost": 0}})
    provider.then(stream(running, 0.05, DROP))
    async with proxy.open(HELLO | {"stream": True}) as answer:
        await answer.content.readany()
    assert await proxy.spent() == Decimal("0.0035")


async def test_an_image_with_no_reported_usage_is_estimated(start_proxy, provider):
    drawn = [
        {"type": "image_generation_call", "status": "completed", "quality": "medium", "size": "1024x1024"}
    ]
    exchange = response("gpt-5.4", 2000, 100, output=drawn, **drawing("gpt-image-1"))
    headers = await charged(await start_proxy(), provider, *exchange)
    assert (headers["x-tokenweir-cost-usd"], headers["x-tokenweir-estimated"]) == ("0.04874", "true")


async def test_an_unbilled_refusal_on_bedrock_is_free_whatever_its_headers_count(start_proxy, provider):
    proxy = await start_proxy(
        upstreams={"aws": {"api": "bedrock", "base_url": provider.url, "api_key": "key"}}
    )
    _, body, answer = message("claude-fable-5", 50_000, 0, refusal("cyber"))
    provider.then(reply(answer, headers={"x-amzn-bedrock-input-token-count": "50000"}))
    del body["model"]
    got = await proxy.post(
        body | {"anthropic_version": "bedrock-2023-05-31"}, "/model/global.anthropic.claude-fable-5/invoke"
    )
    assert got.headers["x-tokenweir-cost-usd"] == "0"


@pytest.mark.parametrize(
    ("host", "exchange", "usd"),
    [
        ("openrouter", chat("minimax/minimax-m2:free", 1000, 100), "0"),
        ("azure", chat("gpt-5", 8000, 500, {"service_tier": "priority"}), "0.03"),
        (
            "perplexity",
            chat(
                "sonar-deep-research",
                1000,
                100,
                reasoning_tokens=1000,
                citation_tokens=1000,
                num_search_queries=2,
            ),
            "0.0178",
        ),
    ],
)
async def test_a_hosts_own_fees(start_proxy, provider, host, exchange, usd):
    proxy = await start_proxy(upstream={"provider": host})
    assert (await charged(proxy, provider, *exchange))["x-tokenweir-cost-usd"] == usd


async def held_usd(proxy, body, path=CHAT):
    dry_run = await proxy.post(body, path, {"x-tokenweir-dry-run": "true"})
    return Decimal(json.loads(dry_run.raw)["max_cost_usd"])


async def test_a_hard_budget_holds_once_an_upstream_has_chosen_priority(start_proxy, provider):
    proxy = await start_proxy(team={"budgets": [{"usd": "0.05", "per": "total"}], "lower_output_cap": False})
    body = HELLO | {"model": "gpt-5", "max_completion_tokens": 4000}
    standard = await held_usd(proxy, body)
    for tier in ("priority", "default"):
        _, _, answer = chat("gpt-5", 10, 1, {"service_tier": tier})
        await charged(proxy, provider, CHAT, body | {"max_completion_tokens": 9}, answer)
    assert await held_usd(proxy, body) == 2 * standard
    assert (await proxy.post(body)).headers["x-tokenweir-error"] == "budget_exhausted"
    assert await held_usd(proxy, body | {"service_tier": "default"}) == standard


async def test_a_tier_that_was_asked_for_teaches_nothing(start_proxy, provider):
    proxy = await start_proxy()
    path, body, answer = chat("gpt-5", 10, 1, {"service_tier": "priority"})
    before = await held_usd(proxy, body)
    await charged(proxy, provider, path, body | {"service_tier": "priority"}, answer)
    assert await held_usd(proxy, body) == before


async def test_a_hold_covers_each_surcharge_that_a_request_asks_for(start_proxy):
    proxy = await start_proxy()
    claude = CLAUDE_HELLO | {"model": "claude-sonnet-4-6"}
    assert await held_usd(proxy, claude | {"inference_geo": "us"}, MESSAGES) == Decimal(
        "1.1"
    ) * await held_usd(proxy, claude, MESSAGES)

    long = {"model": "gpt-6.2-sol", "input": "word " * 10_000, "max_output_tokens": 16}
    assert (
        await held_usd(proxy, long, RESPONSES)
        < Decimal("0.04")
        < await held_usd(proxy, long | {"prompt_cache_options": {"ttl": "12h"}}, RESPONSES)
    )

    tool = {"type": "image_generation", "model": "gpt-image-1", "size": "1024x1024"}
    low, high = [
        await held_usd(proxy, long | {"tools": [tool | {"quality": quality}]}, RESPONSES)
        for quality in ("low", "high")
    ]
    assert high - low == (4160 - 272) * Decimal("0.00004")


async def test_each_field_that_adds_unseen_input_can_be_refused(start_proxy, provider):
    proxy = await start_proxy(team={"hidden_input": "refuse"})
    for path, body, field in (
        (gemini("gemini-2.5-flash")[0], GEMINI_HELLO, {"continuationToken": "abc"}),
        (gemini("gemini-2.5-flash")[0], GEMINI_HELLO, {"continuation_token": "abc"}),
        (CHAT, HELLO, {"data_sources": [{"type": "azure_search"}]}),
        (CHAT, HELLO, {"web_search_options": {}}),
        (CHAT, HELLO, {"search_parameters": {"mode": "on"}}),
        (CHAT, HELLO, {"plugins": [{"id": "web"}]}),
        (MESSAGES, CLAUDE_HELLO, {"resumption": {"type": "enabled", "token": "abc"}}),
    ):
        assert (await proxy.post(body | field, path)).headers.get(
            "x-tokenweir-error"
        ) == "route_not_allowed", field
    assert provider.received == []
    assert (await proxy.post(HELLO | {"data_sources": [], "enable_search": False})).status == 200


def reasoning_stream(received):
    usage = {
        "prompt_tokens": 10_000,
        "completion_tokens": 3050,
        "completion_tokens_details": {"reasoning_tokens": 3000},
    }
    ending = [event({"choices": [], "usage": usage})] if "stream_options" in received.body else []
    return stream(chat_chunk("Hi", "stop"), *ending, b"data: [DONE]\n\n")


@pytest.mark.parametrize("setting", ["always", " Always", True])
async def test_an_observed_stream_is_asked_for_its_usage_only_under_always(
    start_proxy, provider, logged, setting
):
    proxy = await start_proxy(team={"mode": "observe"}, upstream={"request_stream_usage": setting})
    provider.then(lambda request, received: reasoning_stream(received)(request, received))
    got = await proxy.post(HELLO | {"model": "gpt-5", "stream": True})
    (line,) = await logged()
    assert b"usage" not in got.raw
    assert (line["cost_usd"] == "0.043", line["estimated"]) == (setting is not True, setting is True)


async def test_asking_for_usage_never_fails_an_observed_call(start_proxy, provider):
    proxy = await start_proxy(team={"mode": "observe"}, upstream={"request_stream_usage": "always"})
    provider.then(
        reply({"error": {"message": "Unrecognized request argument supplied: stream_options"}}, 400)
    )
    body = HELLO | {"stream": True}
    assert [(await proxy.post(body)).status for _ in range(2)] == [200, 200]
    assert [each.body == body for each in provider.received] == [False, True, True]
