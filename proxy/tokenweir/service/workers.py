"""`--workers`: several processes on the proxy port. Their parent keeps the sinks and the admin port."""

import asyncio
import contextlib
import logging
import socket
import sys
import time
from typing import NamedTuple

from tokenweir.config import Config
from tokenweir.config.schema import Listen
from tokenweir.errors import ConfigError
from tokenweir.runtime.channel import Channel, start_child
from tokenweir.runtime.tasks import Tasks
from tokenweir.server.gateway import Gateway
from tokenweir.service.app import proxy_app, stop_proxy
from tokenweir.service.listening import cannot_listen, listen, run_process, settle_memory, tls_context
from tokenweir.telemetry.log import dropped_log_lines
from tokenweir.telemetry.metrics import Load
from tokenweir.telemetry.record import CallRecord
from tokenweir.telemetry.sinks import Telemetry

log = logging.getLogger(__name__)

_RESTART_SECONDS = 1
_LOST_CHARGES_STATUS = 3
_LOAD_REPORT_SECONDS = 0.25
_STALLED_SECONDS = 3  # without a report
_MAX_UNSENT_BYTES = 16 * 1024 * 1024  # of records, while the parent does not read


# What the parent sends. A worker answers with a `Load` now and then, and with lists of `CallRecord`.
class _Start(NamedTuple):
    config: Config
    port: int


class _Reconfigure(NamedTuple):
    config: Config


class _Stop(NamedTuple):
    drains: bool  # lets the calls in flight finish


class _Dropped(NamedTuple):
    """From a worker: records that it could not send."""

    records: int
    at: float


class WorkerPool:
    """The parent's side: starts the workers, replaces those that die, and gathers what they record."""

    def __init__(self, config: Config, telemetry: Telemetry, size: int) -> None:
        self._config = config
        self._telemetry = telemetry
        self._size = size
        self._channels: set[Channel] = set()
        self._loads: dict[Channel, tuple[Load, float]] = {}  # with when it came
        self._tasks = Tasks()
        self._started = asyncio.Queue[bool]()
        self._is_stopping = False
        self.port = _claim_port(config)
        self.has_lost_charges = False

    async def start(self) -> None:
        for _ in range(self._size):
            self._tasks.spawn(self._keep_running())
        for _ in range(self._size):
            if not await self._started.get():
                raise ConfigError("A worker could not start. Its error is above.")

    def loads(self) -> list[Load]:
        overdue_at = time.monotonic() - _STALLED_SECONDS
        loads = [load._replace(is_stalled=at < overdue_at) for load, at in self._loads.values()]
        return loads or [Load(store_up=False)]

    def reconfigure(self, config: Config) -> None:
        self._config = config
        self._tell_all(_Reconfigure(config))

    async def stop(self) -> None:
        """Waits while each worker drains its calls and settles them."""
        self._is_stopping = True
        self._tell_all(_Stop(drains=True))
        await self._tasks.finish(self._config.listen.drain_seconds + 15)

    def hurry(self) -> None:
        """After `stop`, ends the calls in flight now."""
        self._tell_all(_Stop(drains=False))

    def _tell_all(self, message: _Reconfigure | _Stop) -> None:
        for channel in self._channels:
            channel.send(message)

    async def _keep_running(self) -> None:
        while not self._is_stopping:
            exit_code = await self._run_one()
            self.has_lost_charges |= exit_code == _LOST_CHARGES_STATUS
            if not self._is_stopping:
                self._started.put_nowait(False)
                log.error("A worker ended with status %s, and is being replaced.", exit_code)
                await asyncio.sleep(_RESTART_SECONDS)

    async def _run_one(self) -> int:
        process, channel = await start_child(__name__)
        self._channels.add(channel)
        channel.send(_Start(self._config, self.port))
        if self._is_stopping:
            channel.send(_Stop(drains=True))
        with contextlib.suppress(EOFError):
            while True:
                if isinstance(message := await channel.receive(), Load):
                    if channel not in self._loads:
                        self._started.put_nowait(True)
                    self._loads[channel] = message, time.monotonic()
                elif not isinstance(message, _Dropped):
                    self._telemetry.write(message)
                elif history := self._telemetry.history:
                    history.writer.count_lost(message.records, int(message.at * 1000))
        self._channels.remove(channel)
        self._loads.pop(channel, None)
        await channel.close()
        return await asyncio.to_thread(process.wait)


def _claim_port(config: Config) -> int:
    """The port to serve on. Workers share it, so they would not notice another proxy there. This does."""
    host, port = config.listen.host, config.listen.port
    try:
        with socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        ) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise cannot_listen(host, port, "--port or listen.port", error) from None


class _Worker:
    def __init__(self, parent: Channel, config: Config) -> None:
        self._parent = parent
        self._gateway = Gateway(config, self._send_records)
        self._dropped_records = 0

    async def serve(self, address: Listen, port: int) -> None:
        app, tls = proxy_app(self._gateway), tls_context(address.tls)
        runner = await listen(app, address.host, port, "listen.port", reuse_port=True, tls=tls)
        settle_memory()
        tasks = Tasks()
        tasks.spawn(self._report_load())
        with contextlib.suppress(EOFError):
            while isinstance(message := await self._parent.receive(), _Reconfigure):
                try:
                    tls_context(message.config.listen.tls, tls)
                    await self._gateway.reconfigure(message.config)
                except ConfigError as error:
                    log.error("A worker keeps its old configuration: %s", error)
        tasks.spawn(self._hurry_when_told())
        await stop_proxy(runner)
        await tasks.finish(0)
        await self._parent.close()
        if self._gateway.budgets.store.lost_charges:
            sys.exit(_LOST_CHARGES_STATUS)

    def _send_records(self, records: list[CallRecord]) -> None:
        if self._parent.unsent_bytes < _MAX_UNSENT_BYTES:
            self._parent.send(records)
        else:
            self._dropped_records += len(records)
            self._parent.send(_Dropped(len(records), records[0].started_at))

    async def _hurry_when_told(self) -> None:
        with contextlib.suppress(EOFError):
            if not (await self._parent.receive()).drains:
                await self._gateway.calls.finish(0)

    async def _report_load(self) -> None:
        while True:
            dropped_lines = dropped_log_lines() + self._dropped_records
            self._parent.send(self._gateway.load()._replace(dropped_lines=dropped_lines))
            await asyncio.sleep(_LOAD_REPORT_SECONDS)


async def _work() -> None:
    parent = await Channel.to_parent()
    start: _Start = await parent.receive()
    await _Worker(parent, start.config).serve(start.config.listen, start.port)


def main() -> None:
    run_process(_work())
