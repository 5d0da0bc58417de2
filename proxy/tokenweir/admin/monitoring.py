"""The routes that need no token: liveness, readiness and metrics."""

import asyncio
import contextlib
import itertools
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import dataclass

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from tokenweir.admin.access import json_reply
from tokenweir.errors import Refusal
from tokenweir.server.gateway import Gateway
from tokenweir.telemetry.exposition import Family
from tokenweir.telemetry.metrics import (
    OTHER,
    Load,
    availability_gauge,
    budget_gauges,
    load_gauges,
    sample_families,
)
from tokenweir.telemetry.sinks import Telemetry

# Prometheus sends this with every scrape, and so do the agents that stand in for it.
_SCRAPE_HEADER = "X-Prometheus-Scrape-Timeout-Seconds"
_LINES_PER_SLICE = 400  # about a millisecond
_PAUSE_SECONDS = 0.001


@dataclass(slots=True)
class Monitoring:
    """The handlers of /healthz, /readyz and /metrics."""

    gateway: Gateway
    telemetry: Telemetry
    loads: Callable[[], list[Load]]

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/healthz", self.health),
            web.get("/readyz", self.readiness),
            web.get("/metrics", self.metrics),
        ]

    async def health(self, _: web.Request) -> web.Response:
        return json_reply({"status": "ok"})

    async def readiness(self, _: web.Request) -> web.Response:
        if self.gateway.is_draining:
            return json_reply({"status": "shutting_down"}, 503)
        if not all(load.store_up or load.some_shards_up for load in self.loads()):
            on_failure = self.gateway.setup.config.store.on_failure
            return json_reply({"status": "store_unavailable", "on_failure": on_failure}, 503)
        return json_reply({"status": "ready"})

    async def metrics(self, request: web.Request) -> web.Response:
        self.gateway.records.flush()
        metrics = self.telemetry.metrics
        statuses = []
        with contextlib.suppress(Refusal):  # while the store is down, no gauge is better than a stale one
            statuses = [
                status
                for status in await self.gateway.budgets.balances.budget_statuses()
                if metrics.has_teams
                or status.owner_kind != "team"
                or metrics.team_label(status.owner) != OTHER
            ]
        loads = self.loads()
        gauges = [*load_gauges(loads), availability_gauge(self.gateway.setup.config, loads)]
        samples = [*self.telemetry.samples(), *(sample for load in loads for sample in load.samples)]
        gauges += sample_families(samples)
        scraper = (request.remote or "") if _SCRAPE_HEADER in request.headers else None
        families = itertools.chain(metrics.families(scraper), map(Family.of, gauges), budget_gauges(statuses))
        return web.Response(body=_in_slices(families), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})


async def _in_slices(families: Iterable[Family]) -> AsyncIterator[bytes]:
    """Calls run in the pauses. A bare yield would let each take only one of its many steps."""
    lines = (line for family in families for line in family.lines())
    while text := "".join(itertools.islice(lines, _LINES_PER_SLICE)):
        yield text.encode(errors="replace")
        await asyncio.sleep(_PAUSE_SECONDS)
