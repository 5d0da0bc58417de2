"""Counts a follow-up turn as the last bill plus what is new."""

import math

from msgspec import Struct, structs

from tokenweir.conversations.memory import Bill, Turn
from tokenweir.conversations.outline import Outline
from tokenweir.counting.count import Count, Estimate, sum_estimates

# A few messages are miscounted by a larger share than a whole prompt, in which errors cancel out.
_NEW_MARGIN_SHARE = 0.15
_NEW_MARGIN_TOKENS = 16
# Some gateways restore a reply's reasoning although the request does not show it.
_UNSEEN_REASONING_TOKENS = 384
# A bill far below the count is of a prompt that the server has cut short, or leaves out cached input.
_LEAST_BILLED_SHARE = 0.5


class Lesson(Struct, frozen=True):
    """A count that builds on the last bill, and how much of it is reasoning that is sent back."""

    learned: Count
    reasoning_tokens: int


def learned_count(count: Count, outline: Outline, last: Turn | None, is_reasoning_model: bool) -> Lesson:
    """`last` is the call that this request only adds to, on the same model and upstream."""
    if last is None or not last.bill.teaches or outline.has_server_tools:
        return Lesson(count, _reasoning(outline).tokens)
    if count.exact and not last.was_miscounted:
        return Lesson(count, 0)
    bill, start = last.bill, len(last.outline.pieces)
    if not _is_plausible(bill):
        margin_tokens = max(count.margin_tokens, _NEW_MARGIN_TOKENS)
        return Lesson(
            structs.replace(count, margin_tokens=margin_tokens, exact=False), _reasoning(outline).tokens
        )
    then, now = _reasoning(last.outline), _reasoning(outline)
    new_tokens = (count.tokens - now.tokens) - (bill.counted_tokens - then.tokens)
    own_margin_tokens = (count.margin_tokens - now.margin_tokens) - (bill.margin_tokens - then.margin_tokens)
    margin_tokens = max(own_margin_tokens, math.ceil(_NEW_MARGIN_SHARE * new_tokens)) + _NEW_MARGIN_TOKENS

    # Most models forget the reasoning of earlier turns once the user speaks again.
    is_kept = any(each.piece < start for each in outline.reasoning)
    added = _added_reasoning(outline, start, bill.reply_reasoning_tokens)
    reasoning_tokens = last.reasoning_tokens * is_kept + added.tokens
    margin_tokens += added.margin_tokens + (0 if is_kept else then.margin_tokens)
    if is_reasoning_model and not added.tokens:
        margin_tokens = max(margin_tokens, min(margin_tokens + _UNSEEN_REASONING_TOKENS, count.margin_tokens))
    tokens = bill.input_tokens - last.reasoning_tokens + new_tokens + reasoning_tokens
    return Lesson(
        structs.replace(count, tokens=max(1, tokens), margin_tokens=margin_tokens, exact=False),
        reasoning_tokens,
    )


def _is_plausible(bill: Bill) -> bool:
    return bill.input_tokens >= _LEAST_BILLED_SHARE * bill.counted_tokens


def _reasoning(outline: Outline) -> Estimate:
    return sum_estimates(each.estimate for each in outline.reasoning)


def _added_reasoning(outline: Outline, start: int, reported_tokens: int) -> Estimate:
    """The reasoning in the new pieces. That of the last call's own reply has the size that it reported."""
    added = [each for each in outline.reasoning if each.piece >= start]
    later = [each.estimate for each in added if each.piece - each.replies_before > start]
    if reported_tokens and len(later) < len(added):
        return sum_estimates([Estimate(reported_tokens), *later])
    return sum_estimates(each.estimate for each in added)
