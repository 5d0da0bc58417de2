"""What every WebSocket that passes the proxy needs: accepting the caller's, sending on, and closing."""

import asyncio

import aiohttp
from aiohttp import web

from tokenweir.server import phases
from tokenweir.server.announcements import own_headers
from tokenweir.server.call import Call

Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse

DATA_TYPES = (aiohttp.WSMsgType.TEXT, aiohttp.WSMsgType.BINARY)


def asks_for_websocket(request: web.Request) -> bool:
    return request.headers.get("Upgrade", "").lower() == "websocket"


async def accept_caller(call: Call, upstream: aiohttp.ClientWebSocketResponse) -> web.WebSocketResponse:
    """Completes the caller's handshake, with the subprotocol that the upstream chose."""
    chosen = [upstream.protocol] if upstream.protocol else []
    caller = web.WebSocketResponse(protocols=chosen, max_msg_size=call.limits.max_body_bytes)
    caller.headers.update(own_headers(call))
    await caller.prepare(call.request)
    call.response, call.status = caller, caller.status
    call.enter(phases.WEBSOCKET)
    return caller


async def relay_unread(caller: Socket, upstream: Socket) -> None:
    """Passes messages both ways until either side closes."""
    await asyncio.gather(_copy_messages(caller, upstream), _copy_messages(upstream, caller))


async def send_on(message: aiohttp.WSMessage, sink: Socket) -> None:
    if message.type == aiohttp.WSMsgType.TEXT:
        await sink.send_str(message.data)
    elif message.type == aiohttp.WSMsgType.BINARY:
        await sink.send_bytes(message.data)


def close_code_of(source: Socket) -> int:
    """The code with which to close the other side. One that stands for a lost connection cannot be sent."""
    is_clean = source.close_code not in (None, 0, aiohttp.WSCloseCode.ABNORMAL_CLOSURE)
    return source.close_code if source.close_code and is_clean else aiohttp.WSCloseCode.GOING_AWAY


async def _copy_messages(source: Socket, sink: Socket) -> None:
    try:
        async for message in source:
            await send_on(message, sink)
    finally:
        await sink.close(code=close_code_of(source))
