"""Who is calling. This is decided from the headers alone, before the body is read."""

import hashlib
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from aiohttp import web
from msgspec import Struct

from tokenweir.auth.issued_keys import IssuedKeys, is_plain_name
from tokenweir.config import Config, TeamSettings, is_loopback
from tokenweir.errors import Code, Refusal

if TYPE_CHECKING:
    from tokenweir.auth.sign_in import SignIn

SIGN_IN_KEY_NAME = "sign-in"  # never the user's own name, which totals by key would show to colleagues
KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_KEY_PROTOCOL = re.compile(r"openai-insecure-api-key\.([^\s,]+)")
_AWS_ACCESS_KEY_ID = re.compile(r"AWS4-\S+ Credential=([^,]+?)/\d{8}/")
_JWT = re.compile(r"e[\w-]+\.[\w-]+\.[\w-]*", re.ASCII)  # in base64, `{` begins with e
_TEAM_NAME = re.compile(r"\w[\w .@/:+-]{0,63}")


class Principal(Struct, frozen=True):
    """Who a call comes from, and the settings of their team."""

    team: str
    key_name: str
    settings: TeamSettings
    # Whether the places where an SDK puts a key hold the caller's own provider key, and no team key.
    has_provider_key: bool
    user: str = ""  # from a sign-in token, so that nothing else in the request can name another
    reports: bool = False  # may read the team's users, sessions and single calls


NOBODY = Principal("", "", TeamSettings(), has_provider_key=False)  # until a call is identified


class Authenticator:
    """Finds a request's team by its key or sign-in token, or by a header where there are no teams."""

    def __init__(self, config: Config, issued: IssuedKeys, sign_in: "SignIn | None" = None) -> None:
        self._config = config
        self._issued = issued
        self._sign_in = sign_in
        self._configured = {
            key.sha256.get_secret_value(): (name, key.name, key.reports)
            for name, team in config.teams.items()
            for key in team.keys
        }
        self._lends_keys = any(upstream.holds_credential for upstream in config.upstreams.values())

    async def authenticate(self, request: web.Request) -> Principal:
        """Raises Refusal for a stranger. It waits only where a token needs the issuer's keys fetched."""
        if not self._config.teams:
            return self._identify_by_header(request)
        if principal := self._identify_by_key(request):
            return principal
        if self._sign_in and (token := _presented_token(request)):
            return await self._identify_by_token(request, token, self._sign_in)
        raise self._unknown_key()

    def check_key_again(self, request: web.Request, principal: Principal) -> None:
        """Raises Refusal if the key that opened a connection has ended since. A token is not checked."""
        if self._config.teams and not principal.user and self._identify_by_key(request) is None:
            raise self._unknown_key()

    def _identify_by_key(self, request: web.Request) -> Principal | None:
        beside = request.headers.get("x-tokenweir-key")
        in_sdk_place = next(filter(None, map(self._find, _presented_keys(request))), None)
        if found := in_sdk_place if beside is None else self._find(beside.strip()):
            team, key_name, reports = found
            has_provider_key = in_sdk_place is None and not self._has_token_in_sdk_place(request)
            return Principal(team, key_name, self._config.teams[team], has_provider_key, "", reports)
        return None

    async def _identify_by_token(self, request: web.Request, token: str, sign_in: "SignIn") -> Principal:
        user, listed = await sign_in.verify(token)
        teams = [team for team in listed if team in self._config.teams]
        if not teams:
            raise Refusal(
                Code.INVALID_KEY,
                f"The sign-in token's '{sign_in.settings.team_claim}' claim names no team of this proxy. "
                "Ask to be added to one, and sign in again.",
            )
        picked = request.headers.get("x-tokenweir-team", "").strip()
        team = picked if picked in teams else teams[0]
        has_provider_key = not (
            any(key == token or self._find(key) for key in _presented_keys(request))
            or self._has_token_in_sdk_place(request)
        )
        return Principal(team, SIGN_IN_KEY_NAME, self._config.teams[team], has_provider_key, user)

    def _has_token_in_sdk_place(self, request: web.Request) -> bool:
        """Whether a sign-in token stands where a provider key would be passed on from."""
        sign_in = self._sign_in
        return sign_in is not None and any(
            _JWT.fullmatch(key) and sign_in.is_for_proxy(key) for key in _presented_keys(request)
        )

    def _find(self, key: str) -> tuple[str, str, bool] | None:
        """The key's team and name, and whether it may read reports."""
        # Looking up a hash leaks nothing of the key through timing.
        sha256 = hashlib.sha256(key.encode(errors="surrogateescape")).hexdigest()
        return self._configured.get(sha256) or self._issued.use(sha256)

    def _unknown_key(self) -> Refusal:
        if not self._issued.are_loaded:
            message = "Issued keys cannot be read while the store is down. Retry."
            return Refusal(Code.STORE_UNAVAILABLE, message, 1)
        credential = "your team's tokenweir key" + (", or your sign-in token," if self._sign_in else "")
        return Refusal(
            Code.INVALID_KEY,
            f"The key is missing, unknown, expired or revoked. Give the SDK {credential} as its API key, "
            "or send it in x-tokenweir-key if you keep your own provider key.",
        )

    def _identify_by_header(self, request: web.Request) -> Principal:
        is_allowed_page = self._config.listen.allows_origin(request.headers.get("origin", ""))
        if self._lends_keys and _is_from_foreign_page(request) and not is_allowed_page:
            raise Refusal(
                Code.INVALID_KEY, "A web page may not spend this proxy's provider key. Add teams with keys."
            )
        name = request.headers.get("x-tokenweir-team", "").strip() or "default"
        if not is_plain_name(name, _TEAM_NAME):
            raise Refusal(
                Code.INVALID_REQUEST,
                "x-tokenweir-team takes up to 64 letters, digits, spaces and . _ - + @ / :, "
                "a letter or digit first.",
            )
        return Principal(name, "", self._config.team_defaults, has_provider_key=True)


def _presented_keys(request: web.Request) -> Iterator[str]:
    for header in KEY_HEADERS:
        for value in request.headers.getall(header, ()):
            yield _without_scheme(value)
    # Over plain HTTP, boto3 can only sign. The access key id is then the key; the signature is not checked.
    if signed := _AWS_ACCESS_KEY_ID.match(request.headers.get("authorization", "")):
        yield signed[1]
    yield from request.query.getall("key", ())
    # A browser cannot give a WebSocket headers, so Azure and OpenAI take its key in these two places.
    if "upgrade" in request.headers:
        yield from request.query.getall("api-key", ())
        yield from _KEY_PROTOCOL.findall(request.headers.get("sec-websocket-protocol", ""))


def _presented_token(request: web.Request) -> str | None:
    beside = request.headers.get("x-tokenweir-key")
    presented = _presented_keys(request) if beside is None else [_without_scheme(beside)]
    return next(filter(_JWT.fullmatch, presented), None)


def _without_scheme(value: str) -> str:
    return (value[len("bearer ") :] if value[: len("bearer ")].lower() == "bearer " else value).strip()


def _is_from_foreign_page(request: web.Request) -> bool:
    """Any site that the operator visits can make the browser post to loopback."""
    try:
        return "origin" in request.headers and not is_loopback(
            urlsplit(request.headers["origin"]).hostname or ""
        )
    except ValueError:
        return True
