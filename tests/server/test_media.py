"""Images, speech, transcription and rerank are held, routed and charged like any other call."""

import asyncio
import json
from decimal import Decimal

import pytest

from tests.server.media import (
    EDITS,
    FORM,
    IMAGE_USAGE,
    IMAGES,
    SPEECH,
    TRANSCRIPTIONS,
    drawn,
    form,
    wav,
)
from tests.support.provider import event, reply, stream
from tests.support.proxy import eventually, upstreams_at

MODELS = {
    "sketch": {"usd_per_unit": {"image": "0.04"}},
    "ranker": {"usd_per_unit": {"search": "0.002"}},
    "ranker-by-token": {"usd_per_million_tokens": {"input": 50, "output": 0}},
    "voice": {"usd_per_unit": {"audio_minute": "0.6"}},
    "aura-2": {"usd_per_unit": {"million_characters": 30}},
    "stt": {"usd_per_unit": {"audio_minute": "0.06"}},
}
SKETCH = {"model": "sketch", "prompt": "A weir"}
GPT_IMAGE = {"model": "gpt-image-1", "prompt": "A weir"}
GPT_IMAGE_USD = "0.0425"  # 100 text tokens at $5, 200 image tokens at $10, and 1,000 at $40
RANKING = {"model": "ranker", "query": "weir", "documents": ["a dam", {"text": "a lock"}]}
TEXT, MP3 = {"Content-Type": "text/plain"}, {"Content-Type": "audio/mpeg"}
MP3_30_SECONDS = b"\xff\xfb\x10\x00".ljust(120_000, b"\0")  # at 32 kbit/s
HEARD = {"input_tokens": 1000, "input_token_details": {"audio_tokens": 900}, "output_tokens": 100}
COMPLETED = event({"type": "image_generation.completed", "b64_json": "aGk=", "usage": IMAGE_USAGE})
PARTIAL = event({"type": "image_generation.partial_image", "b64_json": "aGk="})
DRY_RUN = {"x-tokenweir-dry-run": "true"}


def whisper(seconds=30, **fields):
    return form(file=wav(seconds), **{"model": "whisper-1"} | fields)


# The path, the body, the provider's answer, the dollars, and whether they are estimated.
CALLS = {
    "image tokens": (IMAGES, GPT_IMAGE, reply(drawn(usage=IMAGE_USAGE)), GPT_IMAGE_USD, False),
    "an edit": (
        EDITS,
        form(("image[]", b"\x89PNG"), ("image[]", b"\r\n--"), **GPT_IMAGE),
        reply(drawn(usage=IMAGE_USAGE)),
        GPT_IMAGE_USD,
        False,
    ),
    "streamed images": (
        IMAGES,
        GPT_IMAGE | {"stream": True, "n": 2},
        stream(PARTIAL, COMPLETED, COMPLETED),
        "0.085",
        False,
    ),
    "an image with no usage": (IMAGES, GPT_IMAGE | {"quality": "low"}, reply(drawn()), "0.010895", True),
    "the images that came": (IMAGES, SKETCH | {"n": 3}, reply(drawn(2)), "0.08", False),
    "a price by the image": (IMAGES, SKETCH, reply(drawn(usage=IMAGE_USAGE)), "0.04", False),
    "a stated cost": (IMAGES, GPT_IMAGE, reply(drawn(usage={"cost_in_usd_ticks": 7 * 10**8})), "0.07", False),
    "characters": (
        SPEECH,
        {"model": "tts-1", "input": "é" * 1000},
        reply(b"ID3", headers=MP3),
        "0.015",
        False,
    ),
    "spoken tokens": (
        SPEECH,
        {"model": "gpt-4o-mini-tts", "input": "Hi", "stream_format": "sse"},
        stream(
            event({"type": "speech.audio.delta", "audio": "aGk="}),
            event({"type": "speech.audio.done", "usage": {"input_tokens": 100, "output_tokens": 1000}}),
        ),
        "0.01206",
        False,
    ),
    "speech with no usage": (
        SPEECH,
        {"model": "gpt-4o-mini-tts", "input": "Hi"},
        stream(MP3_30_SECONDS[:2], MP3_30_SECONDS[2:], content_type="audio/mpeg"),
        "0.0075006",
        True,
    ),
    "spoken minutes": (SPEECH, {"model": "voice", "input": "Hi"}, reply(wav(10)), "0.1", True),
    "Deepgram's speech": (
        "/v1/speak?model=aura-2",
        {"text": "x" * 100},
        reply(b"ID3", headers=MP3),
        "0.003",
        False,
    ),
    "billed seconds": (TRANSCRIPTIONS, whisper(), reply({"usage": {"seconds": 60}}), "0.006", False),
    "a stated duration": ("/v1/audio/translations", whisper(), reply({"duration": "90.0"}), "0.009", False),
    "a plain transcript": (TRANSCRIPTIONS, whisper(), reply(b"[music] Hi", headers=TEXT), "0.003", True),
    "a large file": (TRANSCRIPTIONS, whisper(300), reply({"text": "Hi"}), "0.03", True),
    "subtitles": (
        TRANSCRIPTIONS,
        form(model="whisper-1", file=b"unknown"),
        reply(b"1\n00:00:00,000 --> 00:02:00,000\nHi\n", headers=TEXT),
        "0.012",
        True,
    ),
    "heard tokens": (
        TRANSCRIPTIONS,
        whisper(model="gpt-4o-transcribe", stream="true"),
        stream(event({"delta": "Hi"}), event({"type": "transcript.text.done", "usage": HEARD})),
        "0.00665",
        False,
    ),
    "xAI's transcript": ("/v1/stt", form(file=wav(1)), reply({"duration": 3.7}), "0.0037", False),
    "raw audio": ("/v1/listen?model=stt", wav(1), reply({"metadata": {"duration": 30}}), "0.03", False),
    "searches": (
        "/v2/rerank",
        RANKING,
        reply({"meta": {"billed_units": {"search_units": 3}}}),
        "0.006",
        False,
    ),
    "counted searches": ("/v1/rerank", RANKING | {"documents": ["a"] * 101}, reply({}), "0.004", False),
    "ranked tokens": (
        "/v1/rerank",
        RANKING | {"model": "ranker-by-token"},
        reply({"usage": {"total_tokens": 200}}),
        "0.01",
        False,
    ),
}


