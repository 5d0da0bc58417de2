"""Finds and writes the marks by which a request asks Claude to cache its prompt up to a block."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from tokenweir.apis.fields import as_list, as_object, is_thinking_block
from tokenweir.prompt import Json, Prompt, Thinking, ToolCall

_MARK = "cache_control"
_CONVERSE = "bedrock_converse"
_APIS_WITH_MARKS = ("anthropic_messages", _CONVERSE, "openai_chat")


class Block(NamedTuple):
    """One tool, one block of the system text, or one part of a message, by its position in a `Prompt`."""

    section: Literal["tools", "system", "messages"]
    at: int
    part: int = 0


def has_cache_marks(prompt: Prompt) -> bool:
    if prompt.cache_write or not prompt.api.startswith("openai"):
        return bool(prompt.cache_write)
    # Gateways take Anthropic's marks in OpenAI's formats too.
    messages = [as_object(message.raw) for message in prompt.messages]
    blocks = (block for message in messages for block in as_list(message.get("content")))
    holders = (prompt.body, *(tool.raw for tool in prompt.tools), *messages, *blocks)
    return any(as_object(holder).get(_MARK) for holder in holders)


def without_mark(block: Any) -> Any:
    if type(block) is dict and _MARK in block:
        return {name: value for name, value in block.items() if name != _MARK}
    return block


def with_cache_marks(prompt: Prompt, wanted: Iterable[Block]) -> tuple[Json, int]:
    """A copy of an unmarked prompt's body with a mark on each block, and the number of marks.

    Where a block cannot carry one, the nearest before it does.
    """
    if prompt.api not in _APIS_WITH_MARKS or type(prompt.body.get("messages")) is not list:
        return prompt.body, 0
    nearest = (next(_markable_from(prompt, block), None) for block in wanted)
    # From the last, since a cache point of Bedrock's is a block that moves those after it.
    blocks = sorted(set(filter(None, nearest)), reverse=True)
    body: Json = prompt.body | {"messages": list(prompt.body["messages"])}
    for section, at, part in blocks:
        if section == "messages":
            message = body["messages"][at]
            body["messages"][at] = message | {"content": _marked(prompt, message["content"], part)}
        elif section == "tools" and prompt.api == _CONVERSE:
            config = body["toolConfig"]
            body["toolConfig"] = config | {"tools": _marked(prompt, config["tools"], at)}
        else:
            body[section] = _marked(prompt, body[section], at)
    return body if blocks else prompt.body, len(blocks)


def _markable_from(prompt: Prompt, last: Block) -> Iterator[Block]:
    """The blocks that can carry a mark, from `last` back to the start of its section."""
    if last.section != "messages":
        body = as_object(prompt.body.get("toolConfig")) if last.section == "tools" else {}
        content = body.get("tools") or prompt.body.get(last.section)
        yield from (Block(last.section, at) for at in _markable(content, last.at))
        return
    for at in reversed(range(last.at + 1)):
        message = prompt.messages[at]
        content, last_part = as_object(message.raw).get("content"), len(message.parts)
        if at == last.at:
            last_part = last.part
        if prompt.api == "openai_chat" and message.parts:
            # There, reasoning and calls stand beside the content, and a result is the whole of it.
            last_part -= type(message.parts[0]) is Thinking
            if message.role == "tool" or type(message.parts[-1]) is ToolCall:
                last_part = len(as_list(content))
        yield from (Block("messages", at, part) for part in _markable(content, last_part))


def _markable(content: Any, last: int) -> Iterator[int]:
    blocks = _as_blocks(content)
    for at in reversed(range(min(last + 1, len(blocks)))):
        block = as_object(blocks[at])
        is_blank = type(text := block.get("text")) is str and not text.strip()
        if block and not (is_thinking_block(block) or is_blank or block.get("defer_loading")):
            yield at


def _marked(prompt: Prompt, content: Any, at: int) -> list[Any]:
    blocks = _as_blocks(content)
    if prompt.api == _CONVERSE:
        return [*blocks[: at + 1], {"cachePoint": {"type": "default"}}, *blocks[at + 1 :]]
    return [*blocks[:at], blocks[at] | {_MARK: {"type": "ephemeral"}}, *blocks[at + 1 :]]


def _as_blocks(content: Any) -> list[Any]:
    """A string and a single text block are the same prompt, and only the block can carry a mark."""
    if type(content) is str:
        return [{"type": "text", "text": content}]
    return content if type(content) is list else []
