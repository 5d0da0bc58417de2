"""The audio of a realtime session: how long the user has spoken, and what its transcription used."""

from decimal import Decimal
from typing import NamedTuple

from tokenweir.apis.fields import as_object, as_text, count_in
from tokenweir.apis.media.base import Used, as_seconds, read_tokens, with_units
from tokenweir.apis.media.transcription import transcribed
from tokenweir.prompt import Json
from tokenweir.usage import Usage

MOST_UNFINISHED = 1000  # responses or transcriptions that are kept track of

_PCM_BYTES_PER_SECOND = 48_000
_G711_BYTES_PER_SECOND = 8_000
_G711_FORMATS = ("g711_ulaw", "g711_alaw", "audio/pcmu", "audio/pcma")
_TRANSCRIPTION = "conversation.item.input_audio_transcription."


class Billable(NamedTuple):
    """A response, or the transcription of something that the user said."""

    used: Used
    transcription_model: str | None = None  # None for a response


class SessionAudio:
    """Follows a session's audio formats, its input buffer and the transcriptions of that input."""

    def __init__(self) -> None:
        self.named_model = ""  # for transcription, by either side, most recently
        self.committed_seconds = Decimal(0)  # since the last response
        self._model = ""  # in force
        self._is_model_confirmed = False
        self._bytes_per_second = {"input": _PCM_BYTES_PER_SECOND, "output": _PCM_BYTES_PER_SECOND}
        self._buffered_bytes = 0
        self._is_buffer_transcribed = False  # some models begin before the audio is committed
        self._speech_start_ms = self._speech_end_ms = 0
        self._awaited: dict[str, tuple[str, Decimal]] = {}  # the model and the seconds, by item

    @property
    def is_transcribing(self) -> bool:
        return bool(self._awaited)

    def seconds(self, direction: str, size_bytes: int) -> Decimal:
        return round(Decimal(size_bytes) / self._bytes_per_second[direction], 3)

    def read_settings(self, session: Json, is_confirmed: bool) -> None:
        """A provider may refuse an update, so once it confirms updates, only its own word counts."""
        audio = as_object(session.get("audio"))
        for direction in self._bytes_per_second:
            given = as_object(as_object(audio.get(direction)).get("format")).get("type")
            if name := given or session.get(f"{direction}_audio_format"):  # as the beta has it
                rate = _G711_BYTES_PER_SECOND if name in _G711_FORMATS else _PCM_BYTES_PER_SECOND
                self._bytes_per_second[direction] = rate
        inputs = as_object(audio.get("input"))
        given = inputs.get("transcription", session.get("input_audio_transcription", {}))
        name = as_text(as_object(given).get("model"))
        if name.startswith("grok-") or not (name or given is None):  # xAI's price includes transcription
            return
        self.named_model = name or self.named_model
        if is_confirmed or not self._is_model_confirmed:
            self._model, self._is_model_confirmed = (
                name,
                self._is_model_confirmed or (is_confirmed and bool(name)),
            )

    def read_sent(self, kind: str, event: Json) -> None:
        if kind == "input_audio_buffer.append":
            self._buffered_bytes += decoded_bytes(event.get("audio"))
        elif kind == "input_audio_buffer.clear" and not self._is_buffer_transcribed:
            self._buffered_bytes = 0

    def read_received(self, kind: str, event: Json) -> Billable | None:
        """The transcription that the event ends, if it is billed."""
        item_id = as_text(event.get("item_id"))
        match kind.removeprefix(_TRANSCRIPTION):
            case "input_audio_buffer.speech_started":
                self._speech_start_ms = count_in(event, "audio_start_ms")
            case "input_audio_buffer.speech_stopped":
                self._speech_end_ms = count_in(event, "audio_end_ms")
            case "input_audio_buffer.committed":
                self._commit(item_id)
            case "delta":
                self._is_buffer_transcribed |= item_id not in self._awaited
            case "failed":
                self._awaited.pop(item_id, None)
            case "completed":
                self._is_buffer_transcribed &= item_id in self._awaited
                return self._end_transcription(item_id, as_object(event.get("usage")))
        return None

    def unfinished(self) -> list[Billable | None]:
        """Ends each transcription that has yet to report its usage, as an estimate."""
        if self._is_buffer_transcribed:
            self._commit("")
        return [self._end_transcription(item_id, {}) for item_id in list(self._awaited)]

    def _commit(self, item_id: str) -> None:
        # Where the provider detects speech, the silence around it is not billed.
        speech_seconds = Decimal(max(0, self._speech_end_ms - self._speech_start_ms)) / 1000
        seconds = speech_seconds or self.seconds("input", self._buffered_bytes)
        self._buffered_bytes = self._speech_start_ms = self._speech_end_ms = 0
        self._is_buffer_transcribed = False
        self.committed_seconds += seconds
        if self._model and len(self._awaited) < MOST_UNFINISHED:
            self._awaited[item_id] = self._model, seconds

    def _end_transcription(self, item_id: str, raw_usage: Json) -> Billable | None:
        model, heard_seconds = self._awaited.pop(item_id, (self._model or self.named_model, Decimal(0)))
        tokens, seconds = read_tokens(raw_usage), as_seconds(raw_usage.get("seconds"))
        if not (tokens or seconds or heard_seconds):
            return None
        heard = transcribed(seconds or heard_seconds)
        known = with_units(tokens, Usage(audio_seconds=seconds or 0))
        return Billable(Used(known, with_units(tokens or heard, heard), bool(tokens or seconds)), model)


def decoded_bytes(base64: object) -> int:
    return len(as_text(base64)) * 3 // 4
