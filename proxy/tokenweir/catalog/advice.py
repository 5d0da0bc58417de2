"""The line to paste into `models:` for a model whose price is missing or incomplete."""

import json
import re
from decimal import Decimal

from tokenweir.catalog.cache_ratios import with_usual_cache_rates
from tokenweir.catalog.names import parse_name
from tokenweir.config import PriceList

_EXAMPLE = PriceList(input=Decimal(5), output=Decimal(25))
# Models that are billed by a unit, by what their names usually have in them.
_UNIT_EXAMPLES = (
    (r"dall-e|imagen|imagine|flux|diffusion", "image: 0.04"),
    (r"whisper|transcri", "audio_minute: 0.006"),
    (r"tts|speech", "million_characters: 15"),
    (r"rerank", "search: 0.002"),
)


def price_advice(name: str) -> str:
    """Says how to price the model, with an entry that has every rate that its maker usually bills."""
    key = name if re.fullmatch(r"[A-Za-z][\w./-]*", name) else json.dumps(name)
    for pattern, example in _UNIT_EXAMPLES:
        if re.search(pattern, name.lower()):
            return f"Add this under `models`, with its real price: `{key}: {{usd_per_unit: {{{example}}}}}`."
    prices = with_usual_cache_rates(_EXAMPLE, parse_name(name).generation, None)
    ratios = " The cache rates follow its maker's usual ratios." * (prices != _EXAMPLE)
    return (
        f"Give it a base_model under `models`, or add this there, with its real prices: "
        f"`{key}: {{{price_line(prices)}}}`.{ratios}"
    )


def price_line(prices: PriceList) -> str:
    """The setting for these prices, in YAML."""
    rates = ", ".join(f"{kind}: {usd.normalize():f}" for kind, usd in prices if usd is not None)
    return f"usd_per_million_tokens: {{{rates}}}"
