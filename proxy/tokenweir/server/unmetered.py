"""Relays what takes no hold: free routes, and those that a team's `pass_through` lists."""

import contextlib
import functools
from collections.abc import Awaitable, Callable
from typing import TypeVar

from aiohttp import web
from msgspec import structs
from yarl import URL

from tokenweir.apis.cloud_paths import path_on_vertex
from tokenweir.apis.model_names import model_in_body, model_in_path, renamed_body, renamed_path
from tokenweir.apis.stored_state import created_id, creates_object, id_in_path, ids_in_body
from tokenweir.errors import Code, Refusal
from tokenweir.planning.plan import Plan
from tokenweir.planning.targets import Target
from tokenweir.runtime.pending_request import PendingRequest
from tokenweir.server.call import Call
from tokenweir.server.charging import count_request
from tokenweir.server.model_list import answer_model_list
from tokenweir.server.pass_through import Body, Tap, count_unmetered, plan_unchecked
from tokenweir.server.realtime import Session
from tokenweir.server.request_body import body_chunks
from tokenweir.server.responses import begin_response, write_response
from tokenweir.server.routing import eligible_targets, require_api
from tokenweir.server.websockets import accept_caller, asks_for_websocket, relay_unread
from tokenweir.store.owners import FILE_SECONDS, RESPONSE_SECONDS, Owner
from tokenweir.upstreams.client import UpstreamClient, UpstreamReply
from tokenweir.upstreams.hosts import UpstreamRequest

_Watch = Callable[[bytes], Awaitable[None]]
_T = TypeVar("_T")

_INLINE_BYTES = 256 * 1024
_ID_BYTES = 4096  # an object's own id comes early in its JSON


async def relay_unmetered(call: Call, watch: _Watch | None = None) -> web.StreamResponse:
    """Relays a call on a route that is not metered, to the upstream of the model or object that it names.

    `watch` is shown each chunk of the reply before the caller gets it.
    """
    if call.is_dry_run:
        raise Refusal(
            Code.INVALID_REQUEST, "Only metered routes have a dry run. Leave out x-tokenweir-dry-run."
        )
    if call.route.kind == "other":
        _require_listed(call)
    await count_request(call)
    if (listing := await answer_model_list(call)) is not None:
        return listing
    body = await _body_of(call)
    return await _relay(call, await _target_of(call, body), body, watch=watch)


async def relay_background(call: Call, request: PendingRequest, plan: Plan) -> web.StreamResponse:
    """Relays a background response, whose usage comes only after its request has ended."""
    _require_listed(call)
    await count_request(call)
    return await _relay(call, plan.target, request.raw.body, plan if plan.traits.stream else None)


def _require_listed(call: Call) -> None:
    route, team = call.route, call.principal.settings
    if not (route.is_listed_in(team.pass_through) or route.is_allowed_for(team)):
        call.refuse_unless_observing(call.route.refusal())


async def _body_of(call: Call) -> Body:
    """Read whole where it must be signed or may choose the upstream. An upload is passed on as it arrives."""
    route, request, bodies = call.route, call.request, call.gateway.request_bodies
    if route.kind == "free" and route.method == "POST":
        return await bodies.read(call, call.principal.team, request, call.limits)
    if route.kind == "free" or not request.body_exists:
        return None
    is_wanted = route.cloud == "bedrock" or (call.setup.router.routes_by_model and not route.is_file_upload)
    if is_wanted and (request.content_length or 0) <= call.limits.max_body_bytes:
        return await bodies.read_unless_large(call, call.principal.team, request, call.limits)
    return body_chunks(request, call.limits)


async def _model_named(call: Call, body: Body) -> str:
    query = call.request.query
    name = model_in_path(call.route.path) or query.get("model") or query.get("deployment") or ""
    if name or not isinstance(body, bytes) or not call.setup.router.routes_by_model:
        return name
    return await _on_body(call, model_in_body, body)


async def _target_of(call: Call, body: Body) -> Target:
    """The first available target of the model that the call names, if it names one."""
    route = call.route
    if not (model_name := await _model_named(call, body)):
        return Target(await _upstream_without_model(call), "")
    listed = call.setup.router.targets(model_name, call.api, route.is_azure).listed
    may_continue = len(listed) > 1 and route.kind == "free"
    ids = await _on_body(call, ids_in_body, body) if may_continue and isinstance(body, bytes) else ()
    available, resting = call.gateway.health.split(await eligible_targets(call, listed, ids))
    target = (available or resting)[0]
    if route.kind == "other":
        require_api(call, target)
    return target


