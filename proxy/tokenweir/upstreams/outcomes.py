"""How an attempt can end, what each ending means for the call and its target, and which one an error is."""

import re
from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from enum import Enum

from tokenweir.apis.fields import as_count, as_list, as_object, as_text
from tokenweir.apis.overflow import read_too_long
from tokenweir.errors import Code, Refusal
from tokenweir.jsoncodec import parse_truncated
from tokenweir.prompt import Json
from tokenweir.upstreams.credentials import NoCredentials

_LONGEST_REST_SECONDS = 86_400

# An error's message can quote the caller, who must not be able to rest a target for everyone. So a cause is
# read from the error's labels, or from the words with which its message opens.
_QUOTA = re.compile(
    r"\[[^]]*(?:insufficient_quota|billing_|spend.limit|ServiceQuotaExceeded)"
    r"|\[[^]]*] (?:Your credit balance is too low|You have reached your specified \w+ usage limits)",
    re.IGNORECASE,
)
_TOO_LARGE = re.compile(r"\[[^]]*request_too_large|\[[^]]*] Request too large", re.IGNORECASE)
_BAD_KEY = re.compile(r"\[[^]]*API_KEY_INVALID|\[[^]]*] (?:API key (?:not valid|expired)|Incorrect API key)")
_NO_MODEL = re.compile(
    r"\[[^]]*(?:model_not_found|model_decommissioned|DeploymentNotFound|unknown_model)"
    r"|\[[^]]*] (?:\S+ is not a valid model|The provided model identifier is invalid|Invocation of model ID)"
)
# These are searched for anywhere, since none of them rests a target.
_WRONG_ROUTE = re.compile(
    r"not supported in the \S+ endpoint|not allowed to (?:generate|sample)|is not supported for \w+Content"
    r"|invalid beta flag|for the .anthropic-beta. header",
    re.IGNORECASE,
)
_UNKNOWN_FIELD = "Extra inputs are not permitted"  # the clouds get Claude's new fields later than Anthropic
_NAMES_OBJECT = re.compile(
    r"previous.response|\bfile[-_]\w|\b(?:item|conversation|container|the file|bucket)\b|cached.?content"
    r"|storage\.objects",
    re.IGNORECASE,
)
_ABOUT_CONTENT = re.compile(r"moderation|flagged|content.(?:policy|filter)|guardrail", re.IGNORECASE)
_NAMES_MODEL = re.compile(r"(?<!/)(?:model|deployment)", re.IGNORECASE)  # and not just as part of a path
_INVALID = re.compile(r"invalid_|bad_?request|content_filter|_policy|context_length|image", re.IGNORECASE)
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"(\d+(?:\.\d+)?)s"')  # Gemini has it in the body
_LABEL_NAMES = ("type", "code", "status", "error_code")


class Outcome(Enum):
    """How an attempt ended: its label in the metrics, and what follows if the model has other targets."""

    # fmt: off
    #                     label                 fails over  rests the target
    UNDER_WAY =          ("under_way",          False,      False)  # it has not ended
    OK =                 ("ok",                 False,      False)
    ABANDONED =          ("client_closed",      False,      False)  # the caller hung up
    BROKEN =             ("broken",             False,      False)  # the reply began, then failed
    TIMEOUT =            ("timeout",            False,      True)   # another attempt might pay twice
    FIRST_BYTE_TIMEOUT = ("first_byte_timeout", True,       True)
    UNREACHABLE =        ("unreachable",        True,       True)   # or lost before any reply
    NO_CREDENTIALS =     ("no_credentials",     True,       True)   # the cloud gave the proxy none

    # The provider refused it: with an error status, or with an error before any output.
    RATE_LIMITED =       ("rate_limited",       True,       True)
    QUOTA_SPENT =        ("quota_spent",        True,       True)
    KEY_REFUSED =        ("key_refused",        True,       True)
    MODEL_MISSING =      ("model_missing",      True,       True)
    SERVER_ERROR =       ("server_error",       True,       True)
    UNSUPPORTED =        ("unsupported",        True,       False)  # this route, on this target
    TOO_LARGE =          ("too_large",          True,       False)  # for its size or its rate limit
    TOO_LONG =           ("too_long",           False,      False)  # for its window
    REJECTED =           ("rejected",           False,      False)  # the caller's own mistake
    # fmt: on

    def __init__(self, label: str, fails_over: bool, rests_target: bool) -> None:
        self.label = label
        self.fails_over = fails_over
        self.rests_target = rests_target