def post(proxy, path, body, headers=None):
    is_form = isinstance(body, bytes) and body.startswith(b"--cut")
    return proxy.post(body, path, (FORM if is_form else {}) | (headers or {}))


async def totals(proxy):
    return json.loads((await proxy.admin("/admin/usage?by=team")).raw)["rows"][0]


@pytest.fixture
def start(start_proxy):
    def start(usd=10, entries=MODELS, upstreams=None, limits=None, **team):
        team = {"allow_routes": "all", "budgets": [{"usd": usd, "per": "day"}], **team}
        sections = {"upstreams": upstreams} if upstreams else {}
        return start_proxy(team=team, models=entries, limits=limits or {}, **sections)

    return start


@pytest.mark.parametrize(
    "team",
    [
        {},
        {"usd": 0, "mode": "observe"},
        {"usd": 0, "mode": "observe", "allow_routes": []},
        {"usd": 0, "pass_through": "POST /*", "models": "none"},
    ],
    ids=["allowed", "observed", "observed and not allowed", "passed through"],
)
async def test_each_call_goes_on_unchanged_and_is_charged_what_it_used(start, provider, team):
    proxy, spent, estimated = await start(**team), Decimal(0), 0
    for name, (path, body, answer, usd, is_estimated) in CALLS.items():
        provider.then(answer)
        got = await post(proxy, path, body)
        sent = body if isinstance(body, bytes) else json.dumps(body).encode()
        assert (got.status, provider.last.path, provider.last.raw) == (200, path, sent), name
        spent, estimated = spent + Decimal(usd), estimated + is_estimated
        assert await proxy.spent() == spent, name
        if not team and "Content-Length" in got.headers:
            assert got.headers["x-tokenweir-cost-usd"] == usd, name
    row = await totals(proxy)
    assert (row["requests"], row["estimated_requests"], row["unmetered_requests"]) == (
        len(CALLS),
        estimated,
        0,
    )
    assert await proxy.metric("cost_usd_total") == pytest.approx(float(spent))


async def test_without_allow_routes_each_is_refused_with_its_word(start, provider):
    proxy = await start(allow_routes="batches")
    for path, word in ((IMAGES, "images"), (SPEECH, "audio"), ("/v2/rerank", "rerank")):
        got = await post(proxy, path, SKETCH)
        assert (got.status, got.headers["x-tokenweir-error"]) == (403, "route_not_allowed")
        assert f"add {word} to the team's allow_routes" in got.raw.decode()
    assert provider.received == []


async def test_a_hard_budget_holds_under_many_calls_at_once(start, provider):
    proxy = await start(usd="0.3")
    provider.default = reply(drawn(2), after=0.02)
    answers = await asyncio.gather(*(post(proxy, IMAGES, SKETCH | {"n": 2}) for _ in range(20)))
    assert (
        sorted(got.headers.get("x-tokenweir-error", "") for got in answers)
        == [""] * 3 + ["budget_exhausted"] * 17
    )
    assert (len(provider.received), await proxy.spent()) == (3, Decimal("0.24"))


