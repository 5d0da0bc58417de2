"""Tags: the names and values by which callers and operators sort their calls for reports."""

import itertools
import re
from collections.abc import Mapping

MAX_TAGS = 16
MAX_NAME_CHARS = 64
MAX_VALUE_CHARS = 128

_TAG = re.compile(r"[^,\s][^,]*")
_BARE_VALUE = "true"


def parse_tags(header: str, litellm_header: str = "") -> dict[str, str]:
    """Reads `feature=search,env=prod`. What is past the limits is cut off, since a tag never fails a call.

    LiteLLM's tags are free text, often written `name:value`. A tag with no value gets `true`.
    """
    tags: dict[str, str] = {}
    for text, separators in ((header, "="), (litellm_header, "=:")):
        for found in itertools.islice(_TAG.finditer(text), MAX_TAGS):
            separator = next((each for each in separators if each in found[0]), "=")
            name, _, value = found[0].partition(separator)
            if (name := _plain(name, MAX_NAME_CHARS)) and len(tags) < MAX_TAGS:
                tags.setdefault(name, _plain(value, MAX_VALUE_CHARS) or _BARE_VALUE)
    return tags


def with_labels(tags: Mapping[str, str], labels: Mapping[str, str]) -> Mapping[str, str]:
    """A caller's tags and the team's labels together. A tag that is named like a label is ignored."""
    if not (tags and labels):
        return tags or labels
    reserved = set(map(str.casefold, labels))
    return {name: value for name, value in tags.items() if name.casefold() not in reserved} | dict(labels)


def _plain(text: str, max_chars: int) -> str:
    """Control characters, and bytes that were not UTF-8, are no text that a database or terminal takes."""
    text = text.strip()[:max_chars]
    return text if text.isprintable() else "".join(c if c.isprintable() else "\ufffd" for c in text)
