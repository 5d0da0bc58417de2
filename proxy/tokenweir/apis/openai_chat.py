"""OpenAI chat completions, and the many servers that speak it."""

from typing import Any

from tokenweir.apis import openai_common as openai
from tokenweir.apis.fields import as_list, as_object, as_text, count_in, lowered_caps, price_context, read_cap
from tokenweir.apis.openai_reply import ChatReply
from tokenweir.apis.wire import WireApi
from tokenweir.catalog.model import Model
from tokenweir.prompt import Json, Message, Part, Prompt, Text, Thinking, ToolResult, Unknown

_CONTENT = ("content",)
_READ_KEYS = frozenset(("role", "content", "tool_calls"))
# These always report a stream's usage, and Mistral refuses to be asked for it.
_PROVIDERS_THAT_REPORT_UNASKED = ("mistral", "openrouter", "perplexity")
# Each has the host search or retrieve, and add what it finds to the prompt.
_HIDDEN_INPUT = frozenset(
    {
        "web_search_options",
        "data_sources",  # Azure
        "dataSources",
        "search_parameters",  # xAI
        "plugins",  # OpenRouter
        "enable_search",  # Qwen
    }
)
_OFF: tuple[object, ...] = (None, False, [], {"mode": "off"})


class OpenAiChat(WireApi):
    """Requests to `/v1/chat/completions`."""

    name = "openai_chat"
    vendor = "openai"
    reply = ChatReply
    conversation_field = "messages"
    cap_fields = ("max_tokens", "max_completion_tokens", "n_predict")  # the last is llama.cpp's

    def read(self, body: Json) -> Prompt:
        prompt = Prompt(
            self.name,
            body,
            [_read_message(raw) for raw in as_list(body.get("messages"))],
            output_schema=openai.read_output_schema(body.get("response_format")),
            output_cap=read_cap(body, self.cap_fields),
            choices=read_choices(body),
            thinking=body.get("reasoning_effort") not in (None, "none"),
            thinking_budget_tokens=count_in(as_object(body.get("thinking")), "budget_tokens")
            or count_in(as_object(body.get("reasoning")), "max_tokens"),
            stream=body.get("stream") is True,
            user=openai.read_user(body),
            price_context=price_context(body, "service_tier"),
            media_output=any(kind != "text" for kind in as_list(body.get("modalities"))),
        )
        if tools := as_list(body.get("tools")) + as_list(body.get("functions")):
            prompt.tools = [openai.read_tool(tool) for tool in tools]
            choice = body.get("tool_choice", body.get("function_call"))
            prompt.tool_choice = openai.read_tool_choice(choice, body.get("parallel_tool_calls"))
        if not _HIDDEN_INPUT.isdisjoint(body):
            prompt.hidden_input = [name for name in body if name in _HIDDEN_INPUT and body[name] not in _OFF]
        if "models" in body:  # OpenRouter's fallbacks
            prompt.other_models = [as_text(name) for name in as_list(body["models"])]
        return prompt

    def cap_members(self, body: Json, cap: int, model: Model, honoured_field: str | None) -> Json:
        members = lowered_caps(body, self.cap_fields, cap)
        if honoured_field:
            return {honoured_field: cap} | members
        # Azure's older API versions, which still serve the older models, know only `max_tokens`.
        is_new_name = openai.is_openai_model(model) and (model.provider != "azure" or model.reasoning)
        usual = {"max_completion_tokens" if is_new_name else "max_tokens": cap}
        return members if _has_standard_cap(body) else usual | members

    def ignores_cap(self, body: Json, honoured_field: str | None) -> bool:
        return (
            body.get("max_tokens") is None if honoured_field == "max_tokens" else not _has_standard_cap(body)
        )

    def usage_members(self, body: Json, model: Model) -> Json:
        options = as_object(body.get("stream_options"))
        if options.get("include_usage") is True or model.provider in _PROVIDERS_THAT_REPORT_UNASKED:
            return {}
        return {"stream_options": {**options, "include_usage": True}}


def read_choices(body: Json) -> int:
    return max(1, count_in(body, "n"), count_in(body, "best_of"), count_in(body, "n_cmpl"))


def _has_standard_cap(body: Json) -> bool:
    return body.get("max_tokens") is not None or body.get("max_completion_tokens") is not None


def _read_message(raw: Any) -> Message:
    if type(raw) is not dict:
        return Message("user", [Unknown(raw)], raw)
    role, content = raw.get("role"), raw.get("content")
    if type(content) is str and len(raw) == 2 and role in ("user", "assistant"):  # most of any long history
        return Message(role, [Text(content, _CONTENT)], raw)
    role, name = openai.read_role(role), as_text(raw.get("name")) or None
    parts = openai.read_content(content, "content")
    # Servers written in Go match names in any case.
    parts += [Unknown(raw[key]) for key in raw if key not in _READ_KEYS and key.casefold() in _READ_KEYS]
    if role == "tool":
        return Message(role, [ToolResult(as_text(raw.get("tool_call_id")) or None, name, parts, raw)], raw)
    thinking = as_text(raw.get("reasoning_content") or raw.get("reasoning")) or "".join(
        as_text(as_object(detail).get("text")) for detail in as_list(raw.get("reasoning_details"))
    )
    before: list[Part] = [Thinking(thinking)] if thinking else []
    after: list[Part] = [Text(refusal)] if (refusal := as_text(raw.get("refusal"))) else []
    return Message(role, [*before, *parts, *after, *openai.read_tool_calls(raw)], raw, name)
