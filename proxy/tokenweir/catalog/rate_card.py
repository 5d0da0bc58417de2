"""The rates of one model at one moment, and the arithmetic of a bill."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from genai_prices.types import ModelPrice, TieredPrices

from tokenweir.catalog.model import Rates, Surcharges
from tokenweir.token_costs import TokenCosts
from tokenweir.usage import Usage

SEARCHES_HELD = 5  # a request does not say how often a server-side tool will run

# Each unit of `Usage`, and the keys that price it, as genai-prices names them or would.
UNIT_KEYS = {
    "images": ("images_count",),
    "audio_seconds": ("input_audio_hours", "audio_hours"),
    "characters": ("input_mchars",),
    "searches": ("searches_kcount",),
    "text_messages": ("input_text_messages_kcount",),
}
# By the last word of a key: how many of the thing its price is for.
_QUANTITIES = {"mtok": 10**6, "mchars": 10**6, "kcount": 1000, "count": 1, "hours": 3600}
_FREE = Decimal(0)
_WRITE_12H_ON_INPUT = 2  # OpenAI's pricing page, as genai-prices' notes quote it; its rows leave it out


class Factor(NamedTuple):
    """A multiplier that a host puts on a row's rates."""

    name: str
    multiplier: Decimal
    source: str
    condition: tuple[str, str] | None = None  # then it applies only to calls that were served so
    covers_cache_reads: bool = True
    covers_fees: bool = False  # for searches, and for the request itself


