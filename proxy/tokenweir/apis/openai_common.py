"""What OpenAI's APIs share: content parts, tools, tool calls and tool choice."""

from typing import Any

from msgspec import structs

from tokenweir.apis.fields import as_list, as_object, as_text, media_at, text_part
from tokenweir.catalog.model import Model
from tokenweir.prompt import (
    Json,
    JsonPath,
    Media,
    OutputSchema,
    Part,
    Role,
    Text,
    Thinking,
    Tool,
    ToolCall,
    ToolChoice,
    Unknown,
)

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "tool": "tool",
    "function": "tool",
}
_TEXT_TYPES = ("text", "input_text", "output_text")
_CLIENT_TOOL_TYPES = ("local_shell", "apply_patch", "computer", "computer_use_preview", "namespace")


def is_openai_model(model: Model) -> bool:
    return model.provider in ("openai", "azure") or model.generation.family == "openai"


def read_role(value: Any) -> Role:
    return _ROLES.get(value, "user") if type(value) is str else "user"


def read_content(content: Any, field: str) -> list[Part]:
    if type(content) is str:
        return [Text(content, (field,))]
    if type(content) is not list:
        return [] if content is None else [_read_part(content, (field,))]
    return [_read_part(part, (field, at)) for at, part in enumerate(content)]


def _read_part(part: Any, path: JsonPath) -> Part:
    if type(part) is not dict:
        return text_part(part, path)
    kind = part.get("type")
    if kind in _TEXT_TYPES:
        return text_part(part.get("text"), (*path, "text"))
    if kind == "refusal":
        return text_part(part.get("refusal"), None)
    if kind == "thinking":  # Mistral
        return Thinking("".join(as_text(as_object(p).get("text")) for p in as_list(part.get("thinking"))))
    media = _read_media(kind, part)
    if media and type(path[-1]) is int:  # outside a list, as in a computer call's output, no text can stand
        return structs.replace(media, path=path)
    return media or Unknown(part)


def _read_media(kind: Any, part: Json) -> Media | None:
    if kind in ("image_url", "input_image", "computer_screenshot"):
        image = part.get("image_url")
        if type(image) is dict:
            return media_at(image.get("url"), "image", image.get("detail"))
        return media_at(image, "image", part.get("detail"))
    if kind == "input_audio":
        audio = as_object(part.get("input_audio"))
        return Media("audio", as_text(audio.get("data")) or None, f"audio/{as_text(audio.get('format'))}")
    if kind in ("file", "input_file"):
        data = as_text(as_object(part.get("file", part)).get("file_data"))
        return media_at(data, "document") if data.startswith("data:") else Media("document", data or None)
    if kind in ("document_url", "file_url", "video_url", "audio_url"):
        url = part.get(kind)
        url = url.get("url") if type(url) is dict else url
        return media_at(
            url, "video" if kind == "video_url" else "audio" if kind == "audio_url" else "document"
        )
    return None


def read_tool(raw: Any) -> Tool:
    """Chat nests a tool's definition under its type; Responses does not."""
    tool = as_object(raw)
    kind = as_text(tool.get("type")) or "function"
    definition = as_object(tool.get(kind)) or tool
    name, description = as_text(definition.get("name")), as_text(definition.get("description"))
    if kind == "function":
        return Tool(name, description, definition.get("parameters"), tool)
    runs_here = kind == "custom" or kind in _CLIENT_TOOL_TYPES or tool.get("execution") == "client"
    return Tool(name, description, definition.get("parameters"), tool, kind, runs_on_server=not runs_here)


def read_tool_choice(choice: Any, parallel_calls: Any) -> ToolChoice:
    parallel = parallel_calls if type(parallel_calls) is bool else None
    if type(choice) is dict:
        if name := as_text(as_object(choice.get("function", choice)).get("name")):
            return ToolChoice("named", name, parallel)
        choice = as_object(choice.get("allowed_tools", choice)).get("mode", "required")
    if choice in ("required", "any"):
        return ToolChoice("required", None, parallel)
    return ToolChoice("none" if choice == "none" else "auto", None, parallel)


def read_output_schema(output_format: Any) -> OutputSchema | None:
    if type(output_format) is not dict or output_format.get("type") not in ("json_schema", "json_object"):
        return None
    definition = as_object(output_format.get("json_schema", output_format))
    return OutputSchema(as_text(definition.get("name")), definition.get("schema"), definition)


def read_user(body: Json) -> str | None:
    return as_text(body.get("user")) or as_text(body.get("safety_identifier")) or None


def read_tool_calls(message: Json) -> list[ToolCall]:
    calls = []
    for call in map(as_object, as_list(message.get("tool_calls") or message.get("function_call"))):
        function = as_object(call.get("function") or call.get("custom") or call)
        arguments = function.get("arguments", function.get("input", ""))
        calls.append(ToolCall(as_text(call.get("id")) or None, as_text(function.get("name")), arguments))
    return calls
