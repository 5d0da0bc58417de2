"""`tokenweir serve`: both ports, the workers and the signals."""

import asyncio
import contextlib
import functools
import logging
import signal
import ssl
import sys
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from tokenweir.admin import admin_app
from tokenweir.config import Config
from tokenweir.errors import ConfigError
from tokenweir.runtime.tasks import Tasks
from tokenweir.server.gateway import Gateway
from tokenweir.service.app import proxy_app, stop_proxy
from tokenweir.service.listening import listen, settle_memory, tls_context, url_of
from tokenweir.service.workers import WorkerPool
from tokenweir.telemetry.metrics import Load
from tokenweir.telemetry.sinks import Telemetry

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Service:
    """A running proxy: its two addresses, and the parts behind them."""

    proxy_url: str
    admin_url: str
    gateway: Gateway
    telemetry: Telemetry
    pool: WorkerPool | None
    tls: ssl.SSLContext | None

    async def reload(self, load: Callable[[], Config]) -> None:
        """Applies a new configuration. Calls in flight finish under the one that they began with."""
        old = self.gateway.setup.config
        try:
            new = await asyncio.to_thread(load)
            if _fixed_settings(new) != _fixed_settings(old):
                raise ConfigError(
                    "The addresses, the use of TLS, store.url, store.spool_dir, history.url and "
                    "history.enabled change only with a restart."
                )
            tls_context(new.listen.tls, self.tls)
            await self.gateway.reconfigure(new)
        except ConfigError as error:
            log.error("The configuration was not reloaded, and the old one stays in force.\n%s", error)
            return
        self.telemetry.reconfigure(new)
        if self.pool:
            self.pool.reconfigure(new)
        log.info("The configuration was reloaded.")


@contextlib.asynccontextmanager
async def running(config: Config, workers: int = 1) -> AsyncIterator[Service]:
    """Serve until the block ends; then drain the calls in flight and settle them."""
    telemetry = Telemetry(config)
    gateway = Gateway(config, telemetry.write)
    if workers > 1 and not gateway.budgets.store.ledger.is_shared:
        raise ConfigError(
            "--workers needs Redis, so that all workers keep one ledger. Set store.url to redis://HOST."
        )
    async with contextlib.AsyncExitStack() as admin_stack, contextlib.AsyncExitStack() as proxy_stack:
        await telemetry.start()
        admin_stack.push_async_callback(telemetry.close)
        pool, tls = None, tls_context(config.listen.tls)
        if workers > 1:
            pool = WorkerPool(config, telemetry, workers)
            await gateway.start()  # for the admin routes
            admin_stack.push_async_callback(gateway.close)
            proxy_stack.push_async_callback(pool.stop)
            await pool.start()
            port = pool.port
        else:
            proxy = await listen(
                proxy_app(gateway), config.listen.host, config.listen.port, "--port or listen.port", tls=tls
            )
            proxy_stack.push_async_callback(stop_proxy, proxy)
            port = proxy.addresses[0][1]
        app = admin_app(gateway, telemetry, functools.partial(_loads, gateway, pool))
        admin = await listen(app, config.admin.host, config.admin.port, "--admin-port or admin.port")
        admin_stack.push_async_callback(admin.cleanup)
        try:
            admin_url = url_of(config.admin.host, admin.addresses[0][1])
            proxy_url = url_of(config.listen.host, port, has_tls=tls is not None)
            yield Service(proxy_url, admin_url, gateway, telemetry, pool, tls)
        finally:
            gateway.is_draining = True


def _loads(gateway: Gateway, pool: WorkerPool | None) -> list[Load]:
    """The workers' parent serves no calls, but has background work of its own."""
    return [*pool.loads(), Load(samples=gateway.services.samples())] if pool else [gateway.load()]


async def serve(load: Callable[[], Config], workers: int, on_ready: Callable[[Service], None]) -> None:
    async with running(load(), workers) as service:
        settle_memory()
        signals = listen_for_signals()
        on_ready(service)
        tasks = Tasks()
        while await signals.get() not in (signal.SIGINT, signal.SIGTERM):
            await service.reload(load)
        log.info("Shutting down once the calls in flight have ended. Ctrl-C ends them now.")
        tasks.spawn(_hurry_on_signal(signals, service))
    await tasks.finish(0)
    if service.gateway.budgets.store.lost_charges or (service.pool and service.pool.has_lost_charges):
        raise ConfigError("Some charges could not be saved. The log has them, in the lines marked Unsaved.")


def listen_for_signals() -> asyncio.Queue[signal.Signals]:
    received = asyncio.Queue[signal.Signals]()
    if sys.platform != "win32":
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, received.put_nowait, number)
    return received


async def _hurry_on_signal(signals: asyncio.Queue[signal.Signals], service: Service) -> None:
    while await signals.get() != signal.SIGINT:
        pass
    if service.pool:
        service.pool.hurry()
    await service.gateway.calls.finish(0)


def _fixed_settings(config: Config) -> tuple[object, ...]:
    listen, admin, store = config.listen, config.admin, config.store
    ports = listen.host, listen.port, listen.tls is None, admin.host, admin.port
    return *ports, store.url, store.spool_dir, config.history.url, config.history.enabled
