"""Anthropic's Messages API."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from tokenweir.apis.anthropic_reply import MessagesReply
from tokenweir.apis.cloud_paths import VERTEX_CLAUDE_COUNT, is_vertex_path
from tokenweir.apis.fields import (
    THINKING_TYPES,
    as_list,
    as_object,
    as_text,
    count_in,
    price_context,
    read_cap,
    text_part,
    texts_in,
)
from tokenweir.apis.wire import WireApi
from tokenweir.catalog.model import Model
from tokenweir.prompt import (
    Edits,
    Json,
    JsonPath,
    Media,
    Message,
    OutputSchema,
    Part,
    Prompt,
    Role,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolChoice,
    ToolResult,
    Unknown,
)

_CONTENT = ("content",)
_CLIENT_TOOL_PREFIXES = ("bash_", "text_editor_", "computer_", "memory_")
_CLAUDE_CODE_DEVICE = re.compile(r'(?:\{"device_id": ?"|user_)([0-9a-f]{64})["_]')
_COUNTED_FIELDS = ("model", "messages", "system", "tools", "tool_choice", "thinking", "output_config")


class AnthropicMessages(WireApi):
    """Requests to `/v1/messages`."""

    name = "anthropic_messages"
    vendor = "anthropic"
    reply = MessagesReply
    conversation_field = "messages"
    cap_fields = ("max_tokens",)

    def read(self, body: Json) -> Prompt:
        reader = _BlockReader()
        thinking = as_object(body.get("thinking"))
        messages = [reader.message(raw) for raw in as_list(body.get("messages"))]
        system = reader.blocks(body.get("system"), None)
        tools = [_read_tool(as_object(tool)) for tool in as_list(body.get("tools"))]
        for holder in (body, *(tool.raw for tool in tools)):
            reader.note_cache_mark(holder)
        summaries = [at for at, message in enumerate(messages) if message.pinned]
        if thinking.get("type") == "enabled":
            pin_opening_thinking(messages)
        return Prompt(
            self.name,
            body,
            messages,
            system=system,
            tools=tools,
            tool_choice=_read_tool_choice(as_object(body.get("tool_choice"))),
            output_schema=_read_output_schema(body),
            output_cap=read_cap(body, self.cap_fields, zero_is_a_cap=True),
            thinking=thinking.get("type") not in (None, "disabled"),
            thinking_budget_tokens=count_in(thinking, "budget_tokens"),
            drops_stale_thinking=as_object(thinking.get("block_binding")).get("prefix_mismatch_behavior")
            == "drop_block",
            stream=body.get("stream") is True,
            user=_read_user(as_text(as_object(body.get("metadata")).get("user_id"))),
            price_context=price_context(body, "service_tier", "speed", "inference_geo"),
            cache_write=reader.cache_write,
            compacted_messages=max(summaries, default=0),
            other_models=[
                model
                for holder in (*as_list(body.get("fallbacks")), *(tool.raw for tool in tools))
                if (model := as_text(as_object(holder).get("model")))
            ],
            hidden_input=[name for name in ("mcp_servers", "container", "thread") if body.get(name)]
            + ["resumption"] * bool(as_object(body.get("resumption")).get("token")),
        )

    def apply(self, prompt: Prompt, edits: Edits) -> Json:
        if type(prompt.body["messages"]) is not list:
            return super().apply(prompt, edits)
        kept = self.edited_messages(prompt, edits)
        return {
            **prompt.body,
            "messages": [kept[at] for at in _system_after_user(prompt.messages, list(kept))],
        }

    def with_note(self, message: Any, note: str) -> Any:
        """The note is a block of its own, since the cache matches whole blocks."""
        content = message.get("content")
        blocks = [self.text_block(content)] if type(content) is str else as_list(content)
        return {**message, "content": [*blocks, self.text_block(note)]}

    def count_call(self, body: Json, path: str, model: Model) -> tuple[str, Json] | None:
        count_path = VERTEX_CLAUDE_COUNT if is_vertex_path(path) else f"{path}/count_tokens"
        return count_path, {name: body[name] for name in _COUNTED_FIELDS if name in body}


class _BlockReader:
    """Reads content blocks, and notes on the way the longest cache lifetime that they ask for."""

    def __init__(self) -> None:
        self.cache_write: Literal["5m", "1h"] | None = None

    def note_cache_mark(self, holder: Json) -> None:
        if mark := holder.get("cache_control"):
            self.cache_write = "1h" if as_object(mark).get("ttl") == "1h" else self.cache_write or "5m"

    def message(self, raw: Any) -> Message:
        if type(raw) is not dict:
            return Message("user", [Unknown(raw)], raw)
        role: Role = raw["role"] if raw.get("role") in ("assistant", "system") else "user"
        content = raw.get("content")
        if type(content) is str:
            return Message(role, [Text(content, _CONTENT)], raw)
        message = Message(role, self.blocks(content, _CONTENT), raw)
        message.pinned = role == "assistant" and _holds_summary(message)
        return message

    def blocks(self, content: Any, path: JsonPath | None) -> list[Part]:
        if type(content) is not list:
            return [] if content is None else [self._block(content, path)]
        return [self._block(block, path and (*path, at)) for at, block in enumerate(content)]

    def _block(self, block: Any, path: JsonPath | None) -> Part:
        if type(block) is not dict:
            return text_part(block, path)
        if "cache_control" in block:
            self.note_cache_mark(block)
        kind = as_text(block.get("type"))
        if kind == "text":
            return text_part(block.get("text"), None if block.get("citations") else path and (*path, "text"))
        if kind.endswith("tool_use"):
            return ToolCall(as_text(block.get("id")) or None, as_text(block.get("name")), block.get("input"))
        if kind.endswith("tool_result"):
            # The results of the provider's own tools are encrypted or checked, so they are never cut.
            inner = path and (*path, "content") if kind == "tool_result" else None
            parts = self.blocks(block.get("content"), inner)
            return ToolResult(as_text(block.get("tool_use_id")) or None, None, parts, block)
        if kind in THINKING_TYPES:
            return Thinking(
                as_text(block.get("thinking")), as_text(block.get("signature") or block.get("data"))
            )
        if kind in ("image", "document"):
            return _read_source(block, "image" if kind == "image" else "document", path)
        if kind == "search_result":  # its citations go by block, so they survive a cut inside one
            return Unknown(block, texts_in(block.get("content"), ("text",), path and (*path, "content")))
        return Unknown(block)


def _holds_summary(message: Message) -> bool:
    """A compaction block stands for all the history before it, unless it failed and is empty."""
    blocks = (as_object(part.raw) for part in message.parts if type(part) is Unknown)
    return any(block.get("type") == "compaction" and block.get("content") for block in blocks)


def _read_source(block: Json, kind: Literal["image", "document"], path: JsonPath | None) -> Part:
    source = as_object(block.get("source"))
    is_cited = as_object(block.get("citations")).get("enabled")  # citations point into it by position
    if source.get("type") == "text":
        return text_part(source.get("data"), None if is_cited else path and (*path, "source", "data"))
    if source.get("type") == "content":
        inner = path and (*path, "source", "content")
        return Unknown(block, texts_in(source.get("content"), ("text",), inner))
    data, mime_type = as_text(source.get("data")) or None, as_text(source.get("media_type"))
    return Media(kind, data, mime_type, path=None if is_cited else path)


def _read_user(user_id: str) -> str | None:
    """Claude Code adds a session to its device's id, which would give each conversation a budget."""
    device = _CLAUDE_CODE_DEVICE.match(user_id) if "session" in user_id else None
    return device[1] if device else user_id or None


