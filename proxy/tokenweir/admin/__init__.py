"""The admin port: health, metrics, the operators' routes and the console."""

from collections.abc import Callable

from aiohttp import web

from tokenweir.admin.access import guard
from tokenweir.admin.console import operators_routes
from tokenweir.admin.console.health import HealthRoutes
from tokenweir.admin.console.released import ReleasedRoutes
from tokenweir.admin.explain_routes import ExplainRoutes
from tokenweir.admin.ledger_routes import LedgerRoutes
from tokenweir.admin.monitoring import Monitoring
from tokenweir.admin.pages import page_routes
from tokenweir.admin.playground import Playground
from tokenweir.admin.savings_routes import SavingsRoutes
from tokenweir.admin.usage_routes import HistoryRoutes
from tokenweir.history.service import History
from tokenweir.server.gateway import Gateway
from tokenweir.telemetry.metrics import Load
from tokenweir.telemetry.sinks import Telemetry


def admin_app(
    gateway: Gateway, telemetry: Telemetry, loads: Callable[[], list[Load]], notice: str | None = None
) -> web.Application:
    """`loads` gives the load of each process that serves requests. The console shows `notice` at its top."""
    playground = Playground(gateway)
    history = History(lambda: gateway.setup.config, telemetry.history.writer if telemetry.history else None)
    guarded = web.Application(middlewares=[guard(gateway)])
    guarded.add_routes(HistoryRoutes(gateway, history).routes())
    guarded.add_routes(ExplainRoutes(gateway, history).routes())
    guarded.add_routes(SavingsRoutes(history).routes())
    guarded.add_routes(LedgerRoutes(gateway).routes())
    guarded.add_routes(operators_routes(gateway, history))
    guarded.add_routes(ReleasedRoutes(gateway, telemetry, loads, notice).routes())
    guarded.add_routes(HealthRoutes(gateway, history, loads, notice).routes())
    guarded.add_routes(playground.routes())
    guarded.on_cleanup.append(playground.close)
    app = web.Application()
    app.add_routes(Monitoring(gateway, telemetry, loads).routes())
    app.add_routes(page_routes())
    app.add_subapp("/admin", guarded)
    return app
