"""`GET /admin/savings`: what each team could save."""

from dataclasses import dataclass

from aiohttp import web

from tokenweir.admin.access import json_reply
from tokenweir.admin.inputs import Input, validated
from tokenweir.history.savings import savings_json
from tokenweir.history.service import History


class _SavingsQuery(Input):
    team: str | None = None
    start: str | None = None
    end: str | None = None


@dataclass(frozen=True, slots=True)
class SavingsRoutes:
    """The handler of /savings."""

    history: History

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/savings", self.savings)]

    async def savings(self, request: web.Request) -> web.Response:
        asked = validated(_SavingsQuery, dict(request.query))
        answer = await self.history.read(
            lambda reader: savings_json(reader, asked.start, asked.end), asked.team or None
        )
        return json_reply(answer)
