"""OpenAI's Responses API."""

from itertools import takewhile
from typing import Any, ClassVar

from tokenweir.apis import openai_common as openai
from tokenweir.apis.fields import as_list, as_object, as_text, price_context, read_cap, text_part, texts_in
from tokenweir.apis.openai_reply import ResponsesReply
from tokenweir.apis.openai_tools import image_tool_in
from tokenweir.apis.wire import WireApi
from tokenweir.prompt import Json, Message, Part, Prompt, Thinking, ToolCall, ToolResult, Unknown

_BOOKKEEPING = ("type", "id", "call_id", "status")


class OpenAiResponses(WireApi):
    """Requests to `/v1/responses`."""

    name = "openai_responses"
    vendor = "openai"
    reply = ResponsesReply
    conversation_field = "input"
    cap_fields: ClassVar[tuple[str, ...]] = ("max_output_tokens",)

    def read(self, body: Json) -> Prompt:
        items = as_list(body.get("input"))
        hidden = [name for name in ("conversation", "prompt", "plugins") if body.get(name)]
        if any(type(item) is dict and _is_reference(item) for item in items):
            hidden.append("item_reference")
        messages = [_read_item(item) for item in items]
        if body.get("previous_response_id") or body.get("conversation"):
            for result in takewhile(lambda message: message.role != "assistant", messages):
                result.pinned = result.role == "tool"  # it answers a call that the provider has stored
        tools = [openai.read_tool(tool) for tool in as_list(body.get("tools"))]
        return Prompt(
            self.name,
            body,
            messages,
            system=_read_system(body),
            tools=tools,
            tool_choice=openai.read_tool_choice(body.get("tool_choice"), body.get("parallel_tool_calls")),
            output_schema=openai.read_output_schema(as_object(body.get("text")).get("format")),
            output_cap=read_cap(body, self.cap_fields),
            thinking=as_object(body.get("reasoning")).get("effort") not in (None, "none"),
            stream=body.get("stream") is True,
            background=body.get("background") not in (None, False),
            user=openai.read_user(body),
            price_context=price_context(body, "service_tier"),
            provider_truncates=body.get("truncation") == "auto" or bool(body.get("context_management")),
            # Without `context_management` it came from `/compact`, which keeps items before it on purpose.
            compacted_messages=_last_compaction(messages) if body.get("context_management") else 0,
            has_stored_reasoning=any(map(_is_stored_reasoning, items)),
            previous_response_id=as_text(body.get("previous_response_id")) or None,
            hidden_input=hidden,
            cache_write="12h" if as_object(body.get("prompt_cache_options")).get("ttl") == "12h" else None,
            image_tool=image_tool_in([tool.raw for tool in tools]) if tools else None,
        )

    def text_block(self, text: str) -> Json:
        return {"type": "input_text", "text": text}


class OpenAiCompaction(OpenAiResponses):
    """Requests to `/v1/responses/compact`, which takes a Responses body but no cap."""

    cap_fields = ()


def _read_system(body: Json) -> list[Part]:
    parts = [text_part(instructions, None)] if (instructions := body.get("instructions")) else []
    if variables := as_object(body.get("prompt")).get("variables"):  # they fill in a stored prompt
        parts.append(Unknown(variables))
    return parts


def _last_compaction(messages: list[Message]) -> int:
    return max((at for at, message in enumerate(messages) if message.stands_alone), default=0)


def _is_reference(item: Json) -> bool:
    return item.get("type") == "item_reference" or (len(item) == 1 and "id" in item)


def _is_stored_reasoning(item: Any) -> bool:
    is_reasoning = type(item) is dict and item.get("type") == "reasoning"
    return is_reasoning and bool(item.get("id")) and not item.get("encrypted_content")


def _read_item(raw: Any) -> Message:
    if type(raw) is not dict:
        return Message("user", [text_part(raw, ())], raw)
    kind = as_text(raw.get("type"))
    if kind in ("", "message") and "role" in raw:
        return Message(openai.read_role(raw["role"]), openai.read_content(raw.get("content"), "content"), raw)
    if kind == "reasoning" or _is_reference(raw):  # a reference may be to a reasoning item
        return Message(
            "assistant", [_read_reasoning(raw) if kind == "reasoning" else Unknown(raw)], raw, leads_next=True
        )
    if kind == "compaction":  # stands for all the history before it
        return Message("assistant", [_read_reasoning(raw)], raw, stands_alone=True)
    if kind == "additional_tools":
        return Message("system", [Unknown(raw)], raw)
    if kind.endswith(("_output", "_response")):
        call_id = as_text(raw.get("call_id") or raw.get("approval_request_id") or raw.get("id")) or None
        return Message("tool", [ToolResult(call_id, None, _read_output(kind, raw), raw)], raw)
    return Message("assistant", _read_call(kind, raw), raw)


def _read_output(kind: str, raw: Json) -> list[Part]:
    if kind == "shell_call_output" and type(output := raw.get("output")) is list:
        return [Unknown(output, texts_in(output, ("stdout", "stderr"), ("output",)))]
    return openai.read_content(raw["output"], "output") if "output" in raw else [Unknown(raw)]


def _read_call(kind: str, raw: Json) -> list[Part]:
    call_id = as_text(raw.get("call_id") or raw.get("id")) or None
    if kind in ("function_call", "custom_tool_call"):
        return [ToolCall(call_id, as_text(raw.get("name")), raw.get("arguments", raw.get("input", "")))]
    if "call_id" in raw or kind == "mcp_approval_request":
        # Each kind of call has its own name for its input.
        inputs = [value for name, value in raw.items() if value and name not in _BOOKKEEPING]
        return [ToolCall(call_id, kind, inputs[0] if len(inputs) == 1 else inputs or None)]
    return [Unknown(raw)]


def _read_reasoning(raw: Json) -> Thinking:
    pieces = as_list(raw.get("content") or raw.get("summary"))
    text = "".join(as_text(as_object(piece).get("text")) for piece in pieces)
    return Thinking(text, as_text(raw.get("encrypted_content")))
