"""Passes a stream from the upstream, past the meter, to the caller."""

import asyncio

from tokenweir.errors import Refusal
from tokenweir.runtime.pending_request import PendingRequest
from tokenweir.server import phases
from tokenweir.server.attempt import Attempt
from tokenweir.server.call import Call
from tokenweir.server.feedback import remember_owner, report_health
from tokenweir.server.metering import finish_reading, read_deferred
from tokenweir.server.responses import begin_response, write_response
from tokenweir.upstreams.client import UpstreamReply
from tokenweir.upstreams.outcomes import outcome_of_failure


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
            await finish_reading(call, attempt)
            await remember_owner(call, attempt)  # if only the last event had the response's id
            await write_response(call, response, owed)
    except Refusal as failure:
        attempt.fail(failure, outcome_of_failure(failure, has_begun=True))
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
