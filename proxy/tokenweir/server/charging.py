"""From a plan to what is held, and from an attempt to what is charged."""

import functools
import time
from dataclasses import replace

from msgspec import structs

from tokenweir.apis.openai_tools import with_image_model
from tokenweir.budgets import charges
from tokenweir.budgets.demand import Charge, Demand
from tokenweir.catalog import Rates
from tokenweir.errors import Code, Refusal
from tokenweir.planning.plan import Plan
from tokenweir.server import phases
from tokenweir.server.attempt import Attempt
from tokenweir.server.call import Call
from tokenweir.server.feedback import learn_from_reply
from tokenweir.server.media_charging import media_attempt_charge, media_demand
from tokenweir.token_costs import TokenCosts
from tokenweir.upstreams.outcomes import Outcome
from tokenweir.usage import PriceContext, Usage

# Output that we never see, such as reasoning, is estimated from time at a typical model's pace.
_UNSEEN_TOKENS_PER_SECOND = 50


async def reserve_hold(call: Call, plan: Plan) -> Plan:
    """Holds the call's worst case, or raises the budgets' refusal. Returns the plan with the cap held."""
    call.setup.client(plan.target.upstream)  # a call with nowhere to go takes nothing from the rate limits
    asked_at = time.monotonic()
    try:
        hold = await call.gateway.budgets.admission.reserve(
            demand_for(call, plan),
            replacing=call.hold,
            is_last_resort=len(call.targets) < 2 and not call.holds,
        )
    except Refusal as refusal:
        if refusal.code == Code.BUDGET_BUSY:
            call.waited_seconds += time.monotonic() - asked_at
        raise
    hold.estimate = functools.partial(_foreseen_charge, call)
    call.holds.append(hold)
    call.remaining = hold.remaining
    call.waited_seconds += hold.admission.waited_seconds
    call.note_would(hold.admission.would)
    return plan.with_cap(hold.admission.cap)


async def move_hold(call: Call, plan: Plan) -> Plan:
    """Books the failed attempt to its own target, and then holds for another, as `reserve_hold` does."""
    _charge_last_attempt(call)
    call.attempts[-1].is_relayed = False  # should it stay the last, what has been read of it is its answer
    call.enter(phases.PREPARING)
    return await reserve_hold(call, plan)


async def settle_hold(call: Call) -> None:
    """Swaps the hold for what the last attempt costs, however the call ended."""
    assert call.hold is not None
    try:
        _charge_last_attempt(call)
    finally:
        call.enter(phases.SETTLING)
        await call.hold.close()
        call.remaining = call.hold.remaining


def _charge_last_attempt(call: Call) -> None:
    if call.hold is None or not call.attempts or (attempt := call.attempts[-1]).has_ended:
        return
    attempt.end()
    if attempt.is_billed(call.phase):
        attempt.charge = (media_attempt_charge if attempt.plan.expected else _charge_for)(call, attempt)
        call.hold.charge(attempt.charge)
        learn_from_reply(call, attempt, attempt.charge.usage)


async def count_request(call: Call) -> None:
    """Counts a request that holds nothing toward the team's request rate."""
    try:
        await call.gateway.budgets.admission.count_request(call.principal.team)
    except Refusal as refusal:
        call.refuse_unless_observing(refusal)


def demand_for(call: Call, plan: Plan) -> Demand:
    if plan.expected:
        return media_demand(
            call.setup.planner.catalog, call.caller, plan.model, plan.expected, call.priced_at
        )
    model, prices, at = plan.model, plan.model.prices, call.priced_at
    return Demand(
        call.caller,
        model=model.ledger_name,
        upstream=model.upstream or "",
        input_tokens=plan.forwarded.tokens,
        max_input_tokens=plan.max_input_tokens,
        cap=plan.cap,
        choices=plan.traits.choices,
        plain_rates=prices.plain_rates(plan.forwarded.tokens, at) if prices else None,
        highest_rates=_highest_rates(call, plan),
    )


def _highest_rates(call: Call, plan: Plan) -> Rates | None:
    """None if the model has no price."""
    model, surcharges, at = plan.model, plan.surcharges, call.priced_at
    if model.prices is None:
        return None
    if (expected := _expected_context(call, plan)) is not surcharges.price_context:
        surcharges = surcharges._replace(price_context=expected)
    rates = model.prices.highest_rates(plan.max_input_tokens, surcharges, at)
    if image_tool := surcharges.image_tool:
        catalog = call.setup.planner.catalog
        image = Usage(output_tokens=image_tool.tokens, output_image_tokens=image_tool.tokens, images=1)
        image_nano_usd = catalog.cost_nano_usd(catalog.model(image_tool.model, model.upstream), image, at)
        return replace(rates, request_nano_usd=rates.request_nano_usd + image_nano_usd)
    return rates