@pytest.mark.parametrize(
    ("path", "body", "usd"),
    [
        (IMAGES, SKETCH | {"n": 3}, "0.12"),
        (EDITS, form(image=b"x", n=3, **SKETCH), "0.12"),
        (IMAGES, GPT_IMAGE, "0.249775"),  # its largest image
        (IMAGES, GPT_IMAGE | {"quality": "low", "size": "1024x1024"}, "0.011055"),
        (SPEECH, {"model": "tts-1-hd", "input": "x" * 4000}, "0.12"),
        (TRANSCRIPTIONS, whisper(59.5), "0.006"),
        (TRANSCRIPTIONS, form(model="whisper-1", file=MP3_30_SECONDS), "0.006"),  # were it 16 kbit/s
        (TRANSCRIPTIONS, form(model="whisper-1", file=bytes(100_000)), "0.01"),  # were it 8 kbit/s
        (TRANSCRIPTIONS, form(model="whisper-1", url="https://a.example/b.mp3"), "1.08"),
        ("/v1/rerank", RANKING | {"documents": ["word " * 900] * 60}, "0.004"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_the_worst_case_must_fit_and_a_dry_run_shows_it(start, provider, path, body, usd):
    proxy = await start(usd=str(Decimal(usd) - Decimal("0.000001")))
    dry = json.loads((await post(proxy, path, body, DRY_RUN)).raw)
    assert (dry["max_cost_usd"], dry["action"], dry["reason"]) == (usd, "refuse", "budget_exhausted")
    assert ((await post(proxy, path, body)).status, provider.received) == (429, [])


async def test_a_dry_run_shows_the_units_and_no_form(start, provider):
    dry = json.loads((await post(await start(), TRANSCRIPTIONS, whisper(), DRY_RUN)).raw)
    assert (dry["action"], dry["units"], dry["request"]) == ("forward", {"audio_seconds": 30}, None)
    assert provider.received == []


async def test_the_teams_rules_apply(start, provider):
    limits = {"requests_per_minute": 1}
    proxy = await start(hidden_input="refuse", rate_limits=limits)
    provider.default = reply(drawn())
    for path, body, code in (
        (IMAGES, {"prompt": "A weir"}, "model_not_priced"),
        (TRANSCRIPTIONS, form(model="whisper-1", file_url="https://a.example"), "route_not_allowed"),
        (EDITS, form(("model", "gpt-image-1"), **SKETCH), "invalid_request"),
        (EDITS, form(**SKETCH)[:-12], "invalid_request"),
        (IMAGES, SKETCH | {"N": 9}, "invalid_request"),
        (IMAGES, SKETCH, None),
        (IMAGES, SKETCH, "rate_limited"),
    ):
        assert (await post(proxy, path, body)).headers.get("x-tokenweir-error") == code
    assert len(provider.received) == 1


async def test_a_teams_models_are_checked_wherever_the_name_stands(start_proxy, provider):
    proxy = await start_proxy(team={"allow_routes": "all", "models": "sketch"})
    for path, body in (
        (TRANSCRIPTIONS, whisper()),
        ("/openai/deployments/other/images/generations", SKETCH),
        ("/v1/listen?model=other", {"model": "sketch"}),
        (IMAGES, SKETCH | {"output_format": "svg", "svg": {"model": "other"}}),
    ):
        assert (await post(proxy, path, body)).headers["x-tokenweir-error"] == "model_not_allowed"
    assert provider.received == []


async def test_a_model_with_no_price_is_counted_and_never_shown_as_free(start_proxy, provider):
    proxy = await start_proxy(team={"allow_routes": "images"})
    provider.then(reply(drawn()))
    got = await post(proxy, IMAGES, {"model": "dall-e-3", "prompt": "A weir"})
    assert (got.status, got.headers.get("x-tokenweir-cost-usd")) == (200, None)
    assert (await totals(proxy))["unpriced_requests"] == 1


async def test_what_the_provider_refuses_is_free_and_what_breaks_off_is_not(start, provider):
    proxy, streamed = await start(), SKETCH | {"stream": True, "n": 2}
    provider.then(reply({"error": {"code": "moderation_blocked"}}, 400))
    provider.then(stream(event({"type": "error", "error": {"code": "moderation_blocked"}})))
    assert [(await post(proxy, IMAGES, body)).status for body in (SKETCH, streamed)] == [400, 200]
    assert await proxy.spent() == 0
    provider.then(stream(COMPLETED, asyncio.Event()))
    async with proxy.open(streamed, IMAGES) as got:
        assert await got.content.readany() == COMPLETED
    assert await proxy.spent() == Decimal("0.08")


async def test_speech_reaches_the_caller_as_it_is_made(start, provider):
    proxy, heard = await start(), asyncio.Event()
    provider.then(stream(b"{first", heard, b"second", content_type="audio/pcm"))
    async with proxy.open({"model": "tts-1", "input": "x" * 100}, SPEECH) as got:
        assert await got.content.readany() == b"{first"
        heard.set()
        assert await got.read() == b"second"
    assert await proxy.spent() == Decimal("0.0015")


async def test_a_form_fails_over_with_only_its_model_changed(start, providers):
    targets = [{"upstream": "east", "model": "ears"}, {"upstream": "west", "model": "whisper-1"}]
    models = {"listener": {"base_model": "whisper-1", "targets": targets}}
    proxy = await start(entries=models, upstreams=upstreams_at(providers, east={"provider": "azure"}))
    providers.east.then(reply({}, 503))
    providers.west.default = reply({"usage": {"seconds": 30}})
    path = "/openai/deployments/listener/audio/transcriptions?api-version=1"
    got = await post(proxy, path, form(file=wav(30)))
    assert (got.headers["x-tokenweir-upstream"], got.headers["x-tokenweir-cost-usd"]) == ("west", "0.003")
    assert providers.east.last.path.endswith(path.replace("listener", "ears"))
    assert providers.east.last.raw == form(file=wav(30))
    assert (providers.west.last.path, providers.west.last.raw) == (
        TRANSCRIPTIONS,
        form(model="whisper-1", file=wav(30)),
    )
    await post(proxy, TRANSCRIPTIONS, whisper(model="listener"))
    assert providers.west.last.raw == whisper()


async def test_a_slow_image_is_not_ordered_twice(start, providers):
    models = {"sketch": MODELS["sketch"] | {"targets": ["east", "west"]}}
    proxy = await start(entries=models, upstreams=upstreams_at(providers, first_byte_timeout_seconds=0.02))
    providers.east.then(stream(0.15, COMPLETED))
    assert (await post(proxy, IMAGES, SKETCH | {"stream": True})).raw == COMPLETED
    assert (providers.west.received, await proxy.spent()) == ([], Decimal("0.04"))


async def test_what_passes_through_and_cannot_be_charged_is_counted(start, provider):
    limits = {"max_body_bytes": 100_000}
    proxy = await start(pass_through="POST /v1/*", limits=limits)
    provider.then(reply({"id": "video_1"}), reply({"text": "Hi"}), reply({}, 400), reply({}))
    provider.then(reply({"usage": {"seconds": 60}}))
    for path, body in (
        ("/v1/videos", {}),
        (TRANSCRIPTIONS, whisper(100)),  # too large to be read
        ("/v1/videos", {}),
        ("/v1/moderations", {}),
        (TRANSCRIPTIONS, form(model="whisper-1", file=wav(60))),
    ):
        await post(proxy, path, body)
        assert provider.last.raw == (body or b"{}")
    assert await eventually(proxy.spent) == Decimal("0.006")
    assert (await totals(proxy))["unmetered_requests"] == 2


async def test_a_background_response_is_charged_if_its_stream_ends_with_its_usage(start):
    proxy = await start(pass_through="POST /v1/responses")
    await post(proxy, "/v1/responses", {"model": "gpt-4o", "input": "Hi", "background": True, "stream": True})
    assert await proxy.spent() == Decimal("0.00045")


async def test_bedrocks_rerank_and_image_models_are_charged_by_their_units(start, provider):
    upstreams = {"aws": {"api": "bedrock", "base_url": provider.url, "region": "us-east-1", "api_key": "key"}}
    models = {"cohere.rerank-v3-5:0": MODELS["ranker"], "amazon.nova-canvas-v1:0": MODELS["sketch"]}
    proxy = await start(entries=models, upstreams=upstreams)
    provider.then(reply({"results": []}), reply({"images": ["aGk=", "aGk="], "error": None}))
    await post(proxy, "/model/cohere.rerank-v3-5%3A0/invoke", {"query": "weir", "documents": ["a dam"]})
    body = {"taskType": "TEXT_IMAGE", "imageGenerationConfig": {"numberOfImages": 2}}
    await post(proxy, "/model/amazon.nova-canvas-v1%3A0/invoke", body)
    assert await proxy.spent() == Decimal("0.082")


async def test_tokens_are_estimated_only_for_a_model_that_is_priced_by_them(start, provider):
    proxy, provider.default = await start(), reply({"text": "Hi"})
    for model in ("whisper-1", "gpt-4o-transcribe"):
        assert (await post(proxy, TRANSCRIPTIONS, whisper(model=model))).headers[
            "x-tokenweir-estimated"
        ] == "true"
    row = await totals(proxy)
    assert (row["uncached_input_tokens"], row["output_tokens"], row["cost_usd"]) == (300, 120, "0.006")
