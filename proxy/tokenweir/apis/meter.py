"""Watches a reply with a successful status go by, and learns what it used."""

import functools
from collections import deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

from tokenweir.apis.aws_frames import AwsFrames
from tokenweir.apis.called_tools import called_tools
from tokenweir.apis.reply import Reply
from tokenweir.apis.streams import EventStream, JsonObjects, Splitter
from tokenweir.errors import Code, Refusal
from tokenweir.jsoncodec import parse_reply, parse_truncated
from tokenweir.prompt import Json
from tokenweir.usage import Usage

_UNCOUNTED_CHARS = 4096  # text is counted and forgotten in batches of this size
_SAMPLE_CHARS = 32_768  # more than this at once would stall the event loop, so it is extrapolated
_UNREAD_BYTES = 16 * 1024  # events are read in batches, which costs less than one by one
_INLINE_VALUES = 150_000  # about 30 ms of parsing; embeddings and log probabilities can be millions
_INLINE_BYTES = 32 * 1024 * 1024
_TRUNCATED_BYTES = 1024 * 1024  # more text than any model writes at once
_UNREADABLE_BYTES_PER_TOKEN = 4
_MAX_CALLED_TOOLS = 256


class Reading(NamedTuple):
    """What a side process read in a deferred document."""

    reply: Reply
    output_text: str


