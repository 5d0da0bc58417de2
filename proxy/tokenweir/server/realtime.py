"""Relays a realtime session frame by frame, until either side closes or the budgets end it."""

import asyncio
import contextlib

import aiohttp
from aiohttp import WSCloseCode, web

from tokenweir.apis.media.realtime import error_event
from tokenweir.errors import Refusal
from tokenweir.jsoncodec import parse_reply, parse_truncated
from tokenweir.planning.plan import Plan
from tokenweir.prompt import Json
from tokenweir.server.attempt import Attempt
from tokenweir.server.call import Call
from tokenweir.server.realtime_charging import SessionAccount
from tokenweir.server.websockets import DATA_TYPES, Socket, accept_caller, close_code_of, send_on
from tokenweir.upstreams.client import Handshake
from tokenweir.upstreams.outcomes import Outcome

_GRACE_SECONDS = 1  # for the usage of what is under way when a session ends
_CLOSING_SECONDS = 2  # for the other side to answer a close
_POLL_SECONDS = 0.5
_MOST_VALUES = 150_000  # about 30 ms of parsing; of a frame with more, only the start is read
_START_BYTES = 64 * 1024


async def relay_session(call: Call, attempt: Attempt) -> None:
    """Relays the socket that an attempt has opened until it closes. Raises the Refusal that closed it."""
    assert isinstance(attempt.reply, Handshake)
    assert attempt.reply.socket is not None
    async with attempt.reply.socket as upstream:
        session = Session(call, attempt.plan, await accept_caller(call, upstream), upstream)
        await session.relay()
        if session.has_lost_upstream:
            attempt.failed_as = Outcome.BROKEN


class Session:
    """One session's two sockets, and the account that each event is shown to on its way."""

    def __init__(
        self, call: Call, plan: Plan, caller: web.WebSocketResponse, upstream: aiohttp.ClientWebSocketResponse
    ) -> None:
        self.has_lost_upstream = False
        self._call, self._caller, self._upstream = call, caller, upstream
        self._account = SessionAccount(call, plan)
        self._delivering = asyncio.Lock()  # an event that has been charged reaches the caller
        self._is_ending = False
        self._closing: tuple[int, str] | None = None  # the code and the reason

    async def relay(self) -> None:
        """Raises the Refusal that ended the session, once the caller has been told of it."""
        self._call.gateway.streams_in_flight += 1
        try:
            await self._account.open()
            await self._relay_both_ways()
        except Refusal as refusal:
            is_passing = refusal.retry_after_seconds is not None  # the SDKs may then reconnect
            code = WSCloseCode.TRY_AGAIN_LATER if is_passing else WSCloseCode.POLICY_VIOLATION
            self._closing = code, refusal.code
            event = error_event(refusal, self._call.request_id)
            await self._tell_caller(aiohttp.WSMessage(aiohttp.WSMsgType.TEXT, event, None))
            raise
        finally:
            self._call.gateway.streams_in_flight -= 1
            self._account.settle_unfinished()
            await self._close()

    async def _relay_both_ways(self) -> None:
        """Until either side closes, or a proxy that is shutting down finds a pause between responses."""
        directions = sending, receiving = (
            asyncio.create_task(self._relay_sent()),
            asyncio.create_task(self._relay_received()),
        )
        try:
            while not (sending.done() or receiving.done()):
                if self._call.gateway.is_draining and not self._account.is_waiting:
                    break
                await asyncio.wait(directions, timeout=_POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            ended, self._is_ending = [each for each in directions if each.done()], True
            if self._account.is_waiting:
                await asyncio.wait((receiving,), timeout=_GRACE_SECONDS)
            async with self._delivering:
                for direction in ended:
                    direction.result()
        finally:
            sending.cancel()
            receiving.cancel()
            await asyncio.gather(*directions, return_exceptions=True)

    async def _relay_sent(self) -> None:
        while (message := await self._caller.receive()).type in DATA_TYPES:
            await self._account.admit(_event_in(message))
            with contextlib.suppress(ConnectionError):  # the other direction notices it too
                await send_on(message, self._upstream)
        self._note_close(self._caller, message)

    async def _relay_received(self) -> None:
        while (message := await self._upstream.receive()).type in DATA_TYPES:
            async with self._delivering:
                is_charged = await self._account.follow(_event_in(message))
                await self._tell_caller(message)
            if self._is_ending and not self._account.is_waiting:
                return
            await self._account.check(is_charged)
        self._note_close(self._upstream, message)

    async def _tell_caller(self, message: aiohttp.WSMessage) -> None:
        """A caller who stops reading counts as one who hung up."""
        try:
            async with asyncio.timeout(self._call.limits.client_timeout_seconds):
                await send_on(message, self._caller)
        except (TimeoutError, ConnectionError):
            if transport := self._call.request.transport:
                transport.abort()

    def _note_close(self, source: Socket, message: aiohttp.WSMessage) -> None:
        """The side that closes first gives the other its code and reason."""
        if self._closing is None:
            has_said_why = message.type == aiohttp.WSMsgType.CLOSE
            self._closing = close_code_of(source), (has_said_why and message.extra) or ""
            self.has_lost_upstream = source is self._upstream and not has_said_why

    async def _close(self) -> None:
        code, reason = self._closing or (WSCloseCode.GOING_AWAY, "")
        closes = [each.close(code=code, message=reason.encode()) for each in (self._upstream, self._caller)]
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*closes), _CLOSING_SECONDS)


def _event_in(message: aiohttp.WSMessage) -> Json:
    frame: bytes = message.data.encode() if message.type == aiohttp.WSMsgType.TEXT else message.data
    if len(frame) > _MOST_VALUES and frame.count(b",") > _MOST_VALUES:
        return parse_truncated(frame[:_START_BYTES])
    return parse_reply(frame) or {}
