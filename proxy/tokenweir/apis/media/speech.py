"""Text to speech: OpenAI's API, and those of Mistral, xAI and Deepgram."""

import math
from collections.abc import Mapping
from decimal import Decimal

from tokenweir.apis.fields import as_count, as_text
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
from tokenweir.catalog.model import Model
from tokenweir.counting.media.files import Base64File, RawFile, duration_seconds
from tokenweir.prompt import Json
from tokenweir.usage import Usage

_AUDIO_TOKENS_PER_MINUTE = 1250  # OpenAI's $0.015 a minute, at $12 a million
_TEXT_TOKENS_PER_SECOND = Decimal("3.3")  # of speech at its usual pace
_SLOWEST_PACE = 3  # times as long; numbers, pauses and instructions slow a voice down
_MOST_SILENCE_SECONDS = 5
_LEAST_SPEED = Decimal("0.25")
_PCM_BYTES_PER_SECOND = 48_000
_HEADER_BYTES = 4096


class SpeechReply(MediaReply):
    """Measures the audio in a reply, whether it comes as it is or in base64."""

    def __init__(self) -> None:
        super().__init__()
        self._header = b""
        self._audio_bytes = 0
        self._is_pcm = False
        self._characters: int | None = None

    def read_headers(self, headers: Mapping[str, str]) -> None:
        self._is_pcm = "pcm" in headers.get("Content-Type", "")
        self._characters = as_count(headers.get("dg-char-count"))  # Deepgram

    def read_bytes(self, chunk: bytes) -> None:
        self._add_audio(chunk, len(chunk))

    def read_result(self, document: Json) -> None:
        if encoded := as_text(document.get("audio") or document.get("audio_data")):
            audio = Base64File(encoded)
            self._add_audio(audio.read(0, _HEADER_BYTES), audio.size_bytes)
        if usage := read_tokens(document.get("usage")):
            usage.output_audio_tokens = usage.output_tokens
            self.usage, self.usage_is_final = usage, True

    def measure(self, expected: Expected, model: Model, is_complete: bool) -> Used:
        likely, seconds = expected.likely, self._seconds()
        if not (seconds and is_complete):
            seconds = max(seconds, Decimal(likely.audio_seconds))
        characters = self._characters or likely.characters
        spoken = _spoken(likely.input_tokens, characters, seconds)
        known = with_units(self.usage, Usage(characters=characters))
        return Used(known, with_units(self.usage or spoken, spoken), bool(self.usage or self._characters))

    def _add_audio(self, start: bytes, size_bytes: int) -> None:
        self.has_other_output = True
        self._header += start[: _HEADER_BYTES - len(self._header)]
        self._audio_bytes += size_bytes

    def _seconds(self) -> Decimal:
        if self._is_pcm:
            return Decimal(self._audio_bytes) / _PCM_BYTES_PER_SECOND
        return as_seconds(duration_seconds(RawFile(self._header, self._audio_bytes))) or Decimal(0)


class Speech(MediaApi):
    """Requests to `/v1/audio/speech`, xAI's `/v1/tts` and Deepgram's `/v1/speak`."""

    name = "speech"
    reply = SpeechReply
    streams_audio = True

    def expect(self, fields: Json, model: Model, count_text: CountText) -> Expected:
        text = max(as_text(fields.get("input")), as_text(fields.get("text")), key=len)
        text_tokens = count_text(text)
        input_tokens = text_tokens + count_text(as_text(fields.get("instructions")))
        speed = max(as_seconds(fields.get("speed")) or 1, _LEAST_SPEED)
        seconds = round(text_tokens / _TEXT_TOKENS_PER_SECOND / speed, 3)
        most_seconds = seconds * _SLOWEST_PACE + _MOST_SILENCE_SECONDS
        return Expected(
            _spoken(input_tokens, len(text), seconds),
            _spoken(input_tokens * 5 // 4 + 32, len(text), most_seconds),
        )


def _spoken(input_tokens: int, characters: int, seconds: Decimal) -> Usage:
    audio_tokens = math.ceil(seconds * _AUDIO_TOKENS_PER_MINUTE / 60)
    return Usage(
        input_tokens,
        output_tokens=audio_tokens,
        output_audio_tokens=audio_tokens,
        characters=characters,
        audio_seconds=seconds,
    )
