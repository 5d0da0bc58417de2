"""OpenAI's Realtime API: its handshake, and what the events of a session show that it used."""

import math
from dataclasses import dataclass
from decimal import Decimal

from msgspec import structs

from tokenweir.apis.fields import as_list, as_object, as_text
from tokenweir.apis.media.base import (
    CountText,
    Expected,
    MediaApi,
    MediaReply,
    Used,
    as_seconds,
    read_tokens,
)
from tokenweir.apis.media.realtime_audio import MOST_UNFINISHED, Billable, SessionAudio, decoded_bytes
from tokenweir.apis.refusals import word_refusal
from tokenweir.catalog.model import Model
from tokenweir.errors import Refusal
from tokenweir.jsoncodec import compact, parse_reply
from tokenweir.prompt import Json
from tokenweir.usage import Usage

LEAST_RESPONSE = Usage(output_tokens=1, audio_seconds=Decimal("0.001"))  # if it cannot be paid, none can

_HEARD_TOKENS_PER_SECOND = 10
_SPOKEN_TOKENS_PER_SECOND = 20
_CHARS_PER_TOKEN = 4
_MOST_OUTPUT_TOKENS = 4096  # the largest cap that a session can set


class HandshakeReply(MediaReply):
    """A handshake uses nothing. Each response of its session is charged by itself."""

    def read_result(self, document: Json) -> None:
        pass

    def measure(self, expected: Expected, model: Model, is_complete: bool) -> Used:
        return Used(Usage(), Usage(), False)


class Realtime(MediaApi):
    """The handshake of a WebSocket at `/v1/realtime`."""

    name = "realtime"
    reply = HandshakeReply
    is_session = True
    has_early_output = False

    def is_json(self, body: bytes, content_type: str) -> bool:
        return False

    def read_upload(self, body: bytes, content_type: str) -> Json:
        return {"stream": True}

    def expect(self, fields: Json, model: Model, count_text: CountText) -> Expected:
        return Expected(Usage(), LEAST_RESPONSE)


@dataclass(slots=True)
class _Output:
    """What has passed of a response that has yet to end."""

    audio_bytes: int = 0
    chars: int = 0


