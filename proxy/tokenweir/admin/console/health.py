"""Whether the proxy serves, and whether its upstreams do."""

from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import web

from tokenweir.admin.access import json_reply
from tokenweir.admin.console.scope import DaysQuery, Scope
from tokenweir.admin.inputs import validated
from tokenweir.budgets.usage_report import report_days
from tokenweir.errors import Refusal
from tokenweir.history.activity import TermCount
from tokenweir.history.entries import term
from tokenweir.history.periods import format_ms
from tokenweir.history.service import History
from tokenweir.prompt import Json
from tokenweir.server.gateway import Gateway
from tokenweir.telemetry.metrics import Load


@dataclass(frozen=True, slots=True)
class HealthRoutes:
    """The handlers of /console/health and /console/upstreams on the admin port."""

    gateway: Gateway
    history: History
    loads: Callable[[], list[Load]]
    notice: str | None

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/console/health", self.health), web.get("/console/upstreams", self.upstreams)]

    async def health(self, _: web.Request) -> web.Response:
        """Every page asks this every few seconds, so it reads no database."""
        config, loads = self.gateway.setup.config, self.loads()
        operators = {
            "store": store_json(self.gateway, loads),
            "stalled_workers": sum(load.is_stalled for load in loads),
            "notice": self.notice,
            "sees_calls": True,
            "can_act": config.admin.token is not None,
        }
        return json_reply(health_json(self.gateway) | operators)

    async def upstreams(self, request: web.Request) -> web.Response:
        """Which models fail on each upstream now, and how many calls it failed in a period."""
        scope = Scope(self.gateway, self.history, team=None)
        period = scope.period(validated(DaysQuery, dict(request.query)))
        terms = {name: term("failed_on", name) for name in scope.config.upstreams}
        try:
            counts = await scope.read(lambda reader: reader.term_counts(period, list(terms.values())))
            notes = []
        except Refusal as refusal:  # the present state is worth showing without the history
            counts, notes = [], [f"Earlier failures are not shown. {refusal.message}"]
        failing = {target for load in self.loads() for target in load.failing_targets}
        upstreams = [
            {
                "name": name,
                "failing_models": sorted(model or "" for upstream, model in failing if upstream == name),
                **_failures_json([each for each in counts if each.term == terms[name]]),
            }
            for name in terms
        ]
        return json_reply({"upstreams": upstreams, "notes": notes})


def health_json(gateway: Gateway) -> Json:
    """What a team may know too."""
    config = gateway.setup.config
    _, today = report_days(None, None, config.timezone)
    return {
        "is_draining": gateway.is_draining,
        "has_history": config.history.enabled,
        "timezone": config.timezone,
        "today": today.isoformat(),
    }


def _failures_json(counts: list[TermCount]) -> Json:
    last_at = format_ms(max(each.last_at_ms for each in counts)) if counts else None
    return {"failed_calls": sum(each.calls for each in counts), "last_failed_at": last_at}


def store_json(gateway: Gateway, loads: list[Load]) -> Json:
    return {
        "is_up": all(load.store_up for load in loads),
        "kind": "Redis" if gateway.budgets.store.ledger.is_shared else "SQLite",
        "on_failure": gateway.setup.config.store.on_failure,
        "spooled_charges": max((load.spooled_charges for load in loads), default=0),
    }
