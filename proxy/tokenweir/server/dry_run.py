"""Answers with what would happen to a request. No upstream is contacted, and nothing is held or charged."""

import codecs

from aiohttp import web
from msgspec import structs
from multidict import CIMultiDict

from tokenweir.apis.media.base import units_in
from tokenweir.budgets.amounts import worst_case_of
from tokenweir.errors import Refusal
from tokenweir.jsoncodec import encode_members
from tokenweir.money import format_usd
from tokenweir.planning.body import UpstreamBody
from tokenweir.planning.plan import Plan
from tokenweir.server.announcements import own_headers
from tokenweir.server.call import Call
from tokenweir.server.charging import count_request, demand_for
from tokenweir.server.responses import answer_whole


async def answer_dry_run(call: Call, plan: Plan, body: UpstreamBody) -> web.StreamResponse:
    demand, held_cap, refusal = demand_for(call, plan), plan.cap, plan.refusal
    if plan.traits.background and not call.route.is_listed_in(call.principal.settings.pass_through):
        refusal = refusal or call.route.refusal()
    if not refusal:
        try:
            admission = await call.gateway.budgets.admission.preview(demand)
            held_cap, call.remaining = admission.cap, admission.remaining
        except Refusal as by_budget:
            refusal = by_budget.without_frames()
    await count_request(call)

    plan, worst_case = structs.replace(plan.with_cap(held_cap), refusal=refusal), worst_case_of(demand)
    is_shown = not refusal and (body.members or not plan.api.is_media)  # a form is no JSON
    answer = plan.to_json() | {
        "output_cap": plan.cap.written_tokens,
        "max_cost_usd": format_usd(worst_case.nano_usd(held_cap.held_tokens)) if worst_case else None,
        "request": body.render(plan).removeprefix(codecs.BOM_UTF8) if is_shown else None,
    }
    if plan.expected:
        answer["units"] = units_in(plan.expected.likely)
    if plan.api.is_session:
        answer["max_cost_usd"] = None  # only the budgets bound it
    headers = CIMultiDict(own_headers(call) | {"Content-Type": "application/json"})
    return await answer_whole(call, 200, headers, encode_members(answer))
