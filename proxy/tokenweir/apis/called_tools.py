"""The names of the tools that a reply calls, in any API."""

from collections.abc import Iterable
from typing import Any

from tokenweir.apis.fields import as_list, as_object
from tokenweir.prompt import Json

# The members that lead to a call, in a whole reply or a stream's event. None leads to the tools that a
# response repeats from its request.
_PATH_MEMBERS = frozenset(
    {
        *("choices", "message", "delta", "tool_calls", "function", "function_call", "custom"),  # chat
        *("response", "output", "item"),  # Responses
        *("content", "content_block"),  # Messages
        *("candidates", "parts", "functionCall"),  # Gemini
        *("contentBlockStart", "start", "toolUse"),  # Converse
    }
)
_DEPTH = 5


def called_tools(document: Json) -> set[str]:
    names: set[str] = set()
    holders: Iterable[Any] = [document]
    for _ in range(_DEPTH):
        holders = [
            as_object(inner)
            for holder in holders
            for member in _PATH_MEMBERS.intersection(holder)
            for inner in as_list(holder[member])
        ]
        names.update(holder["name"] for holder in holders if type(holder.get("name")) is str)
    return names
