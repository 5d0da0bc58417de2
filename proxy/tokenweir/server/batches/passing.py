"""Charges a batch from the statuses and results that pass through, also where they are only relayed."""

import asyncio
import contextlib
import io
from typing import Self

from aiohttp import web

from tokenweir.apis.batch_routes import BatchRoute
from tokenweir.apis.batches.base import Status
from tokenweir.errors import Refusal
from tokenweir.jsoncodec import parse_reply
from tokenweir.server import phases
from tokenweir.server.batches.exchange import api_of, batches_of, reader_of, scope_of
from tokenweir.server.batches.keeping import keep_unheld
from tokenweir.server.batches.records import OpenBatch, Owned, Scope
from tokenweir.server.batches.tally import ResultLines
from tokenweir.server.call import Call
from tokenweir.server.unmetered import relay_unmetered
from tokenweir.upstreams.headers import query_refusal

_CHARGE_WAIT_SECONDS = 5
_FILE_REPLY_BYTES = 64 * 1024


class Download:
    """Reads a download as it passes, if it is the results of a batch that is still to be charged.

    If the proxy is fetching them itself, or the download is not whole, a check charges the batch instead.
    The reply's end waits for the charge.
    """

    def __init__(self, call: Call, batch: OpenBatch | None) -> None:
        self._call, self._batch, self._batches = call, batch, batches_of(call)
        self._lines = None
        if batch and not self._batches.is_fetching(batch):
            self._lines = ResultLines(reader_of(call), self._batches.tally(batch))

    async def __aenter__(self) -> Self:
        return self

    async def watch(self, chunk: bytes) -> None:
        if self._lines and self._call.status == 200:  # and not 206, a part of the results
            try:
                await self._lines.feed(chunk)
            except Refusal:  # a line is too long to read, which need not stop the download
                self._lines = None

    async def __aexit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if self._lines and failure is None:
            with contextlib.suppress(Refusal):
                await self._lines.end()
                if self._lines.tally.items:
                    await asyncio.shield(self._batches.charge(self._lines.tally))
                    return
        if self._batch and self._call.response is not None:
            await asyncio.wait(
                [self._batches.check(self._batch)], timeout=0 if failure else _CHARGE_WAIT_SECONDS
            )


async def open_batch_of(call: Call, owned: Owned | None) -> OpenBatch | None:
    """The batch whose results this is, unless it has been charged."""
    if owned is None or not owned.results_of:
        return None
    return await batches_of(call).records.open(call.principal.team, call.vendor, owned.results_of)


async def note_status(call: Call, upstream: str, status: Status, may_fetch: bool = True) -> None:
    """Takes in the status of one of the team's batches, before the caller can act on it."""
    batches, team = batches_of(call), call.principal.team
    await batches.note_files(Scope(team, call.vendor, "batch"), upstream, status)
    is_masked = query_refusal(call.request.rel_url.raw_query_string, is_metered=True) is not None
    can_charge = status.has_ended and not is_masked and (may_fetch or not status.results_id)
    if can_charge and (batch := await batches.records.open(team, call.vendor, status.batch_id)):
        batches.check(batch, status)


async def relay_and_charge(call: Call, route: BatchRoute) -> web.StreamResponse:
    """Relays a request as `pass_through` does. Nothing that is learned or fails here changes its course."""
    owned = batch = None
    if route.object_id:
        with contextlib.suppress(Refusal):
            owned = await batches_of(call).records.owned(scope_of(call, route), route.object_id)
            batch = await open_batch_of(call, owned)
    if route.action == "delete" and batch:
        await asyncio.wait([batches_of(call).check(batch)], timeout=_CHARGE_WAIT_SECONDS)
    if route.action == "download":
        async with Download(call, batch) as download:
            return await relay_unmetered(call, download.watch)
    if route.action == "create" or (route.kind == "batch" and batch):
        return await _relay_and_note(call, route)
    return await relay_unmetered(call)


async def _relay_and_note(call: Call, route: BatchRoute) -> web.StreamResponse:
    """Relays a request whose reply describes a new file, or a batch. That reply ends once it is noted."""
    body, reader = io.BytesIO(), reader_of(call)
    most_bytes = _FILE_REPLY_BYTES if route.kind == "file" else call.limits.max_reply_bytes

    async def keep(chunk: bytes) -> None:
        if body.tell() + len(chunk) <= most_bytes:
            body.write(chunk)
            await reader.reserve(body.tell())

    if route.kind == "batch":
        call.enter(phases.AWAITING_REPLY)
    try:
        return await relay_unmetered(call, keep)
    finally:
        if call.unmetered_upstream and (call.status or 500) < 300:
            with contextlib.suppress(Refusal):
                await _note_reply(call, route, call.unmetered_upstream, body.getvalue())


async def _note_reply(call: Call, route: BatchRoute, upstream: str, body: bytes) -> None:
    api = api_of(call)
    if route.kind == "file":
        if file_id := api.object_id(parse_reply(body) or {}):
            await batches_of(call).records.put_owned(scope_of(call, route), file_id, Owned(upstream))
        return
    status, _ = await reader_of(call).parse(api.read_status_body, body)
    if status.batch_id and route.action == "create":
        await keep_unheld(call, route, upstream, status)
    if status.batch_id:
        await note_status(call, upstream, status, may_fetch=False)
