"""A model's rates over time, by prompt size and by service tier.

The rates are compiled from genai-prices, so that a bill takes microseconds.
"""

from bisect import bisect_left
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from genai_prices.types import ModelInfo, ModelPrice, TieredPrices
from msgspec import structs

from tokenweir.catalog.model import Basis, Rates, Surcharges
from tokenweir.catalog.rate_card import Factor, RateCard
from tokenweir.token_costs import TokenCosts
from tokenweir.usage import BATCH, Usage

Context = tuple[tuple[str, str], ...]

_LONGEST_CALL_MINUTES = 60  # a call can be billed at a price that starts while it runs
_BATCH_MINUTES = 24 * 60


class PriceSchedule:
    """The `Prices` of one row of a price list, on one host."""

    def __init__(
        self,
        listing: ModelInfo,
        *,
        basis: Basis = "listed",
        caches_automatically: bool = True,
        factors: tuple[Factor, ...] = (),
        least_audio_seconds: int = 0,
    ) -> None:
        self.listing = listing
        self.basis = basis
        self._least_audio_seconds = least_audio_seconds
        self._caches_automatically = caches_automatically
        variants = listing.price_variants or ()
        listed = {pair for variant in variants for pair in variant.when.items()}
        self._factors = [factor for factor in factors if factor.condition not in listed]  # the list wins
        self._conditions = _conditions(listed | {each.condition for each in factors if each.condition})
        self._listed_conditions = listed
        self._tier_starts = sorted(_tier_starts(listing))
        # Prices change on whole minutes, and no key holds text of a caller's choosing.
        self._card = lru_cache(maxsize=32)(self._compile)
        self._plain = lru_cache(maxsize=8)(self._find_plain)
        self._highest = lru_cache(maxsize=32)(self._find_highest)

    def cost_nano_usd(self, usage: Usage, at: datetime) -> int:
        return self._card_for(usage, at).cost_nano_usd(usage)

    def token_costs(self, usage: Usage, at: datetime) -> TokenCosts:
        return self._card_for(usage, at).token_costs(usage)

    def units_nano_usd(self, usage: Usage, at: datetime) -> int | None:
        if 0 < usage.audio_seconds < self._least_audio_seconds:
            usage = structs.replace(usage, audio_seconds=self._least_audio_seconds)
        return self._card_for(usage, at).units_nano_usd(usage)

    def plain_rates(self, input_tokens: int, at: datetime) -> Rates:
        return self._plain(_minute(at), self._tier(input_tokens))

    def highest_rates(self, input_tokens: int, surcharges: Surcharges, at: datetime) -> Rates:
        if asked := surcharges.price_context:
            # `auto` leaves the tier to the account's settings, which may say priority.
            worst = tuple((key, "priority" if value.lower() == "auto" else value) for key, value in asked)
            surcharges = surcharges._replace(price_context=self._priced(worst))
        if surcharges.image_tool:  # it is priced apart, and its name is the caller's own text
            surcharges = surcharges._replace(image_tool=None)
        return self._highest(_minute(at), self._tier(input_tokens), surcharges)

    def variations(self, at: datetime) -> "list[Variation]":
        """The rates at `at` for each prompt size and service tier that has its own."""
        found: dict[tuple[RateCard, tuple[Factor, ...]], Variation] = {}
        for context in [(), *((pair,) for pair in sorted(set(self._conditions.values())))]:
            for tier, start in enumerate([None, *self._tier_starts]):
                card, factors = self._card(_minute(at), tier, context), self._factors_in(context)
                found.setdefault((card, factors), Variation(context, start, card, factors))
        return list(found.values())

    def _card_for(self, usage: Usage, at: datetime) -> RateCard:
        context = self._priced(usage.price_context) if usage.price_context else ()
        return self._card(_minute(at), self._tier(usage.input_tokens), context)

    def _tier(self, input_tokens: int) -> int:
        return bisect_left(self._tier_starts, input_tokens)

    def _priced(self, context: Context) -> Context:
        """Keep the conditions that this model has a price for, in the price list's spelling."""
        conditions = self._conditions
        return tuple(known for key, value in context if (known := conditions.get((key, value.lower()))))

    def _factors_in(self, context: Context) -> tuple[Factor, ...]:
        return tuple(factor for factor in self._factors if factor.condition in (None, *context))

    def _compile(self, minute: int, tier: int, context: Context) -> RateCard:
        conditions = dict(pair for pair in context if pair in self._listed_conditions)
        prices = self.listing.get_prices(datetime.fromtimestamp(minute * 60, UTC), conditions)
        return RateCard.of(prices, self._tier_starts[tier - 1] + 1 if tier else 0, self._factors_in(context))

    def _find_plain(self, minute: int, tier: int) -> Rates:
        return self._card(minute, tier, ()).plain()

    def _find_highest(self, minute: int, tier: int, surcharges: Surcharges) -> Rates:
        asked = surcharges.price_context
        # A provider may fall back to the standard tier, but a batch stays one, and may run for a day.
        fallback, minutes = ((BATCH,), _BATCH_MINUTES) if BATCH in asked else ((), _LONGEST_CALL_MINUTES)
        candidates = [
            self._card(when, smaller_tier, context).highest(surcharges, self._caches_automatically)
            for when in (minute, minute + minutes)
            for smaller_tier in range(tier + 1)
            for context in {fallback, asked}
        ]
        return Rates(
            max(rates.input_nano_usd for rates in candidates),
            max(rates.output_nano_usd for rates in candidates),
            max(rates.request_nano_usd for rates in candidates),
        )


class Variation(NamedTuple):
    """The rates that apply under a condition, such as a service tier, or above a prompt size."""

    context: Context
    above_input_tokens: int | None
    card: RateCard
    factors: tuple[Factor, ...]  # those that went into the card


def _minute(at: datetime) -> int:
    return int(at.timestamp()) // 60


def _conditions(priced: set[tuple[str, str]]) -> dict[tuple[str, str], tuple[str, str]]:
    """Map each provider's spelling of a condition to the one that has a price."""
    conditions = {pair: pair for pair in priced}
    # OpenAI has two names for one tier, and a model may be listed under either.
    for name, other in (("priority", "fast"), ("fast", "priority")):
        if ("service_tier", other) in priced:
            conditions.setdefault(("service_tier", name), ("service_tier", other))
    for (key, value), pair in list(conditions.items()):
        if key == "service_tier":
            conditions[key, f"on_demand_{value}"] = conditions[key, f"service_tier_{value}"] = pair  # Gemini
    return conditions


def price_sets(listing: ModelInfo) -> list[ModelPrice]:
    """Each set of prices that the row has had or will have, oldest first."""
    if isinstance(listing.prices, ModelPrice):
        return [listing.prices]
    return [conditional.prices for conditional in listing.prices]


def _tier_starts(listing: ModelInfo) -> set[int]:
    every_set = price_sets(listing) + [variant.prices for variant in listing.price_variants or ()]
    tiered = (price for each in every_set for price in vars(each).values() if isinstance(price, TieredPrices))
    return {tier.start for price in tiered for tier in price.tiers}
