"""One sentence for each kind of waste, which says what was seen and what to do."""

from collections.abc import Sequence

from tokenweir.conversations.diagnosis import AFTER_LAST_MARK, LONG_PAUSE, TOOL_ORDER, Cause
from tokenweir.conversations.outline import LOOP_CALLS

_NAMED_TOOLS = 5

_ADVICE = {
    Cause.TOOLS_CHANGED: (
        "The tools change between calls, mostly {place}: send the same definitions with every call."
    ),
    Cause.SYSTEM_CHANGED: (
        "The system text changes between calls, mostly at {place}: "
        "move what varies, such as the time, to the last message."
    ),
    Cause.HISTORY_CHANGED: (
        "Earlier messages are rewritten, mostly from {place} on: "
        "only add to a conversation, and clear old messages rarely and many at once."
    ),
    Cause.MODEL_CHANGED: (
        "Conversations change model midway, mostly from {place}: "
        "keep one model for a conversation, since each has its own cache."
    ),
    Cause.UPSTREAM_CHANGED: (
        "Conversations move between upstreams, mostly from {place}: "
        "find out why the first one fails, since each has its own cache."
    ),
    Cause.TRIMMED: (
        "Each new trim by the proxy starts the cache afresh: "
        "raise the input limit, or have the app shorten its history in a few large steps."
    ),
    Cause.EXPIRED: (
        "The cache expires while conversations pause: "
        "ask the provider for a longer lifetime, or send related calls closer together."
    ),
    Cause.NOT_MARKED: (
        "Repeated prompts go to Claude with no cache marks: "
        "set prompt_cache: auto for this team, or add cache_control in the app."
    ),
    Cause.UNEXPLAINED: (
        "The provider missed its cache although the prompt's start was the same: "
        "check that settings such as thinking stay the same, and that one account or server gets "
        "the whole conversation."
    ),
}


def advice_on_miss(cause: Cause, place: str, model: str) -> str:
    """The advice for a cause, given the place and model at which it cost most."""
    if place == TOOL_ORDER:
        return "The tools come in a changing order: sort them, so that every call lists them alike."
    if place == AFTER_LAST_MARK:
        return (
            "The cache mark stays in place while the conversation grows: "
            "put one on the last message of each call."
        )
    if place == LONG_PAUSE:
        return (
            "Conversations resume after more than an hour, when the cache is gone: "
            "summarise a long one, or start anew, after such a pause."
        )
    if cause is Cause.EXPIRED and "claude" in model:
        return (
            "Conversations pause for longer than the five-minute cache, but within an hour: "
            'give the cache marks "ttl": "1h".'
        )
    if cause is Cause.SYSTEM_CHANGED and not place:
        return "The system text is sent with some calls and not with others: send it with every call."
    return _ADVICE[cause].format(place=place).replace(" at about ", " about ")


def advice_on_loop(tool: str, session: str) -> str:
    who = f"Agents, most of all session {session}," if session else "Agents"
    return (
        f"{who} made the same call of {tool} {LOOP_CALLS} or more times in a row: "
        "stop an agent that repeats itself, and cap each run with a budget that has each: session."
    )


def advice_on_unused_tools(names: Sequence[str]) -> str:
    listed, others = ", ".join(names[:_NAMED_TOOLS]), len(names) - _NAMED_TOOLS
    if len(names) == 1:
        return (
            f"The tool {listed} was paid for with every call and never used: remove it, or load it on demand."
        )
    listed += f" and {others} more" if others > 0 else ""
    return (
        f"The tools {listed} were paid for with every call and never used: "
        "remove them, or load them on demand."
    )
