"""Submits a batch: reads its items, checks them, holds their worst case, and keeps what polling needs."""

import asyncio
import contextlib
import functools
import logging

from aiohttp import web
from multidict import CIMultiDict

from tokenweir.apis.batch_routes import BatchRoute
from tokenweir.apis.batches.base import Status
from tokenweir.apis.routes import Route
from tokenweir.budgets.long_holds import LongHold
from tokenweir.errors import Code, Refusal
from tokenweir.jsoncodec import encode
from tokenweir.money import format_usd
from tokenweir.planning.batch_items import ItemSource, batch_targets, read_submission, target_at
from tokenweir.planning.manifest import Manifest, manifest_refusal
from tokenweir.planning.rules import model_refusal
from tokenweir.server import phases
from tokenweir.server.announcements import own_headers
from tokenweir.server.batches.demands import demands_of, submitted_models
from tokenweir.server.batches.exchange import (
    answer,
    api_of,
    api_version_in,
    batches_of,
    client_with_key,
    not_found,
    own_get,
    path_at,
    proxy_url,
    reader_of,
    request_to,
    scope_of,
)
from tokenweir.server.batches.items import FileReader, off_loop, source_of
from tokenweir.server.batches.records import OpenBatch, Owned, SubmittedModel, Submitter
from tokenweir.server.batches.replies import WholeReply, chunks_of
from tokenweir.server.batches.service import own_request
from tokenweir.server.call import Call
from tokenweir.server.charging import count_request
from tokenweir.server.recording import record_of
from tokenweir.server.responses import answer_whole
from tokenweir.upstreams.client import UpstreamClient

log = logging.getLogger(__name__)

_GRACE_SECONDS = 86_400  # for which a hold outlasts its batch's expiry
_ANSWER_MARGIN_SECONDS = 60
_STORE_ATTEMPTS, _STORE_PAUSE_SECONDS = 10, 0.5


async def submit_batch(call: Call, route: BatchRoute) -> web.StreamResponse:
    """Tries each upstream that can serve all the items, until one takes the batch or finds fault with it."""
    await batches_of(call).records.count_open()  # a batch that cannot be recorded would never be charged
    body = await call.gateway.request_bodies.read(call, call.principal.team, call.request, call.limits)
    submission = _Submission(call, route, body)
    await submission.read()
    if call.is_dry_run:
        return await submission.answer_dry_run()
    for upstream in submission.fallbacks():
        try:
            reply = await submission.send()
            if reply.status != 429 and reply.status < 500:
                return await answer(call, reply)
        except Refusal as failure:
            if failure.code != Code.UPSTREAM_UNREACHABLE or submission.was_sent:
                raise
        await submission.read(upstream)
    return await answer(call, await submission.send())


async def follow_unheld(call: Call, route: BatchRoute, upstream: str, status: Status) -> None:
    """Has a batch that was relayed unread charged once it ends."""
    hold = call.gateway.budgets.long_holds.track(call.caller)
    models = [SubmittedModel(route.model_name)] if route.model_name else []
    await _keep(call, route, _open_batch(call, route, call.setup.client(upstream), hold, models, status))


