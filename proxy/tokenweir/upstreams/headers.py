"""Which headers and query parameters cross the proxy."""

from collections.abc import Mapping, Sequence
from urllib.parse import unquote_plus

from multidict import CIMultiDict, CIMultiDictProxy

from tokenweir.apis.betas import BETA_HEADER, is_dropped, split_betas
from tokenweir.auth.authenticator import KEY_HEADERS
from tokenweir.errors import Code, Refusal

_OUR_PREFIX = "x-tokenweir-"
_HOP_BY_HOP = (
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    # The HTTP library frames and compresses each hop for itself.
    "content-length",
    "content-encoding",
)
# These would turn a free route into another one, or strip the usage from a reply.
_OVERRIDES = ("x-http-method-override", "x-http-method", "x-method-override", "x-goog-fieldmask")
_NEVER_SENT = frozenset((*_HOP_BY_HOP, *_OVERRIDES, "host", "expect", "accept-encoding"))
_ACCOUNT = ("openai-organization", "openai-project", "x-goog-user-project", "anthropic-workspace-id")
_ACCOUNT_PROTOCOLS = ("openai-insecure-api-key.", "openai-organization.", "openai-project.")
_AWS_SIGNATURE = ("x-amz-date", "x-amz-security-token", "x-amz-content-sha256")
_NEVER_SENT_NOR_CREDENTIALS = _NEVER_SENT.union(
    KEY_HEADERS, _ACCOUNT, _AWS_SIGNATURE, ["sec-websocket-protocol"]
)
_NEVER_RETURNED = frozenset((*_HOP_BY_HOP, "alt-svc"))


def upstream_headers(received: CIMultiDictProxy[str], with_credentials: bool) -> CIMultiDict[str]:
    return _without(received, _NEVER_SENT if with_credentials else _NEVER_SENT_NOR_CREDENTIALS)


def offered_protocols(received: CIMultiDictProxy[str], with_credentials: bool) -> list[str]:
    """A WebSocket's subprotocols. A browser cannot set headers, so OpenAI takes credentials here too."""
    offered = [name.strip() for name in ",".join(received.getall("Sec-WebSocket-Protocol", ())).split(",")]
    return [
        name for name in offered if name and (with_credentials or not name.startswith(_ACCOUNT_PROTOCOLS))
    ]


def drop_betas(headers: CIMultiDict[str], patterns: Sequence[str]) -> None:
    flags = split_betas(headers.popall(BETA_HEADER, ()))
    if kept := [flag for flag in flags if not is_dropped(flag, patterns)]:
        headers[BETA_HEADER] = ",".join(kept)


def reply_headers(received: Mapping[str, str], ours: dict[str, str]) -> CIMultiDict[str]:
    headers = _without(received, _NEVER_RETURNED)
    headers.extend(ours)
    return headers


def without_parameter(raw_query: str, name: str) -> str:
    return "&".join(each for each in raw_query.split("&") if _parameter(each)[0] != name)


def query_refusal(raw_query: str, is_metered: bool) -> Refusal | None:
    """Google's servers let a query change the method, and the form of the reply."""
    for name, value in map(_parameter, raw_query.split("&")):
        plain = name.removeprefix("$")
        hides_usage = plain in ("fields", "callback") or (plain == "alt" and value not in ("sse", "json"))
        if plain == "httpMethod" or (hides_usage and is_metered):
            message = f"The query parameter '{name}' would get past the meter. Leave it out."
            return Refusal(Code.INVALID_REQUEST, message)
    return None


def _parameter(raw: str) -> tuple[str, str]:
    name, _, value = raw.partition("=")
    return unquote_plus(name), unquote_plus(value).partition(";")[0]  # as in `json;enum-encoding=int`


def _without(received: Mapping[str, str], dropped: frozenset[str]) -> CIMultiDict[str]:
    names = set(map(str.lower, received))
    unwanted = names & dropped
    if "connection" in names and (connection := received["connection"].lower()) != "keep-alive":
        unwanted |= names.intersection(map(str.strip, connection.split(",")))
    if _OUR_PREFIX in " ".join(names):
        unwanted.update(name for name in names if name.startswith(_OUR_PREFIX))
    headers = CIMultiDict(received)
    for name in unwanted:
        del headers[name]
    return headers
