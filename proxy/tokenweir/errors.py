"""The two errors that reach users: a refused request and a wrong configuration."""

from enum import StrEnum
from typing import Self


class Code(StrEnum):
    """Why the proxy refused a request. Clients, metrics and the log rely on these values."""

    INVALID_KEY = "invalid_key"
    MODEL_NOT_ALLOWED = "model_not_allowed"
    ROUTE_NOT_ALLOWED = "route_not_allowed"
    NOT_FOUND = "not_found"
    INVALID_REQUEST = "invalid_request"
    MODEL_NOT_PRICED = "model_not_priced"
    REQUEST_TOO_LARGE = "request_too_large"
    REQUEST_TIMEOUT = "request_timeout"
    CONTEXT_LENGTH_EXCEEDED = "context_length_exceeded"
    BUDGET_EXHAUSTED = "budget_exhausted"
    BUDGET_BUSY = "budget_busy"
    RATE_LIMITED = "rate_limited"
    OVERLOADED = "overloaded"
    STORE_UNAVAILABLE = "store_unavailable"
    ISSUER_UNAVAILABLE = "issuer_unavailable"
    UPSTREAM_UNREACHABLE = "upstream_unreachable"
    UPSTREAM_TIMEOUT = "upstream_timeout"
    REPLY_TOO_LARGE = "reply_too_large"
    INTERNAL_ERROR = "internal_error"


class Refusal(Exception):
    """A request that the proxy answers itself.

    The message goes to the caller. It names the limit, the figures and the remedy, and never quotes a
    key or prompt text.
    """

    def __init__(self, code: Code, message: str, retry_after_seconds: float | None = None) -> None:
        super().__init__(code, message, retry_after_seconds)
        self.code = code
        self.message = message
        self.retry_after_seconds = retry_after_seconds

    def without_frames(self) -> Self:
        """The frames of a traceback hold the request's body, and often this refusal too, in a cycle."""
        self.__context__ = self.__cause__ = None
        return self.with_traceback(None)

    @property
    def figures_and_remedy(self) -> str:
        """All that the caller is told, but for the code."""
        return self.message

    def __str__(self) -> str:
        # LangChain recognises an overflow by the code at the end of the message.
        return f"{self.figures_and_remedy} ({self.code})"


class ContextOverflow(Refusal):
    """Input over the limit. Each API words the two figures as its own clients expect."""

    def __init__(self, input_tokens: int, limit_tokens: int, remedy: str) -> None:
        super().__init__(Code.CONTEXT_LENGTH_EXCEEDED, remedy)
        self.args = (input_tokens, limit_tokens, remedy)  # what pickle rebuilds it from
        self.input_tokens = input_tokens
        self.limit_tokens = limit_tokens

    @property
    def figures_and_remedy(self) -> str:
        return f"{self.input_tokens} tokens > {self.limit_tokens} maximum. {self.message}"


class ConfigError(Exception):
    """A configuration, tokenizer or store that cannot be used. The message names cause and remedy."""
