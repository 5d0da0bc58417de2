"""A team's own view, on the proxy port: its budgets, usage, calls and console, by its own key."""

import asyncio
import functools
import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable

from aiohttp import web

from tokenweir.admin.access import json_reply
from tokenweir.admin.console import REPORTS, Report, report_reply
from tokenweir.admin.console.health import health_json
from tokenweir.admin.console.scope import PERSONAL_DIMENSIONS, Scope, require_reports
from tokenweir.admin.ledger_routes import members_reply
from tokenweir.admin.pages import team_page_routes
from tokenweir.admin.usage_routes import HistoryRoutes
from tokenweir.apis.refusals import word_refusal
from tokenweir.auth.authenticator import Principal
from tokenweir.budgets.usage_report import parse_dimensions
from tokenweir.errors import Code, Refusal
from tokenweir.history.service import History
from tokenweir.server.gateway import Gateway

_View = Callable[[web.Request, Principal], Awaitable[web.Response]]
_PREFIX = "/tokenweir"


class TeamView:
    """The handlers under /tokenweir. Each only reads, and takes its team from the key alone."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._history = History(lambda: gateway.setup.config)
        self._reports = HistoryRoutes(gateway, self._history)
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def routes(self) -> list[web.RouteDef]:
        views: dict[str, _View] = {
            "/me": self.me,
            "/usage": self.usage,
            "/budgets/{name:.+}/members": self.members,
            "/calls": self.calls,
            "/calls/{request_id}": self.call,
            **{path: functools.partial(self.report, report) for path, report in REPORTS.items()},
        }
        views = {path: functools.partial(self._in_turn, view) for path, view in views.items()}
        views["/console/health"] = self.health  # a slow report must not look like a frozen proxy
        return [
            *(web.get(_PREFIX + path, functools.partial(self._answer, view)) for path, view in views.items()),
            *team_page_routes(_PREFIX),
            *(
                web.route(method, _PREFIX + "/{path:.*}", _read_only)
                for method in ("POST", "PUT", "PATCH", "DELETE")
            ),
        ]

    async def me(self, _: web.Request, caller: Principal) -> web.Response:
        """An organization's budgets are left out, since they hold what its other teams have spent."""
        members = {"key": caller.key_name, "user": caller.user}  # never a user that a header names
        statuses = await self._gateway.budgets.balances.own_statuses("team", caller.team, members)
        return json_reply(
            {
                "team": caller.team,
                "key_name": caller.key_name,
                "user": caller.user or None,
                "reports": caller.reports,
                "mode": caller.settings.mode,
                "models": caller.settings.models,
                "budgets": [status.to_json() for status in statuses],
            }
        )

    async def usage(self, request: web.Request, caller: Principal) -> web.Response:
        for by in request.query.getall("by", ()):
            if PERSONAL_DIMENSIONS.intersection(parse_dimensions(by)):
                require_reports(caller)
        return await self._reports.usage_reply(request.query, caller.team)

    async def members(self, request: web.Request, caller: Principal) -> web.Response:
        require_reports(caller)
        return await members_reply(self._gateway, "team", caller.team, request)

    async def calls(self, request: web.Request, caller: Principal) -> web.Response:
        require_reports(caller)
        return await self._reports.calls_reply(request.query, caller.team)

    async def call(self, request: web.Request, caller: Principal) -> web.Response:
        require_reports(caller)
        return await self._reports.call_reply(request.match_info["request_id"], caller.team)

    async def health(self, _: web.Request, caller: Principal) -> web.Response:
        return json_reply(health_json(self._gateway) | {"team": caller.team, "sees_calls": caller.reports})

    async def report(self, report: Report, request: web.Request, caller: Principal) -> web.Response:
        if any(team != caller.team for team in request.query.getall("team", ())):
            raise Refusal(Code.ROUTE_NOT_ALLOWED, "A team sees its own figures alone. Leave out `team`.")
        try:
            return await report_reply(
                report, Scope(self._gateway, self._history, caller.team, caller), request
            )
        except Refusal as refusal:
            if refusal.code != Code.STORE_UNAVAILABLE:
                raise
            # The cause names the operator's files and hosts.
            raise Refusal(refusal.code, "These figures are unavailable. Try again later.") from None

    async def _in_turn(self, view: _View, request: web.Request, caller: Principal) -> web.Response:
        async with self._turns[caller.team]:  # so that one team's reports leave room for the others'
            return await view(request, caller)

    async def _answer(self, view: _View, request: web.Request) -> web.Response:
        setup = self._gateway.setup
        try:
            if not setup.config.teams:
                message = (
                    "With no `teams`, anyone could name any team, so there is no view for one. Use /admin."
                )
                raise Refusal(Code.ROUTE_NOT_ALLOWED, message)
            return await view(request, await setup.authenticator.authenticate(request))
        except Refusal as refusal:
            return _refusal_reply(refusal)


async def _read_only(_: web.Request) -> web.Response:
    """Otherwise a team with `allow_routes: all` would send these on to its provider."""
    return _refusal_reply(Refusal(Code.ROUTE_NOT_ALLOWED, f"The routes under {_PREFIX} only read."))


def _refusal_reply(refusal: Refusal) -> web.Response:
    error = word_refusal(refusal, "openai", secrets.token_hex(16))
    return web.Response(status=error.status, headers=error.headers, body=error.body)
