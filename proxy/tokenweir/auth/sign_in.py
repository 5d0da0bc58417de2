"""Company sign-in: from a JWT to the user and the teams that its issuer vouches for.

PyJWT and its cryptography load with this module, so it is imported only where `identity.jwt` is set.
"""

import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import jwt

from tokenweir.auth.signing_keys import ALGORITHMS, DEMAND_SECONDS, SigningKeys
from tokenweir.config.identity import Jwt
from tokenweir.errors import Code, Refusal
from tokenweir.samples import Sample

MAX_TOKEN_BYTES = 16 * 1024

_CLOCK_SKEW_SECONDS = 30  # by which the issuer's clock may run ahead of ours
_EXPIRED = "has expired. Sign in again"
# The library's own messages can quote a token's header.
_CAUSES: dict[type[jwt.PyJWTError], str] = {
    jwt.ExpiredSignatureError: _EXPIRED,
    jwt.ImmatureSignatureError: "is not valid yet. Check the clocks of the proxy and the issuer",
    jwt.InvalidIssuerError: "comes from another issuer than identity.jwt.issuer",
    jwt.InvalidAudienceError: "is meant for another audience than identity.jwt.audience",
    jwt.InvalidKeyError: "is signed with a key that is too short, or does not suit its algorithm",
}


class SignedIn(NamedTuple):
    """What a good token says of its bearer."""

    user: str
    teams: list[str]  # in the claim's order, configured or not


class SignIn:
    """Checks the tokens of one issuer."""

    def __init__(self, settings: Jwt, before_reload: "SignIn | None" = None) -> None:
        self.settings = settings
        self.keys: SigningKeys = SigningKeys(settings)
        if before_reload and before_reload.keys.source == self.keys.source:
            self.keys = before_reload.keys

    async def verify(self, token: str) -> SignedIn:
        """Raises Refusal unless the signature, algorithm, issuer, audience and expiry are all right."""
        if len(token) > MAX_TOKEN_BYTES:
            raise _bad_token("is longer than 16 KB. Have the issuer put fewer groups in it")
        try:
            claims = await self._verified_claims(token)
        except jwt.MissingRequiredClaimError as error:
            raise _bad_token(f"has no '{error.claim}' claim") from None
        except jwt.PyJWTError as error:
            raise _bad_token(_CAUSES.get(type(error), "is not a well-formed JWT")) from None
        if int(claims["exp"]) <= time.time():  # the library's leeway would prolong it too
            raise _bad_token(_EXPIRED)
        user, teams = _claim(claims, self.settings.user_claim), _claim(claims, self.settings.team_claim)
        if type(user) not in (str, int) or user == "":
            raise _bad_token(f"names no user in its '{self.settings.user_claim}' claim")
        listed = teams if isinstance(teams, list) else [teams]
        return SignedIn(str(user), [team for team in listed if isinstance(team, str)])

    def is_for_proxy(self, token: str) -> bool:
        """Whether a token, good or not, is addressed to this proxy, and so is no provider's credential."""
        try:
            jwt.decode(
                token,
                audience=self.settings.audience,
                options={"verify_signature": False, "verify_aud": True},
            )
        except jwt.PyJWTError:
            return False
        return True

    def samples(self) -> Iterator[Sample]:
        text = "Whether the latest fetch of the issuer's signing keys succeeded."
        yield Sample("sign_in_issuer_up", text, self.keys.is_current, "min")

    async def _verified_claims(self, token: str) -> dict[str, Any]:
        header = jwt.get_unverified_header(token)
        if header.get("alg") not in ALGORITHMS:
            raise _bad_token(f"is not signed with one of {', '.join(ALGORITHMS)}")
        if claims := self._decode(token, header):
            return claims
        await self.keys.look_for_new()
        if claims := self._decode(token, header):
            return claims
        if not self.keys.are_loaded:
            message = (
                "The signing keys of the sign-in issuer cannot be fetched. Retry; the proxy's log says why."
            )
            raise Refusal(Code.ISSUER_UNAVAILABLE, message, DEMAND_SECONDS)
        raise _bad_token("is not signed with any of the issuer's keys")

    def _decode(self, token: str, header: dict[str, Any]) -> dict[str, Any] | None:
        """The claims, or None if no known key made the signature."""
        for key in self.keys.matching(header.get("kid"), header["alg"]):
            try:
                return jwt.decode(
                    token,
                    key,
                    ALGORITHMS,
                    audience=self.settings.audience,
                    issuer=self.settings.issuer_spellings,
                    leeway=_CLOCK_SKEW_SECONDS,
                    options={"require": ["exp"], "verify_sub": False, "enforce_minimum_key_length": True},
                )
            except jwt.InvalidSignatureError:
                continue
        return None


def _claim(claims: dict[str, Any], name: str) -> object:
    """A claim by its name, which may be a URL, or else by a path such as `realm_access.roles`."""
    if name in claims:
        return claims[name]
    outer, _, inner = name.partition(".")
    return _claim(claims[outer], inner) if isinstance(claims.get(outer), dict) else None


def _bad_token(cause: str) -> Refusal:
    return Refusal(Code.INVALID_KEY, f"The sign-in token {cause}.")
