"""Our refusals in each vendor's error shape, so that its SDK raises the right exception and retries well."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from tokenweir.config import Vendor
from tokenweir.errors import Code, ContextOverflow, Refusal
from tokenweir.jsoncodec import encode
from tokenweir.prompt import Json


class _Kind(NamedTuple):
    status: int
    openai_type: str
    anthropic_type: str
    gemini_status: str
    bedrock_type: str
    retry: bool = False


_INVALID = _Kind(
    400, "invalid_request_error", "invalid_request_error", "INVALID_ARGUMENT", "ValidationException"
)
_FORBIDDEN = _Kind(403, "permission_error", "permission_error", "PERMISSION_DENIED", "AccessDeniedException")
_THROTTLED = _Kind(
    429, "rate_limit_error", "rate_limit_error", "RESOURCE_EXHAUSTED", "ThrottlingException", retry=True
)
_UNAVAILABLE = _Kind(
    503, "server_error", "api_error", "UNAVAILABLE", "ServiceUnavailableException", retry=True
)
_KINDS = {
    Code.INVALID_KEY: _Kind(
        401, "authentication_error", "authentication_error", "UNAUTHENTICATED", "AccessDeniedException"
    ),
    Code.MODEL_NOT_ALLOWED: _FORBIDDEN,
    Code.ROUTE_NOT_ALLOWED: _FORBIDDEN,
    Code.NOT_FOUND: _Kind(
        404, "invalid_request_error", "not_found_error", "NOT_FOUND", "ResourceNotFoundException"
    ),
    Code.INVALID_REQUEST: _INVALID,
    Code.MODEL_NOT_PRICED: _INVALID,
    Code.CONTEXT_LENGTH_EXCEEDED: _INVALID,
    Code.REQUEST_TOO_LARGE: _INVALID._replace(status=413, anthropic_type="request_too_large"),
    Code.REQUEST_TIMEOUT: _INVALID._replace(
        status=408, gemini_status="DEADLINE_EXCEEDED", bedrock_type="RequestTimeout", retry=True
    ),
    Code.BUDGET_EXHAUSTED: _Kind(
        429, "insufficient_quota", "billing_error", "RESOURCE_EXHAUSTED", "ServiceQuotaExceededException"
    ),
    Code.BUDGET_BUSY: _THROTTLED,
    Code.RATE_LIMITED: _THROTTLED,
    Code.OVERLOADED: _UNAVAILABLE._replace(anthropic_type="overloaded_error"),
    Code.STORE_UNAVAILABLE: _UNAVAILABLE,
    Code.ISSUER_UNAVAILABLE: _UNAVAILABLE,
    Code.UPSTREAM_UNREACHABLE: _UNAVAILABLE._replace(status=502),
    Code.UPSTREAM_TIMEOUT: _Kind(
        504, "server_error", "timeout_error", "DEADLINE_EXCEEDED", "ModelTimeoutException", retry=True
    ),
    Code.REPLY_TOO_LARGE: _UNAVAILABLE._replace(status=502, bedrock_type="ModelErrorException", retry=False),
    Code.INTERNAL_ERROR: _Kind(500, "server_error", "api_error", "INTERNAL", "InternalServerException"),
}
_REQUEST_ID_HEADERS = {
    "openai": "x-request-id",
    "anthropic": "request-id",
    "gemini": "x-request-id",
    "bedrock": "x-amzn-requestid",
}
# boto3 retries a 429 or a 5xx whatever the headers say, and Bedrock answers a bad key with 403.
_BEDROCK_STATUSES = {Code.BUDGET_EXHAUSTED: 400, Code.REPLY_TOO_LARGE: 424, Code.INVALID_KEY: 403}
_LONGEST_RETRY_SECONDS = 60  # Anthropic's SDK sleeps for as long as it is told


@dataclass(slots=True)
class ErrorReply:
    """A refusal as HTTP."""

    status: int
    headers: dict[str, str]
    body: bytes


def status_of(code: Code) -> int:
    return _KINDS[code].status


def word_refusal(refusal: Refusal, vendor: Vendor, request_id: str) -> ErrorReply:
    kind = _KINDS[refusal.code]
    status, message = kind.status, _message(refusal, vendor)
    body: Json
    if vendor == "anthropic":
        body = {
            "type": "error",
            "error": {"type": kind.anthropic_type, "message": message},
            "request_id": request_id,
        }
    elif vendor == "gemini":
        if refusal.code == Code.BUDGET_EXHAUSTED:
            status = 402  # Google's SDK retries a 429 whatever the headers say
        body = {"error": {"code": status, "message": message, "status": kind.gemini_status}}
    elif vendor == "bedrock":
        status, body = _BEDROCK_STATUSES.get(refusal.code, status), {"message": message}
    else:
        body = {"error": {"message": message, "type": kind.openai_type, "param": None, "code": refusal.code}}
    headers = {
        "content-type": "application/json",
        "x-tokenweir-error": refusal.code.value,
        "x-should-retry": "true" if kind.retry else "false",
        _REQUEST_ID_HEADERS[vendor]: request_id,
    }
    if vendor == "bedrock":
        headers["x-amzn-errortype"] = kind.bedrock_type
    if kind.retry and refusal.retry_after_seconds is not None:
        seconds = min(refusal.retry_after_seconds, _LONGEST_RETRY_SECONDS)
        headers["retry-after"] = str(max(1, math.ceil(seconds)))
        headers["retry-after-ms"] = str(max(1, math.ceil(seconds * 1000)))
    return ErrorReply(status, headers, encode(body))


def word_overflow_for_codex(refusal: Refusal, request_id: str) -> ErrorReply:
    """Codex takes a 400 for a plain bad request. It sees an overflow only in a `response.failed` event."""
    error = {"code": refusal.code, "message": _message(refusal, "openai")}
    response = {
        "id": f"resp_{request_id}",
        "object": "response",
        "status": "failed",
        "error": error,
        "output": [],
    }
    event = encode({"type": "response.failed", "sequence_number": 0, "response": response})
    headers = word_refusal(refusal, "openai", request_id).headers | {"content-type": "text/event-stream"}
    return ErrorReply(200, headers, b"event: response.failed\ndata: " + event + b"\n\n")


def _message(refusal: Refusal, vendor: Vendor) -> str:
    if not isinstance(refusal, ContextOverflow):
        return str(refusal)
    tokens, limit = refusal.input_tokens, refusal.limit_tokens
    # Clients such as Claude Code compact their history when they see their provider's own words.
    opening = {
        "openai": "Your input exceeds the context window of this model. "
        f"This model's maximum context length is {limit} tokens. "
        f"However, your messages resulted in {tokens} tokens.",
        "anthropic": f"prompt is too long: {tokens} tokens > {limit} maximum.",
        "gemini": f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({limit}).",
        "bedrock": "Input is too long for requested model: "
        f"prompt is too long: {tokens} tokens > {limit} maximum.",
    }[vendor]
    return f"{opening} {refusal.message} ({refusal.code})"
