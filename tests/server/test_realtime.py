"""A realtime session's frames pass unchanged, and each response is held and charged as it happens."""

import asyncio
import json
from decimal import Decimal

import aiohttp
import pytest

from tests.server.media import RESPONSE_USAGE, RealtimeServer, response_events
from tests.support.provider import reply
from tests.support.proxy import TEAM_KEY, eventually, upstreams_at

PATH = "/v1/realtime?model=gpt-realtime"
# At gpt-realtime's prices: text 200 at $4, audio 500 at $32, cached 300 at $0.40; out 100 at $16, 400 at $64.
RESPONSE_USD = Decimal("0.04412")
CREATE = {"type": "response.create"}
TRANSCRIBED = "conversation.item.input_audio_transcription.completed"


def transcribing(model):
    return {"type": "session.update", "session": {"audio": {"input": {"transcription": {"model": model}}}}}


@pytest.fixture
def server(provider):
    provider.default = RealtimeServer()
    return provider.default


@pytest.fixture
def start(start_proxy, server):
    def start(usd=10, sections=None, **team):
        team = {"allow_routes": "realtime", "budgets": [{"usd": usd, "per": "day"}], **team}
        return start_proxy(team=team, **sections or {})

    return start


def connect(proxy, path=PATH, key=TEAM_KEY, **options):
    return proxy.client.ws_connect(proxy.url + path, headers={"Authorization": f"Bearer {key}"}, **options)


async def until(socket, kind="response.done"):
    """The frames up to the next event of this type."""
    frames = [await socket.receive_str(timeout=10)]
    while json.loads(frames[-1])["type"] != kind:
        frames.append(await socket.receive_str(timeout=10))
    return frames


async def closing_error(socket):
    error = json.loads((await until(socket, "error"))[-1])["error"]
    closing = await socket.receive(timeout=10)
    assert closing.type == aiohttp.WSMsgType.CLOSE
    return error["code"], closing.data


async def server_sends(socket, *events):
    await socket.send_json({"type": "test.send", "events": events})
    return await until(socket, events[-1]["type"])


async def handshake_status(proxy, path=PATH):
    with pytest.raises(aiohttp.WSServerHandshakeError) as refused:
        await connect(proxy, path)
    return refused.value.status, refused.value.headers.get("x-tokenweir-error")


@pytest.mark.parametrize(
    "team",
    [{}, {"usd": 0, "mode": "observe"}, {"usd": 0, "allow_routes": [], "pass_through": "GET /v1/realtime"}],
    ids=["allowed", "observed", "passed through"],
)
async def test_frames_pass_unchanged_and_spend_shows_while_the_session_is_open(start, server, team):
    proxy, frames, sent = await start(**team), [], '{ "type":"response.create", "x": "é" }'
    async with connect(proxy, protocols=["realtime"]) as socket:
        for turn in (1, 2):
            await socket.send_str(sent)
            frames += await until(socket)
            assert await proxy.spent() == turn * RESPONSE_USD
        await proxy.reaches(pytest.approx(float(2 * RESPONSE_USD)), "cost_usd_total", model="gpt-realtime")

        async def recorded():
            calls = json.loads((await proxy.admin("/admin/calls")).raw)["calls"]
            return len(calls) == 2 and [call["cost_usd"] for call in calls]

        assert await eventually(recorded) == [str(RESPONSE_USD)] * 2
        await socket.send_json({"type": "test.close"})
        closing = await socket.receive()
    assert (frames, server.received[:2], socket.protocol) == (server.sent, [sent] * 2, "realtime")
    assert (closing.data, closing.extra) == (4000, "session expired")
    assert await proxy.spent() == 2 * RESPONSE_USD


async def test_a_spent_budget_ends_the_session_with_the_apis_own_error(start, server):
    proxy = await start(usd="0.1")
    async with connect(proxy) as socket:
        for _ in range(20):  # without waiting for any answer
            await socket.send_json(CREATE)
        frames = await until(socket, "error")
        assert (await socket.receive()).data == 1008
    assert frames[:-1] == server.sent
    assert json.loads(frames[-1])["error"]["type"] == "insufficient_quota"
    assert (server.responses, await proxy.spent()) == (3, 3 * RESPONSE_USD)
    await server.closed.wait()
    assert await handshake_status(proxy) == (429, "budget_exhausted")


@pytest.mark.parametrize("by_provider", [False, True], ids=["asked for", "begun by the provider"])
async def test_a_revoked_key_ends_its_session_between_two_responses(start, by_provider):
    proxy = await start()
    keys = proxy.handle.gateway.setup.issued_keys
    issued = await keys.issue("search", "kiosk")
    async with connect(proxy, key=issued.key) as socket:
        await socket.send_json(CREATE)
        await until(socket)
        await keys.revoke("search", "kiosk")
        await socket.send_json(
            {"type": "test.send", "events": response_events("resp_2")} if by_provider else CREATE
        )
        assert await closing_error(socket) == ("invalid_key", 1008)
    assert await proxy.spent() == (1 + by_provider) * RESPONSE_USD