class SessionMeter:
    """Reads the events of one session, in both directions. It keeps sizes, and no content."""

    def __init__(self) -> None:
        self.model = ""  # as the provider names it
        self._audio = SessionAudio()
        self._history = Usage()  # of the last response, which the next one reads again
        self._new_chars = self._new_messages = 0
        self._billed_seconds = Decimal(0)
        self._responses: dict[str, _Output] = {}

    @property
    def transcription_model(self) -> str:
        return self._audio.named_model

    @property
    def is_responding(self) -> bool:
        return bool(self._responses)

    @property
    def is_waiting(self) -> bool:
        """Whether a response or a transcription has yet to report its usage."""
        return self.is_responding or self._audio.is_transcribing

    def read_sent(self, event: Json) -> None:
        if (kind := as_text(event.get("type"))) == "conversation.item.create":
            item = as_object(event.get("item"))
            texts = [as_text(as_object(part).get("text")) for part in as_list(item.get("content"))]
            self._new_chars += sum(map(len, texts)) + len(as_text(item.get("output")))
            self._new_messages += any(texts)
        elif session := as_object(event.get("session")):
            self._new_chars += len(as_text(session.get("instructions")))
            self._audio.read_settings(session, is_confirmed=False)
        else:
            self._audio.read_sent(kind, event)

    def read_received(self, event: Json) -> Billable | None:
        """What the event ends, if that is billed."""
        kind, response = as_text(event.get("type")), as_object(event.get("response"))
        if kind == "response.done":
            return self._end_response(response, as_object(response.get("usage") or event.get("usage")))
        if kind == "response.created" and len(self._responses) < MOST_UNFINISHED:
            self._responses[as_text(response.get("id"))] = _Output()
        elif kind.startswith("response.") and kind.endswith(".delta"):
            self._read_delta(kind, event)
        elif session := as_object(event.get("session")):
            self.model = self.model or as_text(session.get("model"))
            self._audio.read_settings(session, is_confirmed=True)
        else:
            return self._audio.read_received(kind, event)
        return None

    def next_response(self) -> Usage:
        """The usage of a response that finds nothing in the cache, and speaks at full length."""
        usage = self._estimated(_Output())
        return Usage(
            usage.input_tokens,
            output_tokens=_MOST_OUTPUT_TOKENS,
            input_audio_tokens=usage.input_audio_tokens,
            output_audio_tokens=_MOST_OUTPUT_TOKENS,
            audio_seconds=usage.audio_seconds + _MOST_OUTPUT_TOKENS // _SPOKEN_TOKENS_PER_SECOND,
        )

    def unfinished(self) -> list[Billable]:
        """Ends all that has yet to report its usage, as an estimate. The responses come first."""
        ended = [self._end_response({"id": response_id}, {}) for response_id in list(self._responses)]
        return [billable for billable in (*ended, *self._audio.unfinished()) if billable]

    def _read_delta(self, kind: str, event: Json) -> None:
        if (output := self._responses.get(as_text(event.get("response_id")))) is None:
            return
        if kind.endswith("audio.delta"):
            output.audio_bytes += decoded_bytes(event.get("delta"))
        else:
            output.chars += len(as_text(event.get("delta")))

    def _end_response(self, response: Json, raw_usage: Json) -> Billable | None:
        estimated = self._estimated(self._responses.pop(as_text(response.get("id")), _Output()))
        tokens, seconds = read_tokens(raw_usage), self._newly_billed_seconds(raw_usage)
        has_failed = response.get("status") == "failed" and not estimated.output_tokens
        if not (tokens or seconds) and (raw_usage or has_failed):
            return None  # it ended before it used anything
        known = structs.replace(
            tokens or Usage(), audio_seconds=seconds or 0, text_messages=self._new_messages
        )
        self._history = estimated = structs.replace(
            tokens or estimated,
            audio_seconds=estimated.audio_seconds if seconds is None else seconds,
            text_messages=self._new_messages,
        )
        self._new_chars, self._new_messages, self._audio.committed_seconds = 0, 0, Decimal(0)
        return Billable(Used(known, estimated, bool(raw_usage)))

    def _newly_billed_seconds(self, raw_usage: Json) -> Decimal | None:
        """xAI bills by time, and reports the session's running total."""
        if (total_seconds := as_seconds(raw_usage.get("billable_audio_seconds"))) is None:
            return None
        seconds = max(Decimal(0), total_seconds - self._billed_seconds)
        self._billed_seconds += seconds
        return seconds

    def _estimated(self, output: _Output) -> Usage:
        """A response's usage, if the provider's cache has all of the conversation before it."""
        heard_seconds = self._audio.committed_seconds
        spoken_seconds = self._audio.seconds("output", output.audio_bytes)
        heard_tokens = math.ceil(heard_seconds * _HEARD_TOKENS_PER_SECOND)
        spoken_tokens = math.ceil(spoken_seconds * _SPOKEN_TOKENS_PER_SECOND)
        history_audio_tokens = self._history.input_audio_tokens + self._history.output_audio_tokens
        return Usage(
            uncached_input_tokens=max(1, self._new_chars // _CHARS_PER_TOKEN + heard_tokens),
            cache_read_tokens=self._history.total_tokens,
            output_tokens=math.ceil(output.chars / _CHARS_PER_TOKEN) + spoken_tokens,
            input_audio_tokens=history_audio_tokens + heard_tokens,
            cache_read_audio_tokens=history_audio_tokens,
            output_audio_tokens=spoken_tokens,
            audio_seconds=heard_seconds + spoken_seconds,
        )


def error_event(refusal: Refusal, request_id: str) -> str:
    """A refusal as the API's own `error` event."""
    error = as_object(parse_reply(word_refusal(refusal, "openai", request_id).body))["error"]
    return compact({"type": "error", "event_id": f"event_{request_id}", "error": error | {"event_id": None}})
