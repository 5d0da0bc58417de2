"""Chooses the target of a call's next attempt, and plans the request for it."""

import math
from collections.abc import Sequence

from msgspec import structs

from tokenweir.apis.fields import count_in
from tokenweir.config.models import CLOUD_APIS
from tokenweir.errors import Code, Refusal
from tokenweir.planning.body import CountRequest
from tokenweir.planning.correction import Correction
from tokenweir.planning.plan import Hints, Plan
from tokenweir.planning.targets import Target
from tokenweir.runtime.pending_request import PendingRequest
from tokenweir.server.call import Call
from tokenweir.server.charging import reserve_hold
from tokenweir.server.conversations import recall_conversation
from tokenweir.server.feedback import known_hints
from tokenweir.store.owners import Owner
from tokenweir.upstreams.headers import without_parameter


async def plan_request(call: Call, request: PendingRequest) -> Plan:
    """Finds the targets that may serve the call, and plans its first attempt."""
    traits = request.traits
    call.targets = await eligible_targets(call, traits.targets, traits.stored_ids)
    if len(call.targets) == 1:
        plan = await plan_for(call, request, call.targets[0])
    else:
        plan = await choose_plan(call, request, call.targets)
    request.forget_prompt()
    call.plan = plan
    call.note_would(plan.would)
    return plan


async def reserve_affordable(call: Call, request: PendingRequest, plan: Plan) -> Plan:
    """Reserves the call's first hold, for the plan's target or else the next that the budgets can pay for."""
    while True:
        if plan.target.entry:
            call.gateway.health.begin(call, plan.target)
        try:
            plan = await reserve_hold(call, plan)
            call.gateway.budgets.request_rate.release(call, call.principal.team)
            return plan
        except Refusal as refusal:
            if (other := await plan_after_refusal(call, request, plan, refusal)) is None:
                raise
            plan = other


async def plan_after_refusal(
    call: Call, request: PendingRequest, plan: Plan, refusal: Refusal
) -> Plan | None:
    """The plan for the next target, if the budgets refused this one for its price and another may do."""
    call.targets = tuple(target for target in call.targets if target != plan.target)
    if refusal.code not in (Code.BUDGET_EXHAUSTED, Code.MODEL_NOT_PRICED) or not call.targets:
        return None
    other = await choose_plan(call, request, call.targets)
    return None if other.refusal else other


async def eligible_targets(
    call: Call, targets: tuple[Target, ...], stored_ids: Sequence[str]
) -> tuple[Target, ...]:
    """A model's targets; or, if the request names a stored object, those on the upstream that has it."""
    first = targets[0]
    # A self-hosted server may speak several APIs, so a plain `upstream:` is taken on trust.
    if first.entry or (first.upstream and call.setup.client(first.upstream).settings.api in CLOUD_APIS):
        require_api(call, first)
    if len(targets) == 1:
        return targets
    # It is good for one provider at most, and the others must not see it.
    call.principal = structs.replace(call.principal, has_provider_key=False)
    if not stored_ids:
        return targets
    owner = await call.gateway.owners.find(call.principal.team, stored_ids)
    listed = sorted(targets, key=lambda target: target.position)
    if owner is None or all(target.upstream != owner.upstream for target in targets):
        owner = Owner(listed[0].upstream or "")
    there = [target for target in listed if target.upstream == owner.upstream]
    return tuple(sorted(there, key=lambda target: target.name != owner.model_name))


def require_api(call: Call, target: Target) -> None:
    """Raises Refusal unless the target's upstream speaks the API that was called."""
    upstream = call.setup.client(target.upstream).settings
    if not upstream.serves(call.api):
        raise Refusal(
            Code.ROUTE_NOT_ALLOWED,
            f"This model is served by upstream '{target.upstream}' in the {upstream.api} API, "
            "and tokenweir translates none. Call it with a client for that API.",
        )


async def choose_plan(call: Call, request: PendingRequest, targets: Sequence[Target]) -> Plan:
    """The plan for the first available target that takes the prompt whole, else for the one with most room.

    Targets that rest are considered only if no other can serve the call.
    """
    plans: list[Plan] = []
    for group in call.gateway.health.split(targets):
        for target in group:
            plan = await plan_for(call, request, target)
            if not plan.overflows or plan.input_limit == request.raw.team.max_input_tokens:
                return plan
            plans.append(plan)
        if servable := [plan for plan in plans if not plan.refusal]:
            return max(servable, key=_input_limit)
    return max(plans, key=_input_limit)


async def plan_whole(
    call: Call, request: PendingRequest, targets: Sequence[Target], least_limit_tokens: int
) -> Plan | None:
    """The plan for the first available target that takes the prompt whole, and has that limit at least."""
    for target in call.gateway.health.split(targets)[0]:
        plan = await plan_for(call, request, target)
        if not plan.overflows and _input_limit(plan) >= least_limit_tokens:
            return plan
    return None


async def plan_for(call: Call, request: PendingRequest, target: Target, hints: Hints | None = None) -> Plan:
    """Counts, trims and caps the request. Near the limit, the provider's own count replaces an estimate."""
    hints = hints or known_hints(call, request.traits, target)
    plan = await request.plan(target, structs.replace(hints, cache_marks=()) if hints.cache_marks else hints)
    asking = None if call.is_dry_run else request.body_for(plan).count_request
    if asking and (tokens := await _provider_count(call, target, asking)):
        correction = Correction.from_count_route(tokens, plan.received)
        plan = await request.plan(target, structs.replace(plan.hints, correction=correction))
    return await recall_conversation(call, request, plan)


async def _provider_count(call: Call, target: Target, asking: CountRequest) -> int:
    """0 if the count cannot be had."""
    request = call.upstream_request(asking.path, asking.body)
    request = structs.replace(request, raw_query=without_parameter(request.raw_query, "alt"))
    answer = await call.setup.client(target.upstream).fetch_optional(request) or {}
    return max(count_in(answer, name) for name in ("input_tokens", "totalTokens", "inputTokens"))


def _input_limit(plan: Plan) -> float:
    return math.inf if plan.input_limit is None else plan.input_limit
