"""Reads usage and output from the replies and streams of OpenAI's APIs."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from tokenweir.apis.fields import as_list, as_object, as_text, count_in
from tokenweir.apis.openai_common import read_tool_calls
from tokenweir.apis.openai_tools import note_hosted_tools
from tokenweir.apis.openai_usage import read_usage
from tokenweir.apis.reply import Reply
from tokenweir.prompt import Json

_UNFINISHED = ("queued", "in_progress")
_OTHER_OUTPUT_EVENTS = (
    "response.output_item.done",
    "response.audio.delta",
    "response.image_generation_call.partial_image",
)


class ChatReply(Reply):
    """Reads a chat completion; also legacy completions and embeddings, which have the same envelope."""

    _choices_output_tokens: Mapping[int, int] = MappingProxyType({})  # by index, where each has its own usage

    def read(self, document: Json) -> None:
        if self.model is None:
            self.model = as_text(document.get("model")) or None
        if document.get("error"):
            self.error = document
        raw = document.get("usage") or ("x_groq" in document and as_object(document["x_groq"]).get("usage"))
        if raw and (usage := read_usage(raw, document)):
            self.usage = usage
            choices = as_list(document.get("choices"))
            self.usage_is_final = all(as_object(choice).get("finish_reason") for choice in choices)
        else:
            for choice in as_list(document.get("choices")):
                if type(choice) is dict and "usage" in choice:
                    self._read_usage_of_choice(choice, document)

    def _read_usage_of_choice(self, choice: Json, document: Json) -> None:
        """Moonshot streams the usage with each choice. They share one prompt."""
        if usage := read_usage(choice["usage"], document):
            outputs = {**self._choices_output_tokens, count_in(choice, "index"): usage.output_tokens}
            self._choices_output_tokens, usage.output_tokens = outputs, sum(outputs.values())
            self.usage, self.usage_is_final = usage, bool(choice.get("finish_reason"))

    def output_text(self, document: Json) -> str:
        text = ""
        for choice in as_list(document.get("choices")):
            choice = as_object(choice)
            message = as_object(choice.get("delta") or choice.get("message"))
            text += as_text(message.get("content") or message.get("refusal") or choice.get("text"))
            if len(message) > 1 or "content" not in message:
                self.has_other_output |= bool(message.get("audio") or message.get("images"))
                text += as_text(message.get("reasoning_content") or message.get("reasoning"))
                text += "".join(call.name + as_text(call.arguments) for call in read_tool_calls(message))
        return text

    def is_usage_only(self, document: Json) -> bool:
        return not document.get("choices") and bool(document.get("usage")) and "error" not in document


class ResponsesReply(Reply):
    """Reads a reply of the Responses API."""

    def read(self, document: Json) -> None:
        kind = document.get("type")
        if kind == "error":
            self.error = document
        elif kind in _OTHER_OUTPUT_EVENTS:
            self.has_other_output = True
        response = document if kind is None else document.get("response")
        if type(response) is not dict:
            return
        self.model = as_text(response.get("model")) or self.model
        self.response_id = as_text(response.get("id")) or self.response_id
        if response.get("error") or kind == "response.failed":
            self.error = {"error": response.get("error")}
        if usage := read_usage(response.get("usage"), response):
            note_hosted_tools(usage, response)
            self.usage = usage
            self.usage_is_final = response.get("status") not in _UNFINISHED

    def output_text(self, document: Json) -> str:
        if "type" in document:
            return "" if document["type"] == "response.audio.delta" else as_text(document.get("delta"))
        return "".join(map(_generated_text, as_list(document.get("output"))))


def _generated_text(output_item: Any) -> str:
    item = as_object(output_item)
    blocks = map(as_object, as_list(item.get("content") or item.get("summary")))
    text = "".join(as_text(block.get("text") or block.get("refusal")) for block in blocks)
    return text + as_text(item.get("name")) + as_text(item.get("arguments") or item.get("input"))
