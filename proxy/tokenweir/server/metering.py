"""Gives a reply its meter, and has a side process read what the meter cannot read on the event loop."""

import contextlib
import functools

from tokenweir.apis.media.base import MediaApi
from tokenweir.apis.media.meter import MediaMeter
from tokenweir.apis.meter import ReplyMeter
from tokenweir.catalog import Model
from tokenweir.counting.counters import Counters
from tokenweir.errors import Refusal
from tokenweir.planning.plan import Plan
from tokenweir.server import phases
from tokenweir.server.attempt import Attempt
from tokenweir.server.call import Call


def meter_for(call: Call, plan: Plan, withholds_usage: bool) -> ReplyMeter:
    if plan.expected and isinstance(plan.api, MediaApi):
        return MediaMeter(plan.api.reply(), call.limits.max_event_bytes)
    count_text = functools.partial(_count_text, call.setup.planner.counters, plan.model)
    return ReplyMeter(plan.api.reply(), count_text, call.limits.max_event_bytes, withholds_usage)


async def read_deferred(call: Call, meter: ReplyMeter) -> None:
    """Has a side process read the documents that are too slow to parse on the event loop."""
    phase, call.phase = call.phase, phases.READING_USAGE
    while meter.deferred:
        with contextlib.suppress(Refusal):  # the caller still gets the reply, at an estimated charge
            meter.take(await call.gateway.offload.in_process(call.principal.team, meter.next_reading()))
    call.enter(phase)


async def finish_reading(call: Call, attempt: Attempt) -> None:
    await read_deferred(call, attempt.meter)
    attempt.meter.reply.end()
    attempt.is_complete = True


def _count_text(counters: Counters, model: Model, text: str) -> int:
    return counters.counter(model).count_text(text)
