"""Makes the outline of a counted prompt."""

import itertools
from array import array
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from tokenweir.apis.cache_marks import has_cache_marks, without_mark
from tokenweir.catalog.model import Model
from tokenweir.conversations.outline import Checkpoint, Outline, Reasoning, ToolUse
from tokenweir.conversations.system_text import SystemText, SystemTexts
from tokenweir.counting.count import Count, Estimate
from tokenweir.jsoncodec import encode
from tokenweir.prompt import (
    Media,
    MediaKind,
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
_TOOL_NAME_CHARS = 128
_NO_SIZE = Estimate(0)
_NO_TOOL_USE = ToolUse()


class Outliner:
    """Makes outlines. Threads may share it."""

    def __init__(self) -> None:
        self._system_texts = SystemTexts()

    def outline(
        self, prompt: Prompt, count: Count, model: Model, earlier: Outline | None = None
    ) -> Outline | None:
        """None unless the request is a conversation, and shows all of it.

        If the prompt has a gap, `earlier` is the outline whose checkpoint lies at the gap's end.
        """
        is_partial = prompt.hidden_input or prompt.previous_response_id or prompt.compacted_messages
        if prompt.shape != "conversation" or is_partial or not prompt.messages:
            return None
        walk, is_claude = _Walk(), model.generation.family == "claude"
        if earlier:
            walk.resume(earlier)
        else:
            walk.begin(prompt, count, ignores_billing_header=is_claude)
        walk.add_messages(prompt, count, prompt.span.gap_at if earlier else 0)
        system = (
            earlier.system
            if earlier
            else self._system_texts.of(walk.system_texts)
            if walk.system_texts
            else None
        )
        return walk.outline(prompt, system, is_marked=is_claude and has_cache_marks(prompt))


class _Walk:
    """Collects the hash and size of each piece, in order."""

    def __init__(self) -> None:
        self.system_texts: list[str] = []
        self._pieces, self._chain, self._ends = array("q"), array("q"), array("q")
        self._tool_names: tuple[str, ...] = ()
        self._opening = self._first_message = 0
        self._later_parts = array("q")
        self._last_reply: int | None = None
        self._reasoning: list[Reasoning] = []
        self._tool_use = _NO_TOOL_USE
        self._has_thinking = False
        self._media_kinds: frozenset[MediaKind] = frozenset()
        self._may_resume = True
        self._checkpoint: Checkpoint | None = None

    def begin(self, prompt: Prompt, count: Count, ignores_billing_header: bool) -> None:
        if tools := prompt.tools:
            definitions = [encode(without_mark(tool.raw)) for tool in tools]
            for definition, tokens in zip(
                definitions, _shares(count.tool_tokens, list(map(len, definitions))), strict=True
            ):
                self._add(hash(definition), tokens)
            self._tool_names = tuple([tool.name[:_TOOL_NAME_CHARS] for tool in tools])
            # The provider's own tools and deferred ones cost little or nothing until they are used.
            exempt = (tool.name for tool in tools if tool.builtin_type or tool.raw.get("defer_loading"))
            self._tool_use = ToolUse(frozenset(name[:_TOOL_NAME_CHARS] for name in exempt))
        if parts := prompt.system:
            if (
                ignores_billing_header
                and type(first := parts[0]) is Text
                and first.text.startswith(_BILLING_HEADER)
            ):
                parts = [Text(""), *parts[1:]]
            sizes = zip(prompt.messages, count.message_tokens, strict=True)
            within_tokens = sum([tokens for message, tokens in sizes if message.role == "system"])
            self._add_parts("system", parts, None, count.system_tokens - within_tokens)
            self.system_texts += [part.text for part in parts if type(part) is Text]
        self._opening = self._first_message = len(self._pieces)

    def resume(self, earlier: Outline) -> None:
        checkpoint = earlier.checkpoint
        assert checkpoint is not None
        end, self._tool_use = checkpoint.pieces, checkpoint.tool_use
        self._has_thinking, self._media_kinds = checkpoint.has_thinking, checkpoint.media_kinds
        self._pieces, self._chain, self._ends = earlier.pieces[:end], earlier.chain[:end], earlier.ends[:end]
        self._tool_names, self._opening, self._first_message = (
            earlier.tool_names,
            earlier.opening,
            earlier.first_message,
        )
        self._later_parts.extend(earlier.later_parts[: bisect_left(earlier.later_parts, end)])
        self._reasoning = [each for each in earlier.reasoning if each.piece < end]

    def add_messages(self, prompt: Prompt, count: Count, first: int) -> None:
        pieces, messages, checkpoint_at = self._pieces, prompt.messages, prompt.span.checkpoint_at
        first_reply, skipped = len(pieces), len(prompt.span.gap_tokens)
        for at in range(first, len(messages)):
            message, start = messages[at], len(pieces)
            if at == checkpoint_at and self._may_resume:
                self._checkpoint = Checkpoint(start, self._tool_use, self._has_thinking, self._media_kinds)
            self._add_message(message, count.message_tokens[at + skipped])
            if message.role == "assistant":
                self._last_reply = len(pieces) - 1
                # OpenRouter's encrypted reasoning has no size of its own until its reply has reported one.
                if at in count.reasoning or "reasoning_details" in message.raw:
                    self._reasoning.append(
                        Reasoning(start, count.reasoning.get(at, _NO_SIZE), start - first_reply)
                    )
                continue
            first_reply = len(pieces)
            if message.role != "system":
                if self._tool_use.repeats and message.opens_turn:  # who asks for the same again makes no loop
                    self._tool_use = ToolUse(self._tool_use.called)
            elif start == self._opening:
                self.system_texts += [part.text for part in message.parts if type(part) is Text]
                self._opening = len(pieces)
            elif self._opening == self._first_message:
                self._may_resume = False  # a first system message changes how tools are counted

    def outline(self, prompt: Prompt, system: SystemText | None, is_marked: bool) -> Outline:
        choice, schema = prompt.tool_choice, prompt.output_schema
        return Outline(
            self._pieces,
            self._chain,
            self._ends,
            self._tool_names,
            self._opening,
            self._first_message,
            self._later_parts or (),
            self._last_reply,
            system,
            hash((choice.mode, choice.name or "", encode(schema.raw) if schema else b"")),
            self._reasoning or (),
            self._tool_use,
            is_marked,
            prompt.cache_write,
            any(tool.runs_on_server for tool in prompt.tools),
            self._checkpoint,
        )

    def _add(self, piece: int, tokens: int) -> None:
        self._chain.append(hash((self._chain[-1], piece)) if self._pieces else piece)
        self._ends.append(self._ends[-1] + tokens if self._pieces else tokens)
        self._pieces.append(piece)

    def _add_message(self, message: Message, tokens: int) -> None:
        if len(parts := message.parts) == 1:
            part = parts[0]
            self._add(
                hash((message.role, part.text if type(part) is Text else self._key(part, message.raw))),
                tokens,
            )
        else:
            start = len(self._pieces)
            self._add_parts(message.role, parts or [Text("")], message.raw, tokens)
            self._later_parts.extend(range(start + 1, len(self._pieces)))

    def _add_parts(self, role: str, parts: Sequence[Part], message: Any, tokens: int) -> None:
        keys = [self._key(part, message) for part in parts]
        for key, share in zip(keys, _shares(tokens, list(map(_chars, parts, keys))), strict=True):
            self._add(hash((role, key)), share)

    def _key(self, part: Part, message: Any) -> Any:
        """All that tells a part from any other, as a value that can be hashed."""
        if isinstance(part, Text):
            return part.text
        if isinstance(part, ToolResult):
            return part.call_id or "", *[self._key(inner, message) for inner in part.parts]
        if isinstance(part, ToolCall):
            arguments = part.arguments if type(part.arguments) is str else encode(part.arguments)
            self._note_call(part.name[:_TOOL_NAME_CHARS], hash((part.name, arguments)))
            return part.id or "", part.name, arguments
        if isinstance(part, Thinking):
            self._has_thinking = True
            return part.text, part.signature
        if isinstance(part, Media):
            self._media_kinds |= {part.kind}
            return part.base64 or _address(part, message), part.detail or ""
        return tuple(part.ids) if isinstance(part, TokenIds) else encode(without_mark(part.raw))

    def _note_call(self, name: str, call: int) -> None:
        before, called = self._tool_use, self._tool_use.called
        if name not in called and name in self._tool_names:
            called |= {name}
        self._tool_use = ToolUse(called, name, call, before.repeats + 1 if call == before.last_call else 1)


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
