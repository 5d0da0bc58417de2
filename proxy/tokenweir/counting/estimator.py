"""What the Claude and Gemini estimators share: their constants, and the walk over a prompt.

The constants are data, so that `scripts/refit_estimators.py` can rewrite them.
"""

import functools
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any, Generic, TypeVar

import orjson

from tokenweir.catalog.generation import Generation, Version
from tokenweir.catalog.model import Model
from tokenweir.counting.cache import CachedCount
from tokenweir.counting.count import Count, Estimate, note_reasoning
from tokenweir.counting.media import media_tokens, unknown_tokens
from tokenweir.jsoncodec import encode
from tokenweir.prompt import (
    Json,
    Media,
    Message,
    Part,
    Progress,
    Prompt,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    Unknown,
)

ESTIMATOR_SLOWNESS = 4  # at counting new text, against tiktoken

T = TypeVar("T")  # what the family's cache holds for a text


@dataclass(frozen=True, slots=True)
class Constants:
    """An estimator's constants for one generation."""

    name: str  # of all the layers that make it up
    style: str  # picks what numbers can't express: a vocabulary, or a way of writing out tools
    terms: Mapping[str, float]


def select_constants(data: Json, generation: Generation) -> Constants:
    """Merges the layers of a `constants.json` that apply to a generation.

    The first layer is the newest generation and applies to every model, so an unknown one counts like it.
    A later layer overrides it if any selector in its `models` matches.
    """
    if generation.family != data["family"]:  # another maker's version numbers say nothing here
        generation = Generation()
    layers = [each for each in data["layers"] if any(_matches(s, generation) for s in each["models"])]
    terms: dict[str, float] = {}
    for layer in layers:
        terms |= layer.get("fitted", {}) | layer.get("allowances", {})
    style = [layer["style"] for layer in layers if "style" in layer][-1]
    return Constants(", ".join(layer["name"] for layer in layers), style, terms | data["margin"])


@functools.cache
def load_constants_file(family: str) -> Any:
    """The `constants.json` that ships in the family's folder."""
    return json.loads((files("tokenweir.counting") / family / "constants.json").read_bytes())


@functools.lru_cache(maxsize=256)
def shipped_constants(family: str, generation: Generation) -> Constants:
    """`select_constants` on the file that ships."""
    return select_constants(load_constants_file(family), generation)


def _matches(selector: Mapping[str, str], generation: Generation) -> bool:
    return (
        selector.get("line", generation.line) == generation.line
        and selector.get("date", generation.date) == generation.date
        and ("version" not in selector or generation.version == _version(selector["version"]))
        and ("before" not in selector or generation.is_before(*_version(selector["before"])))
    )


def _version(text: str) -> Version:
    major, minor = text.split(".")
    return int(major), int(minor)