class _Submission:
    """One request for a batch, as it stands for the upstream that is to get it next."""

    def __init__(self, call: Call, route: BatchRoute, body: bytes) -> None:
        self._call, self._route, self._as_sent = call, route, body
        self._source = source_of(call, route.model_name)
        self._long_holds = call.gateway.budgets.long_holds
        self._body, self._manifest, self._file_id = body, Manifest(), ""
        self.was_sent = False

    async def read(self, upstream: str | None = None) -> None:
        """Reads the items, for this upstream or else for the one that their first model prefers."""
        call, work = self._call, functools.partial(read_submission, self._source, upstream, self._as_sent)
        try:
            self._manifest, renamed, self._file_id = await off_loop(call, len(self._as_sent), work)
            self._body = renamed or self._as_sent
            if self._file_id:
                self._manifest = await _manifest_of_file(call, self._route, self._source, self._file_id)
        except Refusal as refusal:
            call.refuse_unless_observing(refusal)
        default = call.setup.router.default_upstream(call.api, call.route.is_azure)
        self._manifest.upstream = self._manifest.upstream or default

    def fallbacks(self) -> list[str]:
        """The other upstreams that serve every item's model. A file ties a batch to its own."""
        planner, names = self._call.setup.planner, self._manifest.model_names
        if self._file_id or not names:
            return []
        each_models = [
            [each.upstream for each in batch_targets(planner, self._source, name)] for name in names
        ]
        return [
            upstream
            for upstream in dict.fromkeys(each_models[0])
            if upstream
            and upstream != self._manifest.upstream
            and planner.config.upstreams[upstream].holds_credential
            and all(upstream in others for others in each_models)
        ]

    async def answer_dry_run(self) -> web.StreamResponse:
        call, manifest = self._call, self._manifest
        demands = demands_of(call, manifest, self._route.model_name)
        costs = [demand.max_nano_usd for demand in demands]
        summary = {
            "upstream": manifest.upstream,
            "items": manifest.items,
            "input_tokens": sum(group.input_tokens for group in manifest.groups),
            "max_cost_usd": format_usd(sum(filter(None, costs))) if costs and None not in costs else None,
            "action": "forward",
        }
        try:
            self._check()
            if demands:
                await self._long_holds.preview(demands)
        except Refusal as refusal:
            summary |= {"action": "refuse", "reason": refusal.code, "message": str(refusal)}
        await count_request(call)
        headers = CIMultiDict(own_headers(call) | {"Content-Type": "application/json"})
        return await answer_whole(call, 200, headers, encode(summary))

    async def send(self) -> WholeReply:
        """Holds the batch and sends it. The hold stays only if the upstream has, or may have, taken it."""
        call, route, self.was_sent = self._call, self._route, False
        client, model_name = self._check()
        call.enter(phases.PREPARING)
        call.enter(phases.AWAITING_REPLY)  # from here on, a batch that is made must be recorded
        hold = await self._hold(client)
        models = submitted_models(self._manifest, route.model_name)
        unanswered = _open_batch(call, route, client, hold, models, Status("", has_ended=False))
        tally = batches_of(call).tally(unanswered)
        try:
            request = request_to(call, client, self._body, model_name)
            reply = await reader_of(call).fetch(client, request, self._note_sent)
        except Refusal:
            if self.was_sent:  # as for any call whose answer is lost
                tally.add_estimate()
            await _settle_if_possible(batches_of(call).charge(tally))
            raise
        read = functools.partial(api_of(call).read_status_body, proxy_url=proxy_url(call))
        status, for_caller = await reader_of(call).parse(read, reply.body)
        if reply.is_ok and status.batch_id:
            await _keep_or_cancel(call, route, _open_batch(call, route, client, hold, models, status), status)
            return reply._replace(body=for_caller or reply.body)
        if reply.is_ok:
            tally.add_estimate()
        await _settle_if_possible(batches_of(call).charge(tally))
        return reply

    def _note_sent(self) -> None:
        self.was_sent = True

    def _check(self) -> tuple[UpstreamClient, str]:
        """The upstream's client, and the name there of the path's model. Raises what forbids the batch."""
        call, manifest, name = self._call, self._manifest, self._route.model_name
        client, team = client_with_key(call, manifest.upstream), call.principal.settings
        needs_caps = self._long_holds.needs_cap(call.principal.team)
        refusal = model_refusal(name, team) if name else None
        if refusal := refusal or manifest_refusal(manifest, team, needs_caps, api_of(call).cap_name):
            call.refuse_unless_observing(refusal)
        try:
            return client, name and target_at(call.setup.planner, self._source, name, client.name).name
        except Refusal as elsewhere:
            call.refuse_unless_observing(elsewhere)
            return client, name

    async def _hold(self, client: UpstreamClient) -> LongHold:
        """Until the upstream must have answered. If this process dies before then, the hold lapses."""
        call, settings = self._call, client.settings
        demands = demands_of(call, self._manifest, self._route.model_name)
        if not demands or not settings.holds_credential:
            await count_request(call)
            return self._long_holds.track(call.caller)
        seconds = settings.connect_timeout_seconds + settings.silence_timeout_seconds + _ANSWER_MARGIN_SECONDS
        until = call.gateway.budgets.store.clock() + seconds
        hold = await self._long_holds.reserve(demands, "a batch that is being submitted", until)
        call.note_would(hold.would)
        call.remaining = await self._long_holds.remaining(hold)
        return hold


