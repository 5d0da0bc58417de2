"""The result of counting a prompt, and the contracts that counters and vocabularies meet."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol

from msgspec import Struct, field

from tokenweir.catalog.model import Model
from tokenweir.counting.cache import CountCache
from tokenweir.prompt import Progress, Prompt


class Estimate(NamedTuple):
    """The best guess for one part of a prompt, and how many more tokens it may take."""

    tokens: int
    margin_tokens: int = 0


def sum_estimates(estimates: Iterable[Estimate]) -> Estimate:
    tokens = margin_tokens = 0
    for estimate in estimates:
        tokens += estimate.tokens
        margin_tokens += estimate.margin_tokens
    return Estimate(tokens, margin_tokens)


def note_reasoning(reasoning: dict[int, Estimate], at: int, tokens: float, margin_tokens: float) -> None:
    """Adds a block of reasoning to its message's figures, unless the provider leaves it out."""
    if tokens:
        known_tokens, known_margin_tokens = reasoning.get(at, (0, 0))
        reasoning[at] = Estimate(known_tokens + round(tokens), known_margin_tokens + round(margin_tokens))


class Count(Struct):
    """The input tokens of one request, in all and by part."""

    tokens: int  # the best guess of the bill, media and framing included
    margin_tokens: int  # what to add for safety
    exact: bool  # this shape of request is proven to match the bill; then there is no margin
    # What each message adds to `tokens`, in the order of `Prompt.messages`. Trimming picks its cuts by
    # these, so a message's figure should not change when others are added after it.
    message_tokens: list[int]
    system_tokens: int = 0  # system text, whether beside the conversation or in it
    tool_tokens: int = 0  # tool definitions and the output schema
    media_tokens: int = 0
    # The part of a message's tokens and of the margin that is reasoning sent back, by the message's position.
    reasoning: Mapping[int, Estimate] = field(default_factory=dict)
    progress: Progress | None = None  # at the prompt's checkpoint

    @property
    def ceiling_tokens(self) -> int:
        return self.tokens + self.margin_tokens


class Tokenizer(Protocol):
    """A vocabulary. Every method takes any `str`, lone surrogates and huge runs included."""

    @property
    def name(self) -> str:
        """As spelt in the configuration."""

    def count(self, text: str) -> int: ...

    def head(self, text: str, max_tokens: int) -> str:
        """The start of `text`, ending on a token and code point boundary."""

    def tail(self, text: str, max_tokens: int) -> str:
        """The end of `text`, starting on a token and code point boundary."""


class FamilyCounter(ABC):
    """Counts prompts for all the models that use one tokenizer. Threads may share it."""

    name: str  # shown to users
    tokenizer: Tokenizer
    cache: CountCache[Any]
    is_estimate = False  # then `tokenizer` is a stand-in, and not the model's own
    skips_compacted_messages = False  # the provider does not bill what comes before a summary

    @abstractmethod
    def count(self, prompt: Prompt, model: Model, allowance_chars: int | None) -> Count:
        """Raises WouldBlock past `allowance_chars` of text that is not in the cache."""

    @abstractmethod
    def count_text(self, text: str, model: Model) -> int:
        """The tokens of exactly this text, with no framing."""
