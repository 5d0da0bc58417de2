"""Counts a request as OpenAI bills it. This is also the fallback for a model of which nothing is known.

Each rule that recorded bills do not confirm adds to the margin. A count with no such rule, for a known model
on OpenAI's own hosts, is exact. Any other also gets a percentage of its size as margin.
"""

import math

from tokenweir.catalog.model import Model
from tokenweir.counting.cache import CountCache, TextTokens
from tokenweir.counting.count import Count, FamilyCounter, Tokenizer
from tokenweir.counting.openai.conversation import MessageCounter, content_tokens
from tokenweir.counting.openai.definitions import definition_tokens
from tokenweir.counting.openai.framing import MESSAGE_TOKENS, framing_of, has_proven_bills
from tokenweir.counting.openai.running_count import RunningCount
from tokenweir.prompt import Prompt

_MARGIN_PERCENT = 2
_UNPROVEN_MARGIN_PERCENT = 5
_UNPROVEN_MARGIN_TOKENS = 8
_SUFFIX_MARGIN_TOKENS = 4  # for marks around the gap to fill in
_PRO_MODE_TOKENS = 2_000  # it samples several answers, and bills the prompts that combine them
# The percentage is for the vocabulary, the fixed part for text that hosts add. See docs/open-models.md.
_UNKNOWN_MODEL_MARGIN_PERCENT = 30
_UNKNOWN_MODEL_MARGIN_TOKENS = 200
_BEDROCK_TOOL_PROMPT_TOKENS = 800  # Nova explains tools to its models in 200 to 750 tokens


class OpenAICounter(FamilyCounter):
    """The counter for the models that use one of OpenAI's vocabularies."""

    skips_compacted_messages = True
    cache: CountCache[int]

    def __init__(self, vocabulary: Tokenizer) -> None:
        self.name = vocabulary.name
        self.tokenizer = vocabulary
        self.cache = CountCache(vocabulary.count)

    def count(self, prompt: Prompt, model: Model, allowance_chars: int | None) -> Count:
        return count_as_openai(prompt, model, self.cache.counter(allowance_chars))

    def count_text(self, text: str, model: Model) -> int:
        return self.cache.counter()(text)


class UnknownModelCounter(FamilyCounter):
    """The counter for models with no known tokenizer: another counter's figure, with a wide margin."""

    is_estimate = True

    def __init__(self, stand_in: FamilyCounter) -> None:
        self.name = f"estimate:{stand_in.name}"
        self.tokenizer = stand_in.tokenizer
        self.cache = stand_in.cache
        self._stand_in = stand_in

    def count(self, prompt: Prompt, model: Model, allowance_chars: int | None) -> Count:
        count = self._stand_in.count(prompt, model, allowance_chars)
        count.exact = False
        count.margin_tokens += math.ceil(count.tokens * _UNKNOWN_MODEL_MARGIN_PERCENT / 100)
        count.margin_tokens += _UNKNOWN_MODEL_MARGIN_TOKENS
        if prompt.api.startswith("bedrock") and "toolConfig" in prompt.body:
            count.margin_tokens += _BEDROCK_TOOL_PROMPT_TOKENS
        return count

    def count_text(self, text: str, model: Model) -> int:
        return self._stand_in.count_text(text, model)


def count_as_openai(prompt: Prompt, model: Model, tokens: TextTokens) -> Count:
    """Counts a prompt in OpenAI's framing, with its texts counted by `tokens`."""
    running = RunningCount(model, framing_of(model, prompt.api), tokens)
    result = (
        _count_conversation(prompt, running)
        if prompt.shape == "conversation"
        else _count_list(prompt, running)
    )
    result.media_tokens = running.media_tokens
    text_tokens = result.tokens - running.media_tokens
    if not has_proven_bills(model, prompt.api):
        relative_margin = text_tokens * _UNPROVEN_MARGIN_PERCENT // 100
        result.margin_tokens = running.margin_tokens + relative_margin + _UNPROVEN_MARGIN_TOKENS
    elif running.margin_tokens or prompt.previous_response_id or prompt.hidden_features:
        result.margin_tokens = running.margin_tokens + text_tokens * _MARGIN_PERCENT // 100 + 1
    else:
        result.exact = True
    return result


def _count_conversation(prompt: Prompt, running: RunningCount) -> Count:
    messages = MessageCounter(prompt, running)
    sizes = messages.message_tokens()
    beside = MESSAGE_TOKENS + content_tokens(prompt.system, running) if prompt.system else 0
    definitions = definition_tokens(prompt, running)
    running.margin_tokens += _option_margin_tokens(prompt)
    total = sum(sizes) + sum(prompt.span.gap_tokens) + beside + definitions + running.framing.reply_tokens
    return Count(
        total,
        0,
        False,
        sizes,
        beside + messages.system_tokens,
        definitions,
        reasoning=messages.reasoning,
        progress=messages.progress,
    )


def _option_margin_tokens(prompt: Prompt) -> int:
    reasoning = prompt.body.get("reasoning")
    if type(reasoning) is dict and reasoning.get("mode") == "pro":
        return _PRO_MODE_TOKENS
    if prompt.media_output or prompt.body.get("context_management") or not prompt.messages:
        return _UNPROVEN_MARGIN_TOKENS
    return 0


def _count_list(prompt: Prompt, running: RunningCount) -> Count:
    """Embedding inputs and completion prompts have no framing, but an empty one costs a token."""
    suffix = content_tokens(prompt.system, running) if prompt.system else 0
    sizes = [max(1, content_tokens(item.parts, running) + suffix) for item in prompt.messages]
    if suffix:
        running.margin_tokens += _SUFFIX_MARGIN_TOKENS * len(sizes)
    return Count(sum(sizes), 0, False, sizes)
