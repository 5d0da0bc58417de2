"""Sends an attempt upstream, and moves its reply's bytes past the meter to the caller."""

import asyncio
import contextlib
import functools
import io
from collections.abc import AsyncIterator

from msgspec import structs

from tokenweir.apis.media.base import MediaApi
from tokenweir.apis.media.meter import MediaMeter
from tokenweir.apis.meter import ReplyMeter
from tokenweir.apis.model_names import renamed_query
from tokenweir.catalog import Model
from tokenweir.counting.counters import Counters
from tokenweir.errors import Code, Refusal
from tokenweir.jsoncodec import encode
from tokenweir.planning.plan import Plan
from tokenweir.runtime.pending_request import PendingRequest
from tokenweir.server import phases
from tokenweir.server.attempt import Attempt
from tokenweir.server.call import Call
from tokenweir.server.reply_memory import SMALL_REPLY_BYTES
from tokenweir.server.responses import begin_response, write_response
from tokenweir.server.retries import can_fail_over, untried_targets
from tokenweir.server.routing import remember_owner, report_health
from tokenweir.upstreams.client import UpstreamClient, UpstreamReply
from tokenweir.upstreams.credentials import NoCredentials
from tokenweir.upstreams.hosts import UpstreamRequest
from tokenweir.upstreams.outcomes import Outcome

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
        attempt.is_stream = False
    except Refusal as failure:
        # Where the call could go elsewhere, a stream that is lost in its opening has not begun.
        attempt.is_stream = attempt.is_stream and len(plan.traits.targets) == 1
        has_begun = attempt.is_stream or (attempt.reply is not None and not plan.traits.stream)
        attempt.fail(failure, _outcome_of(failure, has_begun))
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
    attempt.is_stream = not attempt.has_error_status and _is_stream(plan, reply)
    if not attempt.has_error_status:
        attempt.meter.begin(reply.headers, attempt.is_stream)
    if not attempt.is_stream:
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


def _outcome_of(failure: Refusal, has_begun: bool) -> Outcome:
    if isinstance(failure, NoCredentials):
        return Outcome.NO_CREDENTIALS
    if failure.code == Code.UPSTREAM_TIMEOUT:
        return Outcome.TIMEOUT
    return Outcome.BROKEN if has_begun or failure.code == Code.REPLY_TOO_LARGE else Outcome.UNREACHABLE


async def relay_stream(call: Call, request: PendingRequest, attempt: Attempt) -> None:
    """Passes a stream to the caller until it ends or breaks."""
    reply, meter = attempt.reply, attempt.meter
    assert isinstance(reply, UpstreamReply)
    request.release()
    call.gateway.release_memory(call, call.principal.team)
    call.gateway.streams_in_flight += 1
    try:
        call.enter(phases.STREAMING)
        await read_deferred(call, meter)
        attempt.note_first_token()
        response = await begin_response(call, reply)
        opening, attempt.unsent = attempt.unsent, b""
        await write_response(call, response, opening)
        if attempt.failure is None:
            while not meter.damage and (chunk := await reply.next_chunk()):
                await write_response(call, response, await _meter_chunk(call, attempt, chunk))
            owed = meter.end()
            if meter.damage:
                raise meter.damage
            await _finish_reading(call, attempt)
            await remember_owner(call, attempt)  # if only the last event had the response's id
            await write_response(call, response, owed)
    except Refusal as failure:
        attempt.fail(failure, _outcome_of(failure, has_begun=True))
    except (asyncio.CancelledError, ConnectionError):
        meter.catch_up()
        # SDKs hang up after the last event, when they have it all.
        if not (meter.reply.usage_is_final or meter.reply.error):
            raise
    finally:
        call.gateway.streams_in_flight -= 1
    report_health(call, attempt)


async def _meter_chunk(call: Call, attempt: Attempt, chunk: bytes) -> bytes:
    meter = attempt.meter
    was_gathering = meter.buffered_bytes
    passed = meter.feed(chunk)
    if meter.deferred:
        await read_deferred(call, meter)
    if was_gathering or meter.buffered_bytes:
        await call.gateway.reply_memory.reserve(call, call.principal.team, meter.buffered_bytes, call.limits)
    if attempt.first_token_seconds is None and meter.has_output:
        attempt.note_first_token()
        report_health(call, attempt)
    return passed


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
        await _finish_reading(call, attempt)


async def _finish_reading(call: Call, attempt: Attempt) -> None:
    await read_deferred(call, attempt.meter)
    attempt.meter.reply.end()
    attempt.is_complete = True


async def read_deferred(call: Call, meter: ReplyMeter) -> None:
    """Has a side process read the documents that are too slow to parse on the event loop."""
    phase, call.phase = call.phase, phases.READING_USAGE
    while meter.deferred:
        with contextlib.suppress(Refusal):  # the caller still gets the reply, at an estimated charge
            meter.take(await call.gateway.offload.in_process(call.principal.team, meter.next_reading()))
    call.enter(phase)


def meter_for(call: Call, plan: Plan, withholds_usage: bool) -> ReplyMeter:
    if plan.expected and isinstance(plan.api, MediaApi):
        return MediaMeter(plan.api.reply(), call.limits.max_event_bytes)
    count_text = functools.partial(_count_text, call.setup.planner.counters, plan.model)
    return ReplyMeter(plan.api.reply(), count_text, call.limits.max_event_bytes, withholds_usage)


def _count_text(counters: Counters, model: Model, text: str) -> int:
    return counters.counter(model).count_text(text)
