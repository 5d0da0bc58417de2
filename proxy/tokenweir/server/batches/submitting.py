"""Submits a batch: reads its items, checks them, holds their worst case, and sends it."""

import asyncio
import contextlib
import functools

from aiohttp import web
from multidict import CIMultiDict

from tokenweir.apis.batch_routes import BatchRoute
from tokenweir.apis.batches.base import Status
from tokenweir.budgets.long_holds import LongHold
from tokenweir.errors import Code, Refusal
from tokenweir.jsoncodec import encode
from tokenweir.money import format_usd
from tokenweir.planning.batch_items import batch_targets, read_submission, target_at
from tokenweir.planning.manifest import Manifest, manifest_refusal
from tokenweir.planning.rules import model_refusal
from tokenweir.server import phases
from tokenweir.server.announcements import own_headers
from tokenweir.server.batches.demands import demands_of, submitted_models
from tokenweir.server.batches.exchange import (
    answer,
    api_of,
    batches_of,
    client_with_key,
    proxy_url,
    reader_of,
    request_to,
)
from tokenweir.server.batches.input_files import manifest_of_file
from tokenweir.server.batches.items import off_loop, source_of
from tokenweir.server.batches.keeping import keep_or_cancel, open_batch
from tokenweir.server.batches.replies import WholeReply
from tokenweir.server.call import Call
from tokenweir.server.charging import count_request
from tokenweir.server.responses import answer_whole
from tokenweir.upstreams.client import UpstreamClient
from tokenweir.upstreams.outcomes import outcome_of_error

_ANSWER_MARGIN_SECONDS = 60
_ERROR_BYTES = 4096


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
            error = reply.body[:_ERROR_BYTES].decode(errors="replace")
            if reply.is_ok or not outcome_of_error(reply.status, error).fails_over:
                return await answer(call, reply)
        except Refusal as failure:
            if failure.code != Code.UPSTREAM_UNREACHABLE or submission.was_accepted:
                raise
        await submission.read(upstream)
    return await answer(call, await submission.send())


class _Submission:
    """One request for a batch, as it stands for the upstream that is to get it next."""

    def __init__(self, call: Call, route: BatchRoute, body: bytes) -> None:
        self._call, self._route, self._as_sent = call, route, body
        self._source = source_of(call, route.model_name)
        self._long_holds = call.gateway.budgets.long_holds
        self._body, self._manifest, self._file_id = body, Manifest(), ""
        self.was_accepted = False

    async def read(self, upstream: str | None = None) -> None:
        """Reads the items, for this upstream or else for the one that their first model prefers."""
        call, work = self._call, functools.partial(read_submission, self._source, upstream, self._as_sent)
        try:
            self._manifest, renamed, self._file_id = await off_loop(call, len(self._as_sent), work)
            self._body = renamed or self._as_sent
            if self._file_id:
                self._manifest = await manifest_of_file(call, self._route, self._source, self._file_id)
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
        call, route = self._call, self._route
        client, model_name = self._check()
        call.enter(phases.PREPARING)
        call.enter(phases.AWAITING_REPLY)  # from here on, a batch that is made must be recorded
        hold = await self._hold(client)
        models = submitted_models(self._manifest, route.model_name)
        unanswered = open_batch(call, route, client, hold, models, Status("", has_ended=False))
        tally = batches_of(call).tally(unanswered)
        try:
            request = request_to(call, client, self._body, model_name)
            reply = await reader_of(call).fetch(client, request, self._note_status)
        except Refusal as failure:
            if self.was_accepted or failure.code == Code.UPSTREAM_TIMEOUT:  # as for any call
                tally.add_estimate()
            await _settle_if_possible(batches_of(call).charge(tally))
            raise
        read = functools.partial(api_of(call).read_status_body, proxy_url=proxy_url(call))
        status, for_caller = await reader_of(call).parse(read, reply.body)
        if reply.is_ok and status.batch_id:
            await keep_or_cancel(call, route, open_batch(call, route, client, hold, models, status), status)
            return reply._replace(body=for_caller or reply.body)
        if reply.is_ok:
            tally.add_estimate()
        await _settle_if_possible(batches_of(call).charge(tally))
        return reply

    def _note_status(self, status: int) -> None:
        self.was_accepted = status < 300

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


async def _settle_if_possible(charging: asyncio.Task[None]) -> None:
    """While the store is down, the hold is left to lapse."""
    with contextlib.suppress(Refusal):
        await asyncio.shield(charging)
