"""Replay the recordings of images, audio, rerank and realtime through a running proxy: python -m bench.media

Each charge must be the cost that the provider states, or else genai-prices' own calculation from the recorded
usage. A model that genai-prices does not list is priced at a dollar a unit, so its charge must be its units.
"""

import asyncio
import base64
import json
import logging
import sys
import tempfile
from collections import Counter
from decimal import Decimal
from types import SimpleNamespace
from typing import NamedTuple

import aiohttp
import genai_prices
from aiohttp import web
from yarl import URL

from bench import recordings
from tests.server.media import FORM, form, wav
from tests.support.provider import Provider, reply
from tokenweir.config import Config
from tokenweir.money import NANO_PER_USD
from tokenweir.service import main as service

FOLDER = recordings.FOLDER / "more"

_PROVIDERS = ("openrouter", "azure", "openai", "mistral", "cohere", "voyageai")
_BY_UNIT = {
    "dall-e-*": {"usd_per_unit": {"image": 1}},
    "stt": {"usd_per_unit": {"audio_minute": 60}},
    "nova-*": {"usd_per_unit": {"audio_minute": 60}},
    "aura-*": {"usd_per_unit": {"million_characters": 10**6}},
    "voxtral-mini-tts-*": {"usd_per_unit": {"million_characters": 10**6}},
    "rerank-v3*": {"usd_per_unit": {"search": 1}},
    "rerank-english-*": {"usd_per_unit": {"search": 1}},
    "rerank-2-*": {"usd_per_million_tokens": {"input": 10**6, "output": 0}},
    "gpt-realtime-global-standard": {"base_model": "gpt-realtime"},  # a deployment
}
_UNRECORDED_FORM = {"model": "whisper-1", "file": {"size": 7 * 48_000}}


class Result(NamedTuple):
    name: str
    is_unchanged: bool
    charged_usd: Decimal
    expected_usd: Decimal
    is_estimated: bool
    reason: str | None = None  # why it may differ

    @property
    def verdict(self):
        if not self.is_unchanged:
            return "changed"
        if abs(self.charged_usd - self.expected_usd) * NANO_PER_USD < 5:
            return "wrong" if self.reason or self.is_estimated else "equal"
        return (self.is_estimated and self.charged_usd > self.expected_usd and self.reason) or "wrong"


def load():
    records = [record for name in ("images", "audio", "rerank") for record in recordings.load(name, FOLDER)]
    return records + [
        record for record in recordings.load("realtime", FOLDER) if "/realtime" in record["path"]
    ]


def provider_of(record):
    return (
        "x-ai"
        if record["host"] == "api.x.ai"
        else next((id for id in _PROVIDERS if id in record["host"]), None)
    )


async def replay(records):
    results, upstream = [], await Provider().start()
    for provider in dict.fromkeys(map(provider_of, records)):
        with tempfile.TemporaryDirectory() as folder:
            config = _config(upstream.url, provider, folder)
            async with service.running(config) as proxy, aiohttp.ClientSession() as client:
                for record in records:
                    if provider_of(record) == provider:
                        results.append(await _replay_one(client, proxy, upstream, record))
    await upstream.stop()
    return results


def _config(url, provider, folder):
    return Config.model_validate(
        {
            "listen": {"port": 0},
            "admin": {"port": 0},
            "store": {"url": f"sqlite:///{folder}/replay.db"},
            "upstreams": {
                "host": {"api": "openai", "base_url": url, "provider": provider, "discover_window": False}
            },
            "models": _BY_UNIT,
            "team_defaults": {"allow_routes": "all"},
        }
    )


async def _replay_one(client, proxy, upstream, record):
    records = []
    proxy.telemetry.sinks.append(SimpleNamespace(write=records.extend))
    exchange, price = (_session, _session_price) if "frames" in record else (_call, _call_price)
    is_unchanged = await exchange(client, proxy.proxy_url, upstream, record)
    while all("-" in each.request_id for each in records):  # those of a session's responses come first
        proxy.gateway.records.flush()
        await asyncio.sleep(0)
    proxy.telemetry.sinks.pop()
    spends = [each.spend for each in records if each.spend]
    expected_usd, reason = price(record)
    return Result(
        f"{record['id']} {record['host']}{URL(record['path']).path} {record['model']}",
        is_unchanged,
        Decimal(sum(spend.cost_nano_usd for spend in spends)) / NANO_PER_USD,
        expected_usd,
        any(spend.estimated for spend in spends),
        reason,
    )


async def _call(client, url, upstream, record):
    fields, content_type = record["request"] or _UNRECORDED_FORM, record["request_content_type"]
    sound = wav(round(fields["file"]["size"] / 48_000, 1)) if "file" in fields else b""  # the recorded length
    if content_type.startswith("multipart/"):
        sent, content_type = form(**fields | {"file": sound}), FORM["Content-Type"]
    else:
        sent = sound or json.dumps(fields).encode()
    if "response_body_base64" in record:
        answer = base64.b64decode(record["response_body_base64"]).ljust(record["response_size"], b"\0")
    else:
        answer = record["response_body"].encode()
    upstream.default = reply(answer, record["status"], {"Content-Type": record["response_content_type"]})
    path = record["path"].removeprefix("/api")
    async with client.post(url + path, data=sent, headers={"Content-Type": content_type}) as got:
        return (got.status, await got.read(), upstream.last.raw) == (record["status"], answer, sent)