async def _manifest_of_file(call: Call, route: BatchRoute, source: ItemSource, file_id: str) -> Manifest:
    """The one that was made at its upload. A file that came another way is fetched and read now."""
    file_route = route._replace(kind="file", object_id=file_id)
    owned = await batches_of(call).records.owned(scope_of(call, file_route), file_id)
    if owned and owned.manifest:
        return owned.manifest
    api = api_of(call)
    its_own = Route("other", "GET", api.object_path(route.root, "file", file_id), call.vendor)
    if owned is None and not its_own.is_listed_in(call.principal.settings.pass_through):
        call.refuse_unless_observing(not_found(file_route))
    upstream = owned.upstream if owned else call.setup.router.default_upstream(call.api, call.route.is_azure)
    if call.vendor == "gemini":  # which lets nobody download what was uploaded
        return _unread(call, upstream)
    client = client_with_key(call, upstream)
    reader = FileReader(call, source._replace(may_rename=False), Manifest(client.name))
    with contextlib.closing(
        await client.send(own_get(call, client, api.download_path(route.root, file_id)))
    ) as reply:
        if reply.status != 200:
            return _unread(call, upstream)
        async for chunk in chunks_of(reply):
            await reader.feed(chunk)
    await reader.end()
    return reader.manifest


def _unread(call: Call, upstream: str | None) -> Manifest:
    """The manifest of a file that cannot be read. Its batch can be charged, but neither held nor checked."""
    team = call.principal.settings
    has_rules = (
        team.max_output_tokens
        or team.hidden_input == "refuse"
        or (call.vendor != "gemini" and team.models != ("*",))
    )
    if not has_rules and not call.gateway.budgets.long_holds.needs_cap(call.principal.team):
        return Manifest(upstream)
    message = (
        "The proxy has not read this file, so it cannot hold the batch to this team's limits. Upload the "
        "file again through the proxy, with a key whose pass_through does not list files."
    )
    return Manifest(upstream, fault=(Code.INVALID_REQUEST, message))


def _open_batch(
    call: Call,
    route: BatchRoute,
    client: UpstreamClient,
    hold: LongHold,
    models: list[SubmittedModel],
    status: Status,
) -> OpenBatch:
    record, now = record_of(call), call.gateway.budgets.store.clock()
    submitter = Submitter(
        call.principal.team,
        record.route,
        record.key_name,
        record.organization,
        record.user,
        record.session,
        dict(record.tags) if record.tags else None,
    )
    root = path_at(call, client, f"{route.root}/").removesuffix("/")
    query = api_version_in(call.upstream_request(f"{root}/", None).raw_query)
    expires_at = max(status.expires_at or now + api_of(call).window_seconds, now)
    held_until = expires_at + _GRACE_SECONDS
    return OpenBatch(
        submitter,
        call.vendor,
        status.batch_id,
        client.name,
        root,
        query,
        hold.to_text(),
        now,
        held_until,
        models,
    )


async def _keep(call: Call, route: BatchRoute, batch: OpenBatch) -> None:
    """Records a new batch, first what its charge depends on. Raises Refusal if the store is down."""
    batches, name = batches_of(call), f"batch '{batch.batch_id}'"
    await batches.add(batch)
    await call.gateway.budgets.long_holds.extend(LongHold.from_text(batch.hold), name, batch.held_until)
    owned = Owned(batch.upstream, results_of=batch.batch_id)
    await batches.records.put_owned(scope_of(call, route), batch.batch_id, owned)


async def _keep_or_cancel(call: Call, route: BatchRoute, batch: OpenBatch, status: Status) -> None:
    """A batch that cannot be recorded would run with no owner and no charge, so it is cancelled."""
    for attempts_left in reversed(range(_STORE_ATTEMPTS)):
        try:
            await _keep(call, route, batch)
            await batches_of(call).note_files(scope_of(call, route), batch.upstream, status)
            return
        except Refusal as failure:
            if attempts_left and not call.observes:
                await asyncio.sleep(_STORE_PAUSE_SECONDS)
                continue
            log.error("Batch '%s' of team '%s' could not be recorded.", batch.batch_id, call.principal.team)
            if not call.observes:
                cancelling = own_request(batch, api_of(call).cancel_path(batch.root, batch.batch_id), "POST")
                await call.setup.client(batch.upstream).fetch_optional(cancelling, _ANSWER_MARGIN_SECONDS)
            call.refuse_unless_observing(failure)
            return


async def _settle_if_possible(charging: asyncio.Task[None]) -> None:
    """While the store is down, the hold is left to lapse."""
    with contextlib.suppress(Refusal):
        await asyncio.shield(charging)
