"""The first steps of a call: who is calling, and what they ask for."""

import time
from dataclasses import replace
from typing import get_args

from aiohttp import web

from tokenweir.apis.batch_routes import UPLOAD_CHUNK_PATH
from tokenweir.apis.bedrock_reply import TIER_HEADER
from tokenweir.apis.routes import Route, find_route
from tokenweir.apis.sessions import session_in_headers
from tokenweir.apis.wire import WireApi
from tokenweir.budgets.request_rate import MIN_CHECKED_BYTES
from tokenweir.config import Overflow, TeamSettings, Vendor
from tokenweir.config.teams import TrimStrategy
from tokenweir.errors import Code, Refusal
from tokenweir.planning.request import RawRequest
from tokenweir.runtime.pending_request import PendingRequest
from tokenweir.server.call import Call
from tokenweir.upstreams.headers import query_refusal

_VERTEX_TIER_HEADER = "x-vertex-ai-llm-shared-request-type"
_NO = ("", "false", "0", "no")
# The team's settings that a header can override for one request, and the values that each takes.
_OVERRIDES = (
    ("x-tokenweir-overflow", "overflow", get_args(Overflow)),
    ("x-tokenweir-trim-strategy", "trim_strategy", get_args(TrimStrategy)),
)


async def identify_caller(call: Call) -> None:
    """Finds the route and the team from the headers alone, before the body is read."""
    request = call.request
    call.vendor = by_headers = _vendor_by_headers(request)
    route = find_route(request.method, _own_raw_path(request))
    call.vendor = route.vendor or by_headers
    if route.cloud and not call.setup.router.default_upstream(route.cloud):
        route = route.without_cloud()
    call.route, call.api = route, route.cloud or route.vendor or by_headers
    if route.path == UPLOAD_CHUNK_PATH and route.group and call.gateway.services.batches:
        return  # its address stands in for a key, and `upload_chunk` checks it
    call.principal = await call.setup.authenticator.authenticate(request)
    _read_user_and_session(call)
    # Any value but a plain "no" counts: a mistyped dry run must not spend money.
    call.is_dry_run = request.headers.get("x-tokenweir-dry-run", "").strip().lower() not in _NO
    if route.media_api:
        call.route = _route_for_team(call)
    query = request.rel_url.raw_query_string
    if query and (refusal := query_refusal(query, call.route.kind == "metered")):
        call.refuse_unless_observing(refusal)


async def read_request(call: Call, api: WireApi) -> PendingRequest:
    """Reads the body, and parses it once."""
    gateway, route, team = call.gateway, call.route, call.principal.team
    body = await gateway.request_bodies.read(call, team, call.request, call.limits)
    call.read_at = time.monotonic()
    if len(body) >= MIN_CHECKED_BYTES and call.principal.settings.rate_limits.requests_per_minute:
        await gateway.budgets.request_rate.check(call, team)
    headers = call.request.headers
    raw = RawRequest(
        api,
        body,
        _settings_for(call),
        route.path,
        route.model_name,
        call.observes,
        team,
        route.cloud,
        call.session,
        headers.get(TIER_HEADER) or headers.get(_VERTEX_TIER_HEADER),
        headers.get("anthropic-version"),
        headers.get("Content-Type", ""),
        call.request.rel_url.raw_query_string,
    )
    request = PendingRequest(raw, call.setup.planner, gateway.offload)
    await request.parse()
    call.user, call.session = call.user or request.traits.user, request.traits.session
    return request


def _route_for_team(call: Call) -> Route:
    """A media route as this call has it: metered if the team's `allow_routes` says so. Raises Refusal."""
    route, request = call.route, call.request
    assert route.media_api is not None
    if route.media_api.is_session and "call_id" in request.query:
        return replace(route, group=None)  # it controls a call whose media bypasses the proxy
    if not route.is_allowed_for(call.principal.settings):
        return route
    if route.media_api.is_session and not (
        call.is_dry_run or web.WebSocketResponse().can_prepare(request).ok
    ):
        raise Refusal(Code.INVALID_REQUEST, "This route takes a WebSocket. Connect with ws:// or wss://.")
    return replace(route, kind="metered", api=route.media_api)


def _read_user_and_session(call: Call) -> None:
    headers, identity = call.request.headers, call.setup.config.identity
    call.user = call.principal.user or headers.get("x-tokenweir-user")
    if identity.user_header and not call.user:
        call.user = headers.get(identity.user_header)
    call.session = session_in_headers(headers, identity.session_header)


def _settings_for(call: Call) -> TeamSettings:
    settings = call.principal.settings
    for header, setting, allowed in _OVERRIDES:
        value = call.request.headers.get(header, "").strip().lower()
        if value in allowed:
            settings = settings.model_copy(update={setting: value})
        elif value:
            message = f"{header} takes {' or '.join(allowed)}."
            call.refuse_unless_observing(Refusal(Code.INVALID_REQUEST, message))
    return settings


def _own_raw_path(request: web.Request) -> str:
    """The path as it was sent, less the prefix under which the proxy is mounted."""
    resource = request.match_info.route.resource
    prefix = resource.canonical.removesuffix("/{path}") if resource else ""
    return request.rel_url.raw_path.removeprefix(prefix)


def _vendor_by_headers(request: web.Request) -> Vendor:
    if "anthropic-version" in request.headers:
        return "anthropic"
    has_key_parameter = bool(request.rel_url.raw_query_string) and "key" in request.query
    return "gemini" if "x-goog-api-key" in request.headers or has_key_parameter else "openai"
