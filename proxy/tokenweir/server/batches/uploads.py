"""Passes the upload of a batch's file on as it arrives, and reads its items on the way."""

from collections.abc import AsyncIterator

from aiohttp import web
from msgspec import structs
from multidict import CIMultiDict, CIMultiDictProxy

from tokenweir.apis.batch_routes import BatchRoute
from tokenweir.apis.batches.forms import FormSplitter, Part
from tokenweir.errors import Code, Refusal
from tokenweir.jsoncodec import parse_reply
from tokenweir.planning.batch_items import batch_targets
from tokenweir.planning.manifest import Manifest
from tokenweir.server.batches.exchange import (
    answer,
    api_of,
    batches_of,
    client_with_key,
    reader_of,
    request_to,
    scope_of,
)
from tokenweir.server.batches.items import BLOCK_BYTES, FileReader, source_of
from tokenweir.server.batches.records import Owned, Scope
from tokenweir.server.batches.replies import WholeReply
from tokenweir.server.call import Call
from tokenweir.server.request_body import body_chunks
from tokenweir.upstreams.client import UpstreamClient
from tokenweir.upstreams.hosts import UpstreamRequest

_MODEL_HEADER = "x-tokenweir-model"
_PURPOSE_BYTES = 100


class StreamedBody:
    """A body that is sent while it is made. It keeps why it stopped, which the HTTP client does not tell."""

    def __init__(self, pieces: AsyncIterator[bytes]) -> None:
        self.opening = b""
        self.is_whole = False
        self._pieces = pieces
        self._refusal: Refusal | None = None

    async def read_opening(self) -> None:
        """Reads a block's worth, before anything is sent. Most files end within it."""
        opening = bytearray()
        async for piece in self._pieces:
            opening += piece
            if len(opening) > BLOCK_BYTES // 2:
                break
        else:
            self.is_whole = True
        self.opening = bytes(opening)

    async def send(self, call: Call, client: UpstreamClient, request: UpstreamRequest) -> WholeReply:
        try:
            body = self.opening if self.is_whole else self._all()
            return await reader_of(call).fetch(client, structs.replace(request, body=body))
        except Refusal as failure:
            raise self._refusal or failure from None

    async def _all(self) -> AsyncIterator[bytes]:
        yield self.opening
        try:
            async for piece in self._pieces:
                if piece:
                    yield piece
        except Refusal as refusal:
            self._refusal = refusal
            raise
        self.is_whole = True


async def upload_file(call: Call, route: BatchRoute) -> web.StreamResponse:
    """An upload in one request: OpenAI's form, or Gemini's multipart or plain body."""
    is_gemini = call.vendor == "gemini"
    if is_gemini and "upload_id" in call.request.query:
        message = "Send an upload's chunks to the address in x-goog-upload-url, as the proxy gave it."
        call.refuse_unless_observing(Refusal(Code.INVALID_REQUEST, message))
    source = source_of(call)._replace(stops_if_misrouted=not call.observes)
    reader = FileReader(call, source, Manifest(gemini_upstream(call) if is_gemini else None))
    is_form = call.request.content_type.startswith("multipart/") or not (is_gemini or call.observes)
    body = StreamedBody(_form_pieces(call, reader) if is_form else _file_pieces(call, reader))
    await body.read_opening()
    default = call.setup.router.default_upstream(call.api, call.route.is_azure)
    reader.manifest.upstream = reader.manifest.upstream or default
    client = client_with_key(call, reader.manifest.upstream)
    request = request_to(call, client)
    if reader.has_renamed:
        headers = CIMultiDict(request.headers)
        headers.popall("Content-Length", None)
        request = structs.replace(request, headers=CIMultiDictProxy(headers))
    reply = await body.send(call, client, request)
    await keep_file(
        call, scope_of(call, route), Owned(client.name, reader.manifest if body.is_whole else None), reply
    )
    return await answer(call, reply)


def gemini_upstream(call: Call) -> str | None:
    """Gemini's files name no model. So one goes to the default upstream, unless a header names its model."""
    model_name = call.request.headers.get(_MODEL_HEADER, "").strip().removeprefix("models/")
    targets = batch_targets(call.setup.planner, source_of(call), model_name) if model_name else []
    return targets[0].upstream if targets else call.setup.router.default_upstream("gemini")


async def keep_file(call: Call, scope: Scope, owned: Owned, reply: WholeReply) -> None:
    """Gives the file that a reply announces, if any, to the team."""
    api, document = api_of(call), await reader_of(call).parse(parse_reply, reply.body) or {}
    if reply.is_ok and (file_id := api.object_id(document)):
        await batches_of(call).records.put_owned(scope, file_id, owned, api.file_expires_at(document))


async def _file_pieces(call: Call, reader: FileReader) -> AsyncIterator[bytes]:
    async for chunk in body_chunks(call.request, call.limits):
        yield await reader.feed(chunk)
    yield await reader.end()


async def _form_pieces(call: Call, reader: FileReader) -> AsyncIterator[bytes]:
    """The form, with its file read. A refusal comes before the form's end, so the upstream keeps nothing."""
    form = FormSplitter(call.request.headers.get("Content-Type", ""))
    file: Part | None = None
    purpose = b""
    async for chunk in body_chunks(call.request, call.limits):
        for part, piece in form.split(chunk):
            if part and _is_file(call, part):
                if part != (file := file or part):
                    raise Refusal(Code.INVALID_REQUEST, "The form has two files. Upload each by itself.")
                yield await reader.feed(piece)
                continue
            if part and part.name == "purpose":
                purpose = (purpose + piece)[:_PURPOSE_BYTES]
            yield await reader.end() + piece
    closing = form.take_rest()
    if call.vendor == "openai" and purpose != b"batch":
        call.refuse_unless_observing(
            Refusal(
                Code.ROUTE_NOT_ALLOWED,
                "allow_routes: [batches] covers only files whose purpose is 'batch'. To upload others, "
                "add files to the team's pass_through.",
            )
        )
    yield await reader.end() + closing


def _is_file(call: Call, part: Part) -> bool:
    """Gemini's multipart upload has the file's description, and then the file."""
    return part.position > 0 if call.vendor == "gemini" else part.name == "file"
