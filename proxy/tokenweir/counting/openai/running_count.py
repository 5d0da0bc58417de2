"""The state that the parts of one count share."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from tokenweir.catalog.model import Model
from tokenweir.counting.cache import TextTokens
from tokenweir.counting.count import Estimate
from tokenweir.counting.media import unknown_tokens
from tokenweir.counting.openai.framing import Framing, Shape


class RunningCount(Struct):
    """One count in progress: the model's framing, the cache, and the margin so far.

    Its methods add to the margin, and return the tokens for the caller to add up.
    """

    model: Model
    framing: Framing
    tokens: TextTokens
    margin_tokens: int = 0  # any margin at all makes the count an estimate
    media_tokens: int = 0

    def add_margin_unless_proven(self, shape: Shape, margin_tokens: int) -> None:
        if shape not in self.framing.proven:
            self.margin_tokens += margin_tokens

    def with_margin(self, tokens: int, margin_tokens: int) -> int:
        self.margin_tokens += margin_tokens
        return tokens

    def unknown(self, raw: Any) -> int:
        """The tokens of a block that is not understood."""
        tokens, margin_tokens = unknown_tokens(raw, self.tokens)
        return self.with_margin(tokens, margin_tokens + 1)

    def cached(self, key: bytes, measure: Callable[[], Estimate]) -> int:
        """The tokens of the cached `measure()`. `key` must encode all that it depends on."""
        estimate = self.tokens(key, measure)
        self.margin_tokens += estimate.margin_tokens
        return estimate.tokens
