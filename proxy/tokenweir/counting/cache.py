"""Token counts by a hash of the text, so that a resent conversation costs only its new turn."""

import functools
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar, overload

_ENTRIES_PER_GENERATION = 100_000  # about 9 MB
_NON_ASCII_SLOWNESS = 3

T_co = TypeVar("T_co", covariant=True)  # what a text counts as: an int, or an Estimate
V = TypeVar("V")


class WouldBlock(Exception):
    """The work is too slow for the event loop. Repeat it in a thread, with no allowance."""


class CachedCount(Protocol[T_co]):
    """A function that counts through the cache, for one request."""

    @overload
    def __call__(self, text: str, /) -> T_co:
        """The count of a text."""

    @overload
    def __call__(self, key: bytes, compute: Callable[[], V], /) -> V:
        """The cached `compute()` for a structure. `key` must encode all that the result depends on."""


TextTokens = CachedCount[int]


class CountCache(Generic[T_co]):
    """A bounded cache of counts, in two generations: when the young one is full, the old one is dropped.

    No text is kept. Python's string hash is SipHash with a random key per process, so a caller
    cannot build a long text that takes a short one's count. Threads may share a cache: a race
    loses an entry at worst.
    """

    def __init__(
        self, count: Callable[[str], T_co], entries: int = _ENTRIES_PER_GENERATION, slowness: int = 1
    ) -> None:
        """`slowness` is how many times longer than tiktoken `count` takes."""
        self._slowness = slowness
        self._count = count
        self._entries = entries
        self._young: dict[int, Any] = {}
        self._old: dict[int, Any] = {}

    def counter(self, allowance_chars: int | None = None) -> CachedCount[T_co]:
        """Makes a counter for one request, which raises `WouldBlock` past `allowance_chars` of new text."""
        new_chars = 0

        # The quotes spare each request the building of that type.
        def count(piece: Any, compute: "Callable[[], Any] | None" = None, /) -> Any:
            nonlocal new_chars
            # Bytes hash like the text that spells them, so a structure gets a key of another kind.
            key = hash(piece) if compute is None else ~hash(piece)
            known = self._young.get(key)
            if known is not None:
                return known
            known = self._old.get(key)
            if known is None:
                new_chars += len(piece) * self._slowness * (1 if piece.isascii() else _NON_ASCII_SLOWNESS)
                if allowance_chars is not None and new_chars > allowance_chars:
                    raise WouldBlock
                known = _interned(compute() if compute else self._count(piece))
            self._store(key, known)
            return known

        return count

    def get(self, key: int) -> int | None:
        """The count that was `put` under a hash, unless it has aged out."""
        known: int | None = self._young.get(key)
        if known is None and (known := self._old.get(key)) is not None:
            self._store(key, known)
        return known

    def put(self, key: int, count: int) -> None:
        """Stores a count under a hash of the caller's own making."""
        self._store(key, count)

    def _store(self, key: int, value: object) -> None:
        if len(self._young) >= self._entries:
            self._old, self._young = self._young, {}
        self._young[key] = value


@functools.lru_cache(maxsize=4096, typed=True)
def _interned(value: Any) -> Any:
    """One object for equal counts. An `Estimate` for each entry would add half to a full cache's memory."""
    return value
