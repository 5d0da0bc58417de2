"""Serves a request about a batch or a file, for a team that may submit batches."""

import asyncio
import contextlib
import functools
from dataclasses import replace

from aiohttp import web

from tokenweir.apis.batch_routes import UPLOAD_CHUNK_PATH, BatchRoute, find_batch_route
from tokenweir.errors import Code, Refusal
from tokenweir.server.batches import may_submit_batches
from tokenweir.server.batches.exchange import (
    answer,
    api_of,
    batches_of,
    client_with_key,
    not_found,
    proxy_url,
    reader_of,
    request_to,
    scope_of,
)
from tokenweir.server.batches.listing import answer_list
from tokenweir.server.batches.passing import Download, note_status, open_batch_of, relay_and_charge
from tokenweir.server.batches.records import Owned
from tokenweir.server.batches.replies import chunks_of, open_download
from tokenweir.server.batches.resumable import is_resumable, start_upload, upload_chunk
from tokenweir.server.batches.submitting import submit_batch
from tokenweir.server.batches.uploads import upload_file
from tokenweir.server.call import Call
from tokenweir.server.charging import count_request
from tokenweir.server.responses import begin_response, write_response
from tokenweir.server.unmetered import relay_unmetered
from tokenweir.upstreams.client import UpstreamClient
from tokenweir.upstreams.headers import query_refusal


async def serve_batch_call(call: Call) -> web.StreamResponse:
    """Every step of a request on one of the routes in `apis/batch_routes.py`."""
    if call.route.path == UPLOAD_CHUNK_PATH:
        return await upload_chunk(call)
    route = find_batch_route(call.api, call.route.method, call.route.path)
    if route is None:  # such as Anthropic's files, which no batch is made from
        call.route = replace(call.route, group=None)
    if route is None or not may_submit_batches(call.principal.settings):
        return await relay_unmetered(call)
    is_submission = (route.kind, route.action) == ("batch", "create")
    is_allowed = call.route.is_allowed_for(call.principal.settings)
    if call.is_dry_run and not (is_allowed and is_submission):
        return await relay_unmetered(call)  # which refuses it
    if not is_allowed or (call.observes and not call.gateway.budgets.store.is_wholly_up):
        return await relay_and_charge(call, route)

    query = call.request.rel_url.raw_query_string
    if route.action != "download" and (refusal := query_refusal(query, is_metered=True)):
        call.refuse_unless_observing(refusal)
    if is_submission:
        return await submit_batch(call, route)
    if route.object_id:
        return await _serve_object(call, route)
    if route.action == "list" and call.observes:
        return await relay_and_charge(call, route)
    await count_request(call)
    if route.action == "list":
        return await answer_list(call, route)
    return await (start_upload if is_resumable(call) else upload_file)(call, route)


async def _serve_object(call: Call, route: BatchRoute) -> web.StreamResponse:
    """A request about one batch or file, which must be the team's."""
    owned = await batches_of(call).records.owned(scope_of(call, route), route.object_id)
    if owned is None:
        call.refuse_unless_observing(not_found(route))
        return await relay_and_charge(call, route)
    await count_request(call)
    client = client_with_key(call, owned.upstream)
    if route.action == "download":
        return await _download(call, client, owned)
    if route.action == "delete":
        await _charge_before_deleting(call, owned)
    reader, body = reader_of(call), None
    if call.request.body_exists:
        body = await call.gateway.request_bodies.read(call, reader.team, call.request, call.limits)
    reply = await reader.fetch(client, request_to(call, client, body))
    if reply.is_ok and route.action == "delete":
        await batches_of(call).records.remove_owned(scope_of(call, route), route.object_id)
    elif reply.is_ok and route.kind == "batch":
        read = functools.partial(api_of(call).read_status_body, proxy_url=proxy_url(call))
        status, for_caller = await reader.parse(read, reply.body)
        await note_status(call, client.name, status)
        reply = reply._replace(body=for_caller or reply.body)
    return await answer(call, reply)


async def _download(call: Call, client: UpstreamClient, owned: Owned) -> web.StreamResponse:
    async with Download(call, await open_batch_of(call, owned)) as download:
        with contextlib.closing(await open_download(client, request_to(call, client))) as reply:
            response = await begin_response(call, reply)
            async for chunk in chunks_of(reply):
                await download.watch(chunk)
                await write_response(call, response, chunk)
    return response


async def _charge_before_deleting(call: Call, owned: Owned) -> None:
    """The results are the only evidence of what a batch cost."""
    batch = await open_batch_of(call, owned)
    if batch is None or await asyncio.shield(batches_of(call).check(batch)):
        return
    call.refuse_unless_observing(
        Refusal(
            Code.INVALID_REQUEST,
            f"Batch '{batch.batch_id}' has not been charged yet: it is still running, or its results cannot "
            "be fetched. Cancel it or wait for its end, and then delete this.",
        )
    )
