"""Speech to text: OpenAI's transcriptions and translations, and those of Mistral, xAI and Deepgram."""

import math
import re
from decimal import Decimal

from tokenweir.apis.fields import as_object, as_text
from tokenweir.apis.media.base import (
    CountText,
    Expected,
    MediaApi,
    MediaReply,
    Used,
    as_seconds,
    files_in,
    read_tokens,
    with_units,
)
from tokenweir.catalog.model import Model
from tokenweir.counting.media.files import Base64File, File, duration_seconds, is_wav
from tokenweir.prompt import Json, Prompt
from tokenweir.usage import Usage

# Pairs are a guess and a ceiling.
_AUDIO_TOKENS_PER_SECOND = (10, 17)
_TEXT_TOKENS_PER_SECOND = (4, 50)  # speakers' labels and times take most of the latter
_UNSEEN_SECONDS = (Decimal(300), Decimal(3 * 3600))
_UNREADABLE_BYTES_PER_SECOND = (8_000, 1_000)
_LEAST_BYTES_PER_SECOND = 2_000  # a compressed file's header need not tell the truth
_MOST_REPEATED_TOKENS = 2_000  # a model that is stuck on a phrase writes until its limit

_REMOTE_FIELDS = ("url", "file_url", "file_id")
_CUE_END = re.compile(rb"--> (?:(\d{1,3}):)?(\d\d):(\d\d)")  # in subtitles
_TAIL_BYTES = 4096


class TranscriptionReply(MediaReply):
    """Reads the tokens or the duration that a transcript reports."""

    def __init__(self) -> None:
        super().__init__()
        self._billed_seconds: Decimal | None = None
        self._duration_seconds: Decimal | None = None
        self._subtitled_seconds = 0

    def read_result(self, document: Json) -> None:
        self.has_other_output |= bool(document.get("delta") or document.get("text"))
        raw = as_object(document.get("usage"))
        if usage := read_tokens(raw):
            if not any(name.endswith("_details") for name in raw):
                usage.input_audio_tokens = usage.input_tokens
            self.usage = usage
        billed_seconds = as_seconds(raw.get("seconds", raw.get("prompt_audio_seconds")))
        self._billed_seconds = billed_seconds or self._billed_seconds
        duration = document.get("duration") or as_object(document.get("metadata")).get("duration")
        self._duration_seconds = as_seconds(duration) or self._duration_seconds
        self.usage_is_final |= bool(usage or billed_seconds) or as_text(document.get("type")).endswith(
            ".done"
        )

    def read_bytes(self, chunk: bytes) -> None:
        super().read_bytes(chunk)
        for hours, minutes, seconds in _CUE_END.findall(chunk[-_TAIL_BYTES:]):
            self._subtitled_seconds = int(hours or 0) * 3600 + int(minutes) * 60 + int(seconds)

    def measure(self, expected: Expected, model: Model, is_complete: bool) -> Used:
        likely, seconds = expected.likely, self._billed_seconds
        if seconds is None and self._duration_seconds:
            seconds = _as_billed(self._duration_seconds, model)
        guessed_seconds = seconds or Decimal(max(likely.audio_seconds, self._subtitled_seconds))
        heard = transcribed(guessed_seconds, likely.input_tokens - likely.input_audio_tokens)
        known = with_units(self.usage, Usage(audio_seconds=seconds or Decimal(0)))
        return Used(known, with_units(self.usage or heard, heard), bool(self.usage or seconds))


class Transcription(MediaApi):
    """Requests to `/v1/audio/transcriptions` and `translations`, xAI's `/v1/stt`, Deepgram's `/v1/listen`."""

    name = "transcription"
    reply = TranscriptionReply

    def is_json(self, body: bytes, content_type: str) -> bool:
        """Deepgram takes the audio itself as the body."""
        return super().is_json(body, content_type) and body[:64].lstrip().startswith(b"{")

    def read(self, body: Json) -> Prompt:
        prompt = super().read(body)
        prompt.hidden_input = [name for name in _REMOTE_FIELDS if body.get(name)]
        return prompt

    def expect(self, fields: Json, model: Model, count_text: CountText) -> Expected:
        files: list[File] = [*files_in(fields)]
        if encoded := as_text(as_object(fields.get("input_audio")).get("data")):  # OpenRouter
            files.append(Base64File(encoded))
        durations = [_duration(file) for file in files]
        durations += [_UNSEEN_SECONDS for name in _REMOTE_FIELDS if fields.get(name)]
        seconds = sum((guess for guess, _ in durations), Decimal(0))
        most_seconds = sum((ceiling for _, ceiling in durations), Decimal(0))
        text_tokens = count_text(as_text(fields.get("prompt")))
        most = transcribed(Decimal(math.ceil(most_seconds)), text_tokens + 32, is_most=True)
        most.output_tokens = max(most.output_tokens, _MOST_REPEATED_TOKENS)
        return Expected(transcribed(_as_billed(seconds, model), text_tokens), most)


def transcribed(seconds: Decimal, text_tokens: int = 0, is_most: bool = False) -> Usage:
    """The likely usage of a transcript of this much audio, or the most."""
    audio_tokens = math.ceil(seconds * _AUDIO_TOKENS_PER_SECOND[is_most])
    return Usage(
        text_tokens + audio_tokens,
        output_tokens=math.ceil(seconds * _TEXT_TOKENS_PER_SECOND[is_most]),
        input_audio_tokens=audio_tokens,
        audio_seconds=seconds,
    )


def _duration(file: File) -> tuple[Decimal, Decimal]:
    """The file's likely duration in seconds, and the longest that it can have."""
    if not (seconds := as_seconds(duration_seconds(file))):
        usual, least = _UNREADABLE_BYTES_PER_SECOND
        return Decimal(file.size_bytes) / usual, Decimal(file.size_bytes) / least
    if is_wav(file):
        return seconds, seconds
    return seconds, max(seconds + 1, Decimal(file.size_bytes) / _LEAST_BYTES_PER_SECOND)


def _as_billed(seconds: Decimal, model: Model) -> Decimal:
    """OpenAI bills each second that has begun."""
    return Decimal(math.ceil(seconds)) if model.provider in ("openai", "azure") else seconds
