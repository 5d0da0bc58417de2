"""What is kept of a call: its log line, and the source of its metrics, history and span.

It has no prompt text and no key.
"""

from collections.abc import Mapping
from datetime import UTC, datetime

from msgspec import Struct

from tokenweir.apis.media.base import units_in
from tokenweir.conversations.diagnosis import CacheMiss
from tokenweir.money import format_usd
from tokenweir.prompt import Json
from tokenweir.store.entries import Settlement
from tokenweir.token_costs import TokenCosts
from tokenweir.usage import Usage


class Received(Struct, frozen=True):
    """The request as it arrived, and its limit. It is kept where the request was trimmed or never sent."""

    tokens: int
    system_tokens: int
    tool_tokens: int
    media_tokens: int
    input_limit: int | None
    limit_source: str | None  # "model", or the team's "max_input_tokens"


class Forwarding(Struct, frozen=True):
    """The request as it last went upstream."""

    tokens: int
    system_tokens: int
    tool_tokens: int
    media_tokens: int
    window_share: float | None
    output_cap: int | None  # if the proxy wrote one
    trim_reasons: tuple[str, ...] = ()
    trimmed_tokens: int = 0
    trimmed_messages: int = 0
    cache_marks: int = 0  # that the proxy added


class Spend(Struct, frozen=True):
    """What a call was charged."""

    usage: Usage
    cost_nano_usd: int
    estimated: bool
    cache_savings_nano_usd: int
    count_ratio: float | None  # billed input over counted input, where that says how good the count was
    is_priced: bool = True
    token_costs: TokenCosts | None = None


class ToolSpend(Struct, frozen=True):
    """The tools that a call offered, what their definitions cost it, and which have been called."""

    names: tuple[str, ...]
    ends: tuple[int, ...]  # the tokens up to the end of each
    nano_usd: int  # for all of them
    called: frozenset[str]  # in its history or its reply; and those that cannot be judged
    looping: str | None  # the tool of a call that the conversation keeps repeating


class AttemptRecord(Struct, frozen=True):
    """One request that a call sent upstream."""

    upstream: str
    model: str  # its name there
    outcome: str
    status: int | None
    seconds: float
    cost_nano_usd: int | None  # None if it was not charged, or has no price
    offset_seconds: float = 0  # from the start of the call
    provider: str | None = None  # the upstream's genai-prices id
    provider_request_id: str | None = None
    reply_model: str | None = None  # as the reply names it

    def to_json(self) -> Json:
        entry: Json = {"upstream": self.upstream, "model": self.model, "outcome": self.outcome}
        if self.status is not None:
            entry["status"] = self.status
        entry["duration_ms"] = round(self.seconds * 1000, 1)
        if self.cost_nano_usd is not None:
            entry["cost_usd"] = format_usd(self.cost_nano_usd)
        return entry


class CallRecord(Struct, frozen=True):
    """One finished call. It is built once, and each sink reads it."""

    request_id: str
    started_at: float  # seconds since the epoch
    route: str
    outcome: str
    status: int | None = None
    team: str | None = None
    key_name: str | None = None
    organization: str | None = None
    user: str | None = None
    session: str | None = None
    tags: Mapping[str, str] | None = None  # with the team's labels
    message: str | None = None  # a refusal's
    traceparent: str | None = None  # the caller's
    tracestate: str | None = None
    trace_id: str | None = None

    model: str | None = None  # as requested
    model_label: str = "other"
    upstream: str | None = None
    tokenizer: str | None = None
    stream: bool = False
    would: str | None = None
    attempts: tuple[AttemptRecord, ...] = ()
    received: Received | None = None
    forwarding: Forwarding | None = None
    spend: Spend | None = None
    cache_miss: CacheMiss | None = None
    tools: ToolSpend | None = None
    settlements: tuple[Settlement, ...] = ()  # exactly what the ledger was told
    batch_id: str | None = None  # the provider's, on the record of a batch's charge
    batch_items: int | None = None  # that were billed

    duration_seconds: float = 0
    waited_seconds: float = 0
    overhead_seconds: float | None = None
    upstream_seconds: float | None = None
    first_token_seconds: float | None = None

    @property
    def was_trimmed(self) -> bool:
        return self.forwarding is not None and bool(self.forwarding.trim_reasons)

    def to_json(self) -> Json:
        line: Json = {
            "time": datetime.fromtimestamp(self.started_at, UTC).isoformat(timespec="milliseconds"),
            "request_id": self.request_id,
            "team": self.team,
            "key_name": self.key_name or None,
            "organization": self.organization,
            "user": self.user,
            "session": self.session,
            "tags": self.tags,
            "route": self.route,
            "model": self.model,
            "upstream": self.upstream,
            "outcome": self.outcome,
            "status": self.status,
            "message": self.message,
            "would": self.would,
            "batch_id": self.batch_id,
            "batch_items": self.batch_items,
            "stream": self.stream or None,
            "tokenizer": self.tokenizer,
            "retried": len(self.attempts) > 1 or None,
            "attempts": [attempt.to_json() for attempt in self.attempts] or None,
            "provider_request_id": self.attempts[-1].provider_request_id if self.attempts else None,
            "trace_id": self.trace_id,
            "duration_ms": round(self.duration_seconds * 1000, 1),
            "waited_ms": round(self.waited_seconds * 1000, 1) or None,
        }
        if prompt := self.forwarding or self.received:
            system, tools, media = prompt.system_tokens, prompt.tool_tokens, prompt.media_tokens
            messages = max(0, prompt.tokens - system - tools - media)
            line["breakdown"] = {"system": system, "tools": tools, "messages": messages, "media": media}
        if received := self.received:
            line["received_tokens"] = received.tokens
            line["input_limit"] = received.input_limit
            line["limit_source"] = received.limit_source
        if forwarding := self.forwarding:
            line["counted_tokens"] = forwarding.tokens
            line["output_cap"] = forwarding.output_cap
            line["cache_marks"] = forwarding.cache_marks or None
            if forwarding.trim_reasons:
                line["trimmed_tokens"] = forwarding.trimmed_tokens
                line["trimmed_messages"] = forwarding.trimmed_messages
                line["trim_reasons"] = forwarding.trim_reasons
        if spend := self.spend:
            line["input_tokens"] = spend.usage.input_tokens
            line["cache_read_tokens"] = spend.usage.cache_read_tokens
            line["cache_write_tokens"] = spend.usage.cache_write_tokens
            line["output_tokens"] = spend.usage.output_tokens
            line["units"] = units_in(spend.usage) if spend.usage.has_units else None
            line["cost_usd"] = format_usd(spend.cost_nano_usd) if spend.is_priced else None
            line["unpriced"] = not spend.is_priced or None
            line["estimated"] = spend.estimated
        if miss := self.cache_miss:
            line["cache_miss"] = miss.cause
            line["cache_miss_place"] = miss.place
            line["cache_miss_tokens"] = miss.lost_tokens
            line["cache_miss_usd"] = None if miss.nano_usd is None else format_usd(miss.nano_usd)
        if self.tools:
            line["looping_tool"] = self.tools.looping
        return {name: value for name, value in line.items() if value is not None}
