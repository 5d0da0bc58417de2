"""Compares what a provider's cache could have served of a call with what it did, and names the cause.

The bill has the last word: a call is a miss only if it read less than an earlier call left in the cache.
"""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from msgspec import Struct

from tokenweir.conversations.cache_rules import CacheRules
from tokenweir.conversations.memory import Recall, Turn
from tokenweir.conversations.outline import Outline

_LEAST_LOST_TOKENS = 256
_LEAST_LOST_SHARE = 0.05  # of what could have been served; two bills and a count never agree exactly
_UNEXPLAINED_LOST_SHARE = 0.5
_HOUR_SECONDS = 3600

# The places for which `savings` has advice of their own.
SHORT_PAUSE = "a pause of up to an hour"
LONG_PAUSE = "a pause of more than an hour"
AFTER_LAST_MARK = "after the last mark"
TOOL_ORDER = "the order of the tools"


class Cause(StrEnum):
    """Why input was paid for again. The log, the metrics and `savings` rely on these values."""

    TOOLS_CHANGED = "tools_changed"
    SYSTEM_CHANGED = "system_changed"
    HISTORY_CHANGED = "history_changed"
    MODEL_CHANGED = "model_changed"
    UPSTREAM_CHANGED = "upstream_changed"
    TRIMMED = "trimmed"
    EXPIRED = "expired"
    NOT_MARKED = "not_marked"
    UNEXPLAINED = "unexplained"


class CacheMiss(Struct, frozen=True):
    """Input that a call paid for in full, and that a cache could have served."""

    cause: Cause
    place: str | None  # such as "message 12"; it has no prompt text
    lost_tokens: int
    nano_usd: int | None = None  # None if the model has no price


def diagnose(turn: Turn, recall: Recall, rules: CacheRules) -> CacheMiss | None:
    """The call's miss, without its dollars; None if it had none, or if that is in doubt."""
    for earlier, pieces, cause, place in _suspicions(turn, recall, rules):
        if not (turn.bill.is_one_pass and earlier.bill.is_one_pass):
            continue
        servable_tokens = _servable_tokens(turn, earlier, pieces, cause, rules)
        lost_tokens = servable_tokens - turn.bill.cache_read_tokens
        share = _UNEXPLAINED_LOST_SHARE if cause is Cause.UNEXPLAINED else _LEAST_LOST_SHARE
        least_lost_tokens = max(_LEAST_LOST_TOKENS, share * servable_tokens)
        if servable_tokens >= rules.least_tokens and lost_tokens >= least_lost_tokens:
            return CacheMiss(cause, place, lost_tokens)
    return None


class _Suspicion(NamedTuple):
    earlier: Turn
    pieces: int  # of this call, that the earlier one had too
    cause: Cause
    place: str | None = None


def _suspicions(turn: Turn, recall: Recall, rules: CacheRules) -> Iterator[_Suspicion]:
    """What would explain a miss, the likeliest first."""
    outline, nearest, variant = turn.outline, recall.nearest, recall.variant
    if recall.previous:
        yield from _in_conversation(turn, recall, recall.previous, rules)
        return
    # Where conversations go on, each may have an opening of its own, and a first turn is no miss.
    if variant and _is_warm(turn, variant) and turn.at - variant.continued_at > _HOUR_SECONDS:
        yield _Suspicion(variant, outline.opening, *_change_in_opening(outline, variant.outline))
    if nearest and _is_warm(turn, nearest) and rules.needs_marks and not outline.is_marked:
        yield _Suspicion(nearest, recall.shared, Cause.NOT_MARKED)


def _in_conversation(turn: Turn, recall: Recall, previous: Turn, rules: CacheRules) -> Iterator[_Suspicion]:
    outline, before, pieces = turn.outline, previous.outline, recall.resent
    is_repeat = recall.unchanged == len(outline.pieces)
    if turn.model != previous.model or turn.upstream != previous.upstream:
        if turn.model == previous.model:
            yield _Suspicion(
                previous, pieces, Cause.UPSTREAM_CHANGED, f"{previous.upstream} to {turn.upstream}"
            )
        elif not is_repeat:  # one prompt for several models is a comparison
            yield _Suspicion(previous, pieces, Cause.MODEL_CHANGED, f"{previous.model} to {turn.model}")
    elif not _is_warm(turn, previous):
        if before.is_marked or not rules.needs_marks:
            yield _Suspicion(
                previous,
                pieces,
                Cause.EXPIRED,
                LONG_PAUSE if turn.at - previous.at > _HOUR_SECONDS else SHORT_PAUSE,
            )
    elif recall.unchanged < min(outline.opening, before.opening) or outline.opening != before.opening:
        yield _Suspicion(previous, pieces, *_change_in_opening(outline, before))
    elif recall.unchanged < len(before.pieces):
        cause = Cause.TRIMMED if turn.was_trimmed else Cause.HISTORY_CHANGED
        yield _Suspicion(previous, pieces, cause, f"message {outline.block_of(recall.unchanged).at}")
    else:
        yield from _with_same_start(turn, previous, pieces, rules)


