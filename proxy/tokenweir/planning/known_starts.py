"""Spares a resent conversation from being read and counted again, up to where an earlier request got.

The body is still parsed and checked in full. If its first messages and all its other members are, byte for
byte, those of an earlier request, then those messages are left out of the `Prompt`, and counting and
outlining go on from a checkpoint. Anything but a plain fit, such as a trim, reads the whole prompt after all.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import orjson
from msgspec import Struct, structs

from tokenweir.apis.wire import WireApi
from tokenweir.catalog import Model
from tokenweir.conversations.outline import Outline
from tokenweir.counting.count import Count
from tokenweir.prompt import Json, Message, Prompt, Span

_LEAST_BYTES = 4096  # below this, reading everything is as quick
_RECENT_MESSAGES = 16  # a checkpoint further back is not looked for
_OPENING_MESSAGES = 8  # in which the user must first speak
_BLOCK_BYTES = 4096
_GENERATION_BYTES = 6 * 1024 * 1024
_START_BYTES = 600
_MESSAGE_BYTES = 40
# These act on the whole request from wherever they stand, so a message with one is always read.
_FAR_REACHING = (b'"cache_control":', b'"cachePoint":', b'"citations":{')


class KnownStart(Struct, frozen=True):
    """What was found in a request's first messages. It holds no text."""

    model: Model
    span: Span  # its gap runs from after the user's first message to the checkpoint
    outline: Outline
    is_turn_over: bool  # the user spoke after the checkpoint, which changes how earlier reasoning is billed


class Shortcut(Struct, frozen=True):
    """How one request uses the known starts."""

    known: KnownStart | None  # that it resumes from
    known_key: int
    next_key: int | None  # under which its own checkpoint is to be kept


class KnownStarts:
    """The checkpoints of recent requests, in two generations of bounded size. Threads may share them."""

    def __init__(self) -> None:
        self._young: dict[int, KnownStart] = {}
        self._old: dict[int, KnownStart] = {}
        self._young_bytes = 0

    @staticmethod
    def could_know(raw: bytes, messages: object) -> bool:
        return len(raw) >= _LEAST_BYTES and type(messages) is list and len(messages) > 2

    def read(
        self, api: WireApi, body: Json, encoded: bytes | None, scope: object
    ) -> tuple[Prompt, Shortcut | None]:
        """The body as a prompt, with a gap if its start is known within `scope`. `encoded` is orjson's."""
        if encoded is None:
            return api.read(body), None
        starts = _Starts(body, api.conversation_field, encoded, scope)
        prompt, known, known_key, gap_end = self._read_with_gap(api, body, starts)
        skipped = len(known.span.gap_tokens) if known else 0
        checkpoint_at = _checkpoint_in(prompt, starts, gap_end)
        prompt.span = (
            structs.replace(known.span, checkpoint_at=checkpoint_at) if known else Span(checkpoint_at)
        )
        next_key = starts.key(checkpoint_at + skipped) if checkpoint_at > 0 else None
        return prompt, Shortcut(known, known_key, next_key)

    def remember(
        self, shortcut: Shortcut, prompt: Prompt, model: Model, count: Count, outline: Outline
    ) -> None:
        """Keeps the checkpoint of a prompt that was counted as it is, in place of the one before."""
        if shortcut.next_key is None or count.progress is None or outline.checkpoint is None:
            return
        span, opening = prompt.span, _opening_of(prompt.messages)
        gap_tokens = count.message_tokens[opening : span.checkpoint_at + len(span.gap_tokens)]
        is_turn_over = _has_user_turn(prompt.messages[span.checkpoint_at :])
        gap = Span(-1, opening, gap_tokens, count.progress, outline.checkpoint.media_kinds)
        start = KnownStart(model, gap, outline, is_turn_over)
        if replaced := self._young.pop(shortcut.known_key, None):
            self._young_bytes -= _size_bytes(replaced)
        if self._young_bytes > _GENERATION_BYTES:
            self._old, self._young, self._young_bytes = self._young, {}, 0
        self._young[shortcut.next_key] = start
        self._young_bytes += _size_bytes(start)

    def _read_with_gap(
        self, api: WireApi, body: Json, starts: "_Starts"
    ) -> tuple[Prompt, KnownStart | None, int, int]:
        """The prompt, the start that it leaves out with its key, and the position where that ends."""
        items = starts.items
        for end in starts.likely_ends():
            key = starts.key(end)
            if known := self._young.get(key) or self._old.get(key):
                prompt = api.read(body | {api.conversation_field: items[: known.span.gap_at] + items[end:]})
                if not _can_resume(prompt, known):
                    break
                prompt.body = body
                return prompt, known, key, end
        return api.read(body), None, 0, 0


