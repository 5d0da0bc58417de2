"""A prompt as a list of hashed pieces, in the order in which providers cache them: tools, system, messages.

The hashes are Python's own, whose key is random. An outline holds no text but the names of tools.
"""

import itertools
from array import array
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tokenweir.apis.cache_marks import Block, has_cache_marks, without_mark
from tokenweir.catalog.model import Model
from tokenweir.conversations.system_text import SystemText, SystemTexts
from tokenweir.counting.count import Count, Estimate
from tokenweir.jsoncodec import encode
from tokenweir.prompt import (
    Media,
    Message,
    Part,
    Prompt,
    Text,
    Thinking,
    TokenIds,
    ToolCall,
    ToolResult,
)

# Claude Code puts this first in its system text, with a value for each request. Anthropic takes it out.
_BILLING_HEADER = "x-anthropic-billing-header:"
_MEDIA_CHARS = 5_000  # a usual image's weight, where a message's tokens are shared among its parts
_NO_SIZE = Estimate(0)
TOOL_NAME_CHARS = 128


class Reasoning(NamedTuple):
    """The count of the reasoning that one message sends back."""

    piece: int
    estimate: Estimate
    replies_before: int  # pieces since the last one that the model did not write


@dataclass(slots=True, eq=False)
class Outline:
    """The pieces of one prompt. A piece is a tool, or one block of the system text or of a message."""

    hash_key: int  # outlines compare only if their processes hash with the same key
    pieces: "array[int]"
    ends: "array[int]"  # the counted tokens up to the end of each piece
    tool_names: tuple[str, ...]
    opening: int  # how many pieces are tools and system text
    first_message: int  # the piece at which `messages` begins
    later_parts: Sequence[int]  # the pieces that are not the first of their message
    last_reply: int | None  # the last piece that the model wrote
    system: SystemText | None
    options: int  # a hash of the tool choice and the output schema, which providers cache too
    reasoning: Sequence[Reasoning]
    is_marked: bool
    cache_lifetime: str | None  # as the request asks for it
    has_server_tools: bool

    def tokens_before(self, piece: int) -> int:
        return self.ends[piece - 1] if piece else 0

    def block_of(self, piece: int) -> Block:
        """Where a piece stands in the request."""
        if piece < len(self.tool_names):
            return Block("tools", piece)
        if piece < self.first_message:
            return Block("system", piece - len(self.tool_names))
        later = bisect_right(self.later_parts, piece)
        part = 0
        while part < later and self.later_parts[later - part - 1] == piece - part:
            part += 1
        return Block("messages", piece - self.first_message - later, part)


class Outliner:
    """Makes outlines. Threads may share it."""

    def __init__(self) -> None:
        self._system_texts = SystemTexts()

    def outline(self, prompt: Prompt, count: Count, model: Model) -> Outline | None:
        """None unless the request is a conversation, and shows all of it."""
        is_partial = prompt.hidden_input or prompt.previous_response_id or prompt.compacted_messages
        if prompt.shape != "conversation" or is_partial or not prompt.messages:
            return None
        walk = _Walk(ignores_billing_header=model.generation.family == "claude")
        if prompt.tools:
            walk.add_tools(prompt, count.tool_tokens)
        if prompt.system:
            walk.add_system(prompt.system, count.tokens - count.tool_tokens - sum(count.message_tokens))
        first_message = len(walk.pieces)
        walk.add_messages(prompt.messages, count)
        choice, schema = prompt.tool_choice, prompt.output_schema
        return Outline(
            hash(__name__),
            array("q", walk.pieces),
            array("q", itertools.accumulate(walk.sizes)),
            tuple([tool.name[:TOOL_NAME_CHARS] for tool in prompt.tools]),
            walk.opening,
            first_message,
            array("q", walk.later_parts) if walk.later_parts else (),
            walk.last_reply,
            self._system_texts.of(walk.system_texts) if walk.system_texts else None,
            hash((choice.mode, choice.name or "", encode(schema.raw) if schema else b"")),
            walk.reasoning,
            model.generation.family == "claude" and has_cache_marks(prompt),
            prompt.cache_write,
            any(tool.runs_on_server for tool in prompt.tools),
        )