class Estimator(ABC, Generic[T]):
    """Estimates one prompt. A subclass gives the tokens of each kind of part, as its provider writes it.

    The count must stay linear in the fitted terms, because the refit relies on that.
    """

    def __init__(self, prompt: Prompt, model: Model, tokens: CachedCount[T], constants: Constants) -> None:
        self.prompt = prompt
        self.model = model
        self.tokens = tokens
        self.constants = constants
        self.terms = constants.terms
        self.margin_tokens = 0.0  # beyond the percentage that every request gets
        self.media_tokens = 0
        self._reasoning: dict[int, Estimate] = {}
        self._progress: Progress | None = None
        self._message_at = 0

    @abstractmethod
    def text(self, text: str) -> int: ...

    @abstractmethod
    def definitions(self) -> float:
        """Tools and the output schema."""

    @abstractmethod
    def call(self, call: ToolCall) -> float: ...

    @abstractmethod
    def result(self, result: ToolResult) -> float: ...

    @abstractmethod
    def thinking(self, thinking: Thinking) -> float: ...

    def request(self) -> float:
        """What is added once. It is called last, so it may use what the walk has found."""
        return self.terms["request"]

    def count(self) -> Count:
        prompt = self.prompt
        tool_tokens = round(self.definitions())
        beside_tokens = round(self.terms["system"] + self.parts(prompt.system)) if prompt.system else 0
        sizes, system_tokens = self._conversation() if prompt.shape == "conversation" else (self._items(), 0)
        total = sum(sizes) + sum(prompt.span.gap_tokens) + beside_tokens + tool_tokens + round(self.request())
        relative_margin = self.terms["margin_share"] * (total - self.media_tokens)
        margin_tokens = math.ceil(max(self.terms["least_margin"], relative_margin) + self.margin_tokens)
        return Count(
            total,
            margin_tokens,
            False,
            sizes,
            system_tokens + beside_tokens,
            tool_tokens,
            self.media_tokens,
            self._reasoning,
            self._progress,
        )

    def _conversation(self) -> tuple[list[int], int]:
        text = self.text
        new_role, same_role, system = (
            round(self.terms[t]) for t in ("message", "same_role_message", "system")
        )
        sizes: list[int] = []
        system_tokens, previous_role = 0, ""
        span = self.prompt.span
        for at, message in enumerate(self.prompt.messages):
            if at == span.gap_at:
                self.margin_tokens, self.media_tokens, system_tokens = span.progress
            if at == span.checkpoint_at:
                self._progress = Progress(self.margin_tokens, self.media_tokens, system_tokens)
            role, parts = message.role, message.parts
            part = parts[0] if len(parts) == 1 else None
            # Most messages are one text. A document's text has fields beside it that count too.
            if (
                type(part) is Text
                and part.path
                and part.path[-1] != "data"
                and role != "tool"
                and not message.name
            ):
                size = text(part.text)
            else:
                self._message_at = at
                size = round(self.message(message))
            if role == "system":
                size += system
                system_tokens += size
            else:
                size += same_role if role == previous_role else new_role
                previous_role = role
            sizes.append(size)
        return sizes, system_tokens

    @property
    def is_current_turn(self) -> bool:
        """Whether the user has not spoken since the message being counted."""
        return self._message_at > self._last_turn_at

    @functools.cached_property
    def _last_turn_at(self) -> int:
        messages = self.prompt.messages
        return next((at for at in reversed(range(len(messages))) if messages[at].opens_turn), -1)

    def _items(self) -> list[int]:
        self.margin_tokens += len(self.prompt.messages)
        return [round(self.terms["message"] + self.message(item)) for item in self.prompt.messages]

    def message(self, message: Message) -> float:
        return self.parts(message.parts) + (self.text(message.name) if message.name else 0)

    def parts(self, parts: Sequence[Part]) -> float:
        total = 0.0
        for part in parts:
            if isinstance(part, Text):
                total += self.text(part.text)
            elif isinstance(part, ToolCall):
                total += self.call(part)
            elif isinstance(part, ToolResult):
                total += self.result(part)
            elif isinstance(part, Thinking):
                margin_before = self.margin_tokens
                total += (tokens := self.thinking(part))
                note_reasoning(self._reasoning, self._message_at, tokens, self.margin_tokens - margin_before)
            elif isinstance(part, Media):
                tokens = self.with_margin(*media_tokens(part, self.model))
                self.media_tokens += round(tokens)
                total += tokens
            else:
                total += self.unknown(part.raw) if isinstance(part, Unknown) else len(part.ids)
        return total

    def unknown(self, raw: Any) -> float:
        return self.with_margin(*unknown_tokens(raw, self.text))

    def with_margin(self, tokens: float, margin_tokens: float) -> float:
        """Adds to the request's margin, and returns `tokens` for the caller to add up."""
        self.margin_tokens += margin_tokens
        return tokens

    def cached(self, kind: str, structure: Any, compute: Callable[[], T]) -> T:
        """The cached `compute()`, which must depend only on `structure` and the constants."""
        return self.tokens(encode((self.constants.name, kind, structure)), compute)


def spaced_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def arguments_of(call: ToolCall) -> Json:
    """A call's arguments as an object. OpenAI's APIs give JSON text, which a gateway parses."""
    arguments = call.arguments
    if type(arguments) is str:
        try:
            arguments = orjson.loads(arguments)
            orjson.dumps(arguments)  # refuses nesting that is too deep to write out
        except (orjson.JSONDecodeError, orjson.JSONEncodeError):
            arguments = call.arguments
    if type(arguments) is dict:
        return arguments
    return {"input": arguments} if arguments else {}
