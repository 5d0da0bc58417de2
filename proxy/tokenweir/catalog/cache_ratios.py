"""What each maker usually bills for cached tokens, as a multiple of its price for input."""

from decimal import Decimal

from tokenweir.catalog import families
from tokenweir.catalog.generation import Generation
from tokenweir.config import PriceList

# The commonest among each maker's rows in genai-prices. Only OpenAI's newer models bill their writes.
_RATIOS: dict[str | None, dict[str, str]] = {
    "anthropic": {"cache_read": "0.1", "cache_write": "1.25", "cache_write_1h": "2"},
    "openai": {"cache_read": "0.1", "cache_write": "1.25"},
    "google": {"cache_read": "0.1"},
    "x-ai": {"cache_read": "0.25"},
    "mistral": {"cache_read": "0.1"},
}


def with_usual_cache_rates(prices: PriceList, generation: Generation, host: str | None) -> PriceList:
    """Fills in the omitted cache rates by the ratios of the model's maker, else of its `host`."""
    ratios = _RATIOS.get(families.maker(generation)) or _RATIOS.get(host, {})
    omitted = {kind: ratio for kind, ratio in ratios.items() if getattr(prices, kind) is None}
    return prices.model_copy(update={kind: prices.input * Decimal(ratio) for kind, ratio in omitted.items()})
