"""A model with several targets, as its callers and its ledger see it."""

import asyncio
import json
import logging
from decimal import Decimal

import aiohttp
import pytest

from tests.support.provider import DROP, chat_chunk, chat_reply, deaf_url, event, raw_reply, reply, stream
from tests.support.proxy import CALL_USD, CHAT, HELLO, TEAM_KEY, conversation, eventually, upstreams_at

ALIASED = HELLO | {"model": "chat"}
STREAMED = ALIASED | {"stream": True}
LONG = ALIASED | {"messages": conversation(50)}
DRY = {"x-tokenweir-dry-run": "true"}
BUDGET = {"budgets": [{"usd": 100, "per": "month"}]}
INPUT_USD = Decimal("0.0000225")  # of HELLO, at gpt-4o's price


def error(status, message="No.", headers=None, **members):
    return reply({"error": {"message": message, **members}}, status, headers)


@pytest.fixture
def start(start_proxy, providers):
    """A proxy whose model `chat` has these targets. A name alone stands for a gpt-4o on that upstream."""

    async def start(*targets, team=BUDGET, routing="ordered", **settings):
        listed = [
            {"upstream": each, "model": f"in-{each}"} if type(each) is str else each for each in targets
        ]
        models = {"chat": {"base_model": "gpt-4o", "routing": routing, "targets": listed}}
        return await start_proxy(upstreams=upstreams_at(providers, **settings), models=models, team=team)

    return start


def served(got):
    return got.status, got.headers["x-tokenweir-upstream"], int(got.headers["x-tokenweir-attempts"])


async def costs(proxy):
    await proxy.budget()
    rows = json.loads((await proxy.admin("/admin/usage?by=model,upstream")).raw)["rows"]
    return {(row["model"], row["upstream"]): Decimal(row["cost_usd"]) for row in rows}


async def test_only_the_models_name_is_rewritten(start, providers):
    proxy, sent = await start("east", "west"), ALIASED | {"seed": 2**70, "new_field": [1.5, None]}
    assert json.loads((await proxy.post(sent, headers=DRY)).raw)["upstream"] == "east"
    got = await proxy.post(sent)
    assert (served(got), json.loads(got.raw)) == ((200, "east", 1), chat_reply())
    assert providers.east.last.body == sent | {"model": "in-east"}
    assert await costs(proxy) == {("chat", "east"): CALL_USD}


@pytest.mark.parametrize("body", [ALIASED, STREAMED], ids=["plain", "streamed"])
@pytest.mark.parametrize(
    ("failure", "outcome"),
    [
        (raw_reply(DROP), "unreachable"),
        (error(429), "rate_limited"),
        (error(503), "server_error"),
        (error(429, type="insufficient_quota"), "quota_spent"),
        (error(401), "key_refused"),
        (error(404, code="DeploymentNotFound"), "model_missing"),
        (stream(b'{"error": {"code": 502}}', content_type="application/json"), "server_error"),
    ],
    ids=lambda value: value if type(value) is str else "",
)
async def test_a_failing_target_is_passed_over_for_free_and_then_rests(
    start, providers, failure, outcome, body
):
    proxy = await start("east", "west")
    providers.east.default = failure
    assert served(await proxy.post(body)) == (200, "west", 2)
    assert served(await proxy.post(body)) == (200, "west", 1)
    assert providers.west.last.headers["Authorization"] == "Bearer key-of-west"
    assert await costs(proxy) == {("chat", "west"): 2 * CALL_USD}
    await proxy.reaches(2, "upstream_attempts_total", upstream="west", model="chat", outcome="ok")
    assert await proxy.metric("upstream_attempts_total", upstream="east", outcome=outcome) == 1
    available = {
        s.labels["upstream"]: s.value for s in await proxy.samples() if s.name.endswith("_available")
    }
    assert available == {"east": 0, "west": 1}


@pytest.mark.parametrize(
    "ending", [event({"error": {"type": "overloaded_error"}}), DROP], ids=["error", "lost"]
)
async def test_so_is_a_stream_that_fails_in_its_opening(start, providers, ending):
    proxy = await start("east", "west")
    providers.east.then(stream(b": east\n\n", chat_chunk(""), 0.05, ending))
    got = await proxy.post(STREAMED)
    assert (served(got), b"east" in got.raw, b"Hel" in got.raw) == ((200, "west", 2), False, True)
    assert await costs(proxy) == {("chat", "west"): CALL_USD}


