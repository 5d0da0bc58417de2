"""From what a call used to what it is charged."""

from datetime import datetime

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
    nano_usd, basis = catalog.cost(model, usage, at, reply_model)
    return Charge(usage, nano_usd, estimated or basis == "assumed", is_priced=basis is not None)
