"""Reading JSON that may have any shape.

A malformed request is the provider's to refuse, in its own words, so these never raise.
"""

import math
from collections.abc import Iterable
from typing import Any

from tokenweir.prompt import Json, JsonPath, Media, MediaKind, Part, Text, Unknown

THINKING_TYPES = ("thinking", "redacted_thinking")

# Far above any real count, and small enough that sums of them fit the ledger's integers.
_LARGEST_COUNT = 10**9


def as_object(value: Any) -> Json:
    return value if type(value) is dict else {}


def as_list(value: Any) -> list[Any]:
    """A list as it is; a lone value as a list of one, which is how lenient servers read it."""
    if type(value) is list:
        return value
    return [] if value is None else [value]


def as_text(value: Any) -> str:
    return value if type(value) is str else ""


def as_count(value: Any) -> int | None:
    """The most that a lenient server could take `value` for; None if it is not a number of things."""
    if type(value) is int:
        return min(value, _LARGEST_COUNT) if value >= 0 else None
    if type(value) not in (float, str):
        return None
    try:
        return as_count(math.ceil(float(value))) if float(value) >= 0 else None
    except (ValueError, OverflowError):
        return None


def count_in(container: Json, name: str) -> int:
    return (as_count(container[name]) or 0) if name in container else 0


def count_at(container: Json, *path: str) -> int:
    """The count at the end of a path of names."""
    for name in path[:-1]:
        container = as_object(container.get(name))
    return count_in(container, path[-1])


def read_cap(container: Json, names: tuple[str, ...], zero_is_a_cap: bool = False) -> int | None:
    """The loosest of the caps given. One that is unreadable means "no cap" to some servers."""
    if container.keys().isdisjoint(names):
        return None
    caps = [as_count(container[name]) for name in names if container.get(name) is not None]
    if not caps or None in caps or (0 in caps and not zero_is_a_cap):
        return None
    return max(cap or 0 for cap in caps)


def lowered_caps(container: Json, names: Iterable[str], cap: int) -> Json:
    """Each cap that `container` gives, at no more than `cap`."""
    given = (name for name in names if container.get(name) is not None)
    return {name: min(as_count(container[name]) or cap, cap) for name in given}


def is_thinking_block(block: Any) -> bool:
    """Whether a block of a message is Claude's thinking, as Messages or Converse spells it."""
    return type(block) is dict and (block.get("type") in THINKING_TYPES or "reasoningContent" in block)


def without_thinking(message: Json) -> Json:
    return message | {
        "content": [each for each in as_list(message["content"]) if not is_thinking_block(each)]
    }


def text_part(value: Any, path: JsonPath | None) -> Part:
    return Text(value, path) if type(value) is str else Unknown(value)


def texts_in(elements: Any, names: tuple[str, ...], path: JsonPath | None) -> list[Text]:
    """The strings under `names` in each object of the list at `path`."""
    if type(elements) is not list or path is None:
        return []
    return [
        Text(text, (*path, at, name))
        for at, element in enumerate(elements)
        for name in names
        if (text := as_text(as_object(element).get(name)))
    ]


def price_context(container: Json, *names: str) -> tuple[tuple[str, str], ...]:
    return tuple([(name, container[name]) for name in names if type(container.get(name)) is str])


def tier_context(tier: str) -> tuple[tuple[str, str], ...]:
    """The price context of a service tier; empty if none is named."""
    return (("service_tier", tier),) if tier else ()


def media_at(url: Any, kind: MediaKind, detail: Any = None) -> Media:
    """Media given as a data URL, or as any other reference."""
    if type(url) is not str or not url.startswith("data:"):
        return Media(kind, detail=as_text(detail) or None)
    header, _, data = url.partition(",")
    return Media(kind, data, header[len("data:") :].partition(";")[0], as_text(detail) or None)


def media_kind(mime_type: str) -> MediaKind:
    kinds: dict[str, MediaKind] = {"image": "image", "audio": "audio", "video": "video"}
    return kinds.get(mime_type.partition("/")[0].lower(), "document")
