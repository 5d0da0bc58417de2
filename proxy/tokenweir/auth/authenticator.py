"""Who is calling. This is decided from the headers alone, before the body is read."""

import hashlib
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

from aiohttp import web

from tokenweir.auth.issued_keys import IssuedKeys, is_plain_name
from tokenweir.config import Config, TeamSettings, is_loopback
from tokenweir.errors import Code, Refusal

KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_AWS_ACCESS_KEY_ID = re.compile(r"AWS4-\S+ Credential=([^,]+?)/\d{8}/")
_TEAM_NAME = re.compile(r"\w[\w .@/:+-]{0,63}")


class Principal(NamedTuple):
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
    """Finds a request's team by its key, or by a header where the configuration has no teams."""

    def __init__(self, config: Config, issued: IssuedKeys) -> None:
        self._config = config
        self._issued = issued
        self._configured = {
            key.sha256.get_secret_value(): (name, key.name)
            for name, team in config.teams.items()
            for key in team.keys
        }
        self._lends_keys = any(upstream.holds_credential for upstream in config.upstreams.values())

    def identify(self, request: web.Request) -> Principal:
        if not self._config.teams:
            return self._identify_by_header(request)
        beside = request.headers.get("x-tokenweir-key")
        in_sdk_place = next(filter(None, map(self._find, _presented_keys(request))), None)
        if found := in_sdk_place if beside is None else self._find(beside.strip()):
            team, key_name = found
            return Principal(team, key_name, self._config.teams[team], has_provider_key=in_sdk_place is None)
        if not self._issued.are_loaded:
            raise Refusal(
                Code.STORE_UNAVAILABLE, "Issued keys cannot be read while the store is down. Retry.", 1
            )
        raise Refusal(
            Code.INVALID_KEY,
            "The key is missing, unknown, expired or revoked. "
            "Give the SDK your team's tokenweir key as its API key, "
            "or send it in x-tokenweir-key if you keep your own provider key.",
        )

    def _find(self, key: str) -> tuple[str, str] | None:
        """The key's team and name."""
        # Looking up a hash leaks nothing of the key through timing.
        sha256 = hashlib.sha256(key.encode(errors="surrogateescape")).hexdigest()
        if configured := self._configured.get(sha256):
            return configured
        return (issued.team, issued.name) if (issued := self._issued.find(sha256)) else None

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
            yield (value[len("bearer ") :] if value[: len("bearer ")].lower() == "bearer " else value).strip()
    # Over plain HTTP, boto3 can only sign. The access key id is then the key; the signature is not checked.
    if signed := _AWS_ACCESS_KEY_ID.match(request.headers.get("authorization", "")):
        yield signed[1]
    yield from request.query.getall("key", ())


def _is_from_foreign_page(request: web.Request) -> bool:
    """Any site that the operator visits can make the browser post to loopback."""
    try:
        return "origin" in request.headers and not is_loopback(
            urlsplit(request.headers["origin"]).hostname or ""
        )
    except ValueError:
        return True
