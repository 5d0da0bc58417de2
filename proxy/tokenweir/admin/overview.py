"""The data behind the console's first page. Each part has its own route, so one can fail alone."""

import asyncio
import zoneinfo
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from aiohttp import web

from tokenweir.admin.access import json_reply
from tokenweir.admin.summaries import budget_page, spend_by_day
from tokenweir.errors import Code, Refusal
from tokenweir.server.gateway import Gateway
from tokenweir.telemetry.metrics import Load
from tokenweir.telemetry.sinks import Telemetry

_MOST_DAYS = 92
_MOST_PAGES = 1_000_000


@dataclass(frozen=True, slots=True)
class Overview:
    """The handlers that the console's first page reads."""

    gateway: Gateway
    telemetry: Telemetry
    loads: Callable[[], list[Load]]
    notice: str | None

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/console/status", self.status),
            web.get("/console/budgets", self.budgets),
            web.get("/console/spend", self.spend),
        ]

    async def status(self, _: web.Request) -> web.Response:
        """It asks nothing of the store, so it answers during an outage."""
        self.gateway.records.flush()
        loads = self.loads()
        store = {
            "is_up": all(load.store_up for load in loads),
            "kind": "Redis" if self.gateway.budgets.store.ledger.is_shared else "SQLite",
            "on_failure": self.gateway.setup.config.store.on_failure,
            "spooled_charges": max(load.spooled_charges for load in loads),
        }
        events = [record.to_json() for record in reversed(self.telemetry.recent_events.records)]
        return json_reply({"store": store, "events": events, "notice": self.notice})

    async def budgets(self, request: web.Request) -> web.Response:
        page, search = _number(request, "page", 1, _MOST_PAGES), request.query.get("search", "")
        budgets, config = self.gateway.budgets, self.gateway.setup.config
        teams, statuses = await budgets.balances.team_names(), await budgets.balances.budget_statuses()
        return json_reply(await asyncio.to_thread(budget_page, config, teams, statuses, search, page))

    async def spend(self, request: web.Request) -> web.Response:
        timezone = self.gateway.setup.config.timezone
        today = datetime.now(zoneinfo.ZoneInfo(timezone)).date()
        start = today - timedelta(days=_number(request, "days", 14, _MOST_DAYS) - 1)
        team = request.query.get("team") or None
        rows = await self.gateway.budgets.balances.usage_totals(start, today, team, ("day", "model"))
        return json_reply(await asyncio.to_thread(spend_by_day, rows, start, today) | {"timezone": timezone})


def _number(request: web.Request, name: str, default: int, most: int) -> int:
    try:
        number = int(request.query.get(name, default))
    except ValueError:
        number = 0
    if not 1 <= number <= most:
        raise Refusal(Code.INVALID_REQUEST, f"`{name}` takes a whole number from 1 to {most:,}.")
    return number
