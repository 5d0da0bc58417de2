"""A stand-in OpenID Connect issuer on loopback, whose keys a test can change."""

import functools
import time

import jwt
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

AUDIENCE = "tokenweir"


@functools.cache
def private_key(key_id, algorithm):
    if algorithm == "EdDSA":
        return ed25519.Ed25519PrivateKey.generate()
    if algorithm == "ES256":
        return ec.generate_private_key(ec.SECP256R1())
    return rsa.generate_private_key(65537, 2048)


def public_jwk(key_id, algorithm="ES256"):
    public = private_key(key_id, algorithm).public_key()
    return jwt.get_algorithm_by_name(algorithm).to_jwk(public, as_dict=True) | {"kid": key_id}


class Issuer:
    def __init__(self):
        self.keys = [public_jwk("first")]
        self.fetches = 0
        self.status = 200
        self.discovery = {}

    async def __aenter__(self):
        app = web.Application()
        app.router.add_get("/.well-known/openid-configuration", self._describe)
        app.router.add_get("/keys", self._list_keys)
        self._server = TestServer(app)
        await self._server.start_server()
        self.url = f"http://127.0.0.1:{self._server.port}"
        return self

    async def __aexit__(self, *_):
        await self._server.close()

    def settings(self, **more):
        return {"issuer": self.url, "audience": AUDIENCE, **more}

    def token(self, key_id="first", algorithm="ES256", signed_by=None, **claims):
        """A good token for alice of the team `search`. A claim that is given as None is left out."""
        good = {
            "iss": self.url,
            "aud": AUDIENCE,
            "sub": "alice",
            "groups": ["search"],
            "exp": time.time() + 600,
        }
        payload = {name: value for name, value in (good | claims).items() if value is not None}
        key = private_key(signed_by or key_id, algorithm)
        return jwt.encode(payload, key, algorithm, headers={"kid": key_id} if key_id else None)

    async def _describe(self, _):
        return web.json_response({"issuer": self.url, "jwks_uri": f"{self.url}/keys"} | self.discovery)

    async def _list_keys(self, _):
        self.fetches += 1
        return web.json_response({"keys": self.keys}, status=self.status)
