"""A call's record as the attributes of a span, by OpenTelemetry's GenAI conventions."""

import re
from collections.abc import Mapping
from urllib.parse import urlsplit

from tokenweir.config import Upstream
from tokenweir.history.entries import LAPSE_WITHDRAWN
from tokenweir.money import format_usd
from tokenweir.telemetry.record import AttemptRecord, CallRecord

Attributes = dict[str, str | int | float | bool]
_Known = Mapping[str, str | int | float | bool | None]

# By the end of a route. The conventions name the first four, and allow other names.
_OPERATIONS = (
    (
        r"/chat/completions|/responses(/compact)?|/messages|/converse(-stream)?|/invoke[^/]*|rawPredict",
        "chat",
    ),
    (r":(stream)?generateContent", "generate_content"),
    (r"/completions", "text_completion"),
    (r"/embeddings|:(batch)?embedContents?|:predict", "embeddings"),
    (r"/images(/\w+)?", "image_generation"),
    (r"/audio/speech|/tts|/speak", "speech"),
    (r"/audio/trans\w+|/stt|/listen", "transcription"),
    (r"/rerank", "rerank"),
    (r"/realtime", "realtime"),
)
# Where the conventions' name differs from genai-prices' id, or from an upstream's `api`.
_PROVIDERS = {
    "aws": "aws.bedrock",
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "google": "gcp.gemini",
    "mistral": "mistral_ai",
    "x-ai": "x_ai",
}
_NO_MODEL_RAN = ("dry_run", "unmetered")
_NOT_ERRORS = ("ok", LAPSE_WITHDRAWN, *_NO_MODEL_RAN)


def span_name(record: CallRecord) -> str:
    """Such as "chat gpt-4o". A request that runs no model is named by its method, as an HTTP span is."""
    if operation := _operation(record):
        return _encodable(f"{operation} {record.model or ''}".strip())
    return record.route.partition(" ")[0] or record.outcome  # a lapsed hold has no route


def is_error(record: CallRecord) -> bool:
    return record.outcome not in _NOT_ERRORS


def call_attributes(record: CallRecord, upstream: Upstream | None) -> Attributes:
    address = urlsplit(upstream.base_url) if upstream else None
    forwarding = record.forwarding
    return _attributes(
        {
            **_model_attributes(record, upstream),
            **_spend_attributes(record),
            "server.address": address and address.hostname,
            "server.port": address and (address.port or (443 if address.scheme == "https" else 80)),
            "http.response.status_code": record.status,
            "error.type": record.outcome if is_error(record) else None,
            "user.id": record.user,
            "gen_ai.conversation.id": record.session,
            "tokenweir.request_id": record.request_id,
            "tokenweir.route": record.route,
            "tokenweir.outcome": record.outcome,
            "tokenweir.message": record.message,
            "tokenweir.would": record.would,
            "tokenweir.organization": record.organization,
            "tokenweir.team": record.team,
            "tokenweir.key_name": record.key_name or None,
            "tokenweir.upstream": record.upstream,
            "tokenweir.batch_id": record.batch_id,
            "tokenweir.attempts": len(record.attempts),
            "tokenweir.trimmed_tokens": (forwarding and forwarding.trimmed_tokens) or None,
            **{f"tokenweir.tag.{name}": value for name, value in (record.tags or {}).items()},
        }
    )


def attempt_attributes(attempt: AttemptRecord) -> Attributes:
    fields = {**attempt.to_json(), "provider_request_id": attempt.provider_request_id}
    return _attributes({f"tokenweir.attempt.{name}": value for name, value in fields.items()})


def _operation(record: CallRecord) -> str | None:
    if record.outcome in _NO_MODEL_RAN:
        return None
    if record.batch_items:
        return "batch"
    for ending, operation in _OPERATIONS:
        if re.search(f"(?i:{ending})$", record.route):
            is_embedding = "/invoke" in record.route and "embed" in (record.model or "")  # Bedrock's one path
            return "embeddings" if is_embedding else operation
    return None


def _model_attributes(record: CallRecord, upstream: Upstream | None) -> _Known:
    if (operation := _operation(record)) is None:
        return {}
    last = record.attempts[-1] if record.attempts else None
    known: dict[str, str | float | None] = {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": _provider(last, upstream),
        "gen_ai.request.model": record.model,
        "gen_ai.request.stream": record.stream or None,
        "gen_ai.response.model": last.reply_model if last else None,
    }
    if record.stream and last and record.first_token_seconds is not None:
        known["gen_ai.response.time_to_first_chunk"] = last.offset_seconds + record.first_token_seconds
    return known


def _provider(attempt: AttemptRecord | None, upstream: Upstream | None) -> str | None:
    if upstream and upstream.api == "vertex":
        return "gcp.vertex_ai"
    name = (attempt and attempt.provider) or (upstream and (upstream.provider or upstream.api))
    return _PROVIDERS.get(name, name) if name else None


def _spend_attributes(record: CallRecord) -> _Known:
    if (spend := record.spend) is None:
        return {}
    usage = spend.usage
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens or None,
        # The conventions have renamed this one, and backends read either name.
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens or None,
        "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens or None,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens or None,
        "tokenweir.cost_usd": format_usd(spend.cost_nano_usd) if spend.is_priced else None,
        "tokenweir.estimated": spend.estimated,
    }


def _attributes(known: _Known) -> Attributes:
    return {
        name: _encodable(value) if isinstance(value, str) else value
        for name, value in known.items()
        if value is not None
    }


def _encodable(text: str) -> str:
    """One lone surrogate from a caller would make the exporter refuse a whole batch."""
    return text.encode(errors="replace").decode()
