"""Every step of a call, in order. Whatever happens inside, the call gets one answer and one record."""

import asyncio

from aiohttp import web

from tokenweir.server.browsers import answer_without_key
from tokenweir.server.call import Call
from tokenweir.server.charging import settle_hold
from tokenweir.server.conversations import remember_conversation
from tokenweir.server.dry_run import answer_dry_run
from tokenweir.server.feedback import remember_owner
from tokenweir.server.gateway import Gateway
from tokenweir.server.reading import identify_caller, read_request
from tokenweir.server.realtime import relay_session
from tokenweir.server.recording import record_call
from tokenweir.server.relay import relay_stream
from tokenweir.server.responses import answer_failure, answer_with_reply
from tokenweir.server.retries import plan_retry
from tokenweir.server.routing import plan_request, reserve_affordable
from tokenweir.server.sending import send_attempt
from tokenweir.server.unmetered import relay_background, relay_unmetered


async def run_call(call: Call) -> web.StreamResponse:
    """Serves one call, from its headers to its record."""
    try:
        await identify_caller(call)
        if call.route.group == "batches" and call.gateway.services.batches:
            return await _serve_batch_call(call)
        if call.route.api is None:
            return await relay_unmetered(call)

        request = await read_request(call, call.route.api)
        plan = await plan_request(call, request)
        if call.is_dry_run:
            return await answer_dry_run(call, request, plan)
        if plan.refusal:
            raise plan.refusal
        if plan.traits.background:
            return await relay_background(call, request, plan)

        plan = await reserve_affordable(call, request, plan)
        try:
            attempt = await send_attempt(call, request, plan)
            while retry := await plan_retry(call, request, attempt):
                attempt = await send_attempt(call, request, retry)
            await remember_owner(call, attempt)
            if attempt.is_relayed:
                await relay_stream(call, request, attempt)
            elif plan.api.is_session and attempt.is_complete:
                await relay_session(call, attempt)
        finally:
            await settle_hold(call)
            remember_conversation(call)
        return await answer_with_reply(call, attempt)
    except (Exception, asyncio.CancelledError) as error:  # noqa: BLE001
        return answer_failure(call, error)
    finally:
        call.gateway.release(call, call.principal.team)
        record_call(call)


async def _serve_batch_call(call: Call) -> web.StreamResponse:
    from tokenweir.server.batches.calls import serve_batch_call  # only a proxy with batches imports it

    return await serve_batch_call(call)


async def handle(gateway: Gateway, request: web.Request) -> web.StreamResponse:
    """aiohttp's handler. The call gets a task of its own, so that its phase decides what a hang-up does."""
    if (
        request.method in ("HEAD", "OPTIONS")
        and (answer := answer_without_key(gateway.setup.config, request)) is not None
    ):
        return answer
    call = Call(gateway, gateway.setup, request, gateway.clock())
    task = gateway.calls.spawn(run_call(call))
    try:
        response = await asyncio.shield(task)
    except asyncio.CancelledError:
        call.caller_left = True
        if call.phase.hang_up_ends_it:
            task.cancel()
        raise
    if not request.content.is_eof() and "Content-Encoding" in request.headers:
        # aiohttp would inflate the unread rest without a pause, for any stranger. This makes it hang up.
        request.content.set_exception(TimeoutError())
        response.force_close()
    return response
