"""The multipliers on a list's rates that genai-prices does not have, each with its source."""

from decimal import Decimal

from tokenweir.catalog import cloud_prices
from tokenweir.catalog.generation import Generation
from tokenweir.catalog.hosts import Host
from tokenweir.catalog.names import ModelName
from tokenweir.catalog.rate_card import Factor
from tokenweir.usage import BATCH

_HALF = Decimal("0.5")
_BATCH_FACTORS = {
    "openai": Factor("batch", _HALF, "OpenAI's pricing page", BATCH),
    "azure": Factor("batch", _HALF, "Azure's price list, by way of LiteLLM's table", BATCH),
    "anthropic": Factor("batch", _HALF, "Anthropic's pricing page", BATCH),
    "google": Factor("batch", _HALF, "the Gemini API's pricing page", BATCH, covers_cache_reads=False),
}
_US_ONLY = Factor("US only", Decimal("1.1"), "Anthropic's pricing page", ("inference_geo", "us"))
_OPENAI_REGIONAL = Factor("regional", Decimal("1.1"), "OpenAI's price list, by way of LiteLLM's table")


def factors(host: Host, name: ModelName, listed_by: str) -> tuple[Factor, ...]:
    """What this host puts on the rates that the provider `listed_by` has for the model."""
    generation = name.generation
    found = [*cloud_prices.factors(host, name, listed_by), *batch_factors(host, generation)]
    if generation.family == "claude" and host.scope is None and not generation.is_before(4, 6):
        found.append(_US_ONLY)
    if host.provider == "openai" and host.scope and generation.line == "gpt" and generation.is_at_least(5, 4):
        found.append(_OPENAI_REGIONAL)
    return (*found, *discount_factors(host))


def batch_factors(host: Host, generation: Generation) -> tuple[Factor, ...]:
    """For a row with no batch rates of its own."""
    seller = next(iter(host.providers(generation)), "")
    return (_BATCH_FACTORS[seller],) if seller in _BATCH_FACTORS else ()


def discount_factors(host: Host) -> tuple[Factor, ...]:
    if not host.discount_percent:
        return ()
    return (Factor("discount", host.share_of_list, "configuration: discount_percent", covers_fees=True),)
