"""What is held and charged for media, whose price may be by the token or by a unit such as the image."""

from datetime import datetime
from decimal import Decimal

from msgspec import structs

from tokenweir.apis.media.base import Expected, MediaReply, Used, with_units
from tokenweir.budgets.charges import charge_for
from tokenweir.budgets.demand import Caller, Charge, Demand
from tokenweir.catalog import Catalog, Model
from tokenweir.catalog.model import Rates
from tokenweir.planning.output_cap import OutputCap
from tokenweir.server.attempt import Attempt
from tokenweir.server.call import Call
from tokenweir.usage import Usage

_FREE = Decimal(0)
_NOTHING = Usage()


def media_demand(catalog: Catalog, caller: Caller, model: Model, expected: Expected, at: datetime) -> Demand:
    """Asks for the whole worst case, since no cap can make the request smaller."""

    def fixed_rates(usage: Usage) -> Rates | None:
        if expected.most == _NOTHING:  # that needs no price
            return Rates(_FREE, _FREE)
        cost = catalog.cost(model, usage, at)
        return Rates(_FREE, _FREE, cost.nano_usd) if cost.basis else None

    return Demand(
        caller,
        model=model.ledger_name,
        upstream=model.upstream or "",
        input_tokens=expected.likely.input_tokens,
        max_input_tokens=expected.most.total_tokens,
        cap=OutputCap(0),
        choices=1,
        plain_rates=fixed_rates(expected.likely),
        highest_rates=fixed_rates(expected.most),
    )


def response_demand(catalog: Catalog, caller: Caller, model: Model, most: Usage, at: datetime) -> Demand:
    """Asks for a realtime response's worst case, or else for all that a hard budget has left.

    The ledger lowers a cap to what is left, so the whole response is put to it as a cap at an average rate.
    """
    tokens, cost = most.total_tokens, catalog.cost(model, most, at)
    rates = Rates(_FREE, Decimal(cost.nano_usd) / tokens) if cost.basis else None
    return structs.replace(
        media_demand(catalog, caller, model, Expected(most, _NOTHING), at),
        cap=OutputCap(tokens, largest_tokens=tokens, least_useful_tokens=1),
        plain_rates=rates,
        highest_rates=rates,
    )


def media_attempt_charge(call: Call, attempt: Attempt) -> Charge:
    plan, reply = attempt.plan, attempt.meter.reply
    assert plan.expected is not None
    assert isinstance(reply, MediaReply)
    used = reply.used(plan.expected, plan.model, attempt.is_complete)
    return media_charge(call.setup.planner.catalog, plan.model, used, call.priced_at, reply.model)


def media_charge(catalog: Catalog, model: Model, used: Used, at: datetime, reply_model: str | None) -> Charge:
    """The charge for what is known, unless the model's price rests on something that had to be estimated."""
    known = charge_for(catalog, model, used.known, at, reply_model)
    if used.known == used.estimated:
        return known
    estimated = charge_for(catalog, model, used.estimated, at, reply_model)
    is_settled = known.cost_nano_usd == estimated.cost_nano_usd and (known.cost_nano_usd or used.is_reported)
    if is_settled:
        return known
    # Under a price by the unit, guessed tokens would only cloud the reports.
    by_units = charge_for(catalog, model, with_units(used.known, used.estimated), at, reply_model)
    is_by_unit = 0 < by_units.cost_nano_usd == estimated.cost_nano_usd
    return structs.replace(by_units if is_by_unit else estimated, estimated=True)


def charge_without_hold(call: Call, model: Model, charge: Charge) -> None:
    """Charges what has been spent already, whatever the budgets have left."""
    admission = call.gateway.budgets.admission
    call.settlements.append(
        admission.charge_without_hold(call.caller, model.ledger_name, model.upstream or "", charge)
    )