def _expected_context(call: Call, plan: Plan) -> PriceContext:
    return call.setup.planner.catalog.unasked_tiers.expected(
        plan.model.upstream, plan.surcharges.price_context
    )


def total_charge(attempts: list[Attempt]) -> Charge | None:
    """The sum of the attempts' charges. There are several only after one has timed out."""
    parts = [attempt.charge for attempt in attempts if attempt.charge]
    if len(parts) < 2:
        return parts[0] if parts else None
    usage = Usage()
    for charge in parts:
        usage.add(charge.usage)
    is_priced = any(charge.is_priced for charge in parts)
    return Charge(usage, sum(charge.cost_nano_usd for charge in parts), estimated=True, is_priced=is_priced)


def token_costs(call: Call, attempt: Attempt, charge: Charge) -> TokenCosts | None:
    """What each kind of token adds to the attempt's charge."""
    catalog = call.setup.planner.catalog
    return catalog.token_costs(attempt.plan.model, charge.usage, call.priced_at, attempt.meter.reply.model)


def cache_savings_nano_usd(call: Call, attempt: Attempt, charge: Charge) -> int:
    """How much more the attempt would have cost if none of its input had been read from the cache."""
    catalog, reply_model = call.setup.planner.catalog, attempt.meter.reply.model
    return charges.cache_savings_nano_usd(catalog, attempt.plan.model, charge, call.priced_at, reply_model)


def _charge_for(call: Call, attempt: Attempt) -> Charge:
    """The provider's usage where it gave the last word; otherwise a local count, marked as estimated."""
    reported = attempt.meter.final_usage
    if reported is None:
        return _charge_at_prices(call, attempt, _estimated_usage(call, attempt), estimated=True)
    if reported.tool_usage and (image_tool := attempt.plan.surcharges.image_tool):
        reported = with_image_model(reported, image_tool.model)
    return _charge_at_prices(call, attempt, reported)


def _foreseen_charge(call: Call, seconds_ahead: float) -> Charge | None:
    """What the attempt under way will have cost so much later, at its pace so far. None before any output."""
    if not call.attempts or (attempt := call.attempts[-1]).has_ended or not call.phase.is_billed:
        return None
    attempt.meter.catch_up()
    seconds = time.monotonic() - attempt.started
    usage = _estimated_usage(call, structs.replace(attempt, seconds=seconds + seconds_ahead))
    if attempt.first_token_seconds is not None:
        per_second = attempt.meter.visible_output_tokens() / max(1, seconds - attempt.first_token_seconds)
        most_tokens = attempt.plan.cap.possible_tokens * attempt.plan.traits.choices
        usage.output_tokens = min(usage.output_tokens + int(per_second * seconds_ahead), most_tokens)
    return _charge_at_prices(call, attempt, usage) if usage.output_tokens else None


def _estimated_usage(call: Call, attempt: Attempt) -> Usage:
    plan, meter = attempt.plan, attempt.meter
    output_tokens = meter.visible_output_tokens()
    # A stream hides only its reasoning. A plain reply of which no output came hides everything.
    hides_output = plan.hides_reasoning or not (attempt.is_complete or plan.traits.stream or meter.has_output)
    if hides_output and attempt.failed_as is not Outcome.FIRST_BYTE_TIMEOUT:
        output_tokens += int((attempt.first_token_seconds or attempt.seconds) * _UNSEEN_TOKENS_PER_SECOND)
    output_tokens = min(output_tokens, plan.cap.possible_tokens * plan.traits.choices)
    counted = Usage(max(1, plan.forwarded.tokens), price_context=_expected_context(call, plan))
    so_far = meter.reply.usage or counted
    return structs.replace(
        so_far, output_tokens=max(so_far.output_tokens, output_tokens), stated_nano_usd=None
    )


def _charge_at_prices(call: Call, attempt: Attempt, usage: Usage, estimated: bool = False) -> Charge:
    catalog, reply_model = call.setup.planner.catalog, attempt.meter.reply.model
    return charges.charge_for(catalog, attempt.plan.model, usage, call.priced_at, reply_model, estimated)
