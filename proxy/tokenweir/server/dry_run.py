"""Answers with what would happen to a request. No upstream is contacted, and nothing is held or charged."""

import codecs

from aiohttp import web
from msgspec import Struct, structs
from multidict import CIMultiDict

from tokenweir.apis.media.base import units_in
from tokenweir.budgets.amounts import worst_case_of
from tokenweir.budgets.demand import Admission, Remaining
from tokenweir.errors import Refusal
from tokenweir.jsoncodec import encode_members
from tokenweir.money import format_usd
from tokenweir.planning.plan import Plan
from tokenweir.prompt import Json
from tokenweir.runtime.pending_request import PendingRequest
from tokenweir.server.announcements import own_headers
from tokenweir.server.call import Call
from tokenweir.server.charging import count_request, demand_for
from tokenweir.server.responses import answer_whole
from tokenweir.server.routing import plan_after_refusal


class Preview(Struct, frozen=True):
    """What the budgets would make of a plan."""

    plan: Plan  # with their cap or refusal
    max_cost_usd: str | None
    is_capped_by_budget: bool
    would: str | None  # what they would do, for a team that only observes

    def to_json(self) -> Json:
        """The dry run's answer, without the request."""
        cap_tokens = self.plan.cap.written_tokens
        return self.plan.to_json() | {"output_cap": cap_tokens, "max_cost_usd": self.max_cost_usd}


async def preview(call: Call, request: PendingRequest, plan: Plan) -> Preview:
    """Asks the budgets as `reserve_affordable` does, and holds nothing."""
    demand, refusal = demand_for(call, plan), plan.refusal
    admission = Admission(plan.cap, Remaining())
    if plan.traits.background and not call.route.is_listed_in(call.principal.settings.pass_through):
        refusal = refusal or call.route.refusal()
    if call.principal.team and not refusal:  # the playground can count for no team
        try:
            admission = await call.gateway.budgets.admission.preview(demand)
        except Refusal as by_budget:
            if other := await plan_after_refusal(call, request, plan, by_budget):
                call.plan = other
                return await preview(call, request, other)
            refusal = by_budget.without_frames()
    call.remaining, cap, worst_case = admission.remaining, admission.cap, worst_case_of(demand)
    return Preview(
        structs.replace(plan.with_cap(cap), refusal=refusal),
        format_usd(worst_case.nano_usd(cap.held_tokens)) if worst_case else None,
        is_capped_by_budget=cap != plan.cap,
        would=admission.would,
    )


async def answer_dry_run(call: Call, request: PendingRequest, plan: Plan) -> web.StreamResponse:
    previewed = await preview(call, request, plan)
    await count_request(call)

    plan, answer = previewed.plan, previewed.to_json()
    body = request.body_for(plan)
    is_shown = not plan.refusal and (body.members or not plan.api.is_media)  # a form is no JSON
    answer["request"] = body.render(plan).removeprefix(codecs.BOM_UTF8) if is_shown else None
    if plan.expected:
        answer["units"] = units_in(plan.expected.likely)
    if plan.api.is_session:
        answer["max_cost_usd"] = None  # only the budgets bound it
    headers = CIMultiDict(own_headers(call) | {"Content-Type": "application/json"})
    return await answer_whole(call, 200, headers, encode_members(answer))
