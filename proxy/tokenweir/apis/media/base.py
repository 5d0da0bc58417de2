"""What the media APIs share: what a request is expected to use, and what its reply shows that it used."""

from abc import abstractmethod
from collections.abc import Callable
from decimal import Decimal
from typing import Any, ClassVar, NamedTuple
from urllib.parse import parse_qsl

from msgspec import structs

from tokenweir.apis.fields import as_list, as_object, as_text, count_in
from tokenweir.apis.media.forms import is_form, read_form
from tokenweir.apis.openai_common import read_user
from tokenweir.apis.reply import Reply
from tokenweir.apis.stated_costs import note_stated_cost
from tokenweir.apis.wire import WireApi
from tokenweir.catalog.model import Model
from tokenweir.config import Vendor
from tokenweir.counting.media.files import RawFile
from tokenweir.errors import Code, Refusal
from tokenweir.prompt import Json, Prompt
from tokenweir.usage import Usage

CountText = Callable[[str], int]

_MOST_SECONDS = 10**7


class Expected(NamedTuple):
    """What a request will use, in tokens and in units, since its price may be by either."""

    likely: Usage
    most: Usage  # what a hard budget holds


class Used(NamedTuple):
    """What a call used."""

    known: Usage  # what the provider reported, and the units that can be counted exactly
    estimated: Usage  # the same, with an estimate in place of all that is not known
    is_reported: bool  # the provider said what it bills


class MediaReply(Reply):
    """Reads a reply for its usage, and for the units that it shows."""

    def __init__(self) -> None:
        super().__init__()
        self._stated = Usage()  # for its cost alone, which may come with no tokens

    def read(self, document: Json) -> None:
        note_stated_cost(self._stated, as_object(document.get("usage")))
        self.model = self.model or as_text(document.get("model")) or None
        if document.get("error") or document.get("type") == "error":
            self.error = document
        else:
            self.read_result(document)

    @abstractmethod
    def read_result(self, document: Json) -> None:
        """Reads a document that is no error."""

    def read_bytes(self, chunk: bytes) -> None:
        """Reads a piece of a reply that is not JSON, such as audio or subtitles."""
        self.has_other_output = True

    def output_text(self, document: Json) -> str:
        return ""

    def used(self, expected: Expected, model: Model, is_complete: bool) -> Used:
        """The usage so far. A provider bills all of a request whose reply is cut short."""
        known, estimated, is_reported = self.measure(expected, model, is_complete)
        stated_nano_usd, is_fee = self._stated.stated_nano_usd, self._stated.is_stated_fee
        return Used(
            structs.replace(known, stated_nano_usd=stated_nano_usd, is_stated_fee=is_fee),
            structs.replace(estimated, stated_nano_usd=stated_nano_usd, is_stated_fee=is_fee),
            is_reported or stated_nano_usd is not None,
        )

    @abstractmethod
    def measure(self, expected: Expected, model: Model, is_complete: bool) -> Used:
        """The tokens and the units, from the reply as far as it tells, and else from the request."""


class MediaApi(WireApi):
    """An API whose request is JSON or a form, and is sent on as it is."""

    vendor: ClassVar[Vendor] = "openai"
    reply: ClassVar[type[MediaReply]]
    conversation_field: ClassVar[str] = ""
    cap_fields = ()
    is_media = True

    def __init__(self, default_model: str = "", names_model_in_query: bool = False) -> None:
        self.default_model = default_model  # for a request that names none
        self.names_model_in_query = names_model_in_query

    def is_json(self, body: bytes, content_type: str) -> bool:
        return not is_form(content_type)

    def read_upload(self, body: bytes, content_type: str) -> Json:
        """The fields of a body that is not JSON. Raises Refusal if it cannot be read."""
        return read_form(body, content_type) if is_form(content_type) else {"file": [RawFile(body)]}

    def model_name(self, fields: Json, raw_query: str) -> str:
        """Raises Refusal for a request that names two models."""
        if not self.names_model_in_query:
            return as_text(fields.get("model")) or self.default_model
        names = {value for name, value in parse_qsl(raw_query) if name in ("model", "deployment")}
        if len(names) > 1:
            raise Refusal(Code.INVALID_REQUEST, "The query names more than one model. Name one.")
        return names.pop() if names else self.default_model

    def read(self, body: Json) -> Prompt:
        stream = body.get("stream") is True or as_text(body.get("stream")).lower() == "true"
        return Prompt(self.name, body, [], output_cap=0, stream=stream, user=read_user(body))

    @abstractmethod
    def expect(self, fields: Json, model: Model, count_text: CountText) -> Expected: ...


def files_in(fields: Json) -> list[RawFile]:
    """The files that came with a request."""
    return [each for value in fields.values() for each in as_list(value)[:1000] if type(each) is RawFile]


def read_tokens(raw: Any) -> Usage | None:
    """The tokens in a usage object, as any of these APIs spells it. None if it has none."""
    usage = as_object(raw)
    output_tokens = count_in(usage, "output_tokens") or count_in(usage, "completion_tokens")
    # Rerankers give only a total, and Mistral has its audio tokens there alone.
    input_tokens = max(
        count_in(usage, "input_tokens") or count_in(usage, "prompt_tokens"),
        count_in(usage, "total_tokens") - output_tokens,
    )
    if not (input_tokens or output_tokens):
        return None
    inputs = _details(usage, "input_token_details", "input_tokens_details", "prompt_tokens_details")
    outputs = _details(usage, "output_token_details", "output_tokens_details", "completion_tokens_details")
    cached, cached_tokens = _details(inputs, "cached_tokens_details"), count_in(inputs, "cached_tokens")
    return Usage(
        uncached_input_tokens=max(0, input_tokens - cached_tokens),
        cache_read_tokens=min(cached_tokens, input_tokens),
        output_tokens=output_tokens,
        input_audio_tokens=count_in(inputs, "audio_tokens"),
        input_image_tokens=count_in(inputs, "image_tokens"),
        cache_read_audio_tokens=count_in(cached, "audio_tokens"),
        cache_read_image_tokens=count_in(cached, "image_tokens"),
        reasoning_tokens=count_in(outputs, "reasoning_tokens"),
        output_audio_tokens=count_in(outputs, "audio_tokens"),
        output_image_tokens=count_in(outputs, "image_tokens"),
    )


def as_seconds(value: Any) -> Decimal | None:
    """A duration, to the millisecond; None if `value` is not one."""
    if type(value) is str and value.replace(".", "", 1).isdecimal():  # older replies quote it
        value = float(value)
    is_duration = type(value) in (int, float) and 0 <= value < _MOST_SECONDS
    return Decimal(round(value * 1000)) / 1000 if is_duration else None


def with_units(tokens: Usage | None, units: Usage) -> Usage:
    """One usage's tokens with another's units."""
    return structs.replace(
        tokens or Usage(),
        images=units.images,
        audio_seconds=units.audio_seconds,
        characters=units.characters,
        searches=units.searches,
    )


def units_in(usage: Usage) -> Json:
    """The quantities other than tokens, as the dry run and the log show them."""
    units = {
        "images": usage.images,
        "audio_seconds": float(usage.audio_seconds),
        "characters": usage.characters,
        "searches": usage.searches,
        "text_messages": usage.text_messages,
    }
    return {name: quantity for name, quantity in units.items() if quantity}


def _details(usage: Json, *names: str) -> Json:
    return next((as_object(usage[name]) for name in names if usage.get(name)), {})
