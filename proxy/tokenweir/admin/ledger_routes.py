"""The operators' routes: budgets, top-ups and keys."""

import asyncio
from dataclasses import dataclass
from decimal import Decimal

from aiohttp import web
from pydantic import AwareDatetime, PositiveInt

from tokenweir.admin.access import json_reply
from tokenweir.admin.inputs import Input, validated
from tokenweir.budgets.usage_report import figures_json, report_days
from tokenweir.jsoncodec import parse_request
from tokenweir.server.gateway import Gateway


class _TopUp(Input):
    budget: str
    amount: Decimal
    member: str | None = None
    reason: str | None = None


class _MembersQuery(Input):
    limit: PositiveInt | None = None


class _NewKey(Input):
    name: str
    expires_at: AwareDatetime | None = None
    reports: bool = False


class _Expiry(Input):
    expires_at: AwareDatetime


@dataclass(slots=True)
class LedgerRoutes:
    """The handlers for budgets, top-ups and keys."""

    gateway: Gateway

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/teams", self.teams),
            web.get("/teams/{team}", self.team),
            web.get("/teams/{team}/users/{user}", self.user),
            web.post("/{kind:teams|organizations}/{owner}/top-ups", self.top_up),
            web.get("/{kind:teams|organizations}/{owner}/top-ups", self.top_ups),
            web.get("/{kind:teams|organizations}/{owner}/budgets/{name:.+}/members", self.members),
            web.get("/keys", self.keys),
            web.get("/teams/{team}/keys", self.keys),
            web.post("/teams/{team}/keys", self.issue_key),
            web.patch("/teams/{team}/keys/{name}", self.expire_key),
            web.delete("/teams/{team}/keys/{name}", self.revoke_key),
        ]

    async def teams(self, _: web.Request) -> web.Response:
        balances = self.gateway.budgets.balances
        first, today = report_days(None, None, self.gateway.setup.config.timezone)
        reports, totals = (
            await balances.team_reports(),
            await balances.usage_totals(first, today, None, ("team",)),
        )
        month = {team: figures_json(counts) for (team,), counts in totals}
        return json_reply({"teams": [each | {"month_to_date": month.get(each["team"])} for each in reports]})

    async def team(self, request: web.Request) -> web.Response:
        name, budgets = request.match_info["team"], self.gateway.budgets
        configured = self.gateway.setup.config.teams
        if configured and name not in configured and name not in await budgets.balances.team_names():
            return json_reply({"error": {"code": "not_found", "message": "There is no such team."}}, 404)
        return json_reply(await budgets.balances.team_report(name))

    async def user(self, request: web.Request) -> web.Response:
        return json_reply(
            await self.gateway.budgets.balances.user_report(
                request.match_info["team"], request.match_info["user"]
            )
        )

    async def top_up(self, request: web.Request) -> web.Response:
        asked = validated(_TopUp, parse_request(await request.read()))
        status = await self.gateway.budgets.balances.top_up(
            *_owner_in(request), asked.budget, asked.amount, asked.member, asked.reason or ""
        )
        return json_reply(status.to_json())

    async def top_ups(self, request: web.Request) -> web.Response:
        top_ups = await self.gateway.budgets.balances.top_ups(*_owner_in(request))
        return json_reply({"top_ups": [each.to_json() for each in top_ups]})

    async def members(self, request: web.Request) -> web.Response:
        return await members_reply(self.gateway, *_owner_in(request), request)

    async def keys(self, request: web.Request) -> web.Response:
        keys = await self.gateway.setup.issued_keys.list(request.match_info.get("team"))
        return json_reply({"keys": [key.to_json() for key in keys]})

    async def issue_key(self, request: web.Request) -> web.Response:
        asked = validated(_NewKey, parse_request(await request.read()))
        key = await self.gateway.setup.issued_keys.issue(
            request.match_info["team"], asked.name, asked.expires_at, asked.reports
        )
        return json_reply(key.to_json(), 201)

    async def expire_key(self, request: web.Request) -> web.Response:
        asked, named = validated(_Expiry, parse_request(await request.read())), request.match_info
        key = await self.gateway.setup.issued_keys.expire(
            named["team"], named["name"], asked.expires_at, request.query.get("id")
        )
        return json_reply(key.to_json())

    async def revoke_key(self, request: web.Request) -> web.Response:
        named = request.match_info
        await self.gateway.setup.issued_keys.revoke(named["team"], named["name"], request.query.get("id"))
        return web.Response(status=204)


async def members_reply(gateway: Gateway, kind: str, owner: str, request: web.Request) -> web.Response:
    """The balances of the budget that the path names, fullest first."""
    limit = validated(_MembersQuery, dict(request.query)).limit
    members = await gateway.budgets.balances.members(kind, owner, request.match_info["name"], limit)
    return await asyncio.to_thread(
        lambda: json_reply({"members": [each.to_member_json() for each in members]})
    )


def _owner_in(request: web.Request) -> tuple[str, str]:
    return request.match_info["kind"].removesuffix("s"), request.match_info["owner"]
