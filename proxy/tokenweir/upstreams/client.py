"""Sends requests to one upstream, and reads its replies. Redirects are not followed."""

import asyncio
import contextlib
import ssl
import time
import urllib.request
from collections.abc import Callable, Mapping
from typing import NamedTuple

import aiohttp
from aiohttp.http import HttpProcessingError
from multidict import CIMultiDict
from yarl import URL

from tokenweir.config import Upstream, is_loopback
from tokenweir.errors import Code, ConfigError, Refusal
from tokenweir.jsoncodec import parse_reply
from tokenweir.prompt import Json
from tokenweir.upstreams.connections import READ_BUFFER_BYTES, Connections, TrackedBody
from tokenweir.upstreams.headers import offered_protocols
from tokenweir.upstreams.hosts import Host, UpstreamRequest

_FAILURES = (aiohttp.ClientError, HttpProcessingError, TimeoutError)
_LOST = (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, aiohttp.ClientConnectionResetError)
_OPTIONAL_BYTES = 4 * 1024 * 1024


class UpstreamReply:
    """A reply whose status and headers have arrived. Whoever gets one must close it."""

    def __init__(self, response: aiohttp.ClientResponse, refusal_for: Callable[[Exception], Refusal]) -> None:
        self.status = response.status
        self.headers = response.headers
        self._response = response
        self._content = response.content
        self._refusal_for = refusal_for
        self._waiting_since: float | None = None  # for the next chunk
        self._silence_timer: asyncio.TimerHandle | None = None
        protocol = response.connection.protocol if response.connection else None
        if protocol is not None and (silence_seconds := protocol.read_timeout):
            # aiohttp would set a new timer for each chunk. This one is set again only when it expires.
            protocol.read_timeout = None
            self._fail_if_silent(silence_seconds)
        self._connection_closed = None if protocol is None else protocol.closed
        if self._connection_closed:
            self._connection_closed.add_done_callback(self._fail_if_unfinished)
        else:
            self._fail_if_unfinished(None)

    @property
    def is_read(self) -> bool:
        return self._content.at_eof()

    async def next_chunk(self) -> bytes:
        """The next bytes of the body; none at its end. Raises Refusal if it breaks off or falls silent."""
        self._waiting_since = time.monotonic()
        try:
            return await self._content.readany()
        except _FAILURES as error:
            if unread := self._read_before(error):
                return unread
            raise self._refusal_for(error) from None
        finally:
            self._waiting_since = None

    def close(self) -> None:
        """Returns the connection to the pool, or closes it if the reply was not read to its end."""
        if self._silence_timer:
            self._silence_timer.cancel()
        if self._connection_closed:
            self._connection_closed.remove_done_callback(self._fail_if_unfinished)
        self._response.release()

    def _fail_if_silent(self, seconds: float) -> None:
        """Fails a read that has waited so long, or else looks again when one could have."""
        left_seconds = seconds - (time.monotonic() - self._waiting_since if self._waiting_since else 0)
        if left_seconds > 0:
            loop = asyncio.get_running_loop()
            self._silence_timer = loop.call_later(left_seconds, self._fail_if_silent, seconds)
        else:
            self._content.set_exception(aiohttp.SocketTimeoutError())

    def _fail_if_unfinished(self, _: object) -> None:
        """aiohttp closes a connection whose chunked framing is broken, but leaves its reader waiting."""
        if not self._content.is_eof() and self._content.exception() is None:
            self._content.set_exception(aiohttp.ClientPayloadError())

    def _read_before(self, error: Exception) -> bytes:
        """The bytes that arrived before a failure, which aiohttp withholds once it has one."""
        self._content.set_exception(None)  # type: ignore[arg-type]
        unread = self._content.read_nowait()
        self._content.set_exception(error.with_traceback(None))
        return unread


class Handshake(NamedTuple):
    """An upstream's answer to a request for a WebSocket. The library keeps no body of a refusal."""

    status: int
    headers: Mapping[str, str]
    socket: aiohttp.ClientWebSocketResponse | None = None

    def close(self) -> None:
        """Whoever relays the socket closes it."""


