"""Who may call what: keys, models and routes."""

import asyncio
import json

import aiohttp
import pytest
from aiohttp import web

from tests.support.provider import Provider, reply
from tests.support.proxy import (
    CHAT,
    CLAUDE_HELLO,
    GEMINI,
    GEMINI_HELLO,
    HELLO,
    PROVIDER_KEY,
    TEAM_KEY,
    settings_for,
)

SPENT = {"budgets": [{"usd": 0, "per": "month"}]}


def code(got):
    return got.headers.get("x-tokenweir-error")


@pytest.mark.parametrize(
    ("path", "body", "headers", "upstream_header"),
    [
        (CHAT, HELLO, {"api-key": TEAM_KEY}, ("Authorization", f"Bearer {PROVIDER_KEY}")),
        ("/v1/messages?beta=true", CLAUDE_HELLO, {"x-api-key": TEAM_KEY}, ("x-api-key", PROVIDER_KEY)),
        ("/v1/messages", CLAUDE_HELLO, {"Authorization": f"bearer {TEAM_KEY}"}, ("x-api-key", PROVIDER_KEY)),
        (GEMINI, GEMINI_HELLO, {"x-goog-api-key": TEAM_KEY}, ("x-goog-api-key", PROVIDER_KEY)),
        (f"{GEMINI}?key={TEAM_KEY}", GEMINI_HELLO, {}, ("x-goog-api-key", PROVIDER_KEY)),
    ],
)
async def test_the_team_key_is_swapped_for_the_providers(
    start_proxy, provider, path, body, headers, upstream_header
):
    proxy = await start_proxy()
    assert (await proxy.post(body, path, headers, key=None)).status == 200
    assert provider.last.headers[upstream_header[0]] == upstream_header[1]
    assert provider.last.path == path.removesuffix(f"?key={TEAM_KEY}")
    assert TEAM_KEY not in str(provider.last.headers)


async def test_a_stranger_is_refused_before_the_body_is_read(start_proxy):
    proxy = await start_proxy()
    reader, writer = await asyncio.open_connection(*proxy.url.removeprefix("http://").split(":"))
    writer.write(f"POST {CHAT} HTTP/1.1\r\nHost: x\r\nContent-Length: 50000000\r\n\r\n".encode())
    assert b" 401 " in await reader.readline()
    writer.close()


async def test_a_team_can_keep_its_own_provider_key(start_proxy, provider):
    proxy = await start_proxy(upstream={"api_key": None})
    await proxy.post(key="sk-our-own", headers={"x-tokenweir-key": TEAM_KEY})
    assert provider.last.headers["Authorization"] == "Bearer sk-our-own"
    await proxy.post(key=TEAM_KEY, headers={"x-tokenweir-key": TEAM_KEY})
    assert TEAM_KEY not in str(provider.last.headers)


async def test_without_teams_the_callers_key_passes_and_a_header_names_the_team(start_proxy, provider):
    proxy = await start_proxy(teams={}, upstream={"api_key": None})
    await proxy.post(key="sk-mine", headers={"OpenAI-Project": "p"})
    assert (provider.last.headers["Authorization"], provider.last.headers["OpenAI-Project"]) == (
        "Bearer sk-mine",
        "p",
    )
    for number in range(105):
        await proxy.post(HELLO | {"model": f"made-up-{number}"}, headers={"x-tokenweir-team": f"t{number}"})
    requests = [sample for sample in await proxy.samples() if sample.name == "tokenweir_requests_total"]
    assert len(requests) == 101
    assert await proxy.metric("requests_total", team="default") == 1
    assert await proxy.metric("requests_total", team="other", model="other") == 6


async def test_a_web_page_cannot_spend_a_key_that_is_lent_on_loopback(start_proxy):
    proxy = await start_proxy(teams={})
    assert (await proxy.post(headers={"Origin": "https://evil.example"})).status == 401
    assert (await proxy.post(headers={"Origin": "http://localhost:3000"})).status == 200


