"""Charges the story's calls to the real ledger, and stores their records in the real history.

A record carries the very settlement that the ledger was given, as a served call's does, so the two agree.
"""

import asyncio
import contextlib
import itertools
import random
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from msgspec import structs

from tokenweir.apis.refusals import status_of
from tokenweir.budgets.charges import charge_for
from tokenweir.budgets.demand import Caller, Demand
from tokenweir.budgets.service import Budgets
from tokenweir.catalog import Model
from tokenweir.catalog.model import Surcharges
from tokenweir.config import Config
from tokenweir.conversations.waste import served_from_cache, without_start
from tokenweir.demo.company import CHAT_INPUT_LIMIT_TOKENS, RECENT_SECONDS
from tokenweir.demo.story import AGENT_TOOL_TOKENS, SampleCall, sample_calls, start_of_last_month
from tokenweir.errors import Refusal
from tokenweir.history.changes import add_calls
from tokenweir.history.locations import open_database
from tokenweir.planning.output_cap import OutputCap
from tokenweir.planning.targets import Router
from tokenweir.store.timing import Timing
from tokenweir.telemetry.history import entry_of
from tokenweir.telemetry.record import AttemptRecord, CallRecord, Forwarding, Received, Spend, ToolSpend
from tokenweir.upstreams.outcomes import Outcome
from tokenweir.usage import Usage

_OUTPUT_CAP_TOKENS = 2000
_FIRST_TOKEN_SECONDS = 0.6
_TOKENS_PER_SECOND = 70
_FAILURE_SECONDS = 0.2
_CALLS_PER_BATCH = 100
_PATIENT = Timing(store_deadline_seconds=60)  # a busy machine must not send sample data to the spool


async def write_sample_data(config: Config, now: float) -> list[CallRecord]:
    """Fills an empty ledger and history from the start of last month until `now`. Returns the records."""
    start = start_of_last_month(now, config.timezone)
    records = await _Bookkeeper(config, start).book(sample_calls(start, now), now)
    await asyncio.to_thread(_store_in_history, config, records, start)
    return records


@contextlib.asynccontextmanager
async def call_in_flight(budgets: Budgets, router: Router) -> AsyncIterator[None]:
    """Keeps one large call's hold open, so that the console has one to show."""
    caller, model = Caller("code-review", "code-review-app"), router.usual_model("claude-sonnet-4-5")
    hold = await budgets.admission.reserve(_demand(caller, model, 180_000, datetime.now(UTC)))
    try:
        yield
    finally:
        await hold.close()


class _Bookkeeper:
    """Does for each sample call what the proxy does for a real one, by a clock that follows the story."""

    def __init__(self, config: Config, start: float) -> None:
        self._config = config
        self._router = Router(config)
        self._now = start
        self._budgets = Budgets(config, clock=lambda: self._now, timing=_PATIENT)
        self._chance = random.Random(0)
        self._models: dict[str, list[Model]] = {}

    async def book(self, calls: Sequence[SampleCall], now: float) -> list[CallRecord]:
        records: list[CallRecord] = []
        stopped: set[Caller] = set()
        await self._budgets.start()
        try:
            for number, call in enumerate(calls):
                if call.caller in stopped:
                    continue
                self._now = call.at
                # Only recent calls come near a limit. The others are not made to wait for the ledger.
                must_ask = call.at > now - RECENT_SECONDS or number % _CALLS_PER_BATCH == 0
                if must_ask and (refusal := await self._refusal_of(call)):
                    stopped.add(call.caller)
                    records.append(self._refused(call, refusal))
                else:
                    records.append(self._served(call))
        finally:
            await self._budgets.close()
        return records

    def _targets(self, call: SampleCall) -> list[Model]:
        """The model at each target that the call tries."""
        if call.model not in self._models:
            self._models[call.model] = self._router.usual_models(call.model)
        return self._models[call.model][: 1 + call.fails_over]

    async def _refusal_of(self, call: SampleCall) -> Refusal | None:
        at = datetime.fromtimestamp(call.at, UTC)
        try:
            await self._budgets.admission.preview(
                _demand(call.caller, self._targets(call)[0], call.input_tokens, at)
            )
        except Refusal as refusal:
            return refusal
        return None

    def _refused(self, call: SampleCall, refusal: Refusal) -> CallRecord:
        return structs.replace(
            self._record(call, self._targets(call)[0]),
            outcome=refusal.code.value,
            status=status_of(refusal.code),
            message=refusal.figures_and_remedy,
            received=_received(call),
            duration_seconds=0.002,
        )

    def _served(self, call: SampleCall) -> CallRecord:
        *failed, model = self._targets(call)
        catalog, at, usage = self._router.catalog, datetime.fromtimestamp(call.at, UTC), _usage(call, model)
        charge = charge_for(catalog, model, usage, at)
        settlement = self._budgets.admission.charge_without_hold(
            call.caller, model.ledger_name, model.upstream or "", charge
        )

        def saving_nano_usd(cheaper: Usage) -> int:
            return charge.cost_nano_usd - catalog.cost_nano_usd(model, cheaper, at)

        miss, tools = call.cache_miss, None
        if miss:
            miss = structs.replace(miss, nano_usd=saving_nano_usd(served_from_cache(usage, miss.lost_tokens)))
        if call.called_tools is not None:
            ends = tuple(itertools.accumulate(AGENT_TOOL_TOKENS.values()))
            nano_usd = saving_nano_usd(without_start(usage, call.tool_tokens))
            tools = ToolSpend(tuple(AGENT_TOOL_TOKENS), ends, nano_usd, call.called_tools, call.looping_tool)
        seconds = _FIRST_TOKEN_SECONDS + call.output_tokens / _TOKENS_PER_SECOND
        attempts = (
            *(_attempt(each, Outcome.SERVER_ERROR, 503, _FAILURE_SECONDS, None) for each in failed),
            _attempt(model, Outcome.OK, 200, seconds, charge.cost_nano_usd),
        )
        costs = catalog.token_costs(model, usage, at)
        return structs.replace(
            self._record(call, model),
            attempts=attempts,
            received=_received(call) if call.trimmed_tokens else None,
            forwarding=_forwarding(call),
            spend=Spend(usage, charge.cost_nano_usd, False, 0, None, token_costs=costs),
            cache_miss=miss,
            tools=tools,
            settlements=(settlement,),
            duration_seconds=sum(attempt.seconds for attempt in attempts),
        )

    def _record(self, call: SampleCall, model: Model) -> CallRecord:
        caller = call.caller
        return CallRecord(
            f"{int(call.at * 1000):012x}{self._chance.getrandbits(80):020x}",
            call.at,
            route="POST /v1/messages" if _is_claude(model) else "POST /v1/chat/completions",
            outcome="ok",
            status=200,
            team=caller.team,
            key_name=caller.key_name,
            organization=self._config.organization_of_team[caller.team],
            user=caller.user or None,
            session=caller.session or None,
            tags={"feature": call.feature, **self._config.team(caller.team).labels},
            model=call.model,
            model_label=model.label,
            upstream=model.upstream,
            tokenizer=model.tokenizer,
            stream=True,
        )