class _Walk:
    """Collects the hash and size of each piece, in order."""

    def __init__(self, ignores_billing_header: bool) -> None:
        self.pieces: list[int] = []
        self.sizes: list[int] = []
        self.opening = 0
        self.later_parts: list[int] = []
        self.last_reply: int | None = None
        self.system_texts: list[str] = []
        self.reasoning: list[Reasoning] = []
        self._ignores_billing_header = ignores_billing_header

    def add_tools(self, prompt: Prompt, tokens: int) -> None:
        definitions = [encode(without_mark(tool.raw)) for tool in prompt.tools]
        self.pieces += map(hash, definitions)
        self.sizes += _shares(tokens, list(map(len, definitions)))
        self.opening = len(self.pieces)

    def add_system(self, parts: Sequence[Part], tokens: int) -> None:
        if self._ignores_billing_header and type(first := parts[0]) is Text:
            parts = [Text(""), *parts[1:]] if first.text.startswith(_BILLING_HEADER) else parts
        self._add_parts("system", parts, None, tokens)
        self.system_texts += [part.text for part in parts if type(part) is Text]
        self.opening = len(self.pieces)

    def add_messages(self, messages: Sequence[Message], count: Count) -> None:
        pieces, sizes = self.pieces, self.sizes
        first_reply = len(pieces)
        for at, (message, tokens) in enumerate(zip(messages, count.message_tokens, strict=True)):
            role, parts, start = message.role, message.parts, len(pieces)
            if len(parts) == 1:
                part = parts[0]
                pieces.append(hash((role, part.text if type(part) is Text else _key(part, message.raw))))
                sizes.append(tokens)
            else:
                self._add_parts(role, parts or [Text("")], message.raw, tokens)
                self.later_parts += range(start + 1, len(pieces))
            if role == "assistant":
                self.last_reply = len(pieces) - 1
                # OpenRouter's encrypted reasoning has no size of its own until its reply has reported one.
                if at in count.reasoning or "reasoning_details" in message.raw:
                    estimate = count.reasoning.get(at, _NO_SIZE)
                    self.reasoning.append(Reasoning(start, estimate, start - first_reply))
                continue
            first_reply = len(pieces)
            if role == "system" and start == self.opening:
                self.system_texts += [part.text for part in parts if type(part) is Text]
                self.opening = len(pieces)

    def _add_parts(self, role: str, parts: Sequence[Part], message: Any, tokens: int) -> None:
        keys = [_key(part, message) for part in parts]
        self.pieces += [hash((role, key)) for key in keys]
        self.sizes += _shares(tokens, list(map(_chars, parts, keys)))


def _key(part: Part, message: Any) -> Any:
    """All that tells a part from any other, as a value that can be hashed."""
    if isinstance(part, Text):
        return part.text
    if isinstance(part, ToolResult):
        return part.call_id or "", *[_key(inner, message) for inner in part.parts]
    if isinstance(part, ToolCall):
        arguments = part.arguments
        return part.id or "", part.name, arguments if type(arguments) is str else encode(arguments)
    if isinstance(part, Thinking):
        return part.text, part.signature
    if isinstance(part, Media):
        return (part.base64 or _address(part, message), part.detail or "")
    return tuple(part.ids) if isinstance(part, TokenIds) else encode(without_mark(part.raw))


def _address(media: Media, message: Any) -> bytes:
    """The block that names a URL or a stored file; or its whole message, if the way to it is not known."""
    block = message
    for step in media.path or ():
        block = block[step]
    return encode(without_mark(block))


def _chars(part: Part, key: Any) -> int:
    if isinstance(part, Media):
        return _MEDIA_CHARS
    if isinstance(part, ToolResult):
        return sum(map(_chars, part.parts, key[1:])) + 1
    return len(key[-1] if isinstance(part, ToolCall | Thinking) else key) + 1


def _shares(tokens: int, weights: Sequence[int]) -> list[int]:
    """`tokens`, divided by weight with none lost to rounding."""
    total, tokens = sum(weights), max(0, tokens)
    ends = [tokens * end // total for end in itertools.accumulate(weights)]
    return [end - start for start, end in itertools.pairwise([0, *ends])]