async def test_only_the_teams_models_can_be_used(start_proxy):
    proxy = await start_proxy(team={"models": ["gpt-4o*"]})
    assert code(await proxy.post()) is None
    assert code(await proxy.post(HELLO | {"model": "o3"})) == "model_not_allowed"
    assert code(await proxy.post(HELLO | {"models": ["o3"]})) == "model_not_allowed"
    assert code(await proxy.post({"prompt": {"id": "pmpt_1"}}, "/v1/responses")) == "model_not_allowed"
    assert code(await proxy.post(HELLO, "/openai/deployments/o3/chat/completions")) == "model_not_allowed"


async def test_an_unpriced_model_is_metered_and_refused_only_under_dollars(start_proxy):
    teams = {
        "search": {"keys": [TEAM_KEY], "budgets": [{"tokens": 100_000, "per": "day"}]},
        "paying": {"keys": ["paying-key"], "budgets": [{"usd": 5, "per": "day"}]},
    }
    proxy = await start_proxy(teams=teams)
    assert (await proxy.post(HELLO | {"model": "mystery"})).status == 200
    assert await proxy.spent() == 120
    refused = await proxy.post(HELLO | {"model": "mystery"}, key="paying-key")
    assert (code(refused), b"usd_per_million_tokens" in refused.raw) == ("model_not_priced", True)


async def test_an_azure_deployment_is_its_base_model_whatever_the_body_says(start_proxy, provider):
    azure = {"api": "openai", "provider": "azure", "base_url": provider.url, "api_key": PROVIDER_KEY}
    upstreams = {"openai": {"api": "openai", "base_url": "http://127.0.0.1:9/v1"}, "azure": azure}
    proxy = await start_proxy(
        upstreams=upstreams, models={"prod": {"base_model": "gpt-4o", "upstream": "azure"}}
    )
    path = "/openai/deployments/prod/chat/completions?api-version=2024-10-21"
    got = await proxy.post(HELLO | {"model": "gpt-4o-mini"}, f"/{path}", {"api-key": TEAM_KEY}, key=None)
    assert (provider.last.path, provider.last.headers["api-key"]) == (path, PROVIDER_KEY)
    assert got.headers["x-tokenweir-cost-usd"] == "0.00045"
    await proxy.post(HELLO | {"model": "prod"})
    assert provider.last.path == "/openai/v1/chat/completions"


async def test_a_response_that_names_no_model_is_priced_by_the_reply(start_proxy, provider):
    proxy = await start_proxy()
    provider.then(reply({"model": "gpt-4o-2024-08-06", "usage": {"input_tokens": 100, "output_tokens": 20}}))
    got = await proxy.post({"prompt": {"id": "pmpt_1"}}, "/v1/responses")
    assert got.headers["x-tokenweir-cost-usd"] == "0.00045"


async def test_free_routes_pass_with_a_spent_budget(start_proxy, provider):
    proxy = await start_proxy(team=SPENT)
    for method, path, body in [
        ("GET", "/v1/models", None),
        ("GET", "/v1/models/ft:gpt-4o:acme::x1Y", None),
        ("GET", "/v1beta/models?pageSize=5", None),
        ("POST", "/v1/moderations", {"input": "hi"}),
        ("POST", "/v1/responses/input_tokens", {"input": "hi"}),
        ("POST", "/v1/messages/count_tokens", CLAUDE_HELLO),
        ("POST", "/v1beta/models/gemini-2.5-pro:countTokens", GEMINI_HELLO),
    ]:
        assert (await proxy.post(body, path, method=method)).status == 200
        assert (provider.last.method, provider.last.path) == (method, path)
    await proxy.post(None, "/v1/models", {"anthropic-version": "2023-06-01"}, method="GET")
    assert "x-api-key" in provider.last.headers
    assert code(await proxy.post()) == "budget_exhausted"