async def _upstream_without_model(call: Call) -> str | None:
    """The upstream that has the stored object which the path names, or else the API's default."""
    router, route = call.setup.router, call.route
    object_id = id_in_path(route.path) if router.routes_by_model else None
    owner = await call.gateway.owners.find(call.principal.team, [object_id]) if object_id else None
    if owner is None or owner.upstream not in call.setup.clients:
        return router.default_upstream(call.api, route.is_azure)
    if owner.upstream in router.pooled_upstreams:  # the call that made it came without the caller's key too
        call.principal = structs.replace(call.principal, has_provider_key=False)
    return owner.upstream


async def _relay(
    call: Call, target: Target, body: Body, plan: Plan | None = None, watch: _Watch | None = None
) -> web.StreamResponse:
    client, route = call.setup.client(target.upstream), call.route
    call.unmetered_upstream = client.name
    tap = Tap(call, target, plan)
    body = tap.watch(body)
    if target.entry:
        request = await _renamed_request(call, target, body)
    elif target.name or target.upstream == call.setup.router.default_upstream(call.api, route.is_azure):
        request = call.upstream_request(route.path, body)
    else:
        request = call.upstream_request(renamed_path(route.path, "", _is_azure(call, target)), body)
    if client.settings.api == "vertex":
        request = structs.replace(request, path=path_on_vertex(request.path, target.name))
    if route.kind == "other" and asks_for_websocket(call.request):
        return await _relay_websocket(call, client, request, target)
    may_be_billed = route.kind != "free"
    try:
        with contextlib.closing(await client.send(request)) as reply:
            return await _relay_reply(call, target, request, reply, tap, watch)
    except Refusal as failure:
        may_be_billed &= call.response is not None or failure.code == Code.UPSTREAM_TIMEOUT
        raise
    finally:
        if may_be_billed:
            await tap.settle()


async def _relay_reply(
    call: Call, target: Target, request: UpstreamRequest, reply: UpstreamReply, tap: Tap, watch: _Watch | None
) -> web.StreamResponse:
    tap.begin(reply)
    start = b""
    if call.setup.router.routes_by_model and creates_object(request.method, request.path):
        start = await _remember_created(call, target, reply)
    response = await begin_response(call, reply)
    while chunk := start or await reply.next_chunk():
        start = b""
        tap.feed(chunk)
        if watch:
            await watch(chunk)
        await write_response(call, response, chunk)
    tap.end()
    return response


async def _renamed_request(call: Call, target: Target, body: Body) -> UpstreamRequest:
    """The request with the model's name at its target, wherever it has one."""
    if isinstance(body, bytes) and body:
        body = await _on_body(
            call, functools.partial(renamed_body, vendor=call.vendor, name=target.name), body
        )
    request = call.upstream_request(renamed_path(call.route.path, target.name, _is_azure(call, target)), body)
    named = {name: target.name for name in ("model", "deployment") if name in call.request.query}
    if named:
        query = URL.build(query_string=request.raw_query, encoded=True).update_query(named).raw_query_string
        request = structs.replace(request, raw_query=query)
    return request


def _is_azure(call: Call, target: Target) -> bool:
    return call.setup.planner.catalog.provider(target.upstream or "") == "azure"


async def _on_body(call: Call, read: Callable[[bytes, str, int], _T], body: bytes) -> _T:
    work = functools.partial(read, body, call.request.headers.get("Content-Type", ""), call.limits.max_values)
    return (
        work()
        if len(body) <= _INLINE_BYTES
        else await call.gateway.offload.in_process(call.principal.team, work)
    )


async def _remember_created(call: Call, target: Target, reply: UpstreamReply) -> bytes:
    """Notes which upstream has the object that a reply announces. Returns what it has read of the reply."""
    start = await reply.next_chunk()
    if reply.status < 300 and (object_id := created_id(start[:_ID_BYTES])):
        keep_seconds = FILE_SECONDS if call.route.kind == "other" else RESPONSE_SECONDS
        owner = Owner(target.upstream or "", target.name)
        await call.gateway.owners.remember(call.principal.team, object_id, owner, keep_seconds)
    return start


async def _relay_websocket(
    call: Call, client: UpstreamClient, request: UpstreamRequest, target: Target
) -> web.StreamResponse:
    api = call.route.media_api
    call.plan = plan = await plan_unchecked(call, api, target, b"") if api and api.is_session else None
    handshake = await client.connect_websocket(request, call.limits.max_event_bytes)
    if handshake.socket is None:
        message = f"Upstream '{client.name}' refused the WebSocket with status {handshake.status}. Retry."
        raise Refusal(Code.UPSTREAM_UNREACHABLE, message)
    async with handshake.socket as upstream:
        caller = await accept_caller(call, upstream)
        if plan:
            await Session(call, plan, caller, upstream).relay()
        else:
            count_unmetered(call, target)
            await relay_unread(caller, upstream)
    return caller