async def _session(client, url, upstream, record):
    async def play(socket, own_direction):
        is_unchanged = True
        for frame in record["frames"]:
            if frame["direction"] == own_direction:
                await socket.send_str(json.dumps(frame["json"]))
            else:
                is_unchanged &= (await socket.receive(timeout=10)).data == json.dumps(frame["json"])
        return is_unchanged

    async def serve(request, _):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        served.set_result(await play(socket, "received"))
        await socket.close()
        return socket

    served, upstream.default = asyncio.Future(), serve
    async with client.ws_connect(f"{url}{record['path']}?model={record['model']}") as socket:
        return await play(socket, "sent") and await served


def _call_price(record):
    """The dollars that the recording should cost, and why the proxy may charge more."""
    if record["status"] != 200:
        return Decimal(0), None
    usage, fields = record["reported_usage"] or {}, record["request"] or _UNRECORDED_FORM
    if "cost" in usage or "cost_in_usd_ticks" in usage:
        return Decimal(str(usage.get("cost") or Decimal(usage["cost_in_usd_ticks"]) / 10**10)), None
    if "input_tokens_details" in usage:
        return _extracted_usd({"usage": usage}, "openai", "images", record["model"]), None
    if "input_tokens" in usage or "seconds" in usage or "prompt_audio_seconds" in usage:
        return _transcription_usd(usage, fields["model"], provider_of(record)), None
    if record["model"] == "gpt-4o-mini-tts" or "translations" in record["path"]:
        return Decimal(0), "estimated from the audio, since no usage is reported"
    body = json.loads(record.get("response_body", "{}"))
    units = (
        usage.get("search_units")
        or usage.get("total_tokens")
        or body.get("metadata", body).get("duration")
        or len(body.get("data") or fields.get("input") or fields["text"])
    )
    return round(Decimal(str(units)), 3), None


def _session_price(record):
    provider, usd, reason, transcriber = provider_of(record), Decimal(0), None, None
    events = [frame["json"] for frame in record["frames"]]
    if provider == "x-ai":
        seconds = max(event.get("usage", {}).get("billable_audio_seconds", 0) for event in events)
        items = [event["item"] for event in events if event["type"] == "conversation.item.create"]
        messages = sum(any(part.get("text") for part in item.get("content", ())) for item in items)
        return _listed_usd(
            record["model"], provider, audio_seconds=seconds, input_text_messages=messages
        ), None
    model = _BY_UNIT.get(record["model"], {}).get("base_model", record["model"])
    for event in events:
        if event["type"] == "session.update":
            settings = event["session"].get("audio", {}).get("input", {}).get("transcription")
            transcriber = (settings or event["session"].get("input_audio_transcription") or {}).get("model")
        elif event["type"] == "response.done":
            usd += _extracted_usd(event, "openai", "realtime", model)
        elif event["type"].endswith("input_audio_transcription.completed") and "usage" in event:
            usd += _transcription_usd(event["usage"], transcriber, "openai")
        elif event["type"].endswith("input_audio_transcription.completed"):
            reason = "a transcription is estimated, since no usage is reported"
    return usd, reason


def _transcription_usd(usage, model, provider):
    if seconds := usage.get("seconds") or usage.get("prompt_audio_seconds"):
        return _listed_usd(model, provider, audio_seconds=seconds)
    tokens = {name: usage[name] for name in ("input_tokens", "output_tokens")}
    return _listed_usd(
        model, provider, input_audio_tokens=usage["input_token_details"]["audio_tokens"], **tokens
    )


def _extracted_usd(document, provider, flavor, model):
    usage = genai_prices.extract_usage(document, provider_id=provider, api_flavor=flavor).usage
    return genai_prices.calc_price(usage, model, provider_id=provider).total_price


def _listed_usd(model, provider, **usage):
    return genai_prices.calc_price(genai_prices.Usage(**usage), model, provider_id=provider).total_price


def passes(results):
    return not any(result.verdict in ("changed", "wrong") for result in results)


def report(results):
    print(
        f"{len(results)} recordings of media and realtime: {dict(Counter(each.verdict for each in results))}"
    )
    for each in results:
        if each.verdict != "equal":
            print(f"  {each.name}: ${each.charged_usd:f}, not ${each.expected_usd:f}: {each.verdict}")


def main():
    logging.disable(logging.WARNING)
    if not (records := load()):
        sys.exit(f"No recordings in {FOLDER}. Set TOKENWEIR_RECORDINGS to the folder above it.")
    report(results := asyncio.run(replay(records)))
    sys.exit(not passes(results))


if __name__ == "__main__":
    main()
