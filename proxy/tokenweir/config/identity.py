"""How callers, their users and their sessions are recognised."""

from collections.abc import Collection, Iterator
from typing import Annotated, Self

from pydantic import Field, field_validator, model_validator

from tokenweir.config.addresses import is_protected_url
from tokenweir.config.problems import Problem
from tokenweir.config.values import HeaderName, Name, OneOrMany, Section


class Jwt(Section):
    """The issuer whose tokens are taken in place of team keys, and how its claims are read."""

    issuer: Name
    audience: Annotated[tuple[Name, ...], Field(min_length=1), OneOrMany]  # a token needs one of them
    jwks_url: str | None = None  # by default, the one that the issuer publishes
    team_claim: Name = "groups"
    user_claim: Name = "sub"

    @property
    def issuer_spellings(self) -> tuple[str, str]:
        """Some issuers end in a slash, which is easily lost or added in copying."""
        bare = self.issuer.rstrip("/")
        return bare, f"{bare}/"

    @field_validator("jwks_url")
    @classmethod
    def _protected(cls, url: str | None) -> str | None:
        if url is not None and not is_protected_url(url):
            raise ValueError("expected an https:// URL; plain http:// is only for loopback")
        return url

    @model_validator(mode="after")
    def _keys_can_be_found(self) -> Self:
        if self.jwks_url is None and not is_protected_url(self.issuer):
            raise ValueError("the issuer is no https:// URL, so its keys cannot be looked up; set jwks_url")
        return self


class Identity(Section):
    """The `identity` section."""

    jwt: Jwt | None = None
    # Each is read where the proxy's own header is absent.
    user_header: HeaderName | None = None
    session_header: HeaderName | None = None
    record_users: bool = True  # false keeps users out of the log, the history and spans


def identity_problems(identity: Identity, teams: Collection[str]) -> Iterator[Problem]:
    if identity.jwt and not teams:
        cause = f"needs `teams`, named as in the tokens' {identity.jwt.team_claim} claim; they need no keys"
        yield Problem(("identity", "jwt"), cause)