@pytest.mark.parametrize(
    ("failure", "status"),
    [
        (error(400, "messages: roles must alternate"), 400),
        (stream(event({"error": {"type": "invalid_request_error"}})), 200),
        (stream(chat_chunk("Hi"), event({"error": {"type": "server_error"}})), 200),
    ],
    ids=["the caller's mistake", "the same inside a stream", "an error after output"],
)
async def test_some_failures_reach_the_caller_and_rest_nothing(start, providers, failure, status):
    proxy = await start("east", "west")
    providers.east.then(failure)
    assert served(await proxy.post(STREAMED)) == (status, "east", 1)
    assert served(await proxy.post(STREAMED)) == (200, "east", 1)


async def test_a_silence_timeout_and_a_broken_reply_are_paid_for_and_not_repeated(start, providers):
    proxy = await start("east", "west", "north", east={"silence_timeout_seconds": 0.2})
    providers.east.then(reply({}, after=asyncio.Event()))
    providers.west.then(stream(b'{"choices": [', DROP, content_type="application/json"))
    assert [served(await proxy.post(ALIASED)) for _ in range(2)] == [(504, "east", 1), (502, "west", 1)]
    assert set(await costs(proxy)) == {("chat", "east"), ("chat", "west")}


async def test_a_stream_that_breaks_after_its_first_byte_is_not_sent_again(start, providers):
    proxy = await start("east", "west")
    providers.east.then(stream(chat_chunk("Hi"), 0.05, DROP))
    with pytest.raises(aiohttp.ClientPayloadError):
        await proxy.post(STREAMED)
    assert providers.west.received == []


@pytest.mark.parametrize(
    "slow",
    [reply({}, after=asyncio.Event()), stream(b": ping\n\n", asyncio.Event())],
    ids=["no headers", "no output"],
)
async def test_a_late_first_byte_moves_on_and_pays_its_input_where_it_was_sent(
    start, providers, slow, caplog
):
    caplog.set_level(logging.INFO, "tokenweir.requests")
    proxy = await start("east", "west", first_byte_timeout_seconds=0.3)
    providers.east.then(slow)
    providers.west.then(stream(0.6, chat_chunk("Hi"), event({"choices": [], "usage": chat_reply()["usage"]})))
    got = await proxy.post(STREAMED)
    assert (served(got), got.raw) == ((200, "west", 2), chat_chunk("Hi"))  # the last target may take its time
    assert await costs(proxy) == {("chat", "east"): INPUT_USD, ("chat", "west"): CALL_USD}
    await eventually(providers.east.hung_up.is_set)
    await proxy.reaches(float(INPUT_USD + CALL_USD), "cost_usd_total")
    attempts = json.loads(caplog.messages[-1])["attempts"]
    assert [(each["model"], each["outcome"], Decimal(each["cost_usd"])) for each in attempts] == [
        ("in-east", "first_byte_timeout", INPUT_USD),
        ("in-west", "ok", CALL_USD),
    ]


async def test_it_is_free_if_the_time_ran_out_before_anything_was_sent(start):
    with deaf_url() as url:
        proxy = await start("east", "west", east={"base_url": url, "first_byte_timeout_seconds": 0.2})
        assert served(await proxy.post(STREAMED)) == (200, "west", 2)
    assert await costs(proxy) == {("chat", "west"): CALL_USD}


async def test_after_three_targets_the_caller_gets_the_last_error(start, providers):
    proxy = await start("east", "west", "north", "south")
    for name, each in vars(providers).items():
        each.default = error(503, f"{name} is down", {"retry-after": "5" if name == "west" else "50"})
    got = await proxy.post(ALIASED)
    assert (served(got), json.loads(got.raw)) == ((503, "north", 3), {"error": {"message": "north is down"}})
    providers.west.then(reply(chat_reply()))
    assert served(await proxy.post(ALIASED)) == (200, "west", 2)  # after south, the one that is due first
    assert await costs(proxy) == {("chat", "west"): CALL_USD}


async def test_one_call_probes_a_target_whose_rest_is_over(start, providers):
    proxy, go = await start("east", "west"), asyncio.Event()
    providers.east.then(error(429, headers={"retry-after-ms": "1"}), reply(chat_reply(), after=go))
    await proxy.post(ALIASED)
    await asyncio.sleep(0.01)
    calls = asyncio.gather(*(proxy.post(ALIASED) for _ in range(10)))
    await eventually(lambda: len(providers.west.received) == 10)
    go.set()
    assert sorted(served(got) for got in await calls) == [(200, "east", 1)] + [(200, "west", 1)] * 9
    assert served(await proxy.post(ALIASED)) == (200, "east", 1)
    assert await proxy.metric("upstream_available") == 2


async def test_a_refusal_of_one_requests_size_rests_nothing(start, providers):
    proxy = await start("east", "west")
    providers.east.then(error(429, "Request too large for gpt-4o on tokens per min (TPM): Limit 10"))
    assert [served(await proxy.post(ALIASED)) for _ in range(2)] == [(200, "west", 2), (200, "east", 1)]


