"""JSON in and out, such that what we count is what the upstream reads."""

import codecs
import gc
import json
from typing import Any, NoReturn

import orjson
from pydantic_core import from_json

from tokenweir.errors import Code, Refusal
from tokenweir.prompt import Json

_SLICE_BYTES = 256 * 1024


def parse_request(raw: bytes) -> Json:
    """Parses a request's body. Raises Refusal unless it is a JSON object with only one reading."""
    return parse_noting_form(raw)[0]


def parse_noting_form(raw: bytes) -> tuple[Json, bool]:
    """As `parse_request`, and whether orjson would write these very bytes."""
    compact_body = _parse_if_compact(raw)
    try:
        body = compact_body or _DECODER.decode(raw.decode("utf-8-sig"))
    except RecursionError:
        raise Refusal(Code.INVALID_REQUEST, "The body is nested too deeply. Flatten it.") from None
    except ValueError as error:
        raise Refusal(Code.INVALID_REQUEST, f"The body is not valid JSON in UTF-8: {error}.") from None
    if not isinstance(body, dict):
        raise Refusal(Code.INVALID_REQUEST, "The body must be a JSON object.")
    return body, body is compact_body


def _parse_if_compact(raw: bytes) -> Any:
    """orjson is three times as fast, but hides duplicate keys and rounds large integers.

    It has lost nothing if it writes the same bytes back, as it does for the JSON that most SDKs send.
    """
    if b'": ' in raw[:64]:
        return None
    try:
        body = orjson.loads(raw)
        return body if orjson.dumps(body) == raw else None
    except (orjson.JSONDecodeError, orjson.JSONEncodeError):
        return None


def check_value_count(raw: bytes, max_values: int) -> None:
    """Refuses a body of too many values before it is parsed, when each would take many times its size."""
    if len(raw) <= max_values or _count_separators(raw) <= max_values:
        return
    # With the escapes gone, every other stretch between quotes is outside the strings.
    unescaped, values, quotes = raw.replace(b"\\\\", b"").replace(b'\\"', b""), 0, 0
    for start in range(0, len(unescaped), _SLICE_BYTES):
        stretches = unescaped[start : start + _SLICE_BYTES].split(b'"')
        values += _count_separators(b"".join(stretches[quotes % 2 :: 2]))
        quotes += len(stretches) - 1
        if values > max_values:
            raise Refusal(
                Code.REQUEST_TOO_LARGE,
                f"The body has more than {max_values} JSON values. "
                "Send fewer, or ask the operator to raise limits.max_values.",
            )


def _count_separators(text: bytes) -> int:
    return text.count(b",") + text.count(b"[") + text.count(b"{")


def count_values(body: Json, max_nesting: int) -> int:
    """How many values the body holds. Refuses one that is nested past `max_nesting`."""
    level, values = [body], 0
    for _ in range(max_nesting + 1):
        # The collector lists the members of many containers in one call, ten times faster than a walk.
        if not (level := gc.get_referents(*level)):
            return values
        values += len(level)
    raise Refusal(
        Code.INVALID_REQUEST,
        f"The body is nested more than {max_nesting} levels deep. "
        "Flatten it, or ask the operator to raise limits.max_nesting.",
    )


def top_level(raw: bytes, names: tuple[str, ...]) -> Json:
    """Those short members of a body, as a lenient server would read them."""
    body = parse_reply(raw.removeprefix(codecs.BOM_UTF8)) or {}
    return {name: body[name] for name in names if type(body.get(name)) in (str, bool)}


def parse_reply(raw: bytes) -> Json | None:
    """Read one document of a reply; None if it is not a JSON object."""
    try:
        document = orjson.loads(raw)
    except orjson.JSONDecodeError:
        try:  # a token that holds half an emoji can come as a lone surrogate, or as half its bytes
            document = json.loads(raw.decode(errors="replace"))
        except (ValueError, RecursionError):
            return None
    return document if type(document) is dict else None


def parse_truncated(raw: bytes) -> Json:
    """What can be read of an object whose end is missing. A number that may be cut is left out."""
    try:
        document = from_json(
            raw.decode(errors="ignore").rstrip("0123456789"), allow_partial="trailing-strings"
        )
    except ValueError:
        return {}
    return document if type(document) is dict else {}


def encode(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:  # a lone surrogate or an integer past 64 bits
        return json.dumps(value, separators=(",", ":")).encode()


def encode_if_plain(value: Any) -> bytes | None:
    """orjson's bytes; None for a value with a lone surrogate or an integer past 64 bits."""
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        return None


def encode_members(members: Json) -> bytes:
    """Encodes an object in which a value that is `bytes` is encoded already."""
    pairs = (
        encode(name) + b":" + (value if type(value) is bytes else encode(value))
        for name, value in members.items()
    )
    return b"{%s}" % b",".join(pairs)


def compact(value: Any) -> str:
    return encode(value).decode()


def _unique_keys(pairs: list[tuple[str, Any]]) -> Json:
    members = dict(pairs)
    if len(members) != len(pairs):
        # Parsers disagree on which of the two wins, so one could be counted and the other billed.
        raise ValueError("an object has the same key twice")
    return members


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


_DECODER = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_constant=_no_constant)
