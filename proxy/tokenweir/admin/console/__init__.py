"""The routes that the console's pages read, on both ports. Their JSON may change between versions."""

import functools
from collections.abc import Awaitable, Callable, Mapping

from aiohttp import web

from tokenweir.admin.access import json_reply
from tokenweir.admin.console import budgets, calls, findings, spend
from tokenweir.admin.console.scope import Scope
from tokenweir.history.service import History
from tokenweir.prompt import Json
from tokenweir.server.gateway import Gateway

Report = Callable[[Scope, Mapping[str, str]], Awaitable[Json]]

# A team can ask for each of these too, so each must keep within its scope.
REPORTS: Mapping[str, Report] = {
    "/console/summary": spend.summary,
    "/console/ranking": spend.ranking,
    "/console/series": spend.series,
    "/console/tags": spend.tags,
    "/console/change": findings.change,
    "/console/savings": findings.savings,
    "/console/prompts": findings.prompts,
    "/console/incidents": calls.incidents,
    "/console/session": calls.session,
    "/console/budgets": budgets.owners,
    "/console/balances": budgets.balances,
    "/console/keys": budgets.keys,
}


async def report_reply(report: Report, scope: Scope, request: web.Request) -> web.Response:
    query = {name: value for name, value in request.query.items() if value and name != "team"}
    return json_reply(await report(scope, query))


def operators_routes(gateway: Gateway, history: History) -> list[web.RouteDef]:
    async def answer(report: Report, request: web.Request) -> web.Response:
        return await report_reply(report, Scope(gateway, history, request.query.get("team") or None), request)

    return [web.get(path, functools.partial(answer, report)) for path, report in REPORTS.items()]
