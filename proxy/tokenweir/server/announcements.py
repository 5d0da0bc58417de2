"""The reply's `x-tokenweir-` headers, which tell of every count, edit and charge."""

from collections.abc import Sequence
from urllib.parse import quote

from tokenweir.apis.betas import BETA_HEADER, is_dropped, split_betas
from tokenweir.money import format_usd
from tokenweir.planning.plan import Plan
from tokenweir.server.attempt import Attempt
from tokenweir.server.call import Call
from tokenweir.server.charging import total_charge

_LISTED_BETA_CHARS = 2000
_LISTED_INPUTS = 500  # more would make a header that clients refuse


def own_headers(call: Call) -> dict[str, str]:
    """The `x-tokenweir-` headers for the call as it stands."""
    headers = {"x-tokenweir-request-id": call.request_id}
    plan = call.latest_plan
    if plan:
        headers["x-tokenweir-tokenizer"] = plan.tokenizer
    if call.would:
        headers["x-tokenweir-would"] = call.would
    if call.remaining.nano_usd is not None:
        headers["x-tokenweir-budget-remaining-usd"] = format_usd(call.remaining.nano_usd)
    if call.remaining.tokens is not None:
        headers["x-tokenweir-budget-remaining-tokens"] = str(call.remaining.tokens)
    if call.attempts:
        _add_attempt_headers(headers, call.attempts)
    elif call.unmetered_upstream:
        headers["x-tokenweir-upstream"] = call.unmetered_upstream
    upstream = call.setup.config.upstreams.get(headers.get("x-tokenweir-upstream", ""))
    if upstream and upstream.drop_betas and (dropped := _dropped_betas(call, upstream.drop_betas)):
        headers["x-tokenweir-dropped-betas"] = dropped
    return headers


def _dropped_betas(call: Call, patterns: Sequence[str]) -> str:
    in_header = split_betas(call.request.headers.getall(BETA_HEADER, ()))
    flags = [flag for flag in in_header if is_dropped(flag, patterns)]
    flags += call.attempts[-1].plan.dropped_betas if call.attempts else ()
    # They are the caller's own text, which may hold anything.
    return ", ".join(quote(flag, errors="replace") for flag in dict.fromkeys(flags))[:_LISTED_BETA_CHARS]


def _add_attempt_headers(headers: dict[str, str], attempts: list[Attempt]) -> None:
    plan = attempts[-1].plan
    headers["x-tokenweir-upstream"] = plan.target.upstream or ""
    headers["x-tokenweir-attempts"] = str(len(attempts))
    headers["x-tokenweir-forwarded-input-tokens"] = str(plan.forwarded.tokens)
    if plan.removals:
        headers["x-tokenweir-trimmed-tokens"] = str(plan.trimmed_tokens)
        headers["x-tokenweir-trimmed-messages"] = str(plan.dropped_messages)
        headers["x-tokenweir-trim-reasons"] = ", ".join(removal.reason for removal in plan.removals)
        if plan.traits.is_list:
            headers["x-tokenweir-trimmed-inputs"] = _cut_inputs(plan)
    if plan.conversation and plan.conversation.added_marks:
        headers["x-tokenweir-cache-marks"] = str(plan.conversation.added_marks)
    if plan.cap.written_tokens is not None:
        headers["x-tokenweir-output-cap"] = str(plan.cap.written_tokens)
    charge = total_charge(attempts) if attempts[-1].has_ended else None
    if charge and charge.is_priced:
        headers["x-tokenweir-cost-usd"] = format_usd(charge.cost_nano_usd)
    elif charge:
        headers["x-tokenweir-unpriced"] = "true"
    if charge and charge.estimated:
        headers["x-tokenweir-estimated"] = "true"


def _cut_inputs(plan: Plan) -> str:
    positions = sorted({at for removal in plan.removals for at in removal.messages})
    return ", ".join(map(str, positions[:_LISTED_INPUTS])) + ", ..." * (len(positions) > _LISTED_INPUTS)