async def test_a_single_target_is_never_passed_over(start, providers):
    proxy = await start("east")
    providers.east.then(error(429, headers={"retry-after": "600"}))
    assert [served(await proxy.post(ALIASED)) for _ in range(2)] == [(429, "east", 1), (200, "east", 1)]


@pytest.mark.parametrize(("targets", "passed_on"), [(["east"], "Bearer sk-own"), (["east", "west"], None)])
async def test_a_callers_own_key_goes_to_none_of_several_targets(start, providers, targets, passed_on):
    proxy = await start(*targets, api_key=None)
    for path in (CHAT, "/v1/moderations"):
        await proxy.post(ALIASED, path, {"x-tokenweir-key": TEAM_KEY}, key="sk-own")
        assert providers.east.last.headers.get("Authorization") == passed_on


async def test_the_hold_covers_the_target_being_tried_and_the_charge_has_its_price(start, providers):
    mini = {"upstream": "east", "model": "gpt-4o-mini", "base_model": "gpt-4o-mini"}
    rates = {"requests_per_minute": 1, "concurrent": 1}
    proxy, go = await start(mini, "west", team=BUDGET | {"rate_limits": rates}), asyncio.Event()
    providers.east.then(error(500))
    providers.west.then(reply(chat_reply(), after=go))
    call = asyncio.create_task(proxy.post(ALIASED | {"max_tokens": 1000}))
    await eventually(lambda: providers.west.received)
    assert await proxy.metric("budget_held") == float(INPUT_USD + Decimal("0.01"))
    go.set()
    assert Decimal((await call).headers["x-tokenweir-cost-usd"]) == CALL_USD == await proxy.spent()


async def test_a_target_that_the_budget_cannot_pay_for_is_left_out(start, providers):
    dear = {"upstream": "west", "base_model": "o1-pro"}
    proxy = await start("east", dear, "north", team={"budgets": [{"usd": 0.01, "per": "day"}]})
    providers.east.default = error(500)
    providers.north.then(stream(event({"error": {"code": 503}})))
    got = await proxy.post(STREAMED)
    assert (served(got), got.raw) == ((200, "north", 2), event({"error": {"code": 503}}))
    assert (providers.west.received, await proxy.spent()) == ([], 0)


def sized(name, window):
    return {"upstream": name, "context_window": window}


@pytest.mark.parametrize("team", [{}, {"overflow": "reject"}, {"mode": "observe"}], ids=str)
async def test_a_prompt_too_long_for_one_target_goes_whole_to_a_later_one(start, providers, team):
    proxy = await start(sized("east", 1000), sized("west", 2000), sized("north", 9000), team=team)
    assert served(await proxy.post(ALIASED)) == (200, "east", 1)
    assert served(await proxy.post(LONG)) == (200, "north", 1)
    assert providers.north.last.body == LONG


async def test_it_is_trimmed_only_if_none_can_take_it_and_then_for_the_largest(start, providers):
    proxy = await start(sized("east", 1000), sized("west", 2000), sized("north", 9000))
    providers.north.default = error(500)
    got = await proxy.post(LONG)
    assert served(got) == (200, "west", 2)
    assert 1000 < int(got.headers["x-tokenweir-forwarded-input-tokens"]) <= 1500


async def test_a_teams_own_limit_still_applies(start):
    proxy = await start(sized("east", 2000), sized("west", 9000), team={"max_input_tokens": 500})
    got = await proxy.post(LONG)
    assert (served(got), int(got.headers["x-tokenweir-forwarded-input-tokens"]) <= 500) == (
        (200, "east", 1),
        True,
    )


@pytest.mark.parametrize(("window", "expected"), [(9000, (200, "west", 2)), (4000, (200, "east", 2))])
async def test_a_providers_own_too_long_moves_on_if_another_has_the_room(start, providers, window, expected):
    proxy = await start(sized("east", 4000), sized("west", window))
    providers.east.then(error(400, "maximum context length is 4000 tokens, and you requested 5000 tokens"))
    got = await proxy.post(LONG)
    assert (served(got), "x-tokenweir-trimmed-tokens" in got.headers) == (expected, window == 4000)
    assert served(await proxy.post(ALIASED)) == (200, "east", 1)


async def test_a_body_that_is_planned_in_a_side_process_fails_over_too(start, providers):
    proxy, body = await start("east", "west"), ALIASED | {"metadata": {"padding": "x" * 2_000_000}}
    providers.east.default = error(500)
    assert served(await proxy.post(body)) == (200, "west", 2)
    assert providers.west.last.body == body | {"model": "in-west"}
    assert await proxy.spent() == CALL_USD


