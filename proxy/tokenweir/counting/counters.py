"""Gives each model its counter, and loads each tokenizer once."""

import logging
import math
import threading

from msgspec import structs

from tokenweir.catalog.model import Model
from tokenweir.config import Limits
from tokenweir.counting.cache import WouldBlock
from tokenweir.counting.count import Count, FamilyCounter
from tokenweir.counting.gemini.counter import GeminiCounter
from tokenweir.counting.openai.counter import OpenAICounter, UnknownModelCounter
from tokenweir.counting.schema_size import check_schema_size
from tokenweir.counting.tiktoken_vocabulary import SHIPPED, load_shipped
from tokenweir.errors import ConfigError
from tokenweir.prompt import Prompt

_log = logging.getLogger(__name__)

_STAND_IN = "o200k_base"  # for models whose own vocabulary is not available
_SUMMARY_MARGIN_TOKENS = 200  # for the words with which a provider introduces a summary


class Counter:
    """Counts for one model. It is cheap to make: vocabularies and caches belong to `Counters`."""

    __slots__ = ("_family", "_limits", "_model", "is_estimate", "name", "tokenizer")

    def __init__(self, family: FamilyCounter, model: Model, limits: Limits) -> None:
        self._family = family
        self._model = model
        self._limits = limits
        self.name = family.name
        self.is_estimate = family.is_estimate  # then `tokenizer` is a stand-in, and not the model's own
        self.tokenizer = family.tokenizer

    def count(self, prompt: Prompt, allowance_chars: int | None = None) -> Count:
        """Raises WouldBlock past `allowance_chars` of new text, and Refusal for an oversized schema."""
        if prompt.tools or prompt.output_schema:
            check_schema_size(
                prompt, self._limits.max_schema_nodes, self._family.cache.counter(allowance_chars)
            )
        if prompt.compacted_messages and self._family.skips_compacted_messages:
            count = self._count_from_summary(prompt, allowance_chars)
        else:
            count = self._family.count(prompt, self._model, allowance_chars)
        if gap_tokens := prompt.span.gap_tokens:
            count.message_tokens[prompt.span.gap_at : prompt.span.gap_at] = gap_tokens
        if self._model.margin_percent is not None:
            count.margin_tokens = math.ceil(count.tokens * self._model.margin_percent / 100)
            count.exact = count.exact and not count.margin_tokens
        return count

    def count_text(self, text: str) -> int:
        """The tokens of exactly this text, with no framing."""
        return self._family.count_text(text, self._model)

    def _count_from_summary(self, prompt: Prompt, allowance_chars: int | None) -> Count:
        """The conversation before a summary is not billed."""
        messages, first = prompt.messages, prompt.compacted_messages
        read = [at for at, message in enumerate(messages) if at >= first or message.role == "system"]
        billed = structs.replace(prompt, messages=[messages[at] for at in read])
        count = self._family.count(billed, self._model, allowance_chars)
        sizes = dict(zip(read, count.message_tokens, strict=True))
        return structs.replace(
            count,
            message_tokens=[sizes.get(at, 0) for at in range(len(messages))],
            margin_tokens=count.margin_tokens + _SUMMARY_MARGIN_TOKENS,
            exact=False,
        )


class Counters:
    """The loaded tokenizers and their caches, from which each model gets its `Counter`.

    Threads may share this. A slow download holds up only those that wait for the same tokenizer.
    """

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._families: dict[str | None, FamilyCounter] = {}
        self._locks: dict[str | None, threading.Lock] = {}
        self._load_errors: dict[str | None, str] = {}

    def counter(self, model: Model, may_block: bool = True) -> Counter:
        """Raises WouldBlock if the tokenizer has yet to be loaded and `may_block` is false."""
        family = self._families.get(model.tokenizer)
        if family is None:
            if not may_block:
                raise WouldBlock
            family = self._loaded(model.tokenizer)
        return Counter(family, model, self._limits)

    def load_error(self, model: Model) -> str | None:
        """Why the model's tokenizer could not be loaded; None if it was. Loads it if need be."""
        self._loaded(model.tokenizer)
        return self._load_errors.get(model.tokenizer)

    def _loaded(self, name: str | None) -> FamilyCounter:
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._families:
                self._families[name] = self._load(name)
            return self._families[name]

    def _load(self, name: str | None) -> FamilyCounter:
        if name is None:
            return UnknownModelCounter(self._loaded(_STAND_IN))
        if name in SHIPPED:
            return OpenAICounter(load_shipped(name))
        if name == "gemini":
            return GeminiCounter(self._loaded(_STAND_IN).tokenizer)
        if name == "claude":
            from tokenweir.counting.claude.counter import ClaudeCounter  # it imports `tokenizers`

            return ClaudeCounter(self._loaded(_STAND_IN).tokenizer)
        return self._load_open_model(name)

    def _load_open_model(self, name: str) -> FamilyCounter:
        from tokenweir.counting.open_models.counter import OpenModelCounter  # it imports Jinja too

        try:
            return OpenModelCounter(name)
        except ConfigError as error:
            self._load_errors[name] = problem = f"The tokenizer {name} could not be loaded: {error}."
            _log.warning("%s Its models are estimated with %s until the next start.", problem, _STAND_IN)
            return self._loaded(None)
