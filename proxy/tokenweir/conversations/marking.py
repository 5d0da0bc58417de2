"""Chooses where `prompt_cache: auto` marks a request: only where its start has been seen before."""

from tokenweir.apis.cache_marks import Block
from tokenweir.catalog.model import Model
from tokenweir.conversations.cache_rules import cache_rules
from tokenweir.conversations.memory import Recall, Turn
from tokenweir.conversations.outline import Outline


def blocks_to_mark(
    outline: Outline, recall: Recall, model: Model, is_trimmed: bool, now: float
) -> tuple[Block, ...]:
    """At most three: the end of the opening, of the start that was seen before, and of a conversation."""
    rules = cache_rules(model.generation)
    # Bedrock refuses marks for the older models.
    is_refused = model.provider == "aws" and model.generation.is_before(3, 7)
    if outline.is_marked or not rules.needs_marks or is_refused:
        return ()

    def is_recent(turn: Turn | None) -> bool:
        """A prefix that returns after the cache's lifetime would pay for a write each time."""
        return turn is not None and turn.model == model.base_name and now - turn.at <= rules.lifetime_seconds

    ends = {min(outline.opening, recall.shared), recall.shared} if is_recent(recall.nearest) else set()
    # A trim changes the history in steps, so the next call will extend this one.
    is_trim_step = is_trimmed and recall.unchanged >= outline.opening
    if is_recent(recall.previous) and (recall.continued or is_trim_step):
        ends.add(len(outline.pieces))
    cached = (end for end in sorted(ends) if outline.tokens_before(end) >= rules.least_tokens)
    return tuple(outline.block_of(end - 1) for end in cached)