def _read_tool(tool: Json) -> Tool:
    kind = as_text(tool.get("type"))
    builtin_type = None if kind in ("", "custom") else kind
    runs_on_server = builtin_type is not None and not kind.startswith(_CLIENT_TOOL_PREFIXES)
    name, description = as_text(tool.get("name")), as_text(tool.get("description"))
    return Tool(name, description, tool.get("input_schema"), tool, builtin_type, runs_on_server)


def _read_tool_choice(choice: Json) -> ToolChoice:
    parallel = False if choice.get("disable_parallel_tool_use") else None
    match choice.get("type"):
        case "tool":
            return ToolChoice("named", as_text(choice.get("name")), parallel)
        case "any":
            return ToolChoice("required", None, parallel)
        case "none":
            return ToolChoice("none", None, parallel)
    return ToolChoice("auto", None, parallel)


def _read_output_schema(body: Json) -> OutputSchema | None:
    output_format = as_object(as_object(body.get("output_config")).get("format") or body.get("output_format"))
    return OutputSchema("", output_format.get("schema"), output_format) if output_format else None


def pin_opening_thinking(messages: list[Message]) -> None:
    """With a thinking budget, the assistant's current turn must open with a thinking block.

    Where only its first step has one, that step has to stay.
    """
    steps = []
    for message in reversed(messages):
        if message.opens_turn:
            break
        if message.role == "assistant":
            steps.append(message)
    thinks = [any(type(part) is Thinking for part in step.parts) for step in steps]
    if steps and thinks[-1] and not all(thinks):
        steps[-1].pinned = True


def _system_after_user(messages: list[Message], kept: list[int]) -> Iterator[int]:
    """Order the kept messages, moving down a system message that lost the user message before it."""
    stranded: list[int] = []
    previous = -1
    for at in kept:
        role = messages[at].role
        follows_user = previous >= 0 and messages[previous].role != "assistant"
        if role == "system" and previous != at - 1 and (stranded or not follows_user):
            stranded.append(at)
            continue
        if role != "user" and follows_user:
            yield from stranded
            stranded = []
        yield at
        previous = at
    yield from stranded
