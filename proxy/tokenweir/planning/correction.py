"""What the provider has told us about a request, which overrules the local count and the catalogue."""

import math
from dataclasses import dataclass, replace

from msgspec import structs

from tokenweir.apis.overflow import TooLong
from tokenweir.catalog import Model
from tokenweir.counting.count import Count
from tokenweir.planning.output_cap import smallest

# There is only one retry, and what is dropped may not be as miscounted as what stays.
_RATIO_HEADROOM = 1.03
_SHARE_KEPT_AFTER_EXCESS = 0.9
_SHARE_KEPT_BLINDLY = 0.75


@dataclass(frozen=True, slots=True)
class Correction:
    """Figures from a provider's count route, or from its "too long", for planning a request again."""

    ratio: float = 1  # the provider's count over ours
    verified_tokens: int | None = None  # the provider's count of the request as it was sent to us
    window_tokens: int | None = None
    input_limit_tokens: int | None = None

    @classmethod
    def from_count_route(cls, provider_tokens: int, count: Count) -> "Correction":
        return cls(provider_tokens / max(1, count.tokens), verified_tokens=provider_tokens)

    @classmethod
    def from_refusal(cls, too_long: TooLong, counted_tokens: int) -> "Correction":
        """`counted_tokens` is our own count of what the provider refused, with no correction."""
        ratio, input_limit = 1.0, too_long.input_limit_tokens
        if too_long.input_tokens and too_long.input_tokens > counted_tokens:
            ratio = too_long.input_tokens / max(1, counted_tokens) * _RATIO_HEADROOM
        if too_long.excess_tokens:
            input_limit = int(max(0, counted_tokens - too_long.excess_tokens) * _SHARE_KEPT_AFTER_EXCESS)
        elif not (too_long.input_tokens and (input_limit or too_long.window_tokens)):
            input_limit = smallest(input_limit, int(counted_tokens * ratio * _SHARE_KEPT_BLINDLY))
        return cls(ratio, None, too_long.window_tokens, input_limit)

    def model(self, model: Model) -> Model:
        return replace(
            model,
            context_window=smallest(model.context_window, self.window_tokens),
            max_input_tokens=smallest(model.max_input_tokens, self.input_limit_tokens),
            cap_must_fit_window=model.cap_must_fit_window or self.window_tokens is not None,
        )

    def count(self, count: Count, is_edited: bool) -> Count:
        scaled = structs.replace(
            count,
            tokens=math.ceil(count.tokens * self.ratio),
            message_tokens=[round(tokens * self.ratio) for tokens in count.message_tokens],
            exact=count.exact and self.ratio == 1,
        )
        if self.verified_tokens is not None and not is_edited:
            scaled.tokens, scaled.margin_tokens = self.verified_tokens, 0
        return scaled
