"""Relays a realtime session frame by frame, and holds and charges for each of its responses."""

import asyncio
import contextlib
import itertools
import time
from collections import deque
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

import aiohttp
from aiohttp import WSCloseCode, web

from tokenweir.apis.fields import as_object, as_text
from tokenweir.apis.media.base import Expected
from tokenweir.apis.media.realtime import LEAST_RESPONSE, SessionMeter, error_event
from tokenweir.apis.media.realtime_audio import Billable
from tokenweir.budgets.admission import Hold
from tokenweir.catalog import Model
from tokenweir.errors import Code, Refusal
from tokenweir.jsoncodec import parse_reply, parse_truncated
from tokenweir.planning.plan import Plan
from tokenweir.planning.rules import model_refusal
from tokenweir.prompt import Json
from tokenweir.server.attempt import Attempt
from tokenweir.server.call import Call
from tokenweir.server.media_charging import charge_without_hold, media_charge, media_demand, response_demand
from tokenweir.server.recording import record_of
from tokenweir.server.relay import meter_for
from tokenweir.server.websockets import DATA_TYPES, Socket, accept_caller, close_code_of, send_on
from tokenweir.upstreams.client import Handshake
from tokenweir.upstreams.outcomes import Outcome
from tokenweir.usage import Usage

_GRACE_SECONDS = 1  # for the usage of what is under way when a session ends
_CLOSING_SECONDS = 2  # for the other side to answer a close
_POLL_SECONDS = 0.5
_MOST_VALUES = 150_000  # about 30 ms of parsing; of a frame with more, only the start is read
_START_BYTES = 64 * 1024
_NOTHING = Expected(Usage(), Usage())
_LEAST = Expected(Usage(), LEAST_RESPONSE)


async def relay_session(call: Call, attempt: Attempt) -> None:
    """Relays the socket that an attempt has opened until it closes. Raises the Refusal that closed it."""
    assert isinstance(attempt.reply, Handshake)
    assert attempt.reply.socket is not None
    async with attempt.reply.socket as upstream:
        session = Session(call, attempt.plan, await accept_caller(call, upstream), upstream)
        await session.relay()
        if session.has_lost_upstream:
            attempt.failed_as = Outcome.BROKEN


class _Response(NamedTuple):
    """A response that has been asked for, or has begun."""

    hold: Hold | None
    started: float  # on the monotonic clock


