"""Bedrock's Converse API."""

from typing import Any, Literal

from tokenweir.apis.anthropic import pin_opening_thinking
from tokenweir.apis.bedrock_reply import ConverseReply
from tokenweir.apis.cloud_paths import bedrock_count_path
from tokenweir.apis.fields import (
    as_list,
    as_object,
    as_text,
    count_in,
    lowered_caps,
    read_cap,
    text_part,
    tier_context,
)
from tokenweir.apis.wire import WireApi
from tokenweir.catalog.model import Model
from tokenweir.jsoncodec import compact, parse_reply
from tokenweir.prompt import (
    Edits,
    Json,
    JsonPath,
    Media,
    MediaKind,
    Message,
    OutputSchema,
    Part,
    Prompt,
    Replacement,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolChoice,
    ToolResult,
    Unknown,
)

_CAP_NAMES = ("maxTokens",)
_MEDIA_KINDS: tuple[MediaKind, ...] = ("image", "document", "video", "audio")
_DOCUMENT_TYPES = {"pdf": "application/pdf", "txt": "text/plain", "md": "text/markdown", "csv": "text/csv"}
_COUNTED_FIELDS = ("messages", "system", "toolConfig", "additionalModelRequestFields")


class BedrockConverse(WireApi):
    """Requests to `converse` and `converse-stream`."""

    name = "bedrock_converse"
    vendor = "bedrock"
    reply = ConverseReply
    conversation_field = "messages"
    cap_fields = ("inferenceConfig",)

    def read(self, body: Json) -> Prompt:
        reader, tool_config = _BlockReader(), as_object(body.get("toolConfig"))
        makers_fields = as_object(body.get("additionalModelRequestFields"))
        thinking = as_object(makers_fields.get("thinking") or makers_fields.get("reasoning_config"))
        tier = as_text(as_object(body.get("serviceTier")).get("type"))
        messages = [reader.message(raw) for raw in as_list(body.get("messages"))]
        system = reader.blocks(body.get("system"), None)
        tools = reader.tools(tool_config)
        if thinking.get("type") == "enabled":
            pin_opening_thinking(messages)
        return Prompt(
            self.name,
            body,
            messages,
            system=system,
            tools=tools,
            tool_choice=_read_tool_choice(as_object(tool_config.get("toolChoice"))),
            output_schema=_read_output_schema(
                as_object(as_object(body.get("outputConfig")).get("textFormat"))
            ),
            output_cap=read_cap(as_object(body.get("inferenceConfig")), _CAP_NAMES),
            thinking=thinking.get("type") not in (None, "disabled"),
            thinking_budget_tokens=count_in(thinking, "budget_tokens"),
            price_context=tier_context(tier),
            cache_write=reader.cache_write,
            hidden_input=["promptVariables"] if "promptVariables" in body else (),
        )

    def apply(self, prompt: Prompt, edits: Edits) -> Json:
        if type(prompt.body.get("messages")) is not list:
            return prompt.body
        return {**prompt.body, "messages": _alternating(self.edited_messages(prompt, edits))}

    def text_block(self, text: str) -> Json:
        return {"text": text}

    def edited(self, container: Any, changes: dict[JsonPath, Replacement]) -> Any:
        if type(container) is dict and type(text := changes.get(())) is str:
            return self.text_block(text)  # a result in JSON is JSON no longer once it is cut
        return super().edited(container, changes)

    def cap_members(self, body: Json, cap: int, model: Model, honoured_field: str | None) -> Json:
        config = as_object(body.get("inferenceConfig"))
        return {"inferenceConfig": config | (lowered_caps(config, _CAP_NAMES, cap) or {"maxTokens": cap})}

    def count_call(self, body: Json, path: str, model: Model) -> tuple[str, Json] | None:
        counted = {name: body[name] for name in _COUNTED_FIELDS if name in body}
        return bedrock_count_path(path), {"input": {"converse": counted}}


