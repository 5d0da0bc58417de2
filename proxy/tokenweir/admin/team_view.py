"""A team's own view, on the proxy port: its budgets, its usage and its calls, by its own key."""

import asyncio
import functools
import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable

from aiohttp import web

from tokenweir.admin.access import json_reply
from tokenweir.admin.ledger_routes import members_reply
from tokenweir.admin.usage_routes import HistoryRoutes
from tokenweir.apis.refusals import word_refusal
from tokenweir.auth.authenticator import Principal
from tokenweir.budgets.usage_report import parse_dimensions
from tokenweir.errors import Code, Refusal
from tokenweir.history.service import History
from tokenweir.server.gateway import Gateway

_View = Callable[[web.Request, Principal], Awaitable[web.Response]]
_PERSONAL_DIMENSIONS = frozenset(("user", "session"))


class TeamView:
    """The handlers under /tokenweir. Each only reads, and takes its team from the key alone."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._reports = HistoryRoutes(gateway, History(lambda: gateway.setup.config))
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    def routes(self) -> list[web.RouteDef]:
        views: dict[str, _View] = {
            "/me": self.me,
            "/usage": self.usage,
            "/budgets/{name:.+}/members": self.members,
            "/calls": self.calls,
            "/calls/{request_id}": self.call,
        }
        return [
            web.get(f"/tokenweir{path}", functools.partial(self._answer, view))
            for path, view in views.items()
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
            if _PERSONAL_DIMENSIONS.intersection(parse_dimensions(by)):
                _require_reports(caller)
        return await self._reports.usage_reply(request.query, caller.team)

    async def members(self, request: web.Request, caller: Principal) -> web.Response:
        _require_reports(caller)
        return await members_reply(self._gateway, "team", caller.team, request)

    async def calls(self, request: web.Request, caller: Principal) -> web.Response:
        _require_reports(caller)
        return await self._reports.calls_reply(request.query, caller.team)

    async def call(self, request: web.Request, caller: Principal) -> web.Response:
        _require_reports(caller)
        return await self._reports.call_reply(request.match_info["request_id"], caller.team)

    async def _answer(self, view: _View, request: web.Request) -> web.Response:
        setup = self._gateway.setup
        try:
            if not setup.config.teams:
                message = (
                    "With no `teams`, anyone could name any team, so there is no view for one. Use /admin."
                )
                raise Refusal(Code.ROUTE_NOT_ALLOWED, message)
            caller = await setup.authenticator.authenticate(request)
            async with self._turns[caller.team]:  # so that one team's reports leave room for the others'
                return await view(request, caller)
        except Refusal as refusal:
            error = word_refusal(refusal, "openai", secrets.token_hex(16))
            return web.Response(status=error.status, headers=error.headers, body=error.body)


def _require_reports(caller: Principal) -> None:
    if not caller.reports:
        raise Refusal(
            Code.ROUTE_NOT_ALLOWED,
            "Users, sessions and single calls are shown only to a key that is marked `reports: true`.",
        )