def _with_same_start(turn: Turn, previous: Turn, pieces: int, rules: CacheRules) -> Iterator[_Suspicion]:
    outline, before = turn.outline, previous.outline
    if rules.needs_marks:
        if not outline.is_marked:
            yield _Suspicion(previous, pieces, Cause.NOT_MARKED)
            return
        cached_tokens = _cached_tokens(turn)
        if cached_tokens and cached_tokens == _cached_tokens(previous) and pieces < len(outline.pieces):
            yield _Suspicion(previous, pieces, Cause.NOT_MARKED, AFTER_LAST_MARK)
        if not before.is_marked:
            return
    if outline.options != before.options:
        yield _Suspicion(previous, pieces, Cause.TOOLS_CHANGED, "the tool choice or output schema")
    # A provider that drops the reasoning of a finished turn changes the prompt itself.
    elif turn.has_used_cache and not (before.reasoning and not _keeps_reasoning(outline, pieces)):
        yield _Suspicion(previous, pieces, Cause.UNEXPLAINED)


def _change_in_opening(outline: Outline, before: Outline) -> tuple[Cause, str | None]:
    tools, old_tools = outline.tool_names, before.tool_names
    if outline.pieces[: len(tools)] != before.pieces[: len(old_tools)]:
        return Cause.TOOLS_CHANGED, _changed_tool(outline, before)
    if outline.system is None or before.system is None:
        return Cause.SYSTEM_CHANGED, None
    chars = outline.system.chars_before_change(before.system)
    where = f"about {float(f'{chars:.2g}'):,.0f} characters into" if chars else "the start of"
    return Cause.SYSTEM_CHANGED, f"{where} the system text"


def _changed_tool(outline: Outline, before: Outline) -> str:
    tools, old_tools = outline.tool_names, before.tool_names
    pieces, old_pieces = outline.pieces[: len(tools)], before.pieces[: len(old_tools)]
    for names, own, others in ((tools, pieces, set(old_pieces)), (old_tools, old_pieces, set(pieces))):
        for name, piece in zip(names, own, strict=True):
            if piece not in others:
                return f"tool {name}" if name else "a built-in tool"
    return TOOL_ORDER


def _servable_tokens(turn: Turn, earlier: Turn, pieces: int, cause: Cause, rules: CacheRules) -> int:
    """How much of what the earlier call left in the cache this one sent again, in this bill's tokens."""
    resent_tokens = turn.outline.tokens_before(pieces)
    removed_tokens, added_tokens = (each.outline.ends[-1] - resent_tokens for each in (earlier, turn))
    # Only a difference is taken from the proxy's count: the smaller one, unless the tokenizer may differ.
    if turn.model == earlier.model and removed_tokens <= added_tokens:
        tokens = _billed_without(earlier, max(0, removed_tokens))
    else:
        tokens = _billed_without(turn, added_tokens)
    if rules.needs_marks and earlier.outline.is_marked and cause is not Cause.NOT_MARKED:
        unmarked_tokens = earlier.bill.input_tokens - _cached_tokens(earlier)
        tokens -= max(0, unmarked_tokens - max(0, removed_tokens))
    tokens = min(tokens, turn.bill.input_tokens)
    return tokens - tokens % rules.step_tokens


def _billed_without(turn: Turn, counted_tokens: int) -> int:
    bill = turn.bill
    return bill.input_tokens - counted_tokens * bill.input_tokens // max(1, bill.counted_tokens)


def _cached_tokens(turn: Turn) -> int:
    return turn.bill.cache_read_tokens + turn.bill.cache_write_tokens


def _is_warm(turn: Turn, earlier: Turn) -> bool:
    is_same_cache = (turn.model, turn.upstream) == (earlier.model, earlier.upstream)
    return is_same_cache and turn.at - earlier.at <= earlier.lifetime_seconds


def _keeps_reasoning(outline: Outline, pieces: int) -> bool:
    return any(each.piece < pieces for each in outline.reasoning)
