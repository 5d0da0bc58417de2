"""Charges what a team's `pass_through` lists once it has passed, or counts it as unmetered."""

import io
from collections.abc import AsyncIterator

from msgspec import structs

from tokenweir.apis.media.base import MediaApi
from tokenweir.apis.media.meter import MediaMeter
from tokenweir.apis.meter import ReplyMeter
from tokenweir.budgets.charges import charge_for
from tokenweir.budgets.demand import Charge
from tokenweir.config import TeamSettings
from tokenweir.errors import Refusal
from tokenweir.planning.plan import NO_HINTS, Plan
from tokenweir.planning.request import RawRequest
from tokenweir.planning.targets import Target
from tokenweir.runtime.pending_request import PendingRequest
from tokenweir.server import phases
from tokenweir.server.attempt import Attempt
from tokenweir.server.call import Call
from tokenweir.server.media_charging import charge_without_hold, media_attempt_charge
from tokenweir.server.metering import meter_for, read_deferred
from tokenweir.upstreams.client import UpstreamReply

Body = bytes | AsyncIterator[bytes] | None


class Tap:
    """Watches a request and its reply go by. It never changes, refuses or fails either."""

    def __init__(self, call: Call, target: Target, plan: Plan | None = None) -> None:
        self._call, self._target, self._plan = call, target, plan
        self._request = io.BytesIO()
        self._reply: UpstreamReply | None = None
        self._meter: ReplyMeter | None = None
        self._is_read = False
        if plan:  # of a streamed background response, whose last event has its usage
            self._meter = meter_for(call, plan, withholds_usage=False)
        elif api := call.route.media_api:
            self._meter = MediaMeter(api.reply(), call.limits.max_event_bytes)

    def watch(self, body: Body) -> Body:
        """The same body, of which a copy is kept if the route's charge depends on it."""
        if self._plan or self._meter is None or body is None:
            return body
        if isinstance(body, bytes):
            self._request = io.BytesIO(body)
            return body
        return self._copying(body)

    def begin(self, reply: UpstreamReply) -> None:
        self._reply = reply
        if self._meter:
            self._meter.begin(reply.headers, is_stream=True)

    def feed(self, chunk: bytes) -> None:
        try:
            if self._meter:
                self._meter.feed(chunk)
        except Refusal:  # a document is over limits.max_event_bytes
            self._meter = None

    def end(self) -> None:
        self._is_read = True

    async def settle(self) -> None:
        """Charges the call if its usage can be told. One that the provider refused costs nothing."""
        call = self._call
        if self._reply and self._reply.status >= 400:
            return
        call.phase = phases.SETTLING
        attempt = await self._read_attempt()
        if attempt and attempt.meter.failed_before_output:
            return
        if attempt is None or (charge := _charge_for(call, attempt)) is None:
            count_unmetered(call, self._target)
            return
        attempt.charge = charge
        call.attempts.append(attempt)
        charge_without_hold(call, attempt.plan.model, charge)

    async def _read_attempt(self) -> Attempt | None:
        call, meter, api = self._call, self._meter, self._call.route.media_api
        if meter is None or self._reply is None:
            return None
        meter.end()
        await read_deferred(call, meter)
        plan = await plan_unchecked(call, api, self._target, self._request.getvalue()) if api else self._plan
        if plan is None:
            return None
        attempt = Attempt(plan, meter, call.started, self._reply, is_complete=self._is_read)
        attempt.end()
        return attempt

    async def _copying(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        call, copy = self._call, self._request
        async for chunk in chunks:
            if copy.tell() < call.limits.max_body_bytes:
                copy.write(chunk)
                await call.gateway.reply_memory.reserve(call, call.principal.team, copy.tell(), call.limits)
            yield chunk


def _charge_for(call: Call, attempt: Attempt) -> Charge | None:
    """None if the usage is not known, nor the request well enough to estimate it."""
    plan, meter = attempt.plan, attempt.meter
    if plan.expected:
        is_known = not plan.would or meter.reply.usage_is_final
        return media_attempt_charge(call, attempt) if is_known else None
    if (usage := meter.final_usage) is None:
        return None
    return charge_for(call.setup.planner.catalog, plan.model, usage, call.priced_at, meter.reply.model)


async def plan_unchecked(call: Call, api: MediaApi, target: Target, body: bytes) -> Plan | None:
    """The plan of a request that has been sent already. It has a `would` if the body cannot be read."""
    raw = RawRequest(
        api,
        body,
        TeamSettings(),
        call.route.path,
        call.route.model_name,
        observes=True,
        team_name=call.principal.team,
        content_type=call.request.headers.get("Content-Type", ""),
        query=call.request.rel_url.raw_query_string,
    )
    request = PendingRequest(raw, call.setup.planner, call.gateway.offload)
    try:
        await request.parse()
        call.user = call.user or request.traits.user
        named = target if target.name else structs.replace(target, name=request.traits.model_name)
        return await request.plan(named, NO_HINTS)
    except Refusal:
        return None


def count_unmetered(call: Call, target: Target) -> None:
    """Notes in the daily totals that a request went out whose cost the proxy cannot know."""
    model = call.setup.planner.catalog.model(target.name, target.upstream).ledger_name if target.name else ""
    admission = call.gateway.budgets.admission
    call.settlements.append(admission.count_unmetered(call.caller, model, target.upstream or ""))
