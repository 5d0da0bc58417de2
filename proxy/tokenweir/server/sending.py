"""Sends an attempt upstream, and reads enough of its reply to tell whether the call can end there."""

import asyncio
import contextlib
import io
from collections.abc import AsyncIterator

from msgspec import structs

from tokenweir.apis.model_names import renamed_query
from tokenweir.errors import Code, Refusal
from tokenweir.jsoncodec import encode
from tokenweir.planning.plan import Plan
from tokenweir.runtime.pending_request import PendingRequest
from tokenweir.server import phases
from tokenweir.server.attempt import Attempt
from tokenweir.server.call import Call
from tokenweir.server.metering import finish_reading, meter_for
from tokenweir.server.reply_memory import SMALL_REPLY_BYTES
from tokenweir.server.retries import can_fail_over, untried_targets
from tokenweir.upstreams.client import UpstreamClient, UpstreamReply
from tokenweir.upstreams.hosts import UpstreamRequest
from tokenweir.upstreams.outcomes import Outcome, outcome_of_failure

# A model that thinks long must still show signs of life.
_OPENING_SECONDS = 2
_OPENING_BYTES = 1024 * 1024


async def send_attempt(call: Call, request: PendingRequest, plan: Plan) -> Attempt:
    """Sends the request, and reads enough to judge the reply: all of a plain one, the opening of a stream.

    Nothing reaches the caller yet. A failure is noted in the attempt, not raised.
    """
    client = call.setup.client(plan.target.upstream)
    call.enter(phases.CONNECTING)
    attempt = Attempt(plan, meter_for(call, plan, request.body_for(plan).asks_for_usage))
    call.attempts.append(attempt)
    may_give_up = plan.traits.stream and plan.api.has_early_output and untried_targets(call)
    first_byte_seconds = client.settings.first_byte_timeout_seconds if may_give_up else None
    try:
        if first_byte_seconds is None:
            await _exchange(call, client, request, attempt, _OPENING_SECONDS)
        else:
            async with _first_byte_timeout(call, request, first_byte_seconds):
                await _exchange(call, client, request, attempt, None)
    except TimeoutError:
        message = f"Upstream '{client.name}' gave no output within {first_byte_seconds:g} s. Retry."
        attempt.fail(Refusal(Code.UPSTREAM_TIMEOUT, message), Outcome.FIRST_BYTE_TIMEOUT)
        attempt.is_relayed = False
    except Refusal as failure:
        # Where the call could go elsewhere, a stream that is lost in its opening has not begun.
        attempt.is_relayed = attempt.is_relayed and len(plan.traits.targets) == 1
        has_begun = attempt.is_relayed or (attempt.reply is not None and not plan.traits.stream)
        attempt.fail(failure, outcome_of_failure(failure, has_begun))
    return attempt


@contextlib.asynccontextmanager
async def _first_byte_timeout(call: Call, request: PendingRequest, seconds: float) -> AsyncIterator[None]:
    """Raises TimeoutError after `seconds`, but not with nowhere else to go: a slow answer beats none."""

    timeout = asyncio.timeout(None)

    async def give_up() -> None:
        await asyncio.sleep(seconds)
        with contextlib.suppress(Refusal):
            if await can_fail_over(call, request):
                timeout.reschedule(0)

    async with timeout:
        watcher = asyncio.create_task(give_up())
        try:
            yield
        finally:
            watcher.cancel()


async def _exchange(
    call: Call,
    client: UpstreamClient,
    request: PendingRequest,
    attempt: Attempt,
    opening_seconds: float | None,
) -> None:
    plan, body = attempt.plan, request.body_for(attempt.plan)

    def on_connected() -> None:
        call.phase = phases.STREAMING if plan.traits.stream else phases.AWAITING_REPLY

    sent = call.upstream_request(body.path, body.render(plan))
    if body.model_parameter:
        sent = structs.replace(
            sent, raw_query=renamed_query(sent.raw_query, body.model_parameter, plan.target.name)
        )
    if plan.api.is_session:
        await _shake_hands(call, client, sent, attempt)
        return
    attempt.reply = reply = await client.send(sent, on_connected)
    del sent
    attempt.is_relayed = not attempt.has_error_status and _is_stream(plan, reply)
    if not attempt.has_error_status:
        attempt.meter.begin(reply.headers, attempt.is_relayed)
    if not attempt.is_relayed:
        await _read_whole(call, attempt, reply)
    elif not call.observes or untried_targets(call):
        await _read_opening(attempt, reply, opening_seconds)


def _is_stream(plan: Plan, reply: UpstreamReply) -> bool:
    if plan.traits.stream or "text/event-stream" in reply.headers.get("Content-Type", ""):
        return True
    return plan.api.streams_audio and "Content-Length" not in reply.headers


async def _shake_hands(call: Call, client: UpstreamClient, sent: UpstreamRequest, attempt: Attempt) -> None:
    attempt.reply = handshake = await client.connect_websocket(sent, call.limits.max_event_bytes)
    attempt.is_complete = handshake.socket is not None
    if handshake.socket is None:
        message = f"Upstream '{client.name}' refused the WebSocket with status {handshake.status}."
        attempt.unsent = encode({"error": {"message": message, "type": "upstream_error"}})


async def _read_opening(attempt: Attempt, reply: UpstreamReply, seconds: float | None) -> None:
    """Holds back a stream's events until its first output, so that an error among them can be retried."""
    meter = attempt.meter
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while meter.is_opening and len(attempt.unsent) + meter.buffered_bytes < _OPENING_BYTES:
                if not (chunk := await reply.next_chunk()):
                    attempt.unsent += meter.end()
                    if not attempt.unsent.strip() and len(attempt.plan.traits.targets) > 1:
                        raise Refusal(Code.UPSTREAM_UNREACHABLE, "The upstream's stream was empty. Retry.")
                    break
                attempt.unsent += meter.feed(chunk)
                if meter.damage:
                    break
    if meter.is_opening and meter.damage:
        raise meter.damage


async def _read_whole(call: Call, attempt: Attempt, reply: UpstreamReply) -> None:
    body, max_bytes = io.BytesIO(), call.limits.max_reply_bytes  # `getvalue` makes no copy
    try:
        while not reply.is_read:
            body.write(await reply.next_chunk())
            if body.tell() > max_bytes:
                message = f"The reply of upstream '{attempt.plan.model.upstream}' is over {max_bytes} bytes."
                raise Refusal(
                    Code.REPLY_TOO_LARGE, f"{message} The operator can raise limits.max_reply_bytes."
                )
            if body.tell() > SMALL_REPLY_BYTES:
                await call.gateway.reply_memory.reserve(call, call.principal.team, body.tell(), call.limits)
    except Refusal:
        if not attempt.has_error_status:
            attempt.meter.read_truncated(body.getvalue())
        raise
    attempt.unsent = body.getvalue()
    if not attempt.has_error_status:
        attempt.meter.read_whole(attempt.unsent)
        await finish_reading(call, attempt)