class UpstreamClient:
    """The HTTP client of one configured upstream. Each failure of the network comes out as a Refusal."""

    def __init__(self, name: str, settings: Upstream, provider: str | None, connections: Connections) -> None:
        self.name = name
        self.settings = settings
        self._connections = connections
        self._host = Host(name, settings, provider)
        self._proxy = _proxy_for(self._host.base_url)
        self._ssl = _ssl_context(name, settings) if settings.ca_file else True
        self._timeout = aiohttp.ClientTimeout(
            connect=settings.connect_timeout_seconds, sock_read=settings.silence_timeout_seconds
        )

    def refresh_credentials(self) -> None:
        """Renews them if they are due, so that no call has to wait for that."""
        if self._host.credentials:
            self._host.credentials.refresh()

    async def send(
        self, request: UpstreamRequest, on_connected: Callable[[], None] | None = None
    ) -> UpstreamReply:
        """Waits for the reply's headers. `on_connected` is called as a body of bytes begins to go out."""
        url, headers = await self._host.address(request)
        try:
            if isinstance(request.body, bytes):
                response = await self._send_bytes(request.method, url, headers, request.body, on_connected)
            else:
                # An upload that is passed on as it arrives keeps its length, unless it is inflated here.
                length = request.headers.get("Content-Length") if request.body else None
                if length and "Content-Encoding" not in request.headers:
                    headers["Content-Length"] = length
                response = await self._request(
                    self._connections.pooled, request.method, url, headers, request.body
                )
        except _FAILURES as error:
            raise self._refusal_for(error) from None
        return UpstreamReply(response, self._refusal_for)

    async def fetch_optional(self, request: UpstreamRequest, wait_seconds: float = 1.5) -> Json | None:
        """A JSON answer that the proxy can do without: None after any failure, or after a short wait."""
        with contextlib.suppress(Refusal, TimeoutError):
            async with asyncio.timeout(wait_seconds):
                with contextlib.closing(await self.send(request)) as reply:
                    body = b""
                    while len(body) <= _OPTIONAL_BYTES and (chunk := await reply.next_chunk()):
                        body += chunk
                    return parse_reply(body) if reply.status == 200 else None
        return None

    async def connect_websocket(self, request: UpstreamRequest, max_message_bytes: int) -> Handshake:
        url, headers = await self._host.address(request)
        offered = offered_protocols(request.headers, self._host.keeps_callers_key(request))
        for name in [name for name in headers if name.lower().startswith("sec-websocket-")]:
            headers.popall(name, None)
        try:
            async with asyncio.timeout(self.settings.connect_timeout_seconds):
                socket = await self._connections.pooled.ws_connect(
                    url,
                    headers=headers,
                    protocols=offered,
                    proxy=self._proxy,
                    ssl=self._ssl,
                    max_msg_size=max_message_bytes,
                )
        except _FAILURES as error:
            if isinstance(error, aiohttp.WSServerHandshakeError) and error.status >= 400:
                kept = {
                    name: value for name, value in (error.headers or {}).items() if _is_about_limits(name)
                }
                return Handshake(error.status, CIMultiDict(kept))
            is_slow = isinstance(error, TimeoutError)  # nothing was billed, so another target may be tried
            raise self._refusal_for(aiohttp.ConnectionTimeoutError() if is_slow else error) from None
        return Handshake(101, {}, socket)

    async def _send_bytes(
        self,
        method: str,
        url: URL,
        headers: CIMultiDict[str],
        body: bytes,
        on_connected: Callable[[], None] | None,
    ) -> aiohttp.ClientResponse:
        tracked = TrackedBody(body, on_connected)
        try:
            return await self._request(self._connections.pooled, method, url, headers, tracked)
        except _LOST:
            if not tracked.crossed_idle_close():
                raise
        # The server had most likely closed it as idle. The pool's other connections may be just as stale.
        return await self._request(self._connections.unpooled, method, url, headers, tracked)

    async def _request(
        self, session: aiohttp.ClientSession, method: str, url: URL, headers: CIMultiDict[str], body: object
    ) -> aiohttp.ClientResponse:
        sending = session.request(
            method,
            url,
            headers=headers,
            data=body,
            allow_redirects=False,
            proxy=self._proxy,
            ssl=self._ssl,
            timeout=self._timeout,
        )
        if not isinstance(body, TrackedBody) or (body.size or 0) <= READ_BUFFER_BYTES:
            return await sending
        # The library's own timeout starts only once the body is sent, and a large one can get stuck.
        settings = self.settings
        async with asyncio.timeout(settings.connect_timeout_seconds + settings.silence_timeout_seconds):
            return await sending

    def _refusal_for(self, error: Exception) -> Refusal:
        """Names only the error's kind: its text can hold a URL with a key in it."""
        if isinstance(error, TimeoutError) and not isinstance(error, aiohttp.ConnectionTimeoutError):
            seconds = self.settings.silence_timeout_seconds
            message = f"Upstream '{self.name}' was silent for {seconds:g} s (silence_timeout_seconds). Retry."
            return Refusal(Code.UPSTREAM_TIMEOUT, message)
        setting = "ca_file" if isinstance(error, aiohttp.ClientSSLError) else "base_url"
        return Refusal(
            Code.UPSTREAM_UNREACHABLE,
            f"The connection to upstream '{self.name}' failed ({type(error).__name__}). "
            f"Retry, or ask the operator to check its {setting}.",
        )


def _is_about_limits(header: str) -> bool:
    return header.lower().startswith(("retry-after", "x-ratelimit-", "x-request-id"))


def _proxy_for(url: URL) -> str | None:
    """The HTTP proxy that the environment names. aiohttp's `trust_env` would look it up for every request."""
    host = url.host or ""
    if (url.scheme == "http" and is_loopback(host)) or urllib.request.proxy_bypass(f"{host}:{url.port}"):
        return None
    proxy = urllib.request.getproxies().get(url.scheme)
    return proxy if proxy is None or "://" in proxy else f"http://{proxy}"


def _ssl_context(name: str, settings: Upstream) -> ssl.SSLContext:
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(settings.ca_file)
    except OSError as error:
        raise ConfigError(
            f"upstreams.{name}.ca_file: {settings.ca_file} is not a PEM file: {error}"
        ) from None
    return context
