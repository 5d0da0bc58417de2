"""From a model's name to its generation, upstream, tokenizer, limits and prices.

`Catalog` is the entry point, and caches what `resolver` builds. That reads the name (`names`, `generation`),
and asks the configuration (`entries`), the built-in tables (`families`, `limits.json`) and the price lists
(`price_lists`, `schedule`, `rate_card`). `hosts` says whose list applies. `missing_rows`, `host_factors` and
`cloud_prices` have what the lists lack, and `costs` chooses among the prices that apply to a call.
"""

from tokenweir.catalog.catalog import Catalog
from tokenweir.catalog.entries import is_glob
from tokenweir.catalog.generation import Generation, parse_generation
from tokenweir.catalog.model import Learned, Model, Prices, Rates, Surcharges

__all__ = [
    "Catalog",
    "Generation",
    "Learned",
    "Model",
    "Prices",
    "Rates",
    "Surcharges",
    "is_glob",
    "parse_generation",
]