async def test_spread_keeps_each_conversation_on_one_target_from_any_replica(start, providers):
    replicas = [await start("east", "west", "north", routing="spread") for _ in range(2)]

    async def homes(proxy, turns):
        bodies = [
            ALIASED | {"messages": [{"role": "user", "content": f"Task {n}"}, *turns]} for n in range(30)
        ]
        return [served(await proxy.post(body))[1] for body in bodies]

    first = await homes(replicas[0], [])
    assert set(first) == {"east", "west", "north"}
    assert await homes(replicas[1], conversation(2)[2:]) == first
    providers.west.default = error(503)
    moved = [(old, new) for old, new in zip(first, await homes(replicas[0], []), strict=True) if old != new]
    assert (len(moved), set(moved)) == (first.count("west"), {("west", "east"), ("west", "north")})


async def test_a_model_is_refused_in_another_api_than_its_targets(start, providers):
    got = await (await start("east", "west")).post(ALIASED | {"max_tokens": 5}, "/v1/messages")
    assert (got.status, b"openai API" in got.raw, providers.east.received) == (403, True, [])


async def test_a_stream_that_falls_silent_after_its_opening_rests_its_target(start, providers, monkeypatch):
    monkeypatch.setattr("tokenweir.server.sending._OPENING_SECONDS", 0.05)
    proxy = await start("east", "west", east={"silence_timeout_seconds": 0.3})
    providers.east.default = stream(chat_chunk(""), asyncio.Event())
    with pytest.raises(aiohttp.ClientPayloadError):
        await proxy.post(STREAMED)
    assert served(await proxy.post(STREAMED)) == (200, "west", 1)


async def test_an_empty_stream_fails_over_for_free(start, providers):
    providers.east.then(stream())
    proxy = await start("east", "west")
    assert served(await proxy.post(STREAMED)) == (200, "west", 2)
    assert await costs(proxy) == {("chat", "west"): CALL_USD}


CENT = {"budgets": [{"usd": "0.01", "per": "day"}]}
DEAR = {"upstream": "west", "base_model": "o1-pro"}
CHEAP = {"upstream": "east", "base_model": "gpt-4o-mini"}
TOO_LONG = error(
    400, "This model's maximum context length is 800 tokens. However, your messages resulted in 2500 tokens."
)


async def test_a_first_target_that_the_budget_cannot_pay_for_is_left_out(start):
    proxy = await start(DEAR, CHEAP, team=CENT)
    sent = ALIASED | {"max_tokens": 100}
    foreseen = json.loads((await proxy.post(sent, headers=DRY)).raw)
    assert (foreseen["upstream"], foreseen["action"]) == ("east", "forward")
    assert served(await proxy.post(sent)) == (200, "east", 1)


async def test_a_prompt_is_trimmed_if_the_target_with_room_for_it_is_too_dear(start):
    got = await (await start(CHEAP | {"max_input_tokens": 500}, DEAR, team=CENT)).post(LONG)
    assert (served(got), got.headers["x-tokenweir-trim-reasons"]) == ((200, "east", 1), "old_turn")


@pytest.mark.parametrize(("team", "attempts"), [(CENT, 2), (BUDGET, 3)], ids=["too dear", "down"])
async def test_a_refused_prompt_is_trimmed_if_the_larger_target_cannot_serve(
    start, providers, team, attempts
):
    providers.east.then(TOO_LONG)
    providers.west.then(error(503))
    proxy = await start(CHEAP, DEAR, team=team)
    got = await proxy.post(LONG | {"max_tokens": 100})
    assert (served(got), got.headers["x-tokenweir-trim-reasons"]) == ((200, "east", attempts), "old_turn")
    assert await costs(proxy) == {("chat", "east"): Decimal("0.000027")}


async def test_a_slow_stream_is_waited_for_if_no_other_target_would_take_it(start, providers):
    small = {"upstream": "west", "max_input_tokens": 100}
    proxy = await start("east", small, team={"overflow": "reject"}, first_byte_timeout_seconds=0.05)
    providers.east.then(stream(0.3, chat_chunk("Hello.", "stop")))
    assert served(await proxy.post(LONG | {"stream": True})) == (200, "east", 1)


async def test_a_mistyped_name_under_a_glob_leaves_its_targets_available(start_proxy, providers):
    proxy = await start_proxy(upstreams=upstreams_at(providers), models={"*": {"targets": ["east", "west"]}})
    providers.east.then(error(404, code="model_not_found"), error(503))
    await proxy.post(HELLO | {"model": "gpt-4oo"})
    assert await proxy.metric("upstream_available") == 2
    await proxy.post(HELLO | {"model": "gpt-4.1"})
    assert await proxy.metric("upstream_available") == 1
    await proxy.post(HELLO)
    assert await proxy.metric("upstream_available") == 2
