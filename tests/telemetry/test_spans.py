import asyncio
import json
import logging
import os
import threading
from types import SimpleNamespace

import pytest
from msgspec import structs
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from tests.support.provider import Provider, chat_reply, reply
from tests.support.proxy import (
    CLAUDE_HELLO,
    GEMINI,
    GEMINI_HELLO,
    HELLO,
    PROVIDER_KEY,
    TEAM_KEY,
    eventually,
    upstreams_at,
)
from tokenweir.config import Config, Upstream
from tokenweir.errors import ConfigError
from tokenweir.telemetry import spans
from tokenweir.telemetry.record import AttemptRecord, CallRecord
from tokenweir.telemetry.sinks import Telemetry
from tokenweir.telemetry.span_attributes import call_attributes, span_name

ON = {"spans": True}
TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
RECORD = CallRecord("ab" * 16, 1.8e9, "POST /v1/chat/completions", "ok", model="gpt-4o")


def plain(attributes):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in attributes}


class Collector(Provider):
    """An OTLP receiver over HTTP."""

    def spans(self):
        return [
            SimpleNamespace(
                raw=span, attributes=plain(span.attributes), resource=plain(group.resource.attributes)
            )
            for received in self.received
            for group in ExportTraceServiceRequest.FromString(received.raw).resource_spans
            for scope in group.scope_spans
            for span in scope.spans
        ]

    async def gets(self, number):
        await eventually(lambda: len(self.spans()) >= number)
        assert len(self.spans()) == number
        return self.spans()


@pytest.fixture
async def collector(monkeypatch):
    started = await Collector().start()
    started.default = reply(b"", headers={"Content-Type": "application/x-protobuf"})
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", started.url)
    monkeypatch.setattr(spans, "_BATCH_SECONDS", 0.01)
    yield started
    await started.stop()


async def test_a_call_is_one_span_in_the_callers_trace(collector, start_proxy, provider, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-tenant=acme")
    proxy = await start_proxy(
        telemetry=ON, team={"keys": [{"name": "backend", "key": TEAM_KEY}], "labels": {"cost_centre": "4711"}}
    )
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 80}}
    provider.then(reply(chat_reply(usage, model="gpt-4o-2024-08-06"), after=0.05))
    answer = await proxy.post(
        headers={
            "traceparent": f"00-{TRACE}-{PARENT}-01",
            "tracestate": "acme=1",
            "x-tokenweir-user": "u-417",
            "x-tokenweir-session": "s-1",
            "x-tokenweir-tags": "feature=autolabel",
        }
    )
    [span] = await collector.gets(1)
    assert (collector.last.path, collector.last.headers["x-tenant"]) == ("/v1/traces", "acme")
    assert (span.raw.trace_id.hex(), span.raw.parent_span_id.hex()) == (TRACE, PARENT)
    assert (span.raw.name, span.raw.kind, span.raw.trace_state) == (
        "chat gpt-4o",
        Span.SPAN_KIND_CLIENT,
        "acme=1",
    )
    assert span.raw.status.code == Status.STATUS_CODE_UNSET
    assert span.raw.end_time_unix_nano - span.raw.start_time_unix_nano > 45_000_000
    assert span.resource["service.name"] == "tokenweir"
    assert span.attributes == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "gpt-4o",
        "gen_ai.response.model": "gpt-4o-2024-08-06",
        "gen_ai.conversation.id": "s-1",
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.cache_read.input_tokens": 80,
        "gen_ai.usage.output_tokens": 20,
        "server.address": "127.0.0.1",
        "server.port": int(provider.url.rpartition(":")[2]),
        "http.response.status_code": 200,
        "user.id": "u-417",
        "tokenweir.request_id": answer.headers["x-tokenweir-request-id"],
        "tokenweir.route": "POST /v1/chat/completions",
        "tokenweir.outcome": "ok",
        "tokenweir.team": "search",
        "tokenweir.key_name": "backend",
        "tokenweir.upstream": "openai",
        "tokenweir.attempts": 1,
        "tokenweir.cost_usd": "0.00035",
        "tokenweir.estimated": False,
        "tokenweir.tag.feature": "autolabel",
        "tokenweir.tag.cost_centre": "4711",
    }
    for secret in ("Hello", TEAM_KEY, PROVIDER_KEY):
        assert secret.encode() not in collector.last.raw


