"""Holds and charges for each response of a realtime session, as its events go by."""

import itertools
import time
from collections import deque
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import structs

from tokenweir.apis.fields import as_object, as_text
from tokenweir.apis.media.base import Expected
from tokenweir.apis.media.realtime import LEAST_RESPONSE, SessionMeter
from tokenweir.apis.media.realtime_audio import Billable
from tokenweir.budgets.hold import Hold
from tokenweir.catalog import Model
from tokenweir.errors import Code, Refusal
from tokenweir.planning.plan import Plan
from tokenweir.planning.rules import model_refusal
from tokenweir.prompt import Json
from tokenweir.server.attempt import Attempt
from tokenweir.server.call import Call
from tokenweir.server.media_charging import charge_without_hold, media_charge, media_demand, response_demand
from tokenweir.server.metering import meter_for
from tokenweir.server.recording import record_call
from tokenweir.usage import Usage

_NOTHING = Expected(Usage(), Usage())
_LEAST = Expected(Usage(), LEAST_RESPONSE)


class _Response(NamedTuple):
    """A response that has been asked for, or has begun."""

    hold: Hold | None
    started: float  # on the monotonic clock


class SessionAccount:
    """The holds and charges of one session. One that passes through has no hold, and is only charged."""

    def __init__(self, call: Call, plan: Plan) -> None:
        self._call, self._plan = call, plan
        self._admission = call.gateway.budgets.admission
        self._catalog = call.setup.planner.catalog
        self._meter = SessionMeter()
        self._asked: deque[_Response] = deque()  # by the caller, and not yet begun
        self._begun: dict[str, _Response] = {}  # by id
        self._checked_transcriber = ""
        self._serials = itertools.count(1)

    @property
    def is_waiting(self) -> bool:
        """Whether a response or a transcription has yet to report its usage."""
        return self._meter.is_waiting or bool(self._asked)

    async def open(self) -> None:
        """Keeps the session's place among the team's concurrent calls, and none of its budget."""
        if (call := self._call).hold:
            demand = media_demand(self._catalog, call.caller, self._plan.model, _NOTHING, call.priced_at)
            call.holds.append(await self._admission.reserve(demand, replacing=call.hold))

    async def admit(self, event: Json) -> None:
        """Waits until an event of the caller's may go on. Raises Refusal."""
        self._meter.read_sent(event)
        await self._check_transcriber()
        if event.get("type") == "response.create":
            self._check_key()
            self._asked.append(await self._admit_response(may_wait=True))

    async def follow(self, event: Json) -> bool:
        """Holds or charges for an event of the upstream's, and says if it charged. Raises Refusal."""
        billable = self._meter.read_received(event)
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

    async def check(self, is_charged: bool) -> None:
        """Raises Refusal if the session may not go on after an event. A response under way may finish."""
        await self._check_transcriber()
        if is_charged and not self._meter.is_responding:
            self._check_key()
            await self._check_budgets(self._model)

    def settle_unfinished(self) -> None:
        """A provider bills what it had made of a response when the socket closed, and never says how much."""
        for billable in self._meter.unfinished():
            is_response = billable.transcription_model is None and self._begun
            self._charge(billable, self._begun.pop(next(iter(self._begun))) if is_response else None)
        for response in (*self._begun.values(), *self._asked):
            if response.hold:
                response.hold.begin_closing()

    async def _admit_response(self, may_wait: bool) -> _Response:
        """Raises Refusal."""
        call, hold = self._call, None
        if call.hold:
            demand = response_demand(
                self._catalog, call.caller, self._model, self._meter.next_response(), self._now()
            )
            try:
                hold = await self._admission.reserve(demand, within=call.hold, may_wait=may_wait)
            except Refusal as refusal:
                if may_wait or refusal.code != Code.BUDGET_BUSY:
                    raise
        return _Response(hold, time.monotonic())

    def _check_key(self) -> None:
        call = self._call
        call.gateway.setup.authenticator.check_key_again(call.request, call.principal)  # after any reload

    async def _check_transcriber(self) -> None:
        """Raises Refusal unless the team may use the transcription model, and can pay for it."""
        if (name := self._meter.transcription_model) == self._checked_transcriber or not self._call.hold:
            return
        if refusal := model_refusal(name, self._call.principal.settings):
            self._call.refuse_unless_observing(refusal)
        await self._check_budgets(self._model_named(name))
        self._checked_transcriber = name

    async def _check_budgets(self, model: Model) -> None:
        """Raises Refusal if a budget is spent, or cannot count this model."""
        if not (call := self._call).hold:
            return
        try:
            demand = media_demand(self._catalog, call.caller, model, _LEAST, self._now())
            call.note_would((await self._admission.preview(demand, within=call.hold)).would)
        except Refusal as refusal:
            if refusal.retry_after_seconds is None:
                raise

    def _charge(self, billable: Billable, response: _Response | None) -> None:
        """Queues the charge for the ledger, and records it as a call of its own."""
        transcriber = billable.transcription_model
        model = self._model_named(transcriber) if transcriber else self._model
        plan = structs.replace(
            self._plan, model=model, traits=structs.replace(self._plan.traits, model_name=model.name)
        )
        hold, started = response or (None, time.monotonic())
        attempt = Attempt(plan, meter_for(self._call, plan, withholds_usage=False), started, is_complete=True)
        attempt.meter.reply.model = reply_model = None if transcriber else self._meter.model or None
        attempt.charge = charge = media_charge(self._catalog, model, billable.used, self._now(), reply_model)
        attempt.end()
        turn = structs.replace(
            self._call,
            request_id=f"{self._call.request_id}-{next(self._serials)}",
            started_at=self._call.gateway.clock() - attempt.seconds,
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
        record_call(turn)

    @property
    def _model(self) -> Model:
        """The model that the handshake named, or else the one that the session says it has."""
        if self._plan.traits.model_name:
            return self._plan.model
        return self._model_named(self._meter.model or self._meter.transcription_model)

    def _model_named(self, name: str) -> Model:
        return self._catalog.model(name, self._plan.target.upstream)

    def _now(self) -> datetime:
        return datetime.fromtimestamp(self._call.gateway.clock(), UTC)
