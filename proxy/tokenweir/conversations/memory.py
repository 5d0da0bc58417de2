"""Remembers recent calls by their outlines, and finds those that a new request repeats or continues."""

import bisect
import itertools
import operator
from collections import OrderedDict
from collections.abc import Iterator, Sequence

from msgspec import Struct, structs

from tokenweir.conversations.outline import Outline

LEAST_CACHED_TOKENS = 512  # no provider caches less

_LARGE_BYTES = 32 * 1024 * 1024
_SMALL_BYTES = 2 * 1024 * 1024  # apart, so that many small calls do not push out the few dear ones
_TURN_BYTES = 1100
_KEY_BYTES = 120
_LEAST_KNOWN_SHARE = 0.5  # of a changed conversation's pieces


class Bill(Struct, frozen=True):
    """What a call's input was counted as, and what the provider then reported."""

    counted_tokens: int  # by the proxy's own count
    margin_tokens: int
    input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    reply_reasoning_tokens: int = 0
    is_one_pass: bool = True  # the model read the prompt once, so the figures compare with another call's
    teaches: bool = True  # nothing at all is in it that the request does not show


class Turn(Struct, eq=False):
    """One call that was served."""

    outline: Outline
    model: str
    upstream: str
    at: float  # when it began, in seconds since the epoch
    bill: Bill
    lifetime_seconds: int
    was_trimmed: bool = False
    reasoning_tokens: int = 0  # that the request sent back, by the replies' own figures where known
    was_miscounted: bool = False  # this bill, or an earlier one of the conversation, differed from the count
    has_used_cache: bool = False  # this call, or an earlier one of the conversation
    continued_at: float = 0  # when a conversation with an opening like this one last went on

    # For the memory's own use.
    keys: Sequence[int] = ()
    parent: "Turn | None" = None


class Recall(Struct, frozen=True):
    """What the memory knows of a request."""

    pieces: int  # that the request has
    nearest: Turn | None = None  # the call with the longest start in common
    shared: int = 0  # pieces in that start
    previous: Turn | None = None  # the last call of the same conversation, even if it has changed since
    unchanged: int = 0  # pieces from the start that are as in `previous`
    resent: int = 0  # pieces up to the last that `previous` had too
    variant: Turn | None = None  # a call whose tools and system text were nearly the same

    @property
    def continued(self) -> Turn | None:
        """The previous call, if the request only adds to it."""
        previous = self.previous
        is_whole = previous is not None and self.unchanged == len(previous.outline.pieces)
        return previous if is_whole and self.unchanged < self.pieces else None


class ConversationMemory:
    """The recent calls of one process, within a fixed size. Every key is salted with the team's name."""

    def __init__(self, large_bytes: int = _LARGE_BYTES, small_bytes: int = _SMALL_BYTES) -> None:
        self._turns: dict[int, Turn] = {}
        self._large, self._small = _Queue(large_bytes), _Queue(small_bytes)

    @property
    def used_bytes(self) -> int:
        return self._large.used_bytes + self._small.used_bytes

    def recall(self, team: str, outline: Outline) -> Recall:
        salt, pieces = hash(team), len(outline.pieces)
        nearest = next(filter(None, map(self._turns.get, map(salt.__xor__, reversed(outline.chain)))), None)
        shared = _shared_pieces(outline, nearest.outline) if nearest else 0
        recall = Recall(pieces, nearest, shared)
        if nearest and shared == len(nearest.outline.pieces):
            recall = Recall(pieces, nearest, shared, nearest, shared, shared)
        if outline.ends[-1] < LEAST_CACHED_TOKENS:
            return recall
        if changed := self._changed_conversation(salt, outline, recall):
            return changed
        if recall.previous or shared >= outline.opening:
            return recall
        return structs.replace(recall, variant=self._variant(salt, outline))

    def remember(self, team: str, turn: Turn, recall: Recall) -> None:
        outline, salt = turn.outline, hash(team)
        if outline.ends[-1] < LEAST_CACHED_TOKENS:
            queue, turn.keys = self._small, (salt ^ outline.chain[-1],)
        else:
            keys = [salt ^ outline.chain[length - 1] for length in _indexed_lengths(outline)]
            keys += [hash((salt, outline.pieces[_anchor(outline)])), *_variant_keys(salt, outline)]
            queue, turn.keys = self._large, keys
        self._turns.update(dict.fromkeys(turn.keys, turn))
        queue.add(turn)
        # The call before stays, for a request that branches off there.
        if parent := recall.continued:
            if parent.parent:
                self._forget(parent.parent)
            turn.parent, parent.parent = parent, None
        while oldest := queue.oldest_if_full():
            self._forget(oldest)

    def _forget(self, turn: Turn) -> None:
        for key in turn.keys:
            if self._turns.get(key) is turn:
                del self._turns[key]
        self._large.discard(turn)
        self._small.discard(turn)
        turn.parent = None

    def _changed_conversation(self, salt: int, outline: Outline, recall: Recall) -> Recall | None:
        """Finds the conversation by a piece after its known start: the last reply that a call had."""
        first = max(recall.shared, outline.opening)
        keys = map(hash, zip(itertools.repeat(salt), outline.pieces[first:-1]))
        turn = max(filter(None, map(self._turns.get, keys)), key=operator.attrgetter("at"), default=None)
        if turn is None or outline.last_reply is None or (recall.previous and recall.previous.at > turn.at):
            return None
        before, unchanged = turn.outline, _shared_pieces(outline, turn.outline)
        if unchanged > _anchor(before) or not _has_same_subject(outline, before):
            return None
        anchor = _position_of(before.pieces[_anchor(before)], outline, first)
        known = set(before.pieces[before.opening :])
        history = outline.pieces[outline.opening : anchor + 1]
        if sum(map(known.__contains__, history)) < _LEAST_KNOWN_SHARE * len(history):
            return None
        # The reply is followed by as many pieces as before, if the request has them, changed or not.
        resent = min(anchor + len(before.pieces) - _anchor(before), len(outline.pieces))
        return structs.replace(recall, previous=turn, unchanged=unchanged, resent=resent)

    def _variant(self, salt: int, outline: Outline) -> Turn | None:
        found = set(filter(None, map(self._turns.get, _variant_keys(salt, outline))))
        alike = (turn for turn in found if _opens_alike(outline, turn.outline))
        return max(alike, key=operator.attrgetter("at"), default=None)


