"""Records a batch that an upstream has taken, so that it has an owner and will be charged."""

import asyncio
import contextlib
import logging

from tokenweir.apis.batch_routes import BatchRoute
from tokenweir.apis.batches.base import Status
from tokenweir.budgets.long_holds import LongHold
from tokenweir.errors import Refusal
from tokenweir.server.batches.exchange import (
    api_of,
    api_version_in,
    batches_of,
    path_at,
    scope_of,
)
from tokenweir.server.batches.records import OpenBatch, Owned, SubmittedModel, Submitter
from tokenweir.server.batches.service import own_request
from tokenweir.server.call import Call
from tokenweir.server.recording import record_of
from tokenweir.store.connection import store_unavailable
from tokenweir.upstreams.client import UpstreamClient

log = logging.getLogger(__name__)

_GRACE_SECONDS = 86_400  # for which a hold outlasts its batch's expiry
_STORE_ATTEMPTS, _STORE_PAUSE_SECONDS = 10, 0.5
_CANCEL_WAIT_SECONDS = 30


def open_batch(
    call: Call,
    route: BatchRoute,
    client: UpstreamClient,
    hold: LongHold,
    models: list[SubmittedModel],
    status: Status,
) -> OpenBatch:
    """The record of the batch that this call has submitted."""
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
    held_until = (status.expires_at or 0) + _GRACE_SECONDS
    if held_until <= now:  # the provider names no expiry, or one that cannot be true
        held_until = now + api_of(call).window_seconds + _GRACE_SECONDS
    return OpenBatch(
        submitter,
        call.vendor,
        status.batch_id,
        client.name,
        root,
        query=api_version_in(call.upstream_request(f"{root}/", None).raw_query),
        hold=hold.to_text(),
        submitted_at=now,
        held_until=held_until,
        models=models,
    )


async def keep_unheld(call: Call, route: BatchRoute, upstream: str, status: Status) -> None:
    """Records a batch that was relayed unread. Raises Refusal if the store is down."""
    hold = call.gateway.budgets.long_holds.track(call.caller)
    models = [SubmittedModel(route.model_name)] if route.model_name else []
    await _keep(
        call, route, open_batch(call, route, call.setup.client(upstream), hold, models, status), status
    )


async def keep_or_cancel(call: Call, route: BatchRoute, batch: OpenBatch, status: Status) -> None:
    """A batch that cannot be recorded would run with no owner, so it is cancelled, unless it is observed."""
    for _ in range(1 if call.observes else _STORE_ATTEMPTS):
        with contextlib.suppress(Refusal):
            await _keep(call, route, batch, status)
            return
        await asyncio.sleep(_STORE_PAUSE_SECONDS)
    log.error("Batch '%s' of team '%s' could not be recorded.", batch.batch_id, call.principal.team)
    if not call.observes:
        cancelling = own_request(batch, api_of(call).cancel_path(batch.root, batch.batch_id), "POST")
        await call.setup.client(batch.upstream).fetch_optional(cancelling, _CANCEL_WAIT_SECONDS)
    call.refuse_unless_observing(store_unavailable())


async def _keep(call: Call, route: BatchRoute, batch: OpenBatch, status: Status) -> None:
    """What the charge depends on comes first."""
    batches, scope, name = batches_of(call), scope_of(call, route), f"batch '{batch.batch_id}'"
    await batches.add(batch)
    await call.gateway.budgets.long_holds.extend(LongHold.from_text(batch.hold), name, batch.held_until)
    await batches.records.put_owned(scope, batch.batch_id, Owned(batch.upstream, results_of=batch.batch_id))
    await batches.note_files(scope, batch.upstream, status)
