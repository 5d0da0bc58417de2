"""A charge, divided among the kinds of token that it paid for."""

from typing import NamedTuple

from tokenweir.usage import Usage

# Of the rate for uncached input. Claude's prices have these ratios, and most others are near them.
USUAL_RATE_PERCENT = (100, 10, 125, 500)


class TokenCosts(NamedTuple):
    """What each kind of token cost in a charge. The rest of the charge is fees, such as for searches."""

    uncached_input_nano_usd: int = 0
    cache_read_nano_usd: int = 0
    cache_write_nano_usd: int = 0
    output_nano_usd: int = 0


def estimate_token_costs(usage: Usage, cost_nano_usd: int) -> TokenCosts:
    """Divides a charge by the usual ratios between rates, for when the rates behind it are not known."""
    tokens = (
        usage.uncached_input_tokens,
        usage.cache_read_tokens,
        usage.cache_write_tokens,
        usage.output_tokens,
    )
    weights = [count * rate for count, rate in zip(tokens, USUAL_RATE_PERCENT, strict=True)]
    total = sum(weights) or 1
    return TokenCosts(*(cost_nano_usd * weight // total for weight in weights))
