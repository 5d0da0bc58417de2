"""Parses large requests and replies in a process of their own, since parsing holds the interpreter lock."""

import asyncio
import contextlib
import gc
import os
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from msgspec import structs

from tokenweir.catalog import Learned
from tokenweir.config import Config
from tokenweir.errors import Code, Refusal
from tokenweir.planning.body import UpstreamBody
from tokenweir.planning.plan import Hints, Plan
from tokenweir.planning.planner import Planner
from tokenweir.planning.request import RawRequest
from tokenweir.planning.targets import Target
from tokenweir.runtime.channel import Channel, start_child

_T = TypeVar("_T")
_NICENESS = 10  # small requests go first when cores are short


class PlanMessage(NamedTuple):
    """Asks a side process to parse and plan a request."""

    config: Config | None  # None if the process has it already
    learned: Mapping[tuple[str | None, str], Learned]
    raw: RawRequest
    target: Target | None  # None for the preferred one
    hints: Hints


class PlannerJob(NamedTuple):
    """Asks a side process to run other work with its planner, such as counting a batch's items."""

    config: Config | None
    learned: Mapping[tuple[str | None, str], Learned]
    work: Callable[[Planner], object]


@dataclass(slots=True)
class SideProcess:
    """The parent's handle on a side process, which starts with its first job, and again if it dies."""

    hash_seed: int  # the same for all of one parent's, so that their outlines of a conversation compare
    _child: tuple[subprocess.Popen[bytes], Channel] | None = None
    _config: Config | None = None

    async def plan(self, message: PlanMessage) -> tuple[Plan, UpstreamBody] | Refusal:
        return await self._ask_planner(message)

    async def run_with_planner(self, planner: Planner, work: Callable[[Planner], _T]) -> _T | Refusal:
        """Runs `work` with the process's own planner, which has the same configuration."""
        return await self._ask_planner(PlannerJob(planner.config, planner.catalog.learned, work))

    async def run(self, work: Callable[[], _T]) -> _T | Refusal:
        """`work` and its result are pickled."""
        channel = await self._channel()
        channel.send(work)
        return await self._answer(channel)

    async def stop(self) -> None:
        if self._child is not None:
            (process, channel), self._child = self._child, None
            process.kill()
            await channel.close()
            await asyncio.to_thread(process.wait)

    async def _ask_planner(self, message: PlanMessage | PlannerJob) -> _T | Refusal:
        channel = await self._channel()
        channel.send(message._replace(config=None) if message.config is self._config else message)
        self._config = message.config
        return await self._answer(channel)

    async def _channel(self) -> Channel:
        if self._child is not None and self._child[0].poll() is not None:
            await self.stop()
        if self._child is None:
            self._child, self._config = await start_child(__name__, self.hash_seed), None
        return self._child[1]

    async def _answer(self, channel: Channel) -> _T | Refusal:
        try:
            answer: _T = await channel.receive()
        except EOFError:
            await self.stop()
            return Refusal(Code.OVERLOADED, "The process that reads large bodies ended. Retry.", 1)
        return answer


def _use_planner(planner: Planner, message: PlanMessage | PlannerJob) -> object:
    planner.catalog.learn(message.learned)
    return message.work(planner) if isinstance(message, PlannerJob) else _plan(planner, message)


def _plan(planner: Planner, message: PlanMessage) -> tuple[Plan, UpstreamBody]:
    plan, body = planner.plan(planner.parse(message.raw), message.target, message.hints)
    # The parent has its own prices, and the bytes as they were sent.
    body = structs.replace(body.encoded(plan), as_sent=body.as_sent and b"")
    return structs.replace(plan, model=replace(plan.model, prices=None, unit_prices=None)), body


async def _serve() -> None:
    os.nice(_NICENESS)
    gc.disable()  # it would walk a large body again and again while it is built
    channel = await Channel.to_parent()
    with contextlib.suppress(EOFError):
        while True:
            message = await channel.receive()
            needs_planner = isinstance(message, PlanMessage | PlannerJob)
            if needs_planner and message.config is not None:
                planner = Planner(message.config)
            try:
                channel.send(_use_planner(planner, message) if needs_planner else message())
            except Refusal as refusal:
                channel.send(refusal)
            del message
            gc.collect(0)


def main() -> None:
    asyncio.run(_serve())