async def test_no_side_door_reaches_the_upstream(start_proxy, provider):
    proxy = await start_proxy(team=SPENT | {"pass_through": ["stored_responses"]})
    for method, path in [
        ("POST", "/v1/batches"),
        ("POST", "/v1/messages/batches"),
        ("POST", "/v1/images/generations"),
        ("GET", "/v1/realtime"),
        ("POST", "/v1beta/cachedContents"),
        ("POST", "/v1/moderations/../images/generations"),
        ("POST", "/v1/moderations/%2e%2e/images/generations"),
        ("POST", "/v1/responses/%252e%252e/cancel"),
        ("POST", "/v1/responses/x%2f..%2f..%2fbatches%3f/cancel"),
        ("POST", "/v1/responses/x%23/cancel"),
        ("GET", "/v1/responses/..;/realtime"),
        ("GET", "/v1/models/gemini-2.5-pro:generateContent"),
        ("POST", "/v1beta/models/x:generateContent%3f:countTokens"),
        ("POST", "/openai/deployments/..%5cx/moderations"),
        ("POST", "//127.0.0.1:9/v1/moderations"),
    ]:
        got = await proxy.post(HELLO, path, method=method)
        assert (got.status, code(got)) == (403, "route_not_allowed"), path
    assert (
        code(await proxy.post(None, "/v1beta/models/x?%24httpMethod=POST", method="GET")) == "invalid_request"
    )
    assert code(await proxy.post(HELLO, "/v1/Chat/%63ompletions/")) == "budget_exhausted"
    assert provider.received == []


async def test_a_base_url_without_its_version_gets_a_hint(start_proxy):
    assert b"base URL with /v1" in (await (await start_proxy()).post(HELLO, "/chat/completions")).raw


async def test_listed_routes_pass_and_count_as_unmetered(start_proxy, provider):
    proxy = await start_proxy(team={"pass_through": ["files", "POST /v1/responses"]})
    provider.then(reply({"id": "file-1"}))
    assert json.loads((await proxy.post(b"\0" * 300_000, "/v1/files")).raw) == {"id": "file-1"}
    assert provider.last.raw == b"\0" * 300_000
    await proxy.post({"model": "gpt-4o", "input": "hi", "background": True}, "/v1/responses")
    await proxy.post({"model": "gpt-4o", "input": "hi"}, "/v1/responses")
    assert await proxy.metric("requests_total", outcome="unmetered") == 2
    assert await proxy.metric("tokens_total") == 120


async def test_a_background_response_is_refused_with_the_reason(start_proxy):
    got = await (await start_proxy()).post(
        {"model": "gpt-4o", "input": "hi", "background": True}, "/v1/responses"
    )
    assert (code(got), b"background" in got.raw, b"pass_through" in got.raw) == (
        "route_not_allowed",
        True,
        True,
    )


async def test_a_listed_websocket_is_relayed(start_proxy, provider, client):
    async def echo(request, received):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_str((await socket.receive_str()).upper())
        await socket.close(code=4001)
        return socket

    proxy = await start_proxy(team={"pass_through": ["GET /v1/realtime"]})
    provider.then(echo)
    async with client.ws_connect(f"{proxy.url}/v1/realtime?model=m", headers={"api-key": TEAM_KEY}) as socket:
        await socket.send_str("hi")
        assert await socket.receive_str() == "HI"
        assert (await socket.receive())[:2] == (aiohttp.WSMsgType.CLOSE, 4001)
    await proxy.reaches(1, "requests_total", outcome="unmetered")


async def test_a_team_can_be_denied_input_that_cannot_be_counted(start_proxy):
    proxy = await start_proxy(team={"hidden_input": "refuse"})
    body = {"model": "gpt-4o", "input": "hi"}
    for extra in (
        {"tools": [{"type": "web_search"}]},
        {"previous_response_id": "resp_1"},
        {"conversation": "c"},
    ):
        assert code(await proxy.post(body | extra, "/v1/responses")) == "route_not_allowed"
    await proxy.post(body, "/v1/responses")
    got = await proxy.post(body | {"previous_response_id": "resp_1"}, "/v1/responses")
    assert got.headers["x-tokenweir-forwarded-input-tokens"] == str(120 + 8)


async def test_observe_mode_changes_nothing_and_says_what_it_would_do(start_proxy, provider):
    team = SPENT | {"mode": "observe", "max_input_tokens": 50, "models": ["gpt-4o"]}
    proxy = await start_proxy(team=team)
    long = [{"role": "user", "content": "word " * 200}]
    provider.default = reply({"usage": {"prompt_tokens": 100, "completion_tokens": 20}})
    for body, path, would in [
        (HELLO, CHAT, "budget_exhausted"),
        (HELLO | {"messages": long, "stream": True}, CHAT, "trim"),
        (HELLO | {"model": "o3"}, CHAT, "model_not_allowed"),
        (HELLO, "/v1/batches", "route_not_allowed"),
        (b"{broken", CHAT, "invalid_request"),
    ]:
        raw = body if isinstance(body, bytes) else json.dumps(body).encode()
        got = await proxy.post(raw, path)
        assert (got.status, got.headers["x-tokenweir-would"], provider.last.raw) == (200, would, raw)
        assert "x-tokenweir-trimmed-tokens" not in got.headers
        await proxy.reaches(1, "would_total", action=would)
    assert await proxy.metric("tokens_total") == 4 * 120
    assert (await proxy.post(key="wrong")).status == 401


