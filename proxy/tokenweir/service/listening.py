"""Putting an application on a port, and setting a process up to serve."""

import asyncio
import gc
import logging
import os
import ssl
import sys
from collections.abc import Coroutine
from typing import Any

from aiohttp import web

from tokenweir.config.schema import Tls
from tokenweir.errors import ConfigError
from tokenweir.telemetry.log import BackgroundHandler

# Twice the longest sign-in token, so that one past that limit still gets a refusal which does not quote it.
LINE_LIMITS: dict[str, Any] = {"max_line_size": 32 * 1024, "max_field_size": 32 * 1024}

_STDERR = 2
_BACKLOG = 4096
# How long a thread can keep the event loop from the interpreter lock. A call waits for it dozens of times.
_SWITCH_SECONDS = 0.00025


async def listen(
    app: web.Application,
    host: str,
    port: int,
    setting: str,
    reuse_port: bool = False,
    tls: ssl.SSLContext | None = None,
) -> web.AppRunner:
    """Starts to serve `app`. Raises ConfigError, which names `setting`, if the port cannot be had."""
    # aiohttp's own log quotes malformed requests, headers and keys included.
    quiet = logging.getLogger("tokenweir.http")
    quiet.disabled = True
    runner = web.AppRunner(
        app, access_log=None, logger=quiet, handler_cancellation=True, shutdown_timeout=2, **LINE_LIMITS
    )
    await runner.setup()
    try:
        await web.TCPSite(
            runner, host, port, backlog=_BACKLOG, reuse_port=reuse_port, ssl_context=tls
        ).start()
    except OSError as error:
        await runner.cleanup()
        raise cannot_listen(host, port, setting, error) from None
    return runner


def cannot_listen(host: str, port: int, setting: str, error: OSError) -> ConfigError:
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
    return ConfigError(f"Cannot listen on {host}:{port}: {cause}. Choose another address with {setting}.")


def tls_context(tls: Tls | None, in_use: ssl.SSLContext | None = None) -> ssl.SSLContext | None:
    """A context with the certificate. Given the one `in_use`, it renews that, for new connections."""
    if tls is None:
        return None
    context = in_use or ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        tls.load_into(context)
    except OSError as error:
        raise ConfigError(f"listen.tls: the certificate cannot be loaded: {error}") from None
    return context


def url_of(host: str, port: int, has_tls: bool = False) -> str:
    scheme = "https" if has_tls else "http"
    return f"{scheme}://[{host}]:{port}" if ":" in host else f"{scheme}://{host}:{port}"


def run_process(main: Coroutine[Any, Any, None]) -> None:
    """Runs `main` as a server: on uvloop, with many files allowed, and with a log that never blocks."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", handlers=[BackgroundHandler(_STDERR)])
    logging.getLogger("tokenweir").setLevel(logging.INFO)
    sys.setswitchinterval(_SWITCH_SECONDS)
    if sys.platform == "win32":
        asyncio.run(main)
    else:
        import resource

        import uvloop

        # Each stream takes two sockets, and the usual soft limit is 1,024.
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (min(most_files, 1 << 20) if most_files > 0 else 10240, most_files)
        )
        uvloop.run(main)


def settle_memory() -> None:
    """Spare the collector the price lists and modules, which live as long as the process."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(10_000)