def outcome_of_failure(failure: Refusal, has_begun: bool) -> Outcome:
    """Which ending a failure of the connection or of a limit is. `has_begun` says whether the reply had."""
    if isinstance(failure, NoCredentials):
        return Outcome.NO_CREDENTIALS
    if failure.code == Code.UPSTREAM_TIMEOUT:
        return Outcome.TIMEOUT
    return Outcome.BROKEN if has_begun or failure.code == Code.REPLY_TOO_LARGE else Outcome.UNREACHABLE


def outcome_of_error(
    status: int, error: str, aws_type: str = "", is_claude_in_cloud: bool = False
) -> Outcome:
    """Which kind of refusal a provider's error is. Bedrock names it in a header, given as `aws_type`."""
    if status in (405, 501):
        return Outcome.UNSUPPORTED
    if status >= 500 or status == 424:  # the latter is Bedrock's for a model that failed
        return Outcome.SERVER_ERROR
    if status == 408:
        return Outcome.TIMEOUT
    if read_too_long(status, error.encode()):
        return Outcome.TOO_LONG
    cause = _labels_and_message(error, aws_type)
    if status == 413 or _TOO_LARGE.match(cause):  # for a rate limit, too
        return Outcome.TOO_LARGE
    if status == 402 or _QUOTA.match(cause):
        return Outcome.QUOTA_SPENT
    if status == 429:
        return Outcome.RATE_LIMITED
    if _WRONG_ROUTE.search(cause):
        return Outcome.UNSUPPORTED
    is_about_request = _ABOUT_CONTENT.search(error) or _NAMES_OBJECT.search(cause)
    if status == 401 or (status == 403 and not is_about_request) or _BAD_KEY.match(cause):
        return Outcome.KEY_REFUSED
    if _NO_MODEL.match(cause):
        return Outcome.MODEL_MISSING
    if status == 404 and not is_about_request:
        return Outcome.MODEL_MISSING if _NAMES_MODEL.search(cause) else Outcome.UNSUPPORTED
    return Outcome.UNSUPPORTED if is_claude_in_cloud and _UNKNOWN_FIELD in error else Outcome.REJECTED


def _labels_and_message(error: str, aws_type: str) -> str:
    """An error in any provider's shape as `[its labels] its message`."""
    document = parse_truncated(error.strip().removeprefix("[").removesuffix("]").encode())
    inner = as_object(document.get("error")) or document
    details = map(as_object, as_list(inner.get("details")))
    labels = [aws_type, *(as_text(inner.get(name)) for name in _LABEL_NAMES)]
    labels += [as_text(detail.get("reason") or detail.get("error_code")) for detail in details]
    message = inner.get("message") or inner.get("Message") or inner.get("error") or inner.get("detail")
    return f"[{' '.join(labels)}] {as_text(message) if document else error}"


def status_of_event(document: Json) -> int:
    """The status that an error inside a 200 would have had."""
    error = as_object(document.get("error")) or document
    stated = as_count(error.get("code")) or as_count(error.get("status")) or 0
    if 400 <= stated < 600:
        return stated
    kind = f"{error.get('type')} {error.get('code')}"
    if "rate_limit" in kind:
        return 429
    is_invalid = (
        _INVALID.search(kind) or _QUOTA.match(f"[{kind}]") or read_too_long(400, str(document).encode())
    )
    return 400 if is_invalid else 500


def asked_rest_seconds(headers: Mapping[str, str], error: str, now: float) -> float | None:
    """How long a provider asks to be left alone, if it says so. `now` is in seconds since the epoch."""
    in_body = _RETRY_DELAY.search(error)
    asked = headers.get("retry-after") or (in_body[1] if in_body else "")
    try:
        if milliseconds := headers.get("retry-after-ms"):
            seconds = float(milliseconds) / 1000
        elif asked[:1].isalpha():
            seconds = parsedate_to_datetime(asked).replace(tzinfo=UTC).timestamp() - now
        else:
            seconds = float(asked)
    except ValueError:
        return None
    return min(seconds, _LONGEST_REST_SECONDS) if seconds > 0 else None