class _BlockReader:
    """Reads content blocks, and notes on the way the longest cache lifetime that they ask for."""

    def __init__(self) -> None:
        self.cache_write: Literal["5m", "1h"] | None = None

    def message(self, raw: Any) -> Message:
        if type(raw) is not dict:
            return Message("user", [Unknown(raw)], raw)
        parts = self.blocks(raw.get("content"), ("content",))
        return Message("assistant" if raw.get("role") == "assistant" else "user", parts, raw)

    def blocks(self, content: Any, path: JsonPath | None) -> list[Part]:
        if type(content) is not list:
            return [] if content is None else [Unknown(content)]
        return [
            self._block(block, path and (*path, at))
            for at, block in enumerate(content)
            if not self._is_cache_point(block)
        ]

    def tools(self, tool_config: Json) -> list[Tool]:
        listed = map(as_object, as_list(tool_config.get("tools")))
        return [_read_tool(tool) for tool in listed if not self._is_cache_point(tool)]

    def _is_cache_point(self, block: Any) -> bool:
        if type(block) is not dict or len(block) != 1 or "cachePoint" not in block:
            return False
        is_long = as_object(block["cachePoint"]).get("ttl") == "1h"
        self.cache_write = "1h" if is_long else self.cache_write or "5m"
        return True

    def _block(self, block: Any, path: JsonPath | None) -> Part:
        if type(block) is not dict or len(block) != 1:  # a block has one member, which names its kind
            return Unknown(block)
        [(kind, value)] = block.items()
        members = as_object(value)
        match kind:
            case "text":
                return text_part(value, path and (*path, "text"))
            case "json":
                return Text(compact(value), path)
            case "toolUse":
                return ToolCall(
                    as_text(members.get("toolUseId")) or None,
                    as_text(members.get("name")),
                    members.get("input"),
                )
            case "toolResult":
                parts = self.blocks(members.get("content"), path and (*path, kind, "content"))
                return ToolResult(as_text(members.get("toolUseId")) or None, None, parts, members)
            case "reasoningContent":
                reasoning = as_object(members.get("reasoningText"))
                signature = reasoning.get("signature") or members.get("redactedContent")
                return Thinking(as_text(reasoning.get("text")), as_text(signature))
            case "guardContent" if "text" in members:
                return text_part(
                    as_object(members["text"]).get("text"), path and (*path, kind, "text", "text")
                )
            case "guardContent":
                return _read_media("image", as_object(members.get("image")), path)
        return _read_media(kind, members, path) if kind in _MEDIA_KINDS else Unknown(block)


def _read_media(kind: MediaKind, media: Json, path: JsonPath | None) -> Part:
    source, file_format = as_object(media.get("source")), as_text(media.get("format"))
    if as_object(media.get("citations")).get("enabled"):  # citations point into it by position
        path = None
    if "text" in source:
        return text_part(source["text"], path and (*path, kind, "source", "text"))
    if "content" in source:
        return Unknown(source)
    mime_type = _DOCUMENT_TYPES.get(file_format, "") if kind == "document" else f"{kind}/{file_format}"
    return Media(kind, as_text(source.get("bytes")) or None, mime_type, path=path)


def _read_tool(tool: Json) -> Tool:
    if "toolSpec" not in tool:
        name = as_text(as_object(tool.get("systemTool")).get("name")) or "systemTool"
        return Tool(name, "", None, tool, builtin_type=name, runs_on_server=True)
    spec = as_object(tool["toolSpec"])
    parameters = as_object(spec.get("inputSchema")).get("json")
    return Tool(as_text(spec.get("name")), as_text(spec.get("description")), parameters, tool)


def _read_tool_choice(choice: Json) -> ToolChoice:
    if "tool" in choice:
        return ToolChoice("named", as_text(as_object(choice["tool"]).get("name")))
    return ToolChoice("required" if "any" in choice else "auto")


def _read_output_schema(text_format: Json) -> OutputSchema | None:
    definition = as_object(as_object(text_format.get("structure")).get("jsonSchema"))
    if not definition:
        return None
    text = as_text(definition.get("schema"))  # JSON in a string
    schema = parse_reply(text.encode(errors="replace")) or text
    return OutputSchema(as_text(definition.get("name")), schema, text_format)


def _alternating(kept: dict[int, Any]) -> list[Any]:
    """The kept messages. Roles must alternate, so two of one role that a trim made neighbours are joined."""
    messages: list[Any] = []
    for at, message in kept.items():
        last, role = as_object(messages[-1]) if messages else {}, as_object(message).get("role")
        if at - 1 not in kept and role and role == last.get("role"):
            messages[-1] = {**last, "content": as_list(last.get("content")) + as_list(message.get("content"))}
        else:
            messages.append(message)
    return messages
