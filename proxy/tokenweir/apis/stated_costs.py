"""Reads what a provider says that a call cost."""

from decimal import Decimal
from typing import Any

from tokenweir.apis.fields import as_object
from tokenweir.money import NANO_PER_USD
from tokenweir.prompt import Json
from tokenweir.usage import Usage

_FIELDS = frozenset({"cost", "cost_in_usd_ticks", "estimated_cost"})
_NANO_PER_TICK = Decimal("0.1")  # xAI counts ten billion ticks to the dollar
_MOST_NANO_USD = 10**15


def note_stated_cost(usage: Usage, raw: Json) -> None:
    """Sets the stated cost of `usage` from a reply's usage object, if that has one."""
    if _FIELDS.isdisjoint(raw):
        return
    cost = raw.get("cost", raw.get("estimated_cost"))  # OpenRouter's, and DeepInfra's
    if type(cost) is dict:
        cost = cost.get("total_cost")  # Perplexity's
    stated = _nano_usd(cost, NANO_PER_USD)
    if stated is None:
        stated = _nano_usd(raw.get("cost_in_usd_ticks"), _NANO_PER_TICK)
    if stated is not None and raw.get("is_byok") is True:
        # With the customer's own key, OpenRouter's cost is only its fee, and the host bills the rest.
        hosts_cost = _nano_usd(
            as_object(raw.get("cost_details")).get("upstream_inference_cost"), NANO_PER_USD
        )
        stated += hosts_cost or 0
        usage.is_stated_fee = not hosts_cost
    usage.stated_nano_usd = stated


def _nano_usd(amount: Any, nano_usd_each: Decimal | int) -> int | None:
    """None unless `amount` is a number that a call could cost."""
    try:
        nano_usd = Decimal(str(amount)) * nano_usd_each
        return round(nano_usd) if 0 <= nano_usd <= _MOST_NANO_USD else None
    except ArithmeticError:
        return None