async def test_a_prompt_for_a_private_model_goes_to_no_other_upstream(start_proxy, provider):
    private = await Provider().start()
    private.default = reply({"usage": {"prompt_tokens": 100, "completion_tokens": 20}})
    upstreams = settings_for(provider.url, "")["upstreams"]
    upstreams["own"] = {"api": "openai", "base_url": f"{private.url}/v1", "discover_window": False}
    models, team = {"smol": {"upstream": "own"}}, {"mode": "observe"}
    proxy = await start_proxy(upstreams=upstreams, models=models, team=team)
    await proxy.post(b'{"model": "smol", "temperature": NaN}')
    large = {"input": [{"model": "gpt-4o"}, "word " * 100_000], "model": "smol"}
    await proxy.post(large, "/v1/responses/input_tokens")
    await private.stop()
    assert (len(private.received), provider.received) == (2, [])
    assert await proxy.metric("tokens_total", model="smol") == 120


async def test_a_prefix_does_not_get_a_model_past_the_teams_list(start_proxy):
    proxy = await start_proxy(team={"models": ["gpt-*", "meta-llama/*"]})
    names = ("gpt-/o3", "gpt-4o", "meta-llama/other")
    assert [(await proxy.post(HELLO | {"model": name})).status for name in names] == [403, 200, 200]


async def test_the_callers_account_never_goes_with_a_key_given_as_a_header(start_proxy, provider):
    proxy = await start_proxy(upstream={"api_key": None, "headers": {"Authorization": "Bearer ours"}})
    await proxy.post(key="theirs", headers={"x-tokenweir-key": TEAM_KEY, "OpenAI-Project": "theirs"})
    assert "theirs" not in str(provider.last.headers)


@pytest.mark.parametrize(
    ("method", "path", "advice"),
    [
        ("POST", "/v1/v1/messages", "version twice"),
        ("GET", "/v1/responses", "plain HTTP"),
        ("GET", "/healthz", "admin.port"),
    ],
)
async def test_a_client_that_means_a_metered_route_is_not_told_to_list_it(start_proxy, method, path, advice):
    got = await (await start_proxy()).post(None, path, method=method)
    assert (got.status, advice in got.raw.decode(), b"pass_through" in got.raw) == (403, True, False)


async def test_a_query_may_shape_a_free_reply_but_not_a_metered_one(start_proxy):
    proxy = await start_proxy()
    assert code(await proxy.post(GEMINI_HELLO, f"{GEMINI}?callback=f")) == "invalid_request"
    assert code(await proxy.post(GEMINI_HELLO, f"{GEMINI}?$alt=json%3Benum-encoding=int")) is None
    assert code(await proxy.post(None, "/v1beta/models?fields=models", method="GET")) is None


async def test_claude_codes_conversations_share_their_users_budget(start_proxy):
    proxy = await start_proxy(team={"budgets": [{"tokens": 10_000, "per": "day", "each": "user"}]})
    for session in "ab":
        user_id = json.dumps({"device_id": "e" * 64, "account_uuid": "", "session_id": session})
        got = await proxy.post(CLAUDE_HELLO | {"metadata": {"user_id": user_id}}, "/v1/messages")
    assert got.headers["x-tokenweir-budget-remaining-tokens"] == str(10_000 - 2 * 120)


@pytest.mark.parametrize("team", ["खोज", "ทีมค้นหา", "தேடல்"])
async def test_a_team_may_be_named_in_a_script_with_vowel_signs(start_proxy, team):
    proxy = await start_proxy(teams={})
    assert (await proxy.post(headers={"x-tokenweir-team": team})).status == 200
    await proxy.reaches(1, "requests_total", team=team)
