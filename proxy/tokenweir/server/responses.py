"""Writes responses to the caller: an upstream's reply, or the proxy's own refusal."""

import asyncio
import time

from aiohttp import web
from multidict import CIMultiDict

from tokenweir.apis.refusals import word_overflow_for_codex, word_refusal
from tokenweir.errors import Code, Refusal
from tokenweir.runtime.tasks import log_failure
from tokenweir.server import phases
from tokenweir.server.announcements import own_headers
from tokenweir.server.attempt import Attempt
from tokenweir.server.call import Call
from tokenweir.upstreams.client import UpstreamReply
from tokenweir.upstreams.headers import reply_headers

_UNBLOCKING_BYTES = 32 * 1024  # a write that leaves less than this unsent never has to wait
_SLICE_BYTES = 256 * 1024
_CALLER_LEFT_STATUS = 499


async def answer_with_reply(call: Call, attempt: Attempt) -> web.StreamResponse:
    """Ends a stream, or sends a plain reply, which has waited so that its headers can tell its cost."""
    if attempt.failure:
        raise attempt.failure
    assert attempt.reply is not None
    call.overhead_seconds = time.monotonic() - call.read_at - call.waited_seconds - call.upstream_seconds
    if call.response is not None:
        return call.response
    headers = reply_headers(attempt.reply.headers, own_headers(call))
    return await answer_whole(call, attempt.reply.status, headers, attempt.unsent)


def answer_failure(call: Call, error: BaseException) -> web.StreamResponse:
    """Answers a call that was refused, that its caller left, or that met a fault of the proxy's own."""
    if isinstance(error, asyncio.CancelledError | ConnectionError):
        call.failure = "client_closed"
        return _break_off(call, call.response or web.Response(status=_CALLER_LEFT_STATUS))
    if isinstance(error, Refusal):
        return _refuse(call, error.without_frames())
    log_failure(f"Request {call.request_id} failed", error)
    message = f"tokenweir failed on request {call.request_id}. Its log has the details; please report them."
    return _refuse(call, Refusal(Code.INTERNAL_ERROR, message))


async def answer_whole(call: Call, status: int, headers: CIMultiDict[str], body: bytes) -> web.StreamResponse:
    if len(body) < _UNBLOCKING_BYTES:
        call.status = status
        return web.Response(status=status, headers=headers, body=body)
    call.enter(phases.RESPONDING)
    headers["Content-Length"] = str(len(body))
    response = await _begin(call, status, headers)
    await write_response(call, response, body)
    return response


async def begin_response(call: Call, reply: UpstreamReply) -> web.StreamResponse:
    """Sends the reply's status and headers, with the proxy's own. The call can no longer be retried."""
    return await _begin(call, reply.status, reply_headers(reply.headers, own_headers(call)))


async def write_response(call: Call, response: web.StreamResponse, data: bytes) -> None:
    """Writes with back-pressure. A caller who stops reading counts as one who hung up."""
    if not data:
        return
    transport = call.request.transport
    if transport is None or transport.get_write_buffer_size() + len(data) < _UNBLOCKING_BYTES:
        await response.write(data)
        return
    try:
        for start in range(0, len(data), _SLICE_BYTES):
            async with asyncio.timeout(call.limits.client_timeout_seconds):
                await response.write(data[start : start + _SLICE_BYTES])
    except TimeoutError:
        transport.abort()
        raise ConnectionResetError from None


async def _begin(call: Call, status: int, headers: CIMultiDict[str]) -> web.StreamResponse:
    call.status = status
    call.response = web.StreamResponse(status=status, headers=headers)
    await call.response.prepare(call.request)
    return call.response


def _refuse(call: Call, refusal: Refusal) -> web.StreamResponse:
    call.failure, call.refusal = refusal.code, refusal
    if call.response is not None:
        return _break_off(call, call.response)
    if refusal.code == Code.CONTEXT_LENGTH_EXCEEDED and _is_codex_stream(call):
        error = word_overflow_for_codex(refusal, call.request_id)
    else:
        error = word_refusal(refusal, call.vendor, call.request_id)
    call.status = error.status
    return web.Response(status=error.status, headers=own_headers(call) | error.headers, body=error.body)


def _break_off(call: Call, response: web.StreamResponse) -> web.StreamResponse:
    """Closes without the final chunk, so that the caller cannot take half a reply for a whole one."""
    if call.request.transport:
        call.request.transport.close()
    return response


def _is_codex_stream(call: Call) -> bool:
    is_codex = call.request.headers.get("originator", "").lower().startswith("codex")
    is_stream = call.plan is not None and call.plan.traits.stream
    return is_codex and is_stream and call.route.path.endswith("/responses")
