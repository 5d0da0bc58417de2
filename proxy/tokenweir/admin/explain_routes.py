"""`GET /admin/explain`: why spend changed between two periods."""

from dataclasses import dataclass

from aiohttp import web

from tokenweir.admin.access import json_reply
from tokenweir.admin.inputs import Input, validated
from tokenweir.explain.explanation import Periods
from tokenweir.history.explaining import explanation_json, parse_periods, require_known_team
from tokenweir.history.reader import Reader
from tokenweir.history.service import History
from tokenweir.prompt import Json
from tokenweir.server.gateway import Gateway


class _ExplainQuery(Input):
    team: str | None = None
    start: str | None = None
    end: str | None = None
    before_start: str | None = None
    before_end: str | None = None


@dataclass(frozen=True, slots=True)
class ExplainRoutes:
    """The handler of /explain."""

    gateway: Gateway
    history: History

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/explain", self.explain)]

    async def explain(self, request: web.Request) -> web.Response:
        asked, config = validated(_ExplainQuery, dict(request.query)), self.gateway.setup.config
        periods = parse_periods({name: getattr(asked, name) for name in Periods._fields}, config.timezone)
        team = asked.team or None

        def report(reader: Reader) -> Json:
            require_known_team(reader, config, team)
            return explanation_json(reader, periods)

        return json_reply(await self.history.read(report, team))
