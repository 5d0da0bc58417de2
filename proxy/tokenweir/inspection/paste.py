"""Deciding what a pasted text is: a request body, a list of messages, several texts, or just text."""

import re
from dataclasses import dataclass
from typing import Literal

from tokenweir.apis.fields import as_list, as_object, as_text
from tokenweir.errors import Code, Refusal
from tokenweir.inspection.request_shape import guess_api
from tokenweir.jsoncodec import parse_request
from tokenweir.prompt import Json

Reading = Literal["text", "texts", "messages", "request"]

MOST_TEXTS = 20
_BLANK = "\ufeff \t\r\n"
_QUOTED_CHARS = 40
# The members of the requests that have no conversation to know them by, as the providers' SDKs name them.
_REQUEST_MEMBERS = re.compile(
    r"model|user|stream|stream_options|temperature|top_p|top_k|seed|stop|n|metadata|store|service_tier"
    r"|prompt|suffix|echo|best_of|logprobs|logit_bias|max_tokens|frequency_penalty|presence_penalty"
    r"|input|dimensions|encoding_format|instructions|tools|tool_choice|parallel_tool_calls|max_tool_calls"
    r"|max_output_tokens|previous_response_id|conversation|reasoning|text|include|truncation|background"
    r"|context_management|top_logprobs|safety_identifier|prompt_cache_\w+|messages|contents|content"
    r"|requests|title|task_?[tT]ype|output_?[dD]imensionality|instances|parameters"
)


@dataclass(frozen=True, slots=True)
class Paste:
    """A pasted text, and how it is read."""

    text: str
    reading: Reading
    body: Json | None = None  # for a request, or a list of messages
    texts: tuple[str, ...] = ()  # to compare
    note: str | None = None  # why it is read as text, though it looks like more

    @property
    def named_model(self) -> str | None:
        return as_text((self.body or {}).get("model")).strip() or None


def read_paste(text: str, reading: Reading | None = None) -> Paste:
    """Reads it as told, or else by its shape. Raises Refusal if it cannot be read as told."""
    match reading:
        case None:
            return _by_shape(text)
        case "text":
            return Paste(text, "text")
        case "texts":
            return Paste(text, "texts", texts=_texts_in(text))
        case "messages":
            return Paste(text, "messages", _request_of(_list_in(text)))
        case "request":
            return Paste(text, "request", parse_request(_encoded(text)))


def _by_shape(text: str) -> Paste:
    opening = text.lstrip(_BLANK)
    try:
        if re.match(r"\[\s*\{", opening):
            items = _list_in(text)
            if _has_roles(items):
                return Paste(text, "messages", _request_of(items))
            doubt: str | None = "No item of this list has a role, as a message does."
        elif opening.startswith("{"):
            body = parse_request(_encoded(text))
            if (doubt := _why_not_a_request(body)) is None:
                return Paste(text, "request", body)
        else:
            return Paste(text, "text")
    except Refusal as refusal:
        doubt = refusal.message
    return Paste(text, "text", note=f"Counted as plain text. {doubt}")


def _why_not_a_request(body: Json) -> str | None:
    """Data often has a `prompt` or an `input` too, and reading it as a request would leave out the rest."""
    if guess_api(body, "") is None:
        return "This JSON has no messages, contents, input or prompt."
    turns = as_list(body.get("messages") or body.get("contents"))
    if _has_roles(turns):
        return None
    if any(map(as_object, turns)):
        return "None of its messages has a role."
    # Servers add settings of their own, so beside a model's name a number proves nothing.
    may_be_setting = (int, float, bool, type(None)) if "model" in body else ()
    for name, value in body.items():
        if not (_REQUEST_MEMBERS.fullmatch(name) or isinstance(value, may_be_setting)):
            return f"This JSON looks like data: no such request has a member '{name[:_QUOTED_CHARS]}'."
    return None


def _has_roles(items: list[object]) -> bool:
    """Gemini lets a lone turn leave out its role."""
    return any("role" in item or "parts" in item for item in map(as_object, items))


def _list_in(text: str) -> list[object]:
    """Parsed as strictly as a request is."""
    listed = text.lstrip(_BLANK)
    if not listed.startswith("["):
        raise Refusal(Code.INVALID_REQUEST, "A list of messages is a JSON array, and begins with [.")
    try:
        return as_list(parse_request(_encoded(f'{{"":{listed}}}'))[""])
    except Refusal:
        raise Refusal(Code.INVALID_REQUEST, "This list is not valid JSON.") from None


def _request_of(items: list[object]) -> Json:
    """The smallest request that holds these messages."""
    objects = [as_object(item) for item in items]
    if any("parts" in item for item in objects):
        return {"contents": items}
    blocks = [as_object(block) for item in objects for block in as_list(item.get("content"))]
    is_for_responses = any("type" in item and "role" not in item for item in objects) or any(
        as_text(block.get("type")).startswith(("input_text", "input_image", "input_file", "output_text"))
        for block in blocks
    )
    return {"input" if is_for_responses else "messages": items}


def _texts_in(text: str) -> tuple[str, ...]:
    """The paragraphs, or the lines if there is only one."""
    text = text.strip(_BLANK).replace("\r\n", "\n")
    paragraphs = re.split(r"\n(?:[ \t]*\n)+", text, maxsplit=MOST_TEXTS)
    texts = paragraphs if len(paragraphs) > 1 else text.split("\n", MOST_TEXTS)
    if len(texts) > MOST_TEXTS:
        raise Refusal(
            Code.INVALID_REQUEST,
            f"Up to {MOST_TEXTS} texts can be compared. Put an empty line between texts of several lines, "
            "or use `tokenweir compare`.",
        )
    return tuple(texts)


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")
