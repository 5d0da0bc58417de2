"""State that lives at one provider account: stored responses and files, and encrypted or signed reasoning."""

import re
from collections.abc import Iterator
from typing import Any

from tokenweir.apis.fields import as_list, as_object, as_text, without_thinking
from tokenweir.apis.wire import WireApi
from tokenweir.jsoncodec import check_value_count, top_level
from tokenweir.prompt import Json

_MOST_IDS = 20
_TOP_LEVEL_IDS = ("previous_response_id", "conversation", "container", "cachedContent", "cached_content")
_GEMINI_ID = r"(?:files|cachedContents)/[\w-]+"
_GEMINI_FILE = re.compile(rf"/v1\w*/({_GEMINI_ID})")
_COLLECTION = r"/(?:responses|files|conversations|uploads|containers|vector_stores)"
_ID_IN_PATH = re.compile(rf"/v1beta/({_GEMINI_ID})|{_COLLECTION}/([^/]+)")
_CREATING_PATH = re.compile(rf"(?:{_COLLECTION}|/cachedContents|/uploads/[^/]+/complete)$")
_CREATED_ID = re.compile(rf'"id":\s*"([\w-]{{1,200}})"|"name":\s*"({_GEMINI_ID})"'.encode())

_REASONING_REFUSED = re.compile(
    r"invalid_encrypted_content|encrypted.content"  # OpenAI
    r"|item with id .rs_\w+. not found"
    r"|invalid .{0,2}(?:signature|data).{0,2} in .{0,2}(?:redacted_)?thinking"  # Anthropic
    r"|(?:corrupted|invalid) thought.?signature|thought.?signature is not valid",  # Gemini
    re.IGNORECASE,
)
_SIGNATURE_NAMES = ("thoughtSignature", "thought_signature")
_UNCHECKED_SIGNATURE = "skip_thought_signature_validator"  # Google's own value for a call from elsewhere


def stored_ids(api: WireApi, body: Json, raw: bytes) -> tuple[str, ...]:
    """The ids of the stored objects that a request names, a response that it continues first."""
    values = (body[name] for name in _TOP_LEVEL_IDS if name in body)
    ids = [as_text(value) or as_text(as_object(value).get("id")) for value in values]
    for tool in map(as_object, as_list(body.get("tools"))):
        ids += map(as_text, [*as_list(tool.get("vector_store_ids")), tool.get("container")])
    if b"file_id" in raw or b"/files/" in raw:  # spares nearly all requests the walk
        ids += _file_ids(api.items(body))
    return tuple(dict.fromkeys(filter(None, ids)))[:_MOST_IDS]


def ids_in_body(body: bytes, content_type: str, max_values: int) -> list[str]:
    """The stored objects that the body of an unmetered request continues."""
    check_value_count(body, max_values)
    return [value for value in top_level(body, _TOP_LEVEL_IDS).values() if type(value) is str]


def _file_ids(blocks: Any) -> Iterator[str]:
    """Follows content alone, since the arguments of a tool call may have a `file_id` of their own."""
    for block in map(as_object, as_list(blocks)):
        yield as_text(block.get("file_id"))
        uri = as_text(block.get("fileUri") or block.get("file_uri"))
        if found := _GEMINI_FILE.search(uri):
            yield found[1]
        for name in ("content", "output", "parts", "source", "file", "fileData", "file_data"):
            if type(block.get(name)) in (list, dict):
                yield from _file_ids(block[name])


def id_in_path(path: str) -> str | None:
    """The stored object that an unmetered route is about."""
    found = _ID_IN_PATH.search(path)
    return found[found.lastindex or 1] if found else None


def creates_object(method: str, path: str) -> bool:
    return method == "POST" and _CREATING_PATH.search(path) is not None


def created_id(reply_start: bytes) -> str | None:
    """The id of the object that an unmetered POST has made, from the start of its reply."""
    found = _CREATED_ID.search(reply_start)
    return found[found.lastindex or 1].decode() if found else None


def is_reasoning_refusal(error: str) -> bool:
    """Whether an error says that the provider cannot read reasoning that another account has signed."""
    return _REASONING_REFUSED.search(error) is not None


def without_reasoning(api: WireApi, body: Json) -> tuple[Json, list[int]]:
    """The body without such reasoning, and the positions of the messages that had some."""
    items = api.items(body)
    strip = {
        "openai_responses": _responses_item,
        "anthropic_messages": _claude_message,
        "bedrock_converse": _claude_message,
    }.get(api.name)
    stripped = [(strip or _unsigned)(item) if type(item) is dict else item for item in items]
    changed = [at for at, item in enumerate(items) if stripped[at] != item]
    kept = [item for item in stripped if item is not None]
    return (body | {api.conversation_field: kept} if changed else body), changed


def _responses_item(item: Json) -> Json | None:
    if item.get("type") == "reasoning":
        return None
    # With its id, an item would be looked up, and found to lack the reasoning that led to it.
    if item.get("type") in ("function_call", "custom_tool_call") or item.get("role") == "assistant":
        return {name: value for name, value in item.items() if name != "id"}
    return item


def _claude_message(message: Json) -> Json | None:
    if type(content := message.get("content")) is not list:
        return message
    stripped = without_thinking(message)
    return stripped if stripped["content"] or not content else None


def _unsigned(message: Json) -> Json:
    """A Gemini or chat message. Gemini wants some signature on a function call, so it gets a placeholder."""
    kept: Json = {}
    for name, value in message.items():
        if name in _SIGNATURE_NAMES:
            kept[name] = _UNCHECKED_SIGNATURE
        elif name in ("parts", "tool_calls") and type(value) is list:
            kept[name] = [_unsigned(each) if type(each) is dict else each for each in value]
        elif name in ("extra_content", "google") and type(value) is dict:
            kept[name] = _unsigned(value)
        elif name not in ("reasoning_details", "thinking_blocks"):
            kept[name] = value
    return kept