class ReplyMeter:
    """Reads one reply, whole or chunk by chunk, for its usage, its output and any error."""

    def __init__(
        self,
        reply: Reply,
        count_text: Callable[[str], int],
        max_event_bytes: int,
        withhold_usage: bool = False,
    ) -> None:
        self.reply = reply
        self.has_output = False  # text, that is
        self.called_tools: set[str] = set()
        self.buffered_bytes = 0  # of an event that has yet to end
        # A document that is too slow to parse here, and all after it. The caller has each read elsewhere.
        self.deferred: deque[bytes] = deque()
        self._count_text = count_text
        self._max_event_bytes = max_event_bytes
        self._withhold_usage = withhold_usage
        self._passes_whole_events = withhold_usage
        self._splitter: Splitter | None = None
        self._counted_tokens = 0
        self._uncounted_text = ""
        self._whole_bytes = 0
        self._unread = bytearray()
        self._most_unread_bytes = min(_UNREAD_BYTES, max_event_bytes)

    @property
    def is_opening(self) -> bool:
        """Whether a stream has yet to show any output, error or final usage."""
        reply = self.reply
        return not (
            self.has_output or reply.has_other_output or reply.error or reply.usage_is_final or self.deferred
        )

    @property
    def failed_before_output(self) -> bool:
        """Whether the reply is an error and nothing more, which providers do not bill."""
        reply = self.reply
        return bool(reply.error) and not (self.has_output or reply.has_other_output or reply.usage_is_final)

    @property
    def final_usage(self) -> Usage | None:
        """The usage that the provider reported as its last word, unless it leaves out output that we saw."""
        usage = self.reply.usage
        if usage and usage.stated_nano_usd is not None:  # a host that fails midway still states its bill
            return usage if self.reply.usage_is_final or self.reply.error else None
        is_whole = usage and self.reply.usage_is_final and (usage.output_tokens or not self.has_output)
        return usage if is_whole else None

    @property
    def damage(self) -> Refusal | None:
        """Why the stream must end here. All that came before the damage has been passed on."""
        if self._splitter is None or not self._splitter.damage:
            return None
        return Refusal(Code.UPSTREAM_UNREACHABLE, f"The upstream's stream {self._splitter.damage}. Retry.")

    def begin(self, headers: Mapping[str, str], is_stream: bool) -> None:
        self.reply.read_headers(headers)
        if is_stream and self.reply.streams_aws_frames and "text/" not in headers.get("Content-Type", ""):
            # Each frame is checked before it goes on, so none is left for a later batch.
            self._splitter, self._passes_whole_events = AwsFrames(self._max_event_bytes), True
            self._most_unread_bytes = 0

    def read_whole(self, body: bytes) -> None:
        """Read a reply that is not relayed as a stream, whatever form it turns out to have."""
        self._whole_bytes = len(body)
        if _is_slow_to_parse(body) and _is_one_object(body):
            self.deferred.append(body)
        elif document := parse_reply(body):
            self.reply.read(document)
            if b'"name"' in body:
                self._note_called_tools(document)
            if not (self.reply.usage and self.reply.usage.output_tokens):
                self._add_output(self.reply.output_text(document))
        else:
            self.feed(body)
            self.end()

    def read_truncated(self, body: bytes) -> None:
        """Read what arrived of a plain reply that broke off. Its usage may be cut too, so it is not final."""
        document = parse_truncated(body[:_TRUNCATED_BYTES])
        self.reply.read(document)
        self._add_output(self.reply.output_text(document))
        self.reply.usage_is_final = False
        if self.reply.usage and not self.reply.usage.output_tokens:  # the input comes first, in several parts
            self.reply.usage = None

    def next_reading(self) -> Callable[[], Reading]:
        """The work of reading the first document that was deferred. It can be pickled."""
        return functools.partial(_read_document, self.reply, self.deferred.popleft())

    def take(self, reading: Reading) -> None:
        self.reply = reading.reply
        self._add_output(reading.output_text)

    def feed(self, chunk: bytes) -> bytes:
        """Take a stream's next chunk. Returns the bytes that the client may have now."""
        if self._splitter is None:
            if not (start := chunk.lstrip()):
                return chunk
            # Content types are often wrong, so the first byte decides.
            self._splitter = (JsonObjects if start[:1] in b"[{" else EventStream)(self._max_event_bytes)
            return chunk[: -len(start)] + self.feed(start)
        is_small = len(self._unread) + len(chunk) < self._most_unread_bytes
        can_wait = self.has_output and is_small and not self.buffered_bytes
        if can_wait and (not self._withhold_usage or _is_one_delta(chunk)):
            self._unread += chunk
            return chunk
        self.catch_up()
        passed = self._read_events(chunk)
        return b"".join(passed) if self._passes_whole_events else chunk

    def catch_up(self) -> None:
        """Read all that has been fed, so that `reply` is up to date."""
        if self._unread:
            unread, self._unread = bytes(self._unread), bytearray()
            self._read_events(unread)

    def end(self) -> bytes:
        """The stream ended in good order. Returns the bytes that the client is still owed."""
        self.catch_up()
        rest = self._splitter.take_rest() if self._splitter else b""
        self.buffered_bytes = 0
        passes = self._splitter is not None and self._read(self._splitter.payload(rest))
        return rest if self._withhold_usage and passes else b""

    def visible_output_tokens(self) -> int:
        if not (self.has_output or self.reply.usage or self.reply.error):  # an unknown shape is not free
            return self._whole_bytes // _UNREADABLE_BYTES_PER_TOKEN
        text = self._uncounted_text
        sample = text[:_SAMPLE_CHARS]
        return self._counted_tokens + (self._count_text(sample) * len(text) // len(sample) if text else 0)

    def _read_events(self, chunk: bytes) -> list[bytes]:
        if (splitter := self._splitter) is None:
            return []
        events = splitter.split(chunk)
        self.buffered_bytes = splitter.pending_bytes
        return [event for event in events if self._read(splitter.payload(event))]

    def _read(self, payload: bytes) -> bool:
        """Read one event, and say whether it goes on to the client."""
        if self.deferred or (len(payload) > _INLINE_VALUES and _is_slow_to_parse(payload)):
            self.deferred.append(payload)
            return True
        if b"{" not in payload or not (document := parse_reply(payload)):
            return True
        self.reply.read(document)
        if b'"name"' in payload:
            self._note_called_tools(document)
        if text := self.reply.output_text(document):
            self._add_output(text)
            return True
        return not (self._withhold_usage and self.reply.is_usage_only(document))

    def _note_called_tools(self, document: Json) -> None:
        if len(self.called_tools) < _MAX_CALLED_TOOLS:
            self.called_tools |= called_tools(document)

    def _add_output(self, text: str) -> None:
        self.has_output = self.has_output or bool(text)
        self._uncounted_text += text
        if len(self._uncounted_text) > _UNCOUNTED_CHARS:
            self._counted_tokens = self.visible_output_tokens()
            self._uncounted_text = ""


def _is_one_delta(chunk: bytes) -> bool:
    """Nearly every chunk of a live chat stream is one such line, and it is not the event to withhold."""
    return chunk.find(b"\n") == len(chunk) - 2 and chunk.endswith(b"\n\n") and b'"delta"' in chunk


def _is_one_object(body: bytes) -> bool:
    return body[:1024].lstrip().startswith(b"{") and b"}\n{" not in body


def _is_slow_to_parse(payload: bytes) -> bool:
    return len(payload) > _INLINE_BYTES or payload.count(b",") > _INLINE_VALUES


def _read_document(reply: Reply, payload: bytes) -> Reading:
    document = parse_reply(payload) or {}
    reply.read(document)
    return Reading(reply, reply.output_text(document))
