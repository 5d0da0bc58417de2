"""From what a call used to what it is charged."""

from datetime import datetime

from msgspec import structs

from tokenweir.budgets.demand import Charge
from tokenweir.catalog import Catalog, Model
from tokenweir.usage import Usage


def charge_for(
    catalog: Catalog,
    model: Model,
    usage: Usage,
    at: datetime,
    reply_model: str | None = None,
    estimated: bool = False,
) -> Charge:
    """The charge for `usage`, which is `estimated` if the provider did not report it."""
    cost = catalog.cost(model, usage, at, reply_model)
    return Charge(
        usage,
        cost.nano_usd,
        estimated or usage.is_partly_estimated or cost.basis == "assumed",
        is_priced=cost.basis is not None,
    )


def cache_savings_nano_usd(
    catalog: Catalog, model: Model, charge: Charge, at: datetime, reply_model: str | None = None
) -> int:
    """How much more the call would have cost if none of its input had been read from the cache."""
    usage, cost_nano_usd = charge.usage, charge.cost_nano_usd
    if not usage.cache_read_tokens:
        return 0
    if usage.stated_nano_usd is not None:  # it says nothing of the call that was not made
        usage = structs.replace(usage, stated_nano_usd=None)
        cost_nano_usd = catalog.cost_nano_usd(model, usage, at, reply_model)
    uncached_tokens = usage.uncached_input_tokens + usage.cache_read_tokens
    uncached = structs.replace(usage, uncached_input_tokens=uncached_tokens, cache_read_tokens=0)
    return max(0, catalog.cost_nano_usd(model, uncached, at, reply_model) - cost_nano_usd)