class _Queue:
    """Turns in the order of their coming, and about how much memory they take."""

    def __init__(self, max_bytes: int) -> None:
        self.used_bytes = 0
        self._max_bytes = max_bytes
        self._sizes: OrderedDict[Turn, int] = OrderedDict()

    def add(self, turn: Turn) -> None:
        size = _TURN_BYTES + _KEY_BYTES * len(turn.keys) + turn.outline.size_bytes
        self._sizes[turn] = size
        self.used_bytes += size

    def discard(self, turn: Turn) -> None:
        self.used_bytes -= self._sizes.pop(turn, 0)

    def oldest_if_full(self) -> Turn | None:
        return next(iter(self._sizes)) if self.used_bytes > self._max_bytes else None


def _shared_pieces(one: Outline, other: Outline) -> int:
    length = min(len(one.pieces), len(other.pieces))
    if one.chain[length - 1] == other.chain[length - 1]:
        return length
    return bisect.bisect(range(length), False, key=lambda at: one.chain[at] != other.chain[at])


def _indexed_lengths(outline: Outline) -> set[int]:
    """The starts by which a call can be found. Any longer match is then measured piece by piece."""
    total, opening, tools = len(outline.pieces), outline.opening, len(outline.tool_names)
    doubling = (opening + 2**power for power in range((total - opening).bit_length()))
    return {tools, min(tools + 1, total), opening, *doubling, total - 1, total} - {0}


def _anchor(outline: Outline) -> int:
    """The piece that a changed conversation is most likely to keep, and other conversations to lack."""
    return len(outline.pieces) - 1 if outline.last_reply is None else outline.last_reply


def _position_of(piece: int, outline: Outline, first: int) -> int:
    return outline.pieces.index(piece, first) if piece in outline.pieces[first:] else first


def _has_same_subject(outline: Outline, before: Outline) -> bool:
    """One message, such as a greeting, does not show that two calls belong together. Their openings must."""
    if before.last_reply is not None:
        return True
    if outline.system and before.system:
        return outline.system.resembles(before.system)
    return not set(outline.tool_names).isdisjoint(before.tool_names)


def _variant_keys(salt: int, outline: Outline) -> Iterator[int]:
    if outline.system:
        yield from (hash((salt, "system", key)) for key in outline.system.keys)
    if outline.tool_names:
        yield hash((salt, frozenset(outline.tool_names)))


def _opens_alike(one: Outline, other: Outline) -> bool:
    if set(one.tool_names) != set(other.tool_names):
        return False
    return one.system.resembles(other.system) if one.system and other.system else one.system is other.system