async def test_many_sessions_together_overshoot_by_one_response(start):
    proxy = await start(usd="0.1")
    sockets = [await connect(proxy) for _ in range(6)]

    async def talk(socket):
        for _ in range(5):
            await socket.send_json(CREATE)
        return await closing_error(socket)

    assert await asyncio.gather(*map(talk, sockets)) == [("budget_exhausted", 1008)] * 6
    assert await proxy.spent() == 3 * RESPONSE_USD


async def test_responses_that_the_provider_begins_count_against_a_token_budget(start):
    proxy = await start(budgets=[{"tokens": 2000, "per": "day"}])
    async with connect(proxy) as socket:
        await server_sends(socket, *response_events("a"))
        await server_sends(socket, *response_events("b"))
        assert await closing_error(socket) == ("budget_exhausted", 1008)
    assert await proxy.spent() == 3000


async def test_transcription_is_charged_at_its_own_models_price(start):
    proxy = await start()
    async with connect(proxy, "/v1/realtime?intent=transcription") as socket:
        await socket.send_json(transcribing("whisper-1"))
        await server_sends(socket, {"type": TRANSCRIBED, "usage": {"type": "duration", "seconds": 60}})
        await socket.send_json(transcribing("gpt-4o-transcribe"))
        usage = {"input_tokens": 1000, "input_token_details": {"audio_tokens": 1000}, "output_tokens": 100}
        await server_sends(socket, {"type": TRANSCRIBED, "usage": usage})
        await socket.send_json(transcribing("whisper-1"))
        await socket.send_json({"type": "input_audio_buffer.append", "audio": "A" * 640_000})  # ten seconds
        await server_sends(socket, {"type": "input_audio_buffer.committed", "item_id": "a"})
        await server_sends(socket, {"type": TRANSCRIBED, "item_id": "a"})
    assert await proxy.spent() == Decimal("0.006") + Decimal("0.007") + Decimal("0.001")
    await proxy.reaches(pytest.approx(0.007), "cost_usd_total", model="whisper-1")


@pytest.mark.parametrize(
    ("models", "code"), [("gpt-realtime", "model_not_allowed"), ("*", "model_not_priced")]
)
async def test_a_transcription_model_is_checked_before_the_provider_hears_of_it(start, server, models, code):
    async with connect(await start(models=models)) as socket:
        await socket.send_json(transcribing("ears"))
        assert (await closing_error(socket), server.received) == ((code, 1008), [])


@pytest.mark.parametrize("ending", ["test.drop", None], ids=["the provider", "the caller"])
async def test_a_response_that_is_cut_off_is_charged_an_estimate(start, server, monkeypatch, ending):
    monkeypatch.setattr("tokenweir.server.realtime._GRACE_SECONDS", 0.05)
    proxy = await start()
    async with connect(proxy) as socket:
        await socket.send_json(CREATE | {"stalls": True})
        await until(socket, "response.output_audio.delta")
        assert (
            Decimal(json.loads((await proxy.admin("/admin/teams/search")).raw)["budgets"][0]["held"]) > 0.26
        )
        if ending:
            await socket.send_json({"type": ending})
            assert (await socket.receive()).data == 1001
    await server.closed.wait()
    assert await proxy.spent() == Decimal("0.001284")  # a second of audio, and one token of input


async def test_a_response_that_ends_just_after_its_caller_left_is_charged_as_billed(start, server):
    proxy = await start()
    async with connect(proxy) as socket:
        await socket.send_json(CREATE)
    await server.closed.wait()
    assert (await proxy.spent(), server.close_code) == (RESPONSE_USD, 1000)


async def test_a_caller_whose_connection_is_lost_frees_the_provider_and_its_place(start, server):
    proxy = await start(rate_limits={"concurrent": 1})
    socket = await connect(proxy)
    await until(socket, "session.created")
    socket.get_extra_info("socket").shutdown(2)
    await server.closed.wait()
    await proxy.reaches(1, "requests_total", outcome="ok")
    async with connect(proxy) as again:
        await until(again, "session.created")
    await socket.close()


async def test_a_response_that_used_nothing_or_never_began_is_free_and_holds_nothing(start):
    proxy = await start()
    async with connect(proxy) as socket:
        await server_sends(socket, *response_events(usage={"total_tokens": 0}))
        await socket.send_json(CREATE | {"fails": True})
        await until(socket, "error")
        assert await proxy.spent() == 0