@dataclass(frozen=True, slots=True)
class RateCard:
    """The rates for one time, service tier and prompt size, in nano-dollars for one of each.

    A kind with no price of its own has that of the wider kind.
    """

    input: Decimal
    input_audio: Decimal
    input_image: Decimal
    input_video: Decimal
    cache_read: Decimal
    cache_read_audio: Decimal
    cache_read_image: Decimal
    cache_write: Decimal
    cache_write_1h: Decimal
    cache_write_12h: Decimal
    output: Decimal
    reasoning: Decimal
    output_audio: Decimal
    output_image: Decimal
    output_video: Decimal
    citation: Decimal
    web_search: Decimal
    file_search: Decimal
    request: Decimal
    units: tuple[tuple[str, Decimal], ...]  # by their names in `Usage`

    @classmethod
    def of(cls, prices: ModelPrice, input_tokens: int, factors: tuple[Factor, ...]) -> "RateCard":
        listed = {
            key: _nano_usd_each(key, price, input_tokens, factors)
            for key, price in vars(prices).items()
            if price is not None and key.rpartition("_")[2] in _QUANTITIES
        }

        def first(*keys: str) -> Decimal:
            return next((listed[key] for key in keys if key in listed), _FREE)

        plain_input = first("input_mtok")
        write_12h = plain_input * (_WRITE_12H_ON_INPUT if "cache_write_mtok" in listed else 1)
        return cls(
            input=plain_input,
            input_audio=first("input_audio_mtok", "input_mtok"),
            input_image=first("input_image_mtok", "input_mtok"),
            input_video=first("input_video_mtok", "input_mtok"),
            cache_read=first("cache_read_mtok", "input_mtok"),
            cache_read_audio=first(
                "cache_audio_read_mtok", "cache_read_mtok", "input_audio_mtok", "input_mtok"
            ),
            cache_read_image=first(
                "cache_image_read_mtok", "cache_read_mtok", "input_image_mtok", "input_mtok"
            ),
            cache_write=first("cache_write_mtok", "input_mtok"),
            cache_write_1h=first("cache_write_1h_mtok", "cache_write_mtok", "input_mtok"),
            cache_write_12h=listed.get("cache_write_12h_mtok", write_12h),
            output=first("output_mtok"),
            reasoning=first("output_reasoning_mtok", "output_mtok"),
            output_audio=first("output_audio_mtok", "output_mtok"),
            output_image=first("output_image_mtok", "output_mtok"),
            output_video=first("output_video_mtok", "output_mtok"),
            citation=first("output_citation_mtok"),
            web_search=first("web_searches_kcount"),
            file_search=first("storage_searches_kcount"),
            request=first("requests_kcount"),
            units=tuple((unit, first(*keys)) for unit, keys in UNIT_KEYS.items() if listed.keys() & keys),
        )

    def cost_nano_usd(self, usage: Usage) -> int:
        """What the tokens and tool calls cost."""
        cost = self.request + self._uncached_input_cost(usage) + self._output_cost(usage)
        if usage.cache_read_tokens:
            cost += self._cache_read_cost(usage)
        if usage.cache_write_tokens:
            cost += self._cache_write_cost(usage)
        if usage.web_searches or usage.file_searches or usage.citation_tokens:
            cost += self.web_search * usage.web_searches + self.file_search * usage.file_searches
            cost += self.citation * usage.citation_tokens
        return round(cost)

    def token_costs(self, usage: Usage) -> TokenCosts:
        return TokenCosts(
            int(self._uncached_input_cost(usage)),
            int(self._cache_read_cost(usage)) if usage.cache_read_tokens else 0,
            int(self._cache_write_cost(usage)) if usage.cache_write_tokens else 0,
            int(self._output_cost(usage)),
        )

    def units_nano_usd(self, usage: Usage) -> int | None:
        """What the images, seconds and such cost; None if the usage has none that have a rate."""
        costs = [rate * count for unit, rate in self.units if (count := getattr(usage, unit))]
        return round(sum(costs, _FREE)) if costs else None

    def _uncached_input_cost(self, usage: Usage) -> Decimal:
        if not (usage.input_audio_tokens or usage.input_image_tokens or usage.input_video_tokens):
            return self.input * usage.uncached_input_tokens
        cached_audio = min(usage.cache_read_audio_tokens, usage.cache_read_tokens)
        cached_images = min(usage.cache_read_image_tokens, usage.cache_read_tokens - cached_audio)
        shares = (
            (usage.input_audio_tokens - cached_audio, self.input_audio),
            (usage.input_image_tokens - cached_images, self.input_image),
            (usage.input_video_tokens, self.input_video),
        )
        return _cost_with_shares(usage.uncached_input_tokens, self.input, shares)

    def _cache_read_cost(self, usage: Usage) -> Decimal:
        if not (usage.cache_read_audio_tokens or usage.cache_read_image_tokens):
            return self.cache_read * usage.cache_read_tokens
        shares = (
            (usage.cache_read_audio_tokens, self.cache_read_audio),
            (usage.cache_read_image_tokens, self.cache_read_image),
        )
        return _cost_with_shares(usage.cache_read_tokens, self.cache_read, shares)

    def _cache_write_cost(self, usage: Usage) -> Decimal:
        shares = (
            (usage.cache_write_1h_tokens, self.cache_write_1h),
            (usage.cache_write_12h_tokens, self.cache_write_12h),
        )
        return _cost_with_shares(usage.cache_write_tokens, self.cache_write, shares)

    def _output_cost(self, usage: Usage) -> Decimal:
        has_media = usage.output_audio_tokens or usage.output_image_tokens or usage.output_video_tokens
        if not has_media and self.reasoning is self.output:
            return self.output * usage.output_tokens
        shares = (
            (usage.output_audio_tokens, self.output_audio),
            (usage.output_image_tokens, self.output_image),
            (usage.output_video_tokens, self.output_video),
            (usage.reasoning_tokens, self.reasoning),
        )
        return _cost_with_shares(usage.output_tokens, self.output, shares)

    def plain(self) -> Rates:
        return Rates(self.input, self.output, round(self.request))

    def highest(self, surcharges: Surcharges, caches_automatically: bool) -> Rates:
        inputs = [self.input, self.cache_read]
        if surcharges.cache_write or caches_automatically:
            inputs.append(self.cache_write)
        if surcharges.cache_write == "1h":
            inputs.append(self.cache_write_1h)
        if surcharges.cache_write == "12h":
            inputs.append(self.cache_write_12h)
        if surcharges.audio_input:
            inputs += [self.input_audio, self.cache_read_audio]
        if surcharges.image_input:
            inputs.append(self.input_image)
        if surcharges.video_input:
            inputs.append(self.input_video)
        # An image or video model draws unasked.
        outputs = [self.output, self.reasoning, self.output_image, self.output_video]
        if surcharges.media_output:
            outputs.append(self.output_audio)
        searches = SEARCHES_HELD * max(self.web_search, self.file_search) if surcharges.server_tools else 0
        return Rates(max(inputs), max(outputs), round(self.request + searches))


def _cost_with_shares(tokens: int, rate: Decimal, shares: Iterable[tuple[int, Decimal]]) -> Decimal:
    """The cost of `tokens` at `rate`, apart from some shares of them that have their own rates."""
    cost = _FREE
    for reported, share_rate in shares:
        if reported > 0:
            share = min(reported, tokens)  # hosts do report figures that cannot all be true
            cost += share_rate * share
            tokens -= share
    return cost + rate * tokens


def _nano_usd_each(
    key: str, price: Decimal | TieredPrices, input_tokens: int, factors: tuple[Factor, ...]
) -> Decimal:
    if isinstance(price, TieredPrices):
        passed = [tier.price for tier in price.tiers if input_tokens > tier.start]
        price = passed[-1] if passed else price.base
    multipliers = (
        factor.multiplier
        for factor in factors
        if (factor.covers_cache_reads or "_read_" not in key)
        and (factor.covers_fees or not key.endswith("_kcount"))
    )
    return price * 10**9 * math.prod(multipliers) / _QUANTITIES[key.rpartition("_")[2]]
