"""A system text as hashed blocks, so that a small change shows as a change to a known text."""

import heapq
import itertools
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_BLOCK_CHARS = 256
_MAX_CHARS = 400_000  # a change past this is not located
_MAX_BLOCKS = 4096
_KEY_BLOCK_CHARS = 32  # shorter lines, such as headings, are common to unrelated texts
_KEYS = 3
_LEAST_SHARED = 0.75
_CACHED_TEXTS = 128


@dataclass(frozen=True, slots=True, eq=False)
class SystemText:
    """The hash and length of each line. A long line is several blocks."""

    blocks: "array[int]"
    chars: "array[int]"
    keys: tuple[int, ...]  # the smallest hashes, of which a slightly changed text keeps at least one

    def resembles(self, other: "SystemText") -> bool:
        known = set(other.blocks)
        shared_chars = sum(itertools.compress(self.chars, map(known.__contains__, self.blocks)))
        return shared_chars >= _LEAST_SHARED * max(sum(self.chars), sum(other.chars))

    def chars_before_change(self, other: "SystemText") -> int:
        pairs = itertools.takewhile(
            lambda pair: pair[0] == pair[1], zip(self.blocks, other.blocks, strict=False)
        )
        return sum(self.chars[: len(list(pairs))])


class SystemTexts:
    """Splits system texts, and keeps the latest results, since an app sends the same text with each call."""

    def __init__(self) -> None:
        self._known: dict[int, SystemText] = {}

    def of(self, texts: Sequence[str]) -> SystemText:
        key = hash(tuple(texts))
        if (known := self._known.get(key)) is None:
            if len(self._known) >= _CACHED_TEXTS:
                self._known = {}
            known = self._known[key] = _split("\n".join(texts)[:_MAX_CHARS])
        return known


def _split(text: str) -> SystemText:
    blocks = list(itertools.islice(_blocks(text), _MAX_BLOCKS))
    keys = heapq.nsmallest(_KEYS, {hash(block) for block in blocks if len(block) >= _KEY_BLOCK_CHARS})
    return SystemText(array("q", map(hash, blocks)), array("H", map(len, blocks)), tuple(keys))


def _blocks(text: str) -> Iterator[str]:
    """A long line is measured from its end, so that text put before it leaves the other blocks the same."""
    for line in text.splitlines(keepends=True):
        first = len(line) % _BLOCK_CHARS
        if first:
            yield line[:first]
        yield from (line[at : at + _BLOCK_CHARS] for at in range(first, len(line), _BLOCK_CHARS))