class _Starts:
    """Keys for a body with only its first messages, from one pass over its bytes."""

    def __init__(self, body: Json, field: str, encoded: bytes, scope: object) -> None:
        self.items: list[Any] = body[field]
        names = list(body)
        later = {name: body[name] for name in names[names.index(field) + 1 :]}
        # Where the list's closing bracket is. A comma after it takes the place of `later`'s opening brace.
        self._end = len(encoded) - (len(orjson.dumps(later)) if later else 1) - 1
        self._encoded = encoded
        self._offsets = [self._end + 1]  # of the messages, from the last backwards
        self._chain = [hash((scope, self._encoded[self._end :]))]
        for at in range(0, self._end - _BLOCK_BYTES, _BLOCK_BYTES):
            self._chain.append(hash((self._chain[-1], self._encoded[at : at + _BLOCK_BYTES])))

    def likely_ends(self) -> Iterator[int]:
        """The recent positions at which the model may begin to speak, the latest first."""
        items = self.items
        for at in range(len(items) - 1, max(0, len(items) - 1 - _RECENT_MESSAGES), -1):
            if type(item := items[at]) is dict and item.get("role") not in ("user", "tool"):
                yield at

    def key(self, end: int) -> int:
        offset = self.offset(end)
        blocks = min(offset // _BLOCK_BYTES, len(self._chain) - 1)
        return hash((self._chain[blocks], self._encoded[blocks * _BLOCK_BYTES : offset]))

    def offset(self, at: int) -> int:
        """Where the message at a recent position begins."""
        offsets, items = self._offsets, self.items
        while len(offsets) <= len(items) - at:
            offsets.append(offsets[-1] - 1 - len(orjson.dumps(items[-len(offsets)])))
        return offsets[len(items) - at]

    def are_plain(self, start: int, end: int) -> bool:
        """Whether the messages between two positions act on nothing but their own count."""
        if len(self.items) - start <= _RECENT_MESSAGES:
            text = self._encoded[self.offset(start) : self.offset(end)]
        else:
            text = orjson.dumps(self.items[start:end])
        return not any(word in text for word in _FAR_REACHING)


def _can_resume(prompt: Prompt, known: KnownStart) -> bool:
    later, checkpoint = prompt.messages[known.span.gap_at :], known.outline.checkpoint
    if later[0].role != "assistant" or _needs_all_messages(prompt) or checkpoint is None:
        return False
    return not checkpoint.has_thinking or _has_user_turn(later) == known.is_turn_over


def _checkpoint_in(prompt: Prompt, starts: _Starts, gap_end: int) -> int:
    """The last position in `prompt.messages` at which a reply begins and a checkpoint can stand, or -1."""
    messages, opening = prompt.messages, _opening_of(prompt.messages)
    if not opening or _needs_all_messages(prompt):
        return -1
    skipped = len(starts.items) - len(messages)
    for at in range(len(messages) - 1, max(opening - 1, len(messages) - 1 - _RECENT_MESSAGES), -1):
        begins_reply = messages[at].role == "assistant" and messages[at - 1].role in ("user", "tool")
        if begins_reply and starts.are_plain(gap_end or opening, at + skipped):
            return at
    return -1


def _needs_all_messages(prompt: Prompt) -> bool:
    is_partial = prompt.hidden_input or prompt.previous_response_id or prompt.has_stored_reasoning
    return bool(is_partial or prompt.compacted_messages or prompt.shape != "conversation")


def _opening_of(messages: Sequence[Message]) -> int:
    """How many messages there are up to the user's first, if only system messages come before it; else 0."""
    for at, message in enumerate(messages[:_OPENING_MESSAGES]):
        if message.role != "system":
            return at + 1 if message.opens_turn else 0
    return 0


def _has_user_turn(messages: Sequence[Message]) -> bool:
    return any(message.opens_turn for message in messages)


def _size_bytes(start: KnownStart) -> int:
    return _START_BYTES + _MESSAGE_BYTES * len(start.span.gap_tokens) + start.outline.size_bytes