class Session:
    """One session's two sockets. A call that has no hold is passing through, and is only charged."""

    def __init__(
        self, call: Call, plan: Plan, caller: web.WebSocketResponse, upstream: aiohttp.ClientWebSocketResponse
    ) -> None:
        self.has_lost_upstream = False
        self._call, self._plan = call, plan
        self._caller, self._upstream = caller, upstream
        self._admission = call.gateway.budgets.admission
        self._catalog = call.setup.planner.catalog
        self._meter = SessionMeter()
        self._asked: deque[_Response] = deque()  # by the caller, and not yet begun
        self._begun: dict[str, _Response] = {}  # by id
        self._checked_names = {"", plan.traits.model_name}
        self._serials = itertools.count(1)
        self._delivering = asyncio.Lock()  # an event that has been charged reaches the caller
        self._is_ending = False
        self._closing: tuple[int, str] | None = None  # the code and the reason

    async def relay(self) -> None:
        """Raises the Refusal that ended the session, once the caller has been told of it."""
        self._call.gateway.streams_in_flight += 1
        try:
            await self._shrink_hold()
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
            self._settle_unfinished()
            await self._close()

    async def _shrink_hold(self) -> None:
        """Keeps the session's place among the team's concurrent calls, and none of its budget."""
        if (call := self._call).hold:
            demand = media_demand(self._catalog, call.caller, self._plan.model, _NOTHING, call.priced_at)
            call.holds.append(await self._admission.reserve(demand, replacing=call.hold))

    async def _relay_both_ways(self) -> None:
        """Until either side closes, or a proxy that is shutting down finds a pause between responses."""
        directions = sending, receiving = (
            asyncio.create_task(self._relay_sent()),
            asyncio.create_task(self._relay_received()),
        )
        try:
            while not (sending.done() or receiving.done()):
                if self._call.gateway.is_draining and not self._is_waiting:
                    break
                await asyncio.wait(directions, timeout=_POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            ended, self._is_ending = [each for each in directions if each.done()], True
            if self._is_waiting:
                await asyncio.wait((receiving,), timeout=_GRACE_SECONDS)
            async with self._delivering:
                for direction in ended:
                    direction.result()
        finally:
            sending.cancel()
            receiving.cancel()
            await asyncio.gather(*directions, return_exceptions=True)

    @property
    def _is_waiting(self) -> bool:
        return self._meter.is_waiting or bool(self._asked)

    async def _relay_sent(self) -> None:
        while (message := await self._caller.receive()).type in DATA_TYPES:
            event = _event_in(message)
            self._meter.read_sent(event)
            await self._check_model(self._meter.transcription_model)
            if event.get("type") == "response.create":
                response = await self._admit_response(may_wait=True)
                self._asked.append(response)
            with contextlib.suppress(ConnectionError):  # the other direction notices it too
                await send_on(message, self._upstream)
        self._note_close(self._caller, message)

    async def _relay_received(self) -> None:
        while (message := await self._upstream.receive()).type in DATA_TYPES:
            event = _event_in(message)
            async with self._delivering:
                billable = self._meter.read_received(event)
                is_charged = await self._follow_response(event, billable)
                await self._tell_caller(message)
            await self._check_model(self._meter.transcription_model)
            if self._is_ending and not self._is_waiting:
                return
            if is_charged and not self._meter.is_responding:
                await self._check_budgets(self._model)
        self._note_close(self._upstream, message)

    async def _follow_response(self, event: Json, billable: Billable | None) -> bool:
        """Keeps the holds in step with an event of the upstream's. Says whether anything was charged."""
        kind, response_id = event.get("type"), as_text(as_object(event.get("response")).get("id"))
        ended = None
        if kind == "response.created" and response_id not in self._begun:
            # One that the provider began by itself, as a speaker paused, cannot be made to wait.
            response = self._asked.popleft() if self._asked else await self._admit_response(may_wait=False)
            self._begun[response_id] = response
        elif kind == "response.done" and response_id in self._begun:
            ended = self._begun.pop(response_id)
        elif kind in ("response.done", "error") and self._asked:
            ended = self._asked.popleft()
        if billable:
            self._charge(billable, ended)
        if ended and ended.hold:
            await ended.hold.close()
        return billable is not None

    async def _admit_response(self, may_wait: bool) -> _Response:
        """Raises Refusal."""
        call, hold = self._call, None
        if call.hold:
            demand = response_demand(
                self._catalog, call.caller, self._model, self._meter.next_response(), _now()
            )
            try:
                hold = await self._admission.reserve(demand, within=call.hold, may_wait=may_wait)
            except Refusal as refusal:
                if may_wait or refusal.code != Code.BUDGET_BUSY:
                    raise
        return _Response(hold, time.monotonic())

    async def _check_model(self, name: str) -> None:
        """Raises Refusal unless the team may use a model that an event names, and can pay for it."""
        if name in self._checked_names or not self._call.hold:
            return
        if refusal := model_refusal(name, self._call.principal.settings):
            self._call.refuse_unless_observing(refusal)
        await self._check_budgets(self._model_named(name))
        self._checked_names = {"", name}

    async def _check_budgets(self, model: Model) -> None:
        """Raises Refusal if a budget is spent, or cannot count this model."""
        if not (call := self._call).hold:
            return
        try:
            demand = media_demand(self._catalog, call.caller, model, _LEAST, _now())
            call.note_would((await self._admission.preview(demand, within=call.hold)).would)
        except Refusal as refusal:
            if refusal.retry_after_seconds is None:
                raise

    def _charge(self, billable: Billable, response: _Response | None) -> None:
        """Queues the charge for the ledger, and records it as a call of its own."""
        transcriber = billable.transcription_model
        model = self._model_named(transcriber) if transcriber else self._model
        plan = self._plan._replace(model=model, traits=self._plan.traits._replace(model_name=model.name))
        hold, started = response or (None, time.monotonic())
        attempt = Attempt(plan, meter_for(self._call, plan, withholds_usage=False), started, is_complete=True)
        attempt.meter.reply.model = reply_model = None if transcriber else self._meter.model or None
        attempt.charge = charge = media_charge(self._catalog, model, billable.used, _now(), reply_model)
        attempt.end()
        turn = replace(
            self._call,
            request_id=f"{self._call.request_id}-{next(self._serials)}",
            started_at=time.time() - attempt.seconds,
            started=started,
            attempts=[attempt],
            holds=[hold] if hold else [],
            settlements=[],
            waited_seconds=hold.admission.waited_seconds if hold else 0,
        )
        if hold:
            hold.charge(charge)
            hold.begin_closing()
        else:
            charge_without_hold(turn, model, charge)
        turn.gateway.records.add(record_of(turn)._replace(forwarding=None))

    def _settle_unfinished(self) -> None:
        """A provider bills what it had made of a response when the socket closed, and never says how much."""
        for billable in self._meter.unfinished():
            is_response = billable.transcription_model is None and self._begun
            self._charge(billable, self._begun.pop(next(iter(self._begun))) if is_response else None)
        for response in (*self._begun.values(), *self._asked):
            if response.hold:
                response.hold.begin_closing()

    @property
    def _model(self) -> Model:
        """The model that the handshake named, or else the one that the session says it has."""
        if self._plan.traits.model_name:
            return self._plan.model
        return self._model_named(self._meter.model or self._meter.transcription_model)

    def _model_named(self, name: str) -> Model:
        return self._catalog.model(name, self._plan.target.upstream)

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


def _now() -> datetime:
    return datetime.now(UTC)


def _event_in(message: aiohttp.WSMessage) -> Json:
    frame: bytes = message.data.encode() if message.type == aiohttp.WSMsgType.TEXT else message.data
    if len(frame) > _MOST_VALUES and frame.count(b",") > _MOST_VALUES:
        return parse_truncated(frame[:_START_BYTES])
    return parse_reply(frame) or {}
