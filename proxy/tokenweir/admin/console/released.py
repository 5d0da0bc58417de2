"""Two routes that no page reads any more. Programs written for version 0.1.0 may."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from aiohttp import web
from pydantic import ConfigDict, Field

from tokenweir.admin.access import json_reply
from tokenweir.admin.console.health import store_json
from tokenweir.admin.console.scope import Days
from tokenweir.admin.console.spend import daily_usd, grouped_by_dearest
from tokenweir.admin.inputs import Input, validated
from tokenweir.budgets.usage_report import figures_json, report_days, sum_counts
from tokenweir.prompt import Json
from tokenweir.server.gateway import Gateway
from tokenweir.store.ledger import Totals
from tokenweir.telemetry.metrics import Load
from tokenweir.telemetry.sinks import Telemetry


class _SpendQuery(Input):
    model_config = ConfigDict(extra="ignore")

    days: int = Field(14, ge=1, le=92)
    team: str = ""


@dataclass(frozen=True, slots=True)
class ReleasedRoutes:
    """The handlers of /console/status and /console/spend."""

    gateway: Gateway
    telemetry: Telemetry
    loads: Callable[[], list[Load]]
    notice: str | None

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/console/status", self.status), web.get("/console/spend", self.spend)]

    async def status(self, _: web.Request) -> web.Response:
        """It asks nothing of the store, so it answers during an outage."""
        self.gateway.records.flush()
        events = [record.to_json() for record in reversed(self.telemetry.recent_events.records)]
        store = store_json(self.gateway, self.loads())
        return json_reply({"store": store, "events": events, "notice": self.notice})

    async def spend(self, request: web.Request) -> web.Response:
        asked, timezone = validated(_SpendQuery, dict(request.query)), self.gateway.setup.config.timezone
        _, today = report_days(None, None, timezone)
        days = Days(today - timedelta(days=asked.days - 1), today)
        rows = await self.gateway.budgets.balances.usage_totals(*days, asked.team or None, ("day", "model"))
        return json_reply(await asyncio.to_thread(_spend_json, rows, days.each()) | {"timezone": timezone})


def _spend_json(rows: Sequence[Totals], days: list[str]) -> Json:
    models = [{"model": model, **_figures_json(own, days)} for model, own in grouped_by_dearest(rows).items()]
    return {"days": days, "models": models, "total": _figures_json(rows, days)}


def _figures_json(rows: Sequence[Totals], days: list[str]) -> Json:
    total = figures_json(sum_counts(row.counts for row in rows))
    return total | {"daily_cost_usd": daily_usd(rows, days)}
