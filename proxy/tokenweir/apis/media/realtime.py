"""OpenAI's Realtime API: its handshake, and what the events of a session show that it used."""

import math
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import NamedTuple

from tokenweir.apis.fields import as_count, as_list, as_object, as_text, count_in
from tokenweir.apis.media.base import (
    CountText,
    Expected,
    MediaApi,
    MediaReply,
    Used,
    as_seconds,
    read_tokens,
    with_units,
)
from tokenweir.apis.media.transcription import transcribed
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
_PCM_BYTES_PER_SECOND = 48_000
_G711_BYTES_PER_SECOND = 8_000
_G711_FORMATS = ("g711_ulaw", "g711_alaw", "audio/pcmu", "audio/pcma")
_MOST_TRACKED = 1000  # responses or transcriptions that have yet to end
_TRANSCRIPTION = "conversation.item.input_audio_transcription"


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


class Billable(NamedTuple):
    """A response, or the transcription of something that the user said."""

    used: Used
    transcription_model: str | None = None  # None for a response


@dataclass(slots=True)
class _Output:
    """What has passed of a response that has yet to end."""

    audio_bytes: int = 0
    chars: int = 0


class SessionMeter:
    """Reads the events of one session, in both directions. It keeps sizes, and no content."""

    def __init__(self) -> None:
        self.model = ""  # as the provider names it
        self.transcription_model = ""
        self._output_cap_tokens = _MOST_OUTPUT_TOKENS
        self._bytes_per_second = {"input": _PCM_BYTES_PER_SECOND, "output": _PCM_BYTES_PER_SECOND}
        self._history = Usage()  # of the last response, which the next one reads again
        self._new_chars = self._new_messages = 0
        self._new_seconds = self._billed_seconds = Decimal(0)
        self._buffered_bytes = 0
        self._speech_start_ms = self._speech_end_ms = 0
        self._responses: dict[str, _Output] = {}
        self._transcriptions: dict[str, Decimal] = {}  # the seconds of each

    @property
    def is_responding(self) -> bool:
        return bool(self._responses)

    @property
    def is_waiting(self) -> bool:
        """Whether a response or a transcription has yet to report its usage."""
        return bool(self._responses or self._transcriptions)

    def read_sent(self, event: Json) -> None:
        match event.get("type"):
            case "input_audio_buffer.append":
                self._buffered_bytes += _decoded_bytes(event.get("audio"))
            case "input_audio_buffer.clear":
                self._buffered_bytes = 0
            case "conversation.item.create":
                self._read_item(as_object(event.get("item")))
            case "session.update" | "transcription_session.update":
                session = as_object(event.get("session"))
                self._new_chars += len(as_text(session.get("instructions")))
                self._read_settings(session)

    def read_received(self, event: Json) -> Billable | None:
        """What the event ends, if that is billed."""
        kind, response = as_text(event.get("type")), as_object(event.get("response"))
        if kind == "response.done":
            return self._end_response(
                as_text(response.get("id")), response.get("usage") or event.get("usage")
            )
        if kind in (f"{_TRANSCRIPTION}.completed", f"{_TRANSCRIPTION}.failed"):
            return self._end_transcription(event, has_failed=kind.endswith(".failed"))
        if kind == "response.created" and len(self._responses) < _MOST_TRACKED:
            self._responses[as_text(response.get("id"))] = _Output()
        elif kind.startswith("response.") and kind.endswith(".delta"):
            self._read_delta(kind, event)
        elif kind.startswith("input_audio_buffer."):
            self._read_buffer(kind, event)
        elif session := as_object(event.get("session")):
            self.model = self.model or as_text(session.get("model"))
            self._read_settings(session)
        return None

    def next_response(self) -> Usage:
        """The usage of a response that finds nothing in the cache, and speaks for as long as it may."""
        usage, tokens = self._estimated(_Output()), self._output_cap_tokens
        return Usage(
            usage.input_tokens,
            output_tokens=tokens,
            input_audio_tokens=usage.input_audio_tokens,
            output_audio_tokens=tokens,
            audio_seconds=usage.audio_seconds + tokens // _SPOKEN_TOKENS_PER_SECOND,
        )

    def unfinished(self) -> list[Billable]:
        """Ends all that has yet to report its usage, as an estimate."""
        ended = [self._end_response(response_id, None) for response_id in list(self._responses)]
        ended += [self._end_transcription({"item_id": item_id}) for item_id in list(self._transcriptions)]
        return [billable for billable in ended if billable]

    def _read_settings(self, session: Json) -> None:
        audio = as_object(session.get("audio"))
        for direction in self._bytes_per_second:
            given = as_object(as_object(audio.get(direction)).get("format")).get("type")
            if name := given or session.get(f"{direction}_audio_format"):
                is_g711 = name in _G711_FORMATS
                self._bytes_per_second[direction] = (
                    _G711_BYTES_PER_SECOND if is_g711 else _PCM_BYTES_PER_SECOND
                )
        # The second name of each setting is the beta's.
        for holder, setting in (
            (as_object(audio.get("input")), "transcription"),
            (session, "input_audio_transcription"),
        ):
            if setting in holder:
                name = as_text(as_object(holder[setting]).get("model"))
                # An update leaves alone what it does not name, and xAI's price includes transcription.
                name = name or (self.transcription_model if holder[setting] is not None else "")
                self.transcription_model = "" if name.startswith("grok-") else name
        if cap := session.get("max_output_tokens") or session.get("max_response_output_tokens"):
            self._output_cap_tokens = as_count(cap) or _MOST_OUTPUT_TOKENS

    def _read_item(self, item: Json) -> None:
        texts = [as_text(as_object(part).get("text")) for part in as_list(item.get("content"))]
        self._new_chars += sum(map(len, texts)) + len(as_text(item.get("output")))
        self._new_messages += any(texts)

    def _read_buffer(self, kind: str, event: Json) -> None:
        if kind.endswith(".speech_started"):
            self._speech_start_ms = count_in(event, "audio_start_ms")
        elif kind.endswith(".speech_stopped"):
            self._speech_end_ms = count_in(event, "audio_end_ms")
        elif kind.endswith(".committed"):
            # Where the server detects speech, the silence around it is not billed.
            seconds = Decimal(max(0, self._speech_end_ms - self._speech_start_ms)) / 1000
            seconds = seconds or round(Decimal(self._buffered_bytes) / self._bytes_per_second["input"], 3)
            self._buffered_bytes = self._speech_start_ms = self._speech_end_ms = 0
            self._new_seconds += seconds
            if self.transcription_model and len(self._transcriptions) < _MOST_TRACKED:
                self._transcriptions[as_text(event.get("item_id"))] = seconds

    def _read_delta(self, kind: str, event: Json) -> None:
        if (output := self._responses.get(as_text(event.get("response_id")))) is None:
            return
        if kind.endswith("audio.delta"):
            output.audio_bytes += _decoded_bytes(event.get("delta"))
        else:
            output.chars += len(as_text(event.get("delta")))

    def _end_response(self, response_id: str, raw_usage: object) -> Billable | None:
        estimated, raw = self._estimated(self._responses.pop(response_id, _Output())), as_object(raw_usage)
        tokens = read_tokens(raw)
        if raw and tokens is None:
            return None  # it failed, or was cancelled, before it used anything
        if (seconds := as_seconds(raw.get("billable_audio_seconds"))) is not None:  # xAI's running total
            seconds = max(Decimal(0), seconds - self._billed_seconds)
            self._billed_seconds += seconds
        known = with_units(tokens, Usage(audio_seconds=seconds or Decimal(0)))
        if tokens:
            estimated = with_units(tokens, estimated) if seconds is None else known
        messages, self._history = self._new_messages, estimated
        self._new_chars, self._new_messages, self._new_seconds = 0, 0, Decimal(0)
        return Billable(
            Used(
                replace(known, text_messages=messages),
                replace(estimated, text_messages=messages),
                bool(tokens),
            )
        )

    def _end_transcription(self, event: Json, has_failed: bool = False) -> Billable | None:
        heard_seconds = self._transcriptions.pop(as_text(event.get("item_id")), None)
        raw = as_object(event.get("usage"))
        tokens, seconds = read_tokens(raw), as_seconds(raw.get("seconds"))
        if has_failed or not (tokens or seconds or heard_seconds):
            return None
        heard = transcribed(seconds or heard_seconds or Decimal(0))
        known = with_units(tokens, Usage(audio_seconds=seconds or Decimal(0)))
        return Billable(
            Used(known, with_units(tokens or heard, heard), bool(tokens or seconds)), self.transcription_model
        )

    def _estimated(self, output: _Output) -> Usage:
        """A response's usage, if the provider's cache has all of the conversation before it."""
        history, spoken_seconds = (
            self._history,
            Decimal(output.audio_bytes) / self._bytes_per_second["output"],
        )
        history_audio_tokens = history.input_audio_tokens + history.output_audio_tokens
        heard_tokens = math.ceil(self._new_seconds * _HEARD_TOKENS_PER_SECOND)
        spoken_tokens = math.ceil(spoken_seconds * _SPOKEN_TOKENS_PER_SECOND)
        return Usage(
            max(1, self._new_chars // _CHARS_PER_TOKEN + heard_tokens),
            history.total_tokens,
            output_tokens=math.ceil(output.chars / _CHARS_PER_TOKEN) + spoken_tokens,
            input_audio_tokens=history_audio_tokens + heard_tokens,
            cache_read_audio_tokens=history_audio_tokens,
            output_audio_tokens=spoken_tokens,
            audio_seconds=round(self._new_seconds + spoken_seconds, 3),
        )


def error_event(refusal: Refusal, request_id: str) -> str:
    """A refusal as the API's own `error` event."""
    error = as_object(parse_reply(word_refusal(refusal, "openai", request_id).body))["error"]
    return compact({"type": "error", "event_id": f"event_{request_id}", "error": error | {"event_id": None}})


def _decoded_bytes(base64: object) -> int:
    return len(as_text(base64)) * 3 // 4
