"""Whether the proxy serves. Every page asks this every few seconds, so it reads no database."""

from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import web

from tokenweir.admin.access import json_reply
from tokenweir.budgets.usage_report import report_days
from tokenweir.prompt import Json
from tokenweir.server.gateway import Gateway
from tokenweir.telemetry.metrics import Load


@dataclass(frozen=True, slots=True)
class HealthRoutes:
    """The handler of /console/health on the admin port."""

    gateway: Gateway
    loads: Callable[[], list[Load]]
    notice: str | None

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/console/health", self.health)]

    async def health(self, _: web.Request) -> web.Response:
        config, loads = self.gateway.setup.config, self.loads()
        operators = {
            "store": store_json(self.gateway, loads),
            "notice": self.notice,
            "sees_calls": True,
            "can_act": config.admin.token is not None,
        }
        return json_reply(health_json(self.gateway) | operators)


def health_json(gateway: Gateway) -> Json:
    """What a team may know too."""
    config = gateway.setup.config
    _, today = report_days(None, None, config.timezone)
    return {"is_draining": gateway.is_draining, "timezone": config.timezone, "today": today.isoformat()}


def store_json(gateway: Gateway, loads: list[Load]) -> Json:
    return {
        "is_up": all(load.store_up for load in loads),
        "kind": "Redis" if gateway.budgets.store.ledger.is_shared else "SQLite",
        "on_failure": gateway.setup.config.store.on_failure,
        "spooled_charges": max((load.spooled_charges for load in loads), default=0),
    }
