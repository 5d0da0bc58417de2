"""Builds the record of a finished call, for the log, the metrics, the history and spans."""

import re
import time
from collections.abc import Mapping

from tokenweir.budgets.accounts import stored_name
from tokenweir.planning.plan import Plan
from tokenweir.server.attempt import Attempt
from tokenweir.server.call import Call
from tokenweir.server.charging import cache_savings_nano_usd, token_costs, total_charge
from tokenweir.tags import parse_tags, with_labels
from tokenweir.telemetry.record import AttemptRecord, CallRecord, Forwarding, Received, Spend
from tokenweir.upstreams.outcomes import Outcome

_NAME_CHARS = 100
_ROUTE_CHARS = 200
_MESSAGE_CHARS = 1000
_TRACESTATE_CHARS = 512
_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
_PROVIDER_REQUEST_IDS = ("x-request-id", "request-id", "x-amzn-requestid", "apim-request-id")


def record_call(call: Call) -> None:
    """Hands the finished call's record to the sinks."""
    call.gateway.records.add(record_of(call))


def record_of(call: Call) -> CallRecord:
    plan, route, principal, config = call.latest_plan, call.route, call.principal, call.setup.config
    last = call.attempts[-1] if call.attempts else None
    traceparent = _traceparent(call)
    return CallRecord(
        call.request_id,
        call.started_at,
        route=f"{route.method} {route.path}"[:_ROUTE_CHARS].strip(),
        outcome=_outcome(call),
        status=call.status,
        team=principal.team or None,
        key_name=principal.key_name,
        organization=config.organization_of_team.get(principal.team),
        user=stored_name(call.user) if call.user and config.identity.record_users else None,
        session=stored_name(call.session) if call.session else None,
        tags=_tags(call),
        message=call.refusal.figures_and_remedy[:_MESSAGE_CHARS] if call.refusal else None,
        traceparent=traceparent,
        tracestate=call.request.headers.get("tracestate", "")[:_TRACESTATE_CHARS] if traceparent else None,
        trace_id=traceparent[3:35] if traceparent else call.request_id if config.telemetry.spans else None,
        model=plan.traits.model_name[:_NAME_CHARS] if plan else None,
        model_label=plan.model.label if plan else "other",
        upstream=call.unmetered_upstream or (plan.model.upstream if plan else None),
        tokenizer=plan.tokenizer if plan else None,
        stream=plan.traits.stream if plan else False,
        would=call.would,
        attempts=tuple([_attempt_record(call, attempt) for attempt in call.attempts]),
        received=_received(call, plan) if plan and (plan.removals or not last) else None,
        forwarding=_forwarding(last.plan) if last and not last.plan.api.is_media else None,
        spend=_spend(call),
        settlements=(*[hold.settlement for hold in call.holds if hold.settlement], *call.settlements),
        cache_miss=call.cache_miss,
        tools=call.tools,
        duration_seconds=time.monotonic() - call.started,
        waited_seconds=call.waited_seconds,
        overhead_seconds=call.overhead_seconds,
        upstream_seconds=call.upstream_seconds if last else None,
        first_token_seconds=last.first_token_seconds if last else None,
    )


def _outcome(call: Call) -> str:
    if call.caller_left and call.response is None:
        return "client_closed"
    if call.failure:
        return call.failure
    if call.attempts and not call.unmetered_upstream:
        return "ok" if call.attempts[-1].outcome is Outcome.OK else "upstream_error"
    if call.is_dry_run:
        return "dry_run"
    if call.route.group == "batches" and call.route.is_allowed_for(call.principal.settings):
        return "ok" if (call.status or 0) < 400 else "upstream_error"
    return "unmetered"


def _tags(call: Call) -> Mapping[str, str] | None:
    headers, labels = call.request.headers, call.principal.settings.labels
    if not call.principal.team or not ("x-tokenweir-tags" in headers or "x-litellm-tags" in headers):
        return labels or None
    own, litellm = (",".join(headers.getall(name, ())) for name in ("x-tokenweir-tags", "x-litellm-tags"))
    return with_labels(parse_tags(own, litellm), labels) or None


def _traceparent(call: Call) -> str | None:
    """The caller's W3C trace context, if it is valid."""
    header = call.request.headers.get("traceparent")
    found = _TRACEPARENT.match(header) if header else None
    return found[0] if found else None


def _received(call: Call, plan: Plan) -> Received:
    count = plan.received
    return Received(
        count.tokens,
        count.system_tokens,
        count.tool_tokens,
        count.media_tokens,
        plan.input_limit,
        plan.limit_source(call.principal.settings),
    )


def _forwarding(plan: Plan) -> Forwarding:
    count = plan.forwarded
    window = plan.model.max_input_tokens or plan.model.context_window
    return Forwarding(
        count.tokens,
        count.system_tokens,
        count.tool_tokens,
        count.media_tokens,
        window_share=plan.limited_tokens / window if window else None,
        output_cap=plan.cap.written_tokens,
        trim_reasons=tuple([removal.reason for removal in plan.removals]),
        trimmed_tokens=plan.trimmed_tokens,
        trimmed_messages=plan.dropped_messages,
        cache_marks=plan.conversation.added_marks if plan.conversation else 0,
    )


def _attempt_record(call: Call, attempt: Attempt) -> AttemptRecord:
    plan, reply, charge = attempt.plan, attempt.reply, attempt.charge
    return AttemptRecord(
        plan.target.upstream or "",
        plan.target.name[:_NAME_CHARS],
        attempt.outcome.label,
        status=reply.status if reply else None,
        seconds=attempt.seconds,
        cost_nano_usd=charge.cost_nano_usd if charge and charge.is_priced else None,
        offset_seconds=attempt.started - call.started,
        provider=plan.model.provider,
        provider_request_id=_provider_request_id(reply.headers) if reply else None,
        reply_model=stored_name(reply_model) if (reply_model := attempt.meter.reply.model) else None,
    )


def _provider_request_id(headers: Mapping[str, str]) -> str | None:
    for name in _PROVIDER_REQUEST_IDS:
        if found := headers.get(name):
            return stored_name(found)
    return None


def _spend(call: Call) -> Spend | None:
    if (total := total_charge(call.attempts)) is None:
        return None
    last = call.attempts[-1]
    counted_tokens = last.plan.forwarded.tokens
    is_comparable = (
        counted_tokens and total.usage.input_tokens and not (total.estimated or last.plan.has_hidden_input)
    )
    return Spend(
        total.usage,
        total.cost_nano_usd,
        total.estimated,
        cache_savings_nano_usd(call, last, last.charge) if last.charge else 0,
        count_ratio=total.usage.input_tokens / counted_tokens if is_comparable else None,
        is_priced=total.is_priced,
        token_costs=token_costs(call, last, last.charge) if last.charge else None,
    )
