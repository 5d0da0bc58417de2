"""Gemini's generateContent and embeddings."""

from collections.abc import Iterator
from typing import Any

from tokenweir.apis.cloud_paths import is_vertex_path
from tokenweir.apis.fields import (
    as_list,
    as_object,
    as_text,
    count_in,
    lowered_caps,
    media_kind,
    read_cap,
    text_part,
    tier_context,
)
from tokenweir.apis.gemini_reply import GeminiReply
from tokenweir.apis.wire import WireApi
from tokenweir.catalog.model import Model
from tokenweir.errors import Code, Refusal
from tokenweir.jsoncodec import compact
from tokenweir.prompt import (
    Edits,
    Json,
    JsonPath,
    Media,
    Message,
    OutputSchema,
    Part,
    Placeholder,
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

_CAP_NAMES = ("maxOutputTokens", "max_output_tokens")
_COUNTED_ON_VERTEX = ("contents", "systemInstruction", "tools", "generationConfig")


class GeminiGenerate(WireApi):
    """Requests to `generateContent` and `streamGenerateContent`."""

    name = "gemini_generate"
    vendor = "gemini"
    reply = GeminiReply
    conversation_field = "contents"
    cap_fields = ("generationConfig", "generation_config")

    def read(self, body: Json) -> Prompt:
        request = camel_case(body)
        config = camel_case(request.get("generationConfig"))
        thinking = camel_case(config.get("thinkingConfig"))
        resolution = as_text(config.get("mediaResolution")) or None
        tier = as_text(request.get("serviceTier"))
        return Prompt(
            self.name,
            body,
            [_read_content(raw, (), resolution) for raw in as_list(body.get("contents"))],
            system=_read_content(request.get("systemInstruction") or {}, (), resolution).parts,
            tools=[tool for raw in as_list(body.get("tools")) for tool in _read_tools(camel_case(raw))],
            tool_choice=_read_tool_choice(camel_case(request.get("toolConfig"))),
            output_schema=_read_output_schema(config),
            output_cap=read_cap(config, _CAP_NAMES),
            choices=max(1, count_in(config, "candidateCount")),
            thinking=bool(thinking) and thinking.get("thinkingBudget") != 0,
            thinking_budget_tokens=count_in(thinking, "thinkingBudget"),
            price_context=tier_context(tier),
            media_output=any(as_text(m).upper() != "TEXT" for m in as_list(config.get("responseModalities"))),
            hidden_input=[name for name in ("cachedContent", "continuationToken") if request.get(name)],
        )

    def text_block(self, text: str) -> Json:
        return {"text": text}

    def with_note(self, message: Any, note: str) -> Any:
        return {**message, "parts": [*as_list(message.get("parts")), self.text_block(note)]}

    def edited(self, container: Any, changes: dict[JsonPath, Replacement]) -> Any:
        if type(container) is dict and type(text := changes.get(())) is str:
            return {"output": text}  # a function's response must stay an object
        if type(container) is dict and "response" in container:  # and its attachments cannot be text
            changes = {path: None if type(new) is Placeholder else new for path, new in changes.items()}
        return super().edited(container, changes)

    def cap_members(self, body: Json, cap: int, model: Model, honoured_field: str | None) -> Json:
        name = "generation_config" if "generation_config" in body else "generationConfig"
        config = as_object(body.get(name))
        spelt = "max_output_tokens" if "max_output_tokens" in config else "maxOutputTokens"
        return {name: config | (lowered_caps(config, _CAP_NAMES, cap) or {spelt: cap})}

    def count_call(self, body: Json, path: str, model: Model) -> tuple[str, Json] | None:
        count_path = f"{path.rpartition(':')[0]}:countTokens"
        if is_vertex_path(path):
            return count_path, {
                name: value for name, value in camel_case(body).items() if name in _COUNTED_ON_VERTEX
            }
        return count_path, {"generateContentRequest": {**body, "model": f"models/{model.name}"}}


class GeminiEmbeddings(WireApi):
    """Requests to `embedContent`, and to `batchEmbedContents`, whose body is a list of those."""

    name = "gemini_embeddings"
    vendor = "gemini"
    reply = GeminiReply
    conversation_field = "requests"
    cap_fields = ()

    def read(self, body: Json) -> Prompt:
        items = []
        for request in [body] * (body.get("content") is not None) + as_list(body.get("requests")):
            parts = _read_content(as_object(request).get("content", request), ("content",), None).parts
            items.append(Message("user", parts, request))
        return Prompt(self.name, body, items, shape="embeddings", output_cap=0)

    def apply(self, prompt: Prompt, edits: Edits) -> Json:
        requests = list(self.edited_messages(prompt, edits).values())
        body = prompt.body if prompt.body.get("content") is None else requests.pop(0)
        return {**body, "requests": requests} if requests else body


def camel_case(value: Any) -> Json:
    """An object's members by their camelCase names. Gemini takes snake_case too, and null for absent."""
    members = as_object(value)
    if "_" in "".join(members):
        renamed = {_camel_name(name): member for name, member in members.items()}
        if len(renamed) != len(members):
            message = "A field is given both in snake_case and in camelCase. Send one."
            raise Refusal(Code.INVALID_REQUEST, message)
        members = renamed
    if None in members.values():
        return {name: member for name, member in members.items() if member is not None}
    return members


def _camel_name(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.capitalize() for word in rest)


def _read_content(raw: Any, path: JsonPath, resolution: str | None) -> Message:
    if type(raw) is not dict:
        return Message("user", [Unknown(raw)], raw)
    parts = raw.get("parts")
    read = [
        part
        for at, each in enumerate(as_list(parts))
        for part in _read_part(
            each, (*path, "parts", at) if type(parts) is list else (*path, "parts"), resolution
        )
    ]
    return Message("assistant" if raw.get("role") == "model" else "user", read, raw)


def _read_part(raw: Any, path: JsonPath, resolution: str | None) -> Iterator[Part]:
    part = camel_case(raw)
    signature = as_text(part.get("thoughtSignature"))
    if part.get("thought"):
        yield Thinking(as_text(part.get("text")), signature)
        return
    if signature:
        yield Thinking("", signature)
    if "text" in part:
        yield text_part(part["text"], None if signature else (*path, "text"))
    elif call := as_object(part.get("functionCall")):
        yield ToolCall(as_text(call.get("id")) or None, as_text(call.get("name")), call.get("args"))
    elif result := as_object(part.get("functionResponse")):
        name = "functionResponse" if "functionResponse" in raw else "function_response"
        yield _read_result(result, (*path, name), resolution, is_signed=bool(signature))
    elif media := camel_case(part.get("inlineData") or part.get("fileData")):
        mime_type = as_text(media.get("mimeType"))
        level = as_text(camel_case(part.get("mediaResolution")).get("level")) or resolution
        data = as_text(media.get("data")) or None
        # A function's response may refer to an attachment by its name.
        may_go = not signature and "displayName" not in media and type(path[-1]) is int
        yield Media(media_kind(mime_type), data, mime_type, level, path if may_go else None)
    else:
        yield Unknown(raw)


def _read_result(result: Json, path: JsonPath, resolution: str | None, is_signed: bool) -> ToolResult:
    response = result.get("response")
    text = Text(compact(response))
    if type(response) is dict and not is_signed:
        # Cutting the string that makes up most of a response keeps the response's shape.
        longest, inner_path = max(_strings(response, ()), key=lambda found: len(found[0]), default=("", ()))
        if len(compact(longest)) < 0.9 * len(text.text):
            longest, inner_path = text.text, ()
        text = Text(longest, (*path, "response", *inner_path))
    attached = _read_content(result, path, resolution).parts
    return ToolResult(
        as_text(result.get("id")) or None, as_text(result.get("name")), [text, *attached], result
    )


def _strings(value: Any, path: JsonPath) -> Iterator[tuple[str, JsonPath]]:
    if type(value) is str:
        yield value, path
    elif type(value) in (dict, list):
        for step, member in value.items() if type(value) is dict else enumerate(value):
            yield from _strings(member, (*path, step))


def _read_tools(tool: Json) -> Iterator[Tool]:
    for raw in map(as_object, as_list(tool.get("functionDeclarations"))):
        declaration = camel_case(raw)
        parameters = declaration.get("parameters") or declaration.get("parametersJsonSchema")
        yield Tool(as_text(raw.get("name")), as_text(raw.get("description")), parameters, raw)
    for kind, settings in tool.items():
        if kind != "functionDeclarations":
            yield Tool(kind, "", None, {kind: settings}, kind, runs_on_server=kind != "computerUse")


def _read_tool_choice(tool_config: Json) -> ToolChoice:
    calling = camel_case(tool_config.get("functionCallingConfig"))
    mode, names = as_text(calling.get("mode")).upper(), as_list(calling.get("allowedFunctionNames"))
    if mode == "ANY":
        return ToolChoice("named", as_text(names[0])) if len(names) == 1 else ToolChoice("required")
    return ToolChoice("none" if mode == "NONE" else "auto")


def _read_output_schema(config: Json) -> OutputSchema | None:
    schema = config.get("responseSchema") or config.get("responseJsonSchema")
    is_json = config.get("responseMimeType") == "application/json"
    return OutputSchema("", schema, config) if schema or is_json else None
