"""Parses and plans one call's request on the event loop, in a thread or in a process, by its size."""

import functools

from msgspec import structs

from tokenweir.counting.cache import WouldBlock
from tokenweir.planning.body import UpstreamBody
from tokenweir.planning.plan import NO_HINTS, Hints, Plan
from tokenweir.planning.planner import Planner, TokenizerNotLoaded
from tokenweir.planning.request import ParsedRequest, RawRequest, Traits
from tokenweir.planning.targets import Target
from tokenweir.runtime.offload import Offload
from tokenweir.runtime.side_process import PlanMessage

_INLINE_BYTES = 256 * 1024
_THREAD_BYTES = 1024 * 1024


class PendingRequest:
    """A request that may still be sent. It alone holds the call's prompt text, until `release`.

    A body that is too large for a thread is parsed in a side process, which answers with the first plan and
    keeps nothing. That body, or one whose prompt was forgotten, is parsed again if it needs another plan.
    """

    traits: Traits  # from `parse` on

    def __init__(self, raw: RawRequest, planner: Planner, offload: Offload) -> None:
        self.raw = raw
        # A form's files are only skipped over, which is quicker than sending them to another process.
        self._needs_process = len(raw.body) > _THREAD_BYTES and raw.is_json
        self._planner = planner
        self._offload = offload
        self._parsed: ParsedRequest | None = None
        self._first_plan: Plan | None = None  # from a side process
        self._bodies: dict[Target, UpstreamBody] = {}

    async def parse(self) -> None:
        """Raises Refusal for a body that cannot be read."""
        if self._needs_process:
            plan, body = await self._plan_in_process(None, NO_HINTS)
            self.traits, self._first_plan, self._bodies[plan.target] = plan.traits, plan, body
        else:
            self._parsed = await self._parse_here()
            self.traits = self._parsed.traits

    async def plan(self, target: Target, hints: Hints) -> Plan:
        """Counts, trims and caps the request for a target."""
        first, self._first_plan = self._first_plan, None
        if first and (first.target, first.hints) == (target, hints):
            return first
        if self._needs_process:
            plan, self._bodies[target] = await self._plan_in_process(target, hints)
        else:
            self._parsed = self._parsed or await self._parse_here()
            plan, self._bodies[target] = await self._plan_here(self._parsed, target, hints)
        return plan

    def forget_prompt(self) -> None:
        """Drops the prompt's many small objects, which slow the garbage collector while the call waits."""
        self._parsed = None

    def body_for(self, plan: Plan) -> UpstreamBody:
        """The body of the latest plan for this plan's target."""
        return self._bodies[plan.target]

    def release(self) -> None:
        """Frees the text. A stream can stay open for minutes, and has no more use for its prompt."""
        self.raw = structs.replace(self.raw, body=b"")
        self._parsed = None
        self._bodies.clear()

    async def _parse_here(self) -> ParsedRequest:
        try:
            if len(self.raw.body) <= _INLINE_BYTES:
                return self._planner.parse(self.raw, may_block=False)
        except WouldBlock:
            pass
        return await self._offload.in_thread(
            self.raw.team_name, functools.partial(self._planner.parse, self.raw)
        )

    async def _plan_here(
        self, parsed: ParsedRequest, target: Target, hints: Hints
    ) -> tuple[Plan, UpstreamBody]:
        plan = functools.partial(self._planner.plan, parsed, target, hints)
        try:
            if len(self.raw.body) <= _INLINE_BYTES and not parsed.is_slow:
                return plan(may_block=False)
        except TokenizerNotLoaded as missing:
            await self._offload.load_tokenizer(self._planner.counters, missing.model)
        except WouldBlock:
            pass  # what was counted so far is in the cache
        return await self._offload.in_thread(self.raw.team_name, plan)

    async def _plan_in_process(self, target: Target | None, hints: Hints) -> tuple[Plan, UpstreamBody]:
        message = PlanMessage(self._planner.config, self._planner.catalog.learned, self.raw, target, hints)
        planned: tuple[Plan, UpstreamBody] = await self._offload.with_process(
            self.raw.team_name, lambda process: process.plan(message)
        )
        plan, body = planned
        # The answer leaves out what this process has already.
        model = self._planner.router.model(plan.traits.model_name, plan.target)  # by the latest price list
        as_sent = None if body.as_sent is None else self.raw.body
        return structs.replace(plan, model=model), structs.replace(body, as_sent=as_sent)