async def test_a_new_trace_has_the_id_in_the_log(collector, start_proxy, caplog, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "llm-gateway")
    caplog.set_level(logging.INFO, "tokenweir.requests")
    proxy = await start_proxy(telemetry=ON)
    await proxy.post(CLAUDE_HELLO | {"stream": True}, "/v1/messages", headers={"traceparent": "nonsense"})
    await proxy.post(GEMINI_HELLO, GEMINI)
    claude, gemini = await collector.gets(2)
    lines = [json.loads(each.message) for each in caplog.records if each.name == "tokenweir.requests"]
    assert [span.raw.trace_id.hex() for span in (claude, gemini)] == [line["trace_id"] for line in lines]
    assert (claude.raw.parent_span_id, claude.resource["service.name"]) == (b"", "llm-gateway")
    assert (claude.raw.name, gemini.raw.name) == (
        "chat claude-sonnet-4-5",
        "generate_content gemini-2.5-flash",
    )
    assert [span.attributes["gen_ai.provider.name"] for span in (claude, gemini)] == [
        "anthropic",
        "gcp.gemini",
    ]
    assert claude.attributes["gen_ai.request.stream"] is True
    assert claude.attributes["gen_ai.response.time_to_first_chunk"] > 0


async def test_attempts_are_events_at_their_own_times(collector, start_proxy, providers):
    models = {"gpt-4o": {"targets": [{"upstream": "east"}, {"upstream": "west"}]}}
    proxy = await start_proxy(telemetry=ON, upstreams=upstreams_at(providers), models=models)
    providers.east.then(reply({"error": {"message": "Busy"}}, 503, after=0.05))
    providers.west.then(reply(chat_reply(), headers={"x-request-id": "req_1"}))
    await proxy.post()
    [span] = await collector.gets(1)
    east, west = (plain(event.attributes) for event in span.raw.events)
    assert (east["tokenweir.attempt.upstream"], east["tokenweir.attempt.status"]) == ("east", 503)
    assert (west["tokenweir.attempt.outcome"], west["tokenweir.attempt.provider_request_id"]) == (
        "ok",
        "req_1",
    )
    first, second = (event.time_unix_nano for event in span.raw.events)
    assert span.raw.start_time_unix_nano < first < second - 45_000_000 < span.raw.end_time_unix_nano
    assert (span.attributes["tokenweir.upstream"], span.raw.status.code) == ("west", Status.STATUS_CODE_UNSET)


async def test_a_refusal_is_an_error_and_names_no_user_if_told_not_to(collector, start_proxy):
    budgets = [{"usd": "0.000001", "per": "day", "each": "user"}]
    proxy = await start_proxy(telemetry=ON, identity={"record_users": False}, team={"budgets": budgets})
    await proxy.post(headers={"x-tokenweir-user": "u-417"})
    [span] = await collector.gets(1)
    assert (span.raw.status.code, span.attributes["error.type"]) == (
        Status.STATUS_CODE_ERROR,
        "budget_exhausted",
    )
    assert "gen_ai.usage.input_tokens" not in span.attributes
    assert b"u-417" not in collector.last.raw


async def test_an_unsampled_trace_gets_no_span_and_odd_text_spoils_none(collector, start_proxy):
    proxy = await start_proxy(telemetry=ON)
    await proxy.post(headers={"traceparent": f"00-{TRACE}-{PARENT}-00"})
    await proxy.post(HELLO | {"model": "gpt-\ud800"})
    await proxy.post()
    assert [span.raw.name for span in await collector.gets(2)] == ["chat gpt-?", "chat gpt-4o"]


async def test_spans_follow_a_reload_and_the_last_ones_are_sent_at_the_end(collector, monkeypatch):
    monkeypatch.setattr(spans, "_BATCH_SECONDS", 60)
    monkeypatch.setattr(spans, "_CLOSE_SECONDS", 20)
    telemetry = Telemetry(Config())
    for model, is_on in (("a", True), ("b", False), ("c", True)):
        telemetry.reconfigure(Config(telemetry={"spans": is_on}))
        telemetry.write([structs.replace(RECORD, model=model)])
    await telemetry.close()
    assert [span.raw.name for span in collector.spans()] == ["chat a", "chat c"]


