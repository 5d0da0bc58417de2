"""Reads an upstream's replies about batches, in bounded memory and without stalling the event loop."""

import contextlib
import functools
import io
from collections.abc import AsyncIterator, Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from msgspec import structs
from multidict import CIMultiDictProxy

from tokenweir.errors import Code, Refusal
from tokenweir.upstreams.client import UpstreamClient, UpstreamReply
from tokenweir.upstreams.hosts import UpstreamRequest

if TYPE_CHECKING:
    from tokenweir.server.gateway import Gateway

_T = TypeVar("_T")

_INLINE_BYTES = 512 * 1024  # a few milliseconds of parsing


class WholeReply(NamedTuple):
    """A reply that has been read to its end."""

    status: int
    headers: CIMultiDictProxy[str]
    body: bytes

    @property
    def is_ok(self) -> bool:
        return self.status < 300


class ReplyReader(NamedTuple):
    """Reads on behalf of one call or one check, whose share of the memory is counted under `holder`."""

    gateway: "Gateway"
    holder: object
    team: str

    async def fetch(
        self, client: UpstreamClient, request: UpstreamRequest, on_status: Callable[[int], None] | None = None
    ) -> WholeReply:
        """Raises Refusal if the upstream fails, or its reply is over `limits.max_reply_bytes`."""
        body = io.BytesIO()
        with contextlib.closing(await client.send(request)) as reply:
            if on_status:
                on_status(reply.status)
            async for chunk in chunks_of(reply):
                body.write(chunk)
                await self.reserve(body.tell())
        return WholeReply(reply.status, reply.headers, body.getvalue())

    async def reserve(self, size_bytes: int) -> None:
        """Waits until there is room to keep this much of a reply. Raises Refusal if there never will be."""
        limits = self.gateway.setup.config.limits
        if size_bytes > limits.max_reply_bytes:
            raise Refusal(
                Code.REPLY_TOO_LARGE,
                f"The upstream's reply is over {limits.max_reply_bytes} bytes. "
                "The operator can raise limits.max_reply_bytes.",
            )
        await self.gateway.reply_memory.reserve(self.holder, self.team, size_bytes, limits)

    async def parse(self, read: Callable[[bytes], _T], body: bytes) -> _T:
        """`read(body)`, in a side process if the body is large."""
        if len(body) <= _INLINE_BYTES:
            return read(body)
        return await self.gateway.offload.in_process(self.team, functools.partial(read, body))


async def open_download(client: UpstreamClient, request: UpstreamRequest) -> UpstreamReply:
    """Sends a request for a file's content. Gemini redirects that to the same path under `/download`."""
    reply = await client.send(request)
    moved = f"/download{request.path}"
    if 300 <= reply.status < 400 and moved in reply.headers.get("Location", ""):
        reply.close()
        return await client.send(structs.replace(request, path=moved))
    return reply


async def chunks_of(reply: UpstreamReply) -> AsyncIterator[bytes]:
    while chunk := await reply.next_chunk():
        yield chunk