def _store_in_history(config: Config, records: Sequence[CallRecord], start: float) -> None:
    zone = ZoneInfo(config.timezone)
    with contextlib.closing(open_database(config)) as database, database.writing():
        database.execute("UPDATE extent SET began_at = :at", {"at": int(start * 1000)})
        add_calls(database, [entry_of(record, zone) for record in records])


def _is_claude(model: Model) -> bool:
    return model.provider == "anthropic"


def _usage(call: SampleCall, model: Model) -> Usage:
    """The apps mark their prompts for Claude, so what it does not read from its cache it writes there."""
    read_tokens, new_tokens = call.cache_read_tokens, call.input_tokens - call.cache_read_tokens
    written_tokens = new_tokens - 1 if _is_claude(model) else 0
    return Usage(new_tokens - written_tokens, read_tokens, written_tokens, call.output_tokens)


def _received(call: SampleCall) -> Received:
    limit = (CHAT_INPUT_LIMIT_TOKENS, "max_input_tokens") if call.trimmed_tokens else (None, None)
    return Received(call.input_tokens + call.trimmed_tokens, call.system_tokens, call.tool_tokens, 0, *limit)


def _forwarding(call: SampleCall) -> Forwarding:
    return Forwarding(
        call.input_tokens,
        call.system_tokens,
        call.tool_tokens,
        media_tokens=0,
        window_share=None,
        output_cap=None,
        trim_reasons=("old_turn",) if call.trimmed_tokens else (),
        trimmed_tokens=call.trimmed_tokens,
        trimmed_messages=call.trimmed_messages,
    )


def _attempt(
    model: Model, outcome: Outcome, status: int, seconds: float, nano_usd: int | None
) -> AttemptRecord:
    return AttemptRecord(model.upstream or "", model.base_name, outcome.label, status, seconds, nano_usd)


def _demand(caller: Caller, model: Model, input_tokens: int, at: datetime) -> Demand:
    assert model.prices is not None
    surcharges = Surcharges(cache_write="5m" if _is_claude(model) else None)
    cap = _OUTPUT_CAP_TOKENS
    return Demand(
        caller,
        model.ledger_name,
        model.upstream or "",
        input_tokens=input_tokens,
        max_input_tokens=input_tokens,
        cap=OutputCap(cap, largest_tokens=model.max_output_tokens, least_useful_tokens=cap),
        choices=1,
        plain_rates=model.prices.plain_rates(input_tokens, at),
        highest_rates=model.prices.highest_rates(input_tokens, surcharges, at),
    )
