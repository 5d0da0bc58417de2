"""Chooses among the prices that apply to a call.

A configured price wins, then the cost that the provider states, then the list price, then `unknown_model`.
"""

from datetime import datetime

from msgspec import Struct

from tokenweir.catalog.model import Basis, Prices
from tokenweir.usage import Usage


class Cost(Struct, frozen=True):
    """An amount, and what it rests on."""

    nano_usd: int
    basis: Basis | None  # None if there is no price, and the amount is unknown


UNPRICED = Cost(0, None)


def cost_of(usage: Usage, at: datetime, by_token: Prices | None, by_unit: Prices | None) -> Cost:
    """What one model's own work costs."""
    cost = UNPRICED
    if usage.has_units:
        cost = _cost_with_units(usage, at, by_token, by_unit)
    elif by_token:
        cost = Cost(by_token.cost_nano_usd(usage, at), by_token.basis)
    if usage.stated_nano_usd is None or cost.basis == "configured":
        return cost
    if usage.is_stated_fee:  # the caller's own account with the model's host is billed too
        return Cost(cost.nano_usd + usage.stated_nano_usd, cost.basis)
    return Cost(usage.stated_nano_usd, "stated")


def sum_of(own: Cost, others: list[Cost]) -> Cost:
    """A call's cost, from that of its own model and those of the others that worked on it."""
    parts = [own, *others]
    if own.basis == "stated" or not any(part.basis for part in parts):
        return own
    is_known = all(part.basis not in ("assumed", None) for part in parts)
    return Cost(sum(part.nano_usd for part in parts), own.basis if is_known else "assumed")


def _cost_with_units(usage: Usage, at: datetime, by_token: Prices | None, by_unit: Prices | None) -> Cost:
    """A reply may measure the same work in tokens and in units, so only rates of one basis are added."""
    costs = []
    if by_unit and (nano_usd := by_unit.units_nano_usd(usage, at)) is not None:
        costs.append(Cost(nano_usd, by_unit.basis))
    if by_token and usage.total_tokens:
        costs.append(Cost(by_token.cost_nano_usd(usage, at), by_token.basis))
    bases: tuple[Basis, ...] = ("configured", "listed", "assumed")
    for basis in bases:
        if amounts := [cost.nano_usd for cost in costs if cost.basis == basis]:
            return Cost(sum(amounts), basis)
    return UNPRICED
