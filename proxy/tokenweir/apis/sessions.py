"""Where clients name the conversation or agent run that a request belongs to."""

import re
from collections.abc import Mapping

from tokenweir.apis.fields import as_object, as_text
from tokenweir.prompt import Json

_HEADERS = (
    "x-claude-code-session-id",
    "session-id",  # Codex
    "session_id",
    "x-litellm-session-id",
)
_CLAUDE_CODE_SESSION = re.compile(r'(?:"session_id": ?"|_session_)([\w-]+)')


def session_in_headers(headers: Mapping[str, str], configured_header: str | None = None) -> str | None:
    """The session by the proxy's own header, else by the configured one, else as known clients send it."""
    if session := headers.get("x-tokenweir-session") or (
        configured_header and headers.get(configured_header)
    ):
        return session
    for name in _HEADERS:
        if session := headers.get(name):
            return session
    return None


def session_in_body(body: Json) -> str | None:
    """The session as clients of LiteLLM and OpenRouter, and older versions of Claude Code, send it."""
    metadata = as_object(body.get("metadata"))
    in_user_id = _CLAUDE_CODE_SESSION.search(as_text(metadata.get("user_id")))
    named = body.get("litellm_session_id") or body.get("session_id") or metadata.get("session_id")
    return as_text(named) or (in_user_id[1] if in_user_id else None)
