"""Guessing which API a request body is for, and which one suits a model."""

from tokenweir.apis.fields import as_list, as_object, as_text
from tokenweir.prompt import Json

_ANTHROPIC_MEMBERS = ("system", "anthropic_version", "stop_sequences", "output_config")
_ANTHROPIC_BLOCKS = ("tool_use", "tool_result", "image", "document", "redacted_thinking")
_OPENAI_MEMBERS = ("max_completion_tokens", "response_format", "stream_options", "functions")
_RESPONSES_MEMBERS = ("instructions", "tools", "max_output_tokens", "previous_response_id", "reasoning")


def guess_api(body: Json, model_name: str) -> str | None:
    """A key of `APIS`, or None. The model's name settles a body that suits two."""
    if "instances" in body:
        return "vertex_embeddings"
    if "messages" in body and _is_converse(body):
        return "bedrock_converse"
    if "messages" in body:
        return "anthropic_messages" if _is_anthropic(body, model_name) else "openai_chat"
    if "contents" in body:
        return "gemini_generate"
    if "content" in body or "requests" in body:
        return "gemini_embeddings"
    if any(name in body for name in _RESPONSES_MEMBERS):
        return "openai_responses"
    if "input" in body:
        return "openai_embeddings" if _is_embeddings(body, model_name) else "openai_responses"
    return "openai_completions" if "prompt" in body else None


def request_with_text(text: str, model_name: str) -> tuple[str, Json]:
    """The API in which a model is usually called, and the smallest request there that holds this text."""
    is_gemini, turn = "gemini" in model_name.lower(), {"role": "user", "parts": [{"text": text}]}
    body: Json
    if "embed" in model_name.lower():
        body = {"content": turn} if is_gemini else {"input": text}
    else:
        body = {"contents": [turn]} if is_gemini else {"messages": [{"role": "user", "content": text}]}
    return guess_api(body, model_name) or "openai_chat", body


def _is_converse(body: Json) -> bool:
    """Only Converse has blocks without a `type`."""
    blocks = [
        block for message in as_list(body["messages"]) for block in as_list(as_object(message).get("content"))
    ]
    return bool(blocks) and all(type(block) is dict and "type" not in block for block in blocks)


def _is_anthropic(body: Json, model_name: str) -> bool:
    messages = [as_object(message) for message in as_list(body["messages"])]
    tools = [as_object(tool) for tool in as_list(body.get("tools"))]
    blocks = [as_object(block) for message in messages for block in as_list(message.get("content"))]
    if (
        any(name in body for name in _ANTHROPIC_MEMBERS)
        or any("input_schema" in tool for tool in tools)
        or any(block.get("type") in _ANTHROPIC_BLOCKS for block in blocks)
    ):
        return True
    is_openai = (
        any(name in body for name in _OPENAI_MEMBERS)
        or any("function" in tool for tool in tools)
        or any(block.get("type") == "image_url" for block in blocks)
        or any(as_text(message.get("role")) not in ("user", "assistant") for message in messages)
    )
    return not is_openai and "claude" in model_name.lower()


def _is_embeddings(body: Json, model_name: str) -> bool:
    if type(body["input"]) is list:
        return dict not in map(type, body["input"])
    return "embed" in model_name.lower() or "encoding_format" in body or "dimensions" in body
