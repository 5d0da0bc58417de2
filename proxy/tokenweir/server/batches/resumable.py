"""Gemini's resumable uploads, whose chunks are led through the proxy so that their items can be read."""

import secrets
from collections.abc import AsyncIterator
from dataclasses import replace

from aiohttp import web
from msgspec import structs
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from tokenweir.apis.batch_routes import UPLOAD_CHUNK_PATH, BatchRoute
from tokenweir.auth.authenticator import Principal
from tokenweir.errors import Code, Refusal
from tokenweir.planning.manifest import Manifest
from tokenweir.server.batches.exchange import (
    answer,
    batches_of,
    client_with_key,
    proxy_url,
    reader_of,
    request_to,
    scope_of,
)
from tokenweir.server.batches.items import FileReader, source_of
from tokenweir.server.batches.records import Owned, Scope, Upload
from tokenweir.server.batches.replies import WholeReply
from tokenweir.server.batches.uploads import StreamedBody, gemini_upstream, keep_file
from tokenweir.server.call import Call
from tokenweir.server.request_body import body_chunks
from tokenweir.upstreams.headers import without_parameter

_ADDRESS = "X-Goog-Upload-URL"
# These would let a chunk go to the provider unread.
_PROVIDERS_OWN = (_ADDRESS, "X-Goog-Upload-Control-URL", "X-GUploader-UploadID", "Location")


def is_resumable(call: Call) -> bool:
    return call.vendor == "gemini" and "start" in _commands(call)


async def start_upload(call: Call, route: BatchRoute) -> web.StreamResponse:
    """Relays an upload's start, and answers with an address at the proxy in place of the provider's.

    That address is good for this one upload, for a day, and stands in for the team's key.
    """
    client, principal = client_with_key(call, gemini_upstream(call)), call.principal
    body = await call.gateway.request_bodies.read(call, principal.team, call.request, call.limits)
    reply = await reader_of(call).fetch(client, request_to(call, client, body))
    if not reply.is_ok or _ADDRESS not in reply.headers:
        await keep_file(call, scope_of(call, route), Owned(client.name), reply)
        return await answer(call, reply)
    address, token = URL(reply.headers[_ADDRESS]), secrets.token_urlsafe(24)
    # Only its path is taken, so that the provider's key goes to no host but the configured one.
    path = address.raw_path.removeprefix(URL(client.settings.base_url).raw_path.rstrip("/"))
    query = without_parameter(address.raw_query_string, "key")
    upload = Upload(principal.team, principal.key_name, client.name, path, query, Manifest(client.name))
    await batches_of(call).records.put_upload(token, upload)
    own_address = f"{proxy_url(call)}{UPLOAD_CHUNK_PATH}?upload_id={token}"
    return await answer(call, _with_address(reply, own_address))


async def upload_chunk(call: Call) -> web.StreamResponse:
    """Relays a chunk, or another command about an upload. Any replica can take any of them."""
    batches, token = batches_of(call), call.request.query.get("upload_id", "")
    upload = await _identify_upload(call, token)
    client = client_with_key(call, upload.upstream)
    offset = call.request.headers.get("X-Goog-Upload-Offset", "0").strip()
    is_next = offset == str(upload.offset_bytes) or not call.request.body_exists
    chunk = _Chunk(call, upload if is_next else replace(upload, manifest=None), token)
    body = StreamedBody(chunk.pieces())
    await body.read_opening()
    request = structs.replace(call.upstream_request(upload.path, None), raw_query=upload.query)
    reply = await body.send(call, client, request)
    if reply.is_ok:
        upload = await chunk.uploaded() if body.is_whole else replace(upload, manifest=None)
        if reply.headers.get("X-Goog-Upload-Status") == "active":
            await batches.records.put_upload(token, upload)
        else:
            owned = Owned(client.name, upload.manifest if "finalize" in _commands(call) else None)
            await keep_file(call, Scope(upload.team, "gemini", "file"), owned, reply)
            await batches.records.remove_upload(token)
    else:
        chunk.undo()
    return await answer(call, _with_address(reply, None))


class _Chunk:
    """Reads one chunk, from where the last one ended."""

    def __init__(self, call: Call, upload: Upload, token: str) -> None:
        self._call, self._upload, self._token = call, upload, token
        self._partial_lines = batches_of(call).partial_lines
        self._size_bytes = 0
        self._line_start = self._partial_lines.take(f"{token}:{upload.offset_bytes}")
        self._reader = None
        if upload.manifest is not None:
            self._reader = FileReader(call, source_of(call), upload.manifest)
            self._reader.resume(self._line_start, upload.partial_line_bytes)

    async def pieces(self) -> AsyncIterator[bytes]:
        async for piece in body_chunks(self._call.request, self._call.limits):
            self._size_bytes += len(piece)
            if self._reader:
                await self._reader.feed(piece)
            yield piece

    async def uploaded(self) -> Upload:
        """The upload, now that the provider has this chunk."""
        reader, offset_bytes = self._reader, self._upload.offset_bytes + self._size_bytes
        if reader is None:
            return self._upload
        await (reader.end() if "finalize" in _commands(self._call) else reader.flush())
        if line := reader.partial_line:
            self._partial_lines.keep(f"{self._token}:{offset_bytes}", line)
        return replace(
            self._upload,
            manifest=reader.manifest,
            offset_bytes=offset_bytes,
            partial_line_bytes=reader.partial_line_bytes,
        )

    def undo(self) -> None:
        """The provider has refused this chunk, so it may come again."""
        if self._line_start:
            self._partial_lines.keep(f"{self._token}:{self._upload.offset_bytes}", self._line_start)


async def _identify_upload(call: Call, token: str) -> Upload:
    upload, config = await batches_of(call).records.upload(token), call.setup.config
    if upload is None or (config.teams and upload.team not in config.teams):
        raise Refusal(Code.INVALID_KEY, "This upload is unknown, has ended or has expired. Start it again.")
    call.principal = Principal(upload.team, upload.key_name, config.team(upload.team), has_provider_key=False)
    return upload


def _commands(call: Call) -> list[str]:
    return call.request.headers.get("X-Goog-Upload-Command", "").lower().replace(",", " ").split()


def _with_address(reply: WholeReply, own_address: str | None) -> WholeReply:
    headers = CIMultiDict(reply.headers)
    for name in _PROVIDERS_OWN:
        headers.popall(name, None)
    if own_address:
        headers[_ADDRESS] = own_address
    return reply._replace(headers=CIMultiDictProxy(headers))
