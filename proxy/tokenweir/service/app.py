"""The two aiohttp applications: the proxy, and its admin routes."""

import functools
from collections.abc import AsyncIterator

from aiohttp import web

from tokenweir.admin import admin_app
from tokenweir.admin.team_view import TeamView
from tokenweir.config import Config
from tokenweir.server.browsers import add_cors_headers
from tokenweir.server.gateway import Gateway
from tokenweir.server.pipeline import handle
from tokenweir.service.listening import LINE_LIMITS
from tokenweir.telemetry.sinks import Telemetry

GATEWAY = web.AppKey("gateway", Gateway)
TELEMETRY = web.AppKey("telemetry", Telemetry)

_UPLOAD_SECONDS = 5


def create_app(config: Config) -> web.Application:
    """The proxy. It opens no port: run it, or mount it with `add_subapp`."""
    telemetry = Telemetry(config)

    async def run_sinks(_: web.Application) -> AsyncIterator[None]:
        await telemetry.start()
        yield
        await telemetry.close()

    app = proxy_app(Gateway(config, telemetry.write))
    app[TELEMETRY] = telemetry
    app.cleanup_ctx.insert(0, run_sinks)  # so that they outlast the last call
    return app


def create_admin_app(proxy: web.Application) -> web.Application:
    """The admin port's routes for an application from `create_app`, which must start first."""
    gateway = proxy[GATEWAY]
    return admin_app(gateway, proxy[TELEMETRY], lambda: [gateway.load()])


async def stop_proxy(runner: web.AppRunner) -> None:
    """aiohttp stops reading as its shutdown begins, so bodies that are on their way get time first."""
    for site in runner.sites:
        await site.stop()
    gateway = runner.app[GATEWAY]
    gateway.is_draining = True  # in a worker too, whose realtime sessions then close
    await gateway.request_bodies.finish(min(_UPLOAD_SECONDS, gateway.setup.config.listen.drain_seconds))
    await runner.cleanup()


def proxy_app(gateway: Gateway) -> web.Application:
    async def lifetime(_: web.Application) -> AsyncIterator[None]:
        await gateway.start()
        yield
        await gateway.close()

    async def drain(_: web.Application) -> None:
        await gateway.calls.finish(gateway.setup.config.listen.drain_seconds)

    async def allow_origins(request: web.Request, response: web.StreamResponse) -> None:
        if gateway.setup.config.listen.cors_origins:
            add_cors_headers(gateway.setup.config, request, response)

    app = web.Application(handler_args=LINE_LIMITS)
    app[GATEWAY] = gateway
    app.cleanup_ctx.append(lifetime)
    app.on_shutdown.append(drain)
    app.on_response_prepare.append(allow_origins)
    app.add_routes(TeamView(gateway).routes())
    app.router.add_route("*", "/{path:.*}", functools.partial(handle, gateway))
    return app
