"""Decides what follows an attempt: nothing, a repaired request to the same target, or the next target."""

from msgspec import structs

from tokenweir.apis.stored_state import is_reasoning_refusal
from tokenweir.errors import Refusal
from tokenweir.planning.body import UpstreamBody
from tokenweir.planning.correction import Correction
from tokenweir.planning.plan import Hints, Plan
from tokenweir.planning.quirks import quirks_after_error
from tokenweir.planning.targets import Target
from tokenweir.runtime.pending_request import PendingRequest
from tokenweir.server.attempt import Attempt
from tokenweir.server.call import Call
from tokenweir.server.charging import move_hold
from tokenweir.server.feedback import remember_quirks, report_health
from tokenweir.server.routing import choose_plan, plan_for, plan_whole
from tokenweir.upstreams.outcomes import Outcome

_MOST_TARGETS = 3  # that one call tries
_MOST_SENDS = 4  # to one target: the first, and the repaired ones


def untried_targets(call: Call) -> list[Target]:
    """The targets that the call may still go on to."""
    tried = {attempt.plan.target for attempt in call.attempts}
    return [target for target in call.targets if target not in tried] if len(tried) < _MOST_TARGETS else []


async def plan_retry(call: Call, request: PendingRequest, attempt: Attempt) -> Plan | None:
    """The plan for the next attempt, which the call's hold covers; None if this attempt is the answer."""
    outcome = attempt.outcome
    report_health(call, attempt)
    if outcome is Outcome.OK or outcome is Outcome.UNDER_WAY:
        if len(call.attempts) > 1:
            remember_quirks(call, attempt.plan)
        return None
    if call.caller_left:
        return None
    if outcome.fails_over:
        return await _fail_over(call, request) or await _return_to_smaller(call, request)
    if outcome is Outcome.TOO_LONG and (moved := await _move_to_larger(call, request, attempt)):
        return moved
    return await _repair(call, request, attempt) if outcome in (Outcome.TOO_LONG, Outcome.REJECTED) else None


async def can_fail_over(call: Call, request: PendingRequest) -> bool:
    """Whether a target that has not been tried would take the request."""
    remaining = untried_targets(call)
    return bool(remaining) and not (await choose_plan(call, request, remaining)).refusal


async def _fail_over(call: Call, request: PendingRequest) -> Plan | None:
    remaining = untried_targets(call)
    while remaining:
        plan = await choose_plan(call, request, remaining)
        if moved := await _move(call, plan):
            return moved
        remaining.remove(plan.target)
    return None


async def _move_to_larger(call: Call, request: PendingRequest, refused: Attempt) -> Plan | None:
    """After a "too long", a target that may take the prompt whole is better than a trim."""
    too_long, old = refused.too_long, refused.plan
    # Without the provider's count, all that is known is that this target's limit was not enough.
    needed_tokens = (too_long and too_long.input_tokens) or (old.input_limit or old.limited_tokens) + 1
    plan = await plan_whole(call, request, untried_targets(call), needed_tokens)
    return await _move(call, plan) if plan else None


async def _return_to_smaller(call: Call, request: PendingRequest) -> Plan | None:
    """If no larger target has served the whole prompt, the one that found it too long may take it trimmed."""
    latest = {attempt.plan.target: attempt for attempt in call.attempts}
    refused = next((attempt for attempt in latest.values() if attempt.too_long), None)
    return await _repair(call, request, refused) if refused else None


async def _move(call: Call, plan: Plan) -> Plan | None:
    """Moves the hold to the plan's target. None if the plan or the budgets refuse the call there."""
    if plan.refusal:
        return None
    call.gateway.health.begin(call, plan.target)
    try:
        return await move_hold(call, plan)
    except Refusal:
        return None


async def _repair(call: Call, request: PendingRequest, refused: Attempt) -> Plan | None:
    """Plans again for the same target: trimmed to its figures, or without a field that it objected to.

    None if that changes nothing.
    """
    if refused.plan.api.is_media:
        return None
    sent, sent_body = refused.plan, request.body_for(refused.plan)
    hints = _hints_after(refused, sent_body)
    if call.observes:  # all that the proxy may have added is its request for usage
        hints = structs.replace(sent.hints, quirks=hints.quirks)
    if hints == sent.hints or sum(each.plan.target == sent.target for each in call.attempts) >= _MOST_SENDS:
        return None
    plan = await plan_for(call, request, sent.target, hints)
    # A shorter input leaves room for a longer answer, but the hold covers only the first attempt's.
    plan = plan.with_cap(plan.cap.lowered_to(sent.cap.held_tokens))
    if plan.refusal or (plan.cap.tokens == sent.cap.tokens and request.body_for(plan).is_like(sent_body)):
        return None
    if refused.has_ended:  # the hold has since left this target
        return await _move(call, plan)
    refused.end()
    return plan


def _hints_after(refused: Attempt, body: UpstreamBody) -> Hints:
    """The attempt's hints, and what its error adds. A prompt is fitted again only once."""
    plan, hints, error = refused.plan, refused.plan.hints, refused.error_text
    if too_long := refused.too_long:
        was_refused_before = hints.correction and hints.correction.verified_tokens is None
        if was_refused_before:
            return hints
        return structs.replace(hints, correction=Correction.from_refusal(too_long, plan.uncorrected_tokens))
    if len(plan.traits.targets) > 1 and is_reasoning_refusal(error):
        return structs.replace(hints, drops_reasoning=True)
    return structs.replace(hints, quirks=quirks_after_error(error, plan, body))
