"""Who may use /admin, and how its errors look."""

import hmac
from collections.abc import Mapping

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from tokenweir.apis.refusals import status_of
from tokenweir.config import is_loopback
from tokenweir.errors import Code, Refusal
from tokenweir.jsoncodec import encode
from tokenweir.server.gateway import Gateway


def json_reply(value: Mapping[str, object], status: int = 200) -> web.Response:
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return web.Response(status=status, body=encode(value), content_type="application/json", headers=headers)


def guard(gateway: Gateway) -> Middleware:
    @web.middleware
    async def check(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            _require_own_site(request)
            if token := gateway.setup.config.admin.token:
                _require_token(request, token.get_secret_value())
            else:
                _require_local_read(request)
            return await handler(request)
        except Refusal as refusal:
            return json_reply(
                {"error": {"code": refusal.code, "message": refusal.message}}, status_of(refusal.code)
            )

    return check


def _require_own_site(request: web.Request) -> None:
    """Another site's page cannot know the token, but a gateway in front of this port may add it."""
    if request.method in ("GET", "HEAD"):
        return
    if site := request.headers.get("Sec-Fetch-Site"):
        is_own = site == "same-origin"
    else:  # browsers send that header only over HTTPS and to loopback
        origin = request.headers.get("Origin")
        is_own = origin is None or origin.partition("://")[2] == request.host
    if not is_own:
        raise Refusal(
            Code.ROUTE_NOT_ALLOWED,
            "A page of another site may not use these routes. A gateway must pass the Host header on.",
        )


def _require_token(request: web.Request, token: str) -> None:
    scheme, _, presented = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not hmac.compare_digest(
        presented.strip().encode(errors="surrogateescape"), token.encode()
    ):
        raise Refusal(Code.INVALID_KEY, "Send the admin token as `Authorization: Bearer TOKEN`.")


def _require_local_read(request: web.Request) -> None:
    # The host name counts too: a web page can point its own name at 127.0.0.1.
    host = request.host.rsplit(":", 1)[0] if not request.host.endswith("]") else request.host
    if not (is_loopback(request.remote or "") and is_loopback(host)):
        raise Refusal(
            Code.ROUTE_NOT_ALLOWED, "With no admin.token set, these routes answer on loopback alone."
        )
    resource = request.match_info.route.resource
    if request.method not in ("GET", "HEAD") and not (
        resource and resource.canonical.endswith("/playground")
    ):
        raise Refusal(Code.ROUTE_NOT_ALLOWED, "With no admin.token set, these routes are read-only. Set one.")