async def test_xais_running_total_of_seconds_is_charged_once(start, server):
    server.session["model"] = "grok-voice-latest"
    proxy = await start(sections={"upstream": {"provider": "x-ai"}})
    async with connect(proxy, "/v1/realtime?model=grok-voice-latest") as socket:
        await socket.send_json(transcribing("grok-transcribe"))
        for seconds in (15, 45):
            usage = RESPONSE_USAGE | {"billable_audio_seconds": seconds}
            await server_sends(socket, {"type": "response.done", "response": {"usage": {}}, "usage": usage})
    assert await proxy.spent() == Decimal("0.06")


async def test_a_session_is_one_request_and_one_concurrent_call(start):
    proxy = await start(rate_limits={"concurrent": 1, "requests_per_minute": 2})
    async with connect(proxy) as socket:
        for _ in range(3):
            await socket.send_json(CREATE)
            await until(socket)
        assert await handshake_status(proxy) == (429, "rate_limited")
    await proxy.reaches(4, "requests_total", outcome="ok")
    async with connect(proxy) as socket:
        await until(socket, "session.created")


async def test_the_handshake_fails_over_and_is_renamed_for_each_host(start, providers):
    targets = [{"upstream": "east", "model": "voice-eu"}, {"upstream": "west", "model": "gpt-realtime"}]
    sections = {
        "models": {"voice": {"base_model": "gpt-realtime", "targets": targets}},
        "upstreams": upstreams_at(providers, east={"provider": "azure", "base_url": providers.east.url}),
    }
    proxy = await start(sections=sections)
    providers.east.default, providers.west.default = reply({}, 429), RealtimeServer()
    async with connect(proxy, "/openai/realtime?api-version=1&deployment=voice") as socket:
        await socket.send_json(CREATE)
        await until(socket)
    east, west = providers.east.last, providers.west.last
    assert (east.path, east.headers["api-key"]) == (
        "/openai/realtime?api-version=1&deployment=voice-eu",
        "key-of-east",
    )
    assert (west.path, west.headers["Authorization"]) == (PATH, "Bearer key-of-west")
    assert await proxy.spent() == RESPONSE_USD


async def test_a_providers_refusal_of_the_handshake_keeps_its_status(start, provider):
    provider.then(reply({}, 429))
    proxy = await start()
    assert (await handshake_status(proxy), await proxy.spent()) == ((429, None), 0)


async def test_all_that_would_bypass_the_meter_stays_refused(start, provider):
    proxy = await start(allow_routes="all")
    for path in (f"{PATH}&call_id=rtc_1", "/v1/responses"):
        assert await handshake_status(proxy, path) == (403, "route_not_allowed")
    assert await handshake_status(proxy, f"{PATH}&model=other") == (400, "invalid_request")
    for path in ("/v1/realtime/client_secrets", "/v1/realtime/calls", "/v1/realtime/sessions"):
        got = await proxy.post({}, path)
        assert (got.status, b"allow_routes" in got.raw) == (403, False)
    assert ((await proxy.post(None, PATH, method="GET")).status, provider.received) == (400, [])


async def test_without_allow_routes_the_refusal_names_it(start):
    got = await (await start(allow_routes="images")).post(None, PATH, method="GET")
    assert (got.status, b"add realtime to the team's allow_routes" in got.raw) == (403, True)


@pytest.mark.parametrize(
    ("query", "protocols"), [(f"&api-key={TEAM_KEY}", []), ("", [f"openai-insecure-api-key.{TEAM_KEY}"])]
)
async def test_a_browsers_key_is_taken_and_goes_no_further(start, provider, query, protocols):
    proxy = await start()
    async with proxy.client.ws_connect(
        proxy.url + PATH + query, protocols=["realtime", *protocols]
    ) as socket:
        await until(socket, "session.created")
    assert (provider.last.path, provider.last.headers["Sec-WebSocket-Protocol"]) == (PATH, "realtime")


async def test_audio_that_was_transcribed_is_charged_though_it_was_never_committed(start):
    proxy = await start()
    async with connect(proxy, "/v1/realtime?intent=transcription") as socket:
        await server_sends(socket, transcribing("whisper-1") | {"type": "session.updated"})
        await socket.send_json(transcribing("gpt-4o-mini-transcribe"))  # which the provider does not confirm
        await socket.send_json({"type": "input_audio_buffer.append", "audio": "A" * 640_000})
        await server_sends(socket, {"type": "conversation.item.input_audio_transcription.delta"})
        await socket.send_json({"type": "input_audio_buffer.clear"})
    assert await eventually(proxy.spent) == Decimal("0.001")


async def test_a_proxy_that_is_shutting_down_closes_a_session_after_its_response(start):
    proxy = await start()
    async with connect(proxy) as socket:
        await socket.send_json(CREATE | {"stalls": True})
        await until(socket, "response.output_audio.delta")
        proxy.handle.gateway.is_draining = True
        await server_sends(socket, response_events()[-1])
        assert (await socket.receive(timeout=10)).data == 1001
    assert await proxy.spent() == RESPONSE_USD
