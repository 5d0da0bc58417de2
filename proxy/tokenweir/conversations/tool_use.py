"""Which tools a conversation has called, and whether it is stuck on one call."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tokenweir.conversations.outline import TOOL_NAME_CHARS
from tokenweir.prompt import Message, Prompt, ToolCall

LOOP_CALLS = 4  # the same call, this many times in a row


class ToolUse(NamedTuple):
    """What a request's history shows of its tools."""

    called: frozenset[str]  # or exempt from judgement, as built-in and deferred tools are
    looping: str | None  # the tool of the call that it keeps repeating


def tool_use_in(prompt: Prompt) -> ToolUse:
    replies = (message for message in prompt.messages if message.role == "assistant")
    called = {part.name for message in replies for part in message.parts if type(part) is ToolCall}
    exempt = {tool.name for tool in prompt.tools if tool.builtin_type or tool.raw.get("defer_loading")}
    offered = {tool.name for tool in prompt.tools}
    return ToolUse(frozenset((called & offered) | exempt), _looping_tool(prompt.messages))


def _looping_tool(messages: Sequence[Message]) -> str | None:
    calls = _calls_since_user(messages)
    if (last := next(calls, None)) is None:
        return None
    for _ in range(LOOP_CALLS - 1):
        earlier = next(calls, None)
        if earlier is None or (earlier.name, earlier.arguments) != (last.name, last.arguments):
            return None
    return last.name[:TOOL_NAME_CHARS]


def _calls_since_user(messages: Sequence[Message]) -> Iterator[ToolCall]:
    """The latest first. A user who asks for the same thing again makes no loop."""
    for message in reversed(messages):
        if message.opens_turn:
            return
        yield from (part for part in reversed(message.parts) if type(part) is ToolCall)
