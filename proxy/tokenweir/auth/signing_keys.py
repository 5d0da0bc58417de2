"""The public keys with which the issuer signs its tokens, fetched again as they rotate."""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Callable
from typing import Any

import aiohttp
import orjson
from jwt import PyJWK, PyJWTError

from tokenweir.config.addresses import is_loopback_url, is_protected_url
from tokenweir.config.identity import Jwt

log = logging.getLogger(__name__)

# Never HMAC, whose key would be the public one, and never `none`.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA")
REFRESH_SECONDS = 300  # how long a key that the issuer has withdrawn still works
DEMAND_SECONDS = 5  # the least time between two fetches that callers cause

_TIMEOUT_SECONDS = 5
_MAX_DOCUMENT_BYTES = 1024 * 1024


class SigningKeys:
    """One issuer's key set. While the issuer is down, the keys last fetched stay in use."""

    def __init__(self, settings: Jwt, clock: Callable[[], float] = time.monotonic) -> None:
        self.source = (settings.issuer, settings.jwks_url)
        self.is_current = False  # whether the latest fetch succeeded
        self._settings = settings
        self._clock = clock
        self._keys: list[PyJWK] = []
        self._fetched_at = self._demanded_at = -math.inf
        self._fetching: asyncio.Task[None] | None = None

    @property
    def are_loaded(self) -> bool:
        return bool(self._keys)

    def matching(self, key_id: str | None, algorithm: str) -> list[PyJWK]:
        """The keys that may have signed a token with this header."""
        return [key for key in self._keys if key.algorithm_name == algorithm and key_id in (None, key.key_id)]

    def refresh_if_stale(self) -> None:
        """Starts a fetch in the background, if one is due."""
        if self._fetching is None and self._clock() - self._fetched_at >= REFRESH_SECONDS:
            self._fetching = asyncio.create_task(self._fetch(), name="tokenweir-signing-keys")

    async def look_for_new(self) -> None:
        """Waits for a fetch on behalf of a token that no known key fits, unless one was just made."""
        if self._fetching is None and self._clock() - self._demanded_at >= DEMAND_SECONDS:
            self._demanded_at = self._clock()
            self._fetching = asyncio.create_task(self._fetch(), name="tokenweir-signing-keys")
        if self._fetching:
            await asyncio.wait([self._fetching])  # unlike `await`, a caller who leaves does not cancel it

    async def close(self) -> None:
        if self._fetching:
            self._fetching.cancel()
            await asyncio.wait([self._fetching])

    async def _fetch(self) -> None:
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                self._keys = _usable_keys(await _get_json(self._settings.jwks_url or await self._discover()))
            self._fetched_at, self.is_current = self._clock(), True
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            self.is_current = False
            cause = str(error) or f"no answer within {_TIMEOUT_SECONDS} s"
            log.warning("The signing keys of %s cannot be fetched: %s", self._settings.issuer, cause)
        finally:
            self._fetching = None

    async def _discover(self) -> str:
        """The address of the key set, by OpenID Connect Discovery."""
        document = await _get_json(f"{self._settings.issuer.rstrip('/')}/.well-known/openid-configuration")
        if (issuer := document.get("issuer")) not in self._settings.issuer_spellings:
            raise ValueError(f"it calls itself {issuer!r:.200}. Set identity.jwt.issuer to that.")
        if not is_protected_url(url := str(document.get("jwks_uri"))):
            raise ValueError("its jwks_uri is not an https address. Set identity.jwt.jwks_url.")
        return url


async def _get_json(url: str) -> dict[str, Any]:
    async with (
        aiohttp.ClientSession(trust_env=not is_loopback_url(url)) as session,
        session.get(url, allow_redirects=False) as reply,  # a redirect could leave https
    ):
        if reply.status != 200:
            raise ValueError(f"{url} answered {reply.status}.")
        body = bytearray()
        async for chunk in reply.content.iter_any():
            body += chunk
            if len(body) > _MAX_DOCUMENT_BYTES:
                raise ValueError(f"{url} answered with more than {_MAX_DOCUMENT_BYTES:,} bytes.")
    with contextlib.suppress(orjson.JSONDecodeError):
        if isinstance(document := orjson.loads(body), dict):
            return document
    raise ValueError(f"{url} did not answer with a JSON object.")


def _usable_keys(document: dict[str, Any]) -> list[PyJWK]:
    """Each signing key once for each algorithm that it allows. Keys for other uses are passed over."""
    listed, keys = document.get("keys"), []
    for entry in listed if isinstance(listed, list) else ():
        if isinstance(entry, dict) and entry.get("use", "sig") == "sig":
            for algorithm in ALGORITHMS:
                with contextlib.suppress(PyJWTError):  # a key of another type, or a broken one
                    if entry.get("alg", algorithm) == algorithm:
                        keys.append(PyJWK(entry, algorithm))
    if not keys:
        raise ValueError(f"the key set has no key for any of {', '.join(ALGORITHMS)}.")
    return keys