async def test_a_collector_that_hangs_delays_nothing_and_the_loss_is_counted(
    collector, start_proxy, monkeypatch
):
    monkeypatch.setattr(spans, "_MAX_QUEUED_RECORDS", 3)
    monkeypatch.setattr(spans, "_CLOSE_SECONDS", 0.05)
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "600")
    collector.default = reply(b"", 400, after=(answer := asyncio.Event()))
    proxy = await start_proxy(telemetry=ON)
    await proxy.post()
    await collector.gets(1)
    assert [(await proxy.post()).status for _ in range(5)] == [200] * 5
    await proxy.reaches(2, "spans_dropped_total")
    await proxy.handle.telemetry.close()
    assert any(thread.name == "tokenweir-spans" and thread.daemon for thread in threading.enumerate())
    answer.set()
    await proxy.reaches(3, "spans_dropped_total")


@pytest.mark.parametrize(
    ("name", "value"), [("OTEL_SDK_DISABLED", " True"), ("OTEL_TRACES_EXPORTER", "none")]
)
async def test_the_variables_can_turn_spans_off(collector, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    telemetry = Telemetry(Config(telemetry=ON))
    telemetry.write([RECORD])
    await telemetry.close()
    assert not collector.received


@pytest.mark.parametrize(
    ("name", "value", "remedy"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "pip install opentelemetry-exporter-otlp-proto-grpc"),
        ("OTEL_TRACES_EXPORTER", "zipkin", "set it to otlp"),
    ],
)
def test_an_exporter_that_is_missing_fails_the_check(monkeypatch, name, value, remedy):
    monkeypatch.setenv(name, value)
    with pytest.raises(ConfigError, match=remedy):
        Config(telemetry=ON)


@pytest.mark.parametrize(
    ("route", "model", "name"),
    [
        ("POST /openai/deployments/x/chat/completions", "x", "chat x"),
        ("POST /v1/responses", "gpt-5", "chat gpt-5"),
        ("POST /v1/completions", "davinci", "text_completion davinci"),
        ("POST /v1/embeddings", "e", "embeddings e"),
        ("POST /v1beta/models/e:batchEmbedContents", "e", "embeddings e"),
        ("POST /v1beta/models/g:streamGenerateContent", "g", "generate_content g"),
        ("POST /v1/projects/p/locations/l/publishers/anthropic/models/c:streamRawPredict", "c", "chat c"),
        ("POST /model/c/invoke-with-response-stream", "c", "chat c"),
        ("POST /model/amazon.titan-embed/invoke", "amazon.titan-embed", "embeddings amazon.titan-embed"),
        ("POST /v1/audio/transcriptions", "whisper-1", "transcription whisper-1"),
        ("POST /v1/listen", "nova-3", "transcription nova-3"),
        ("GET /v1/models", None, "GET"),
        ("POST /v1beta/models/g:batchGenerateContent", "g", "POST"),
    ],
)
def test_a_span_is_named_by_its_operation(route, model, name):
    assert span_name(structs.replace(RECORD, route=route, model=model)) == name


def test_charges_that_have_no_live_call_are_named_too():
    assert span_name(structs.replace(RECORD, route="POST /v1/batches", batch_items=3)) == "batch gpt-4o"
    assert span_name(structs.replace(RECORD, route="", outcome="lapsed")) == "lapsed"


@pytest.mark.parametrize(
    ("api", "provider", "name"),
    [
        ("openai", "azure", "azure.ai.openai"),
        ("openai", "groq", "groq"),
        ("bedrock", "aws", "aws.bedrock"),
        ("vertex", "google", "gcp.vertex_ai"),
    ],
)
def test_a_provider_has_the_conventions_name(api, provider, name):
    record = structs.replace(RECORD, attempts=(AttemptRecord("up", "m", "ok", 200, 1, 0, provider=provider),))
    upstream = Upstream.model_construct(api=api, base_url="https://llm.example")
    assert call_attributes(record, upstream)["gen_ai.provider.name"] == name
