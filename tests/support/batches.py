"""The batch APIs of OpenAI, Anthropic and Gemini, for the scripted provider. A test ends each batch."""

import itertools
import json
import re
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from email.parser import BytesParser

import aiohttp
from aiohttp import web

from tests.support.provider import INPUT_TOKENS, OUTPUT_TOKENS, answer_plausibly, chat_reply, messages_answer
from tests.support.proxy import CLAUDE_HELLO, GEMINI_HELLO, HELLO, TEAM_KEY, eventually

# What the scripted usage of one item costs, at half the list price.
ITEM_USD = {"openai": Decimal("0.000225"), "anthropic": Decimal("0.0003"), "gemini": Decimal("0.00004")}
BATCH_TEAM = {"allow_routes": ["batches"], "budgets": [{"usd": 10, "per": "month"}]}
HEADERS = {
    "openai": {},
    "anthropic": {"anthropic-version": "2023-06-01"},
    "gemini": {"x-goog-api-key": "unused"},
}
GEMINI_BATCH = "/v1beta/models/gemini-2.5-flash:batchGenerateContent"
_BODIES = {
    "openai": HELLO | {"max_completion_tokens": 100},
    "anthropic": CLAUDE_HELLO,
    "gemini": GEMINI_HELLO | {"generationConfig": {"maxOutputTokens": 100}},
}


def item(vendor, number=0, **members):
    """A member that is None is left out."""
    body = {name: value for name, value in (_BODIES[vendor] | members).items() if value is not None}
    return {
        "openai": {"custom_id": str(number), "method": "POST", "url": "/v1/chat/completions", "body": body},
        "anthropic": {"custom_id": str(number), "params": body},
        "gemini": {"key": str(number), "request": body},
    }[vendor]


def items(vendor, count=2, **members):
    return [item(vendor, number, **members) for number in range(count)]


def lines(documents):
    return b"".join(json.dumps(document).encode() + b"\n" for document in documents)


async def upload(proxy, content, key=TEAM_KEY, purpose="batch", root="/v1", query=""):
    form = aiohttp.FormData()
    form.add_field("file", content, filename="items.jsonl")
    form.add_field("purpose", purpose)
    url, headers = f"{proxy.url}{root}/files{query}", {"Authorization": f"Bearer {key}"}
    async with proxy.client.post(url, data=form, headers=headers) as reply:
        reply.raw = await reply.read()
    return reply


async def submit(proxy, vendor, some=None, key=TEAM_KEY, headers=None):
    """The reply to a batch's submission; `id` is the batch's, and `path` where its status is."""
    some, headers = some or items(vendor), HEADERS[vendor] | (headers or {})
    if vendor == "openai":
        uploaded = await upload(proxy, lines(some), key)
        assert uploaded.status == 200, uploaded.raw
        path, body = "/v1/batches", batch_of_file(json.loads(uploaded.raw)["id"])
    elif vendor == "anthropic":
        path, body = "/v1/messages/batches", {"requests": some}
    else:
        path, body = GEMINI_BATCH, {"batch": {"inputConfig": {"requests": {"requests": some}}}}
    reply = await proxy.post(body, path, headers, key)
    reply.id = json.loads(reply.raw).get("name" if vendor == "gemini" else "id")
    reply.path = f"{'/v1beta' if vendor == 'gemini' else path}/{reply.id}"
    return reply


def batch_of_file(file_id):
    return {"input_file_id": file_id, "endpoint": "/v1/chat/completions", "completion_window": "24h"}


async def get(proxy, path, vendor="openai", key=TEAM_KEY, method="GET"):
    return await proxy.post(None, path, HEADERS[vendor], key, method)


async def balance(proxy, team="search"):
    """What the team's first budget has spent and holds."""
    budget = json.loads((await proxy.admin(f"/admin/teams/{team}")).raw)["budgets"][0]
    return Decimal(budget["spent"]), Decimal(budget["held"])


async def charged(proxy, team="search"):
    """The team's spend, once it has any and nothing is held."""

    async def settled():
        spent, held = await balance(proxy, team)
        return not held and spent

    return await eventually(settled)


@dataclass
class Batch:
    vendor: str
    id: str
    items: list
    is_inline: bool = False
    state: str = "running"
    results: list = field(default_factory=list)
    succeeded: int = 0
    created_at: float = field(default_factory=time.time)
    extra: dict = field(default_factory=dict)  # further members of its status


class BatchProvider:
    def __init__(self, provider):
        provider.default = self._answer
        self.provider = provider
        self.batches, self.files = {}, {}
        self._uploads = {}
        self._serials = itertools.count(1)

    @property
    def last(self):
        return list(self.batches.values())[-1]

    def end(self, batch=None, succeeded=None, state="completed", results=None):
        """The first `succeeded` items get the scripted usage, and the others fail."""
        batch = batch or self.last
        batch.state, batch.succeeded = state, len(batch.items) if succeeded is None else succeeded
        batch.results = results or [
            _result(batch.vendor, each, at < batch.succeeded) for at, each in enumerate(batch.items)
        ]
        if batch.succeeded and batch.vendor != "anthropic" and not batch.is_inline:
            self.files[self.results_id(batch)] = lines(batch.results)

    def results_id(self, batch):
        return f"file-of-{batch.id}" if batch.vendor == "openai" else f"files/batch-{batch.id[8:]}"

    async def _answer(self, request, received):
        path = re.sub(r"^/openai(/v1)?/", "/v1/", request.path)
        is_gemini = "x-goog-api-key" in request.headers
        vendor = "gemini" if is_gemini else "anthropic" if "/messages/" in path else "openai"
        if vendor == "anthropic" and "anthropic-version" not in request.headers:
            return web.json_response({}, status=400)
        if path.startswith("/upload/"):
            return self._gemini_upload(request, received)
        found = re.search(r"/(batches|files)(?:/([^/:]+))?(?:[/:](\w+))?$", path)
        if found is None:
            is_batch = re.search(":(batchGenerate|asyncBatch)", path)
            return (
                self._create(vendor, received.body) if is_batch else await answer_plausibly(request, received)
            )
        kind, object_id, action = found.groups()
        if object_id is None:
            return self._collection(vendor, kind, request, received)
        object_id = f"{kind}/{object_id}" if is_gemini else object_id
        return self._object(vendor, kind, object_id, action, request)

    def _collection(self, vendor, kind, request, received):
        if request.method == "POST" and kind == "batches":
            return self._create(vendor, received.body)
        if request.method == "POST":
            header = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
            parts = BytesParser().parsebytes(header + received.raw).get_payload()
            file_id = f"file-{next(self._serials)}"
            self.files[file_id] = next(part for part in parts if part.get_filename()).get_payload(decode=True)
            return web.json_response(self._file(file_id))
        if kind == "batches":
            entries = [self._status(each) for each in self.batches.values() if each.vendor == vendor]
        else:
            entries = [self._file(name) for name in self.files if ("/" in name) == (vendor == "gemini")]
        member = "data" if vendor != "gemini" else "files" if kind == "files" else "operations"
        return web.json_response({member: entries[::-1][:3], "has_more": len(entries) > 3})

    def _object(self, vendor, kind, object_id, action, request):
        known = self.batches if kind == "batches" else self.files
        if object_id not in known:
            return web.json_response({"error": {"message": "No such object."}}, status=404)
        if request.method == "DELETE":
            del known[object_id]
            return web.json_response({"id": object_id, "deleted": True})
        if action == "download" and not request.path.startswith("/download/"):
            raise web.HTTPFound(f"{self.provider.url}/download{request.path_qs}")
        if kind == "files":
            return web.Response(body=known[object_id]) if action else web.json_response(self._file(object_id))
        if action == "results":
            return web.Response(body=lines(known[object_id].results), content_type="application/x-jsonl")
        if action == "cancel":
            self.end(known[object_id], succeeded=1, state="cancelled")
        return web.json_response(self._status(known[object_id]))

    def _create(self, vendor, body):
        source = next(iter(body.get("batch", {}).values()), {})
        file_id = body.get("input_file_id") or source.get("fileName") or source.get("file_name")
        if file_id:
            some = [json.loads(line) for line in self.files[file_id].splitlines()]
        else:
            some = body.get("requests") or source["requests"]["requests"]
        prefix = {"openai": "batch_", "anthropic": "msgbatch_", "gemini": "batches/b"}[vendor]
        batch = Batch(vendor, f"{prefix}{next(self._serials)}", some, is_inline=not file_id)
        self.batches[batch.id] = batch
        return web.json_response(self._status(batch))

    def _gemini_upload(self, request, received):
        command = request.headers.get("X-Goog-Upload-Command", "")
        if command == "start":
            upload_id = f"u{next(self._serials)}"
            self._uploads[upload_id] = b""
            address = f"{self.provider.url}{request.path}?upload_id={upload_id}&upload_protocol=resumable"
            return web.Response(headers={"X-Goog-Upload-URL": address, "X-Goog-Upload-Status": "active"})
        upload_id = request.query.get("upload_id", f"u{next(self._serials)}")
        self._uploads[upload_id] = self._uploads.get(upload_id, b"") + received.raw
        if command == "upload":
            return web.Response(headers={"X-Goog-Upload-Status": "active"})
        self.files[f"files/{upload_id}"] = self._uploads.pop(upload_id)
        document = {"file": self._file(f"files/{upload_id}")}
        return web.json_response(document, headers={"X-Goog-Upload-Status": "final"})

    def _file(self, file_id):
        if "/" in file_id:
            return {"name": file_id, "sizeBytes": str(len(self.files[file_id]))}
        purpose = "batch_output" if "-of-" in file_id else "batch"
        return {"id": file_id, "object": "file", "bytes": len(self.files[file_id]), "purpose": purpose}

    def _status(self, batch):
        has_ended, expires_at = batch.state != "running", batch.created_at + 86_400
        results_id = self.results_id(batch) if batch.succeeded else None
        if batch.vendor == "openai":
            return {
                "id": batch.id,
                "object": "batch",
                "status": batch.state if has_ended else "in_progress",
                "expires_at": int(expires_at),
                "output_file_id": results_id,
                "request_counts": {"total": len(batch.items), "completed": batch.succeeded},
            } | batch.extra
        if batch.vendor == "anthropic":
            results_url = f"{self.provider.url}/v1/messages/batches/{batch.id}/results"
            return {
                "id": batch.id,
                "type": "message_batch",
                "processing_status": "ended" if has_ended else "in_progress",
                "expires_at": datetime.fromtimestamp(expires_at, UTC).isoformat(),
                "request_counts": {"succeeded": batch.succeeded},
                "results_url": results_url if has_ended else None,
            }
        state = "SUCCEEDED" if batch.state == "completed" else batch.state.upper()
        metadata = {
            "state": f"BATCH_STATE_{state}",
            "batchStats": {"successfulRequestCount": str(batch.succeeded)},
        }
        if batch.succeeded:
            inline = {"inlinedResponses": {"inlinedResponses": batch.results}}
            metadata["output"] = inline if batch.is_inline else {"responsesFile": results_id}
        operation = {"name": batch.id, "metadata": metadata}
        return operation | ({"done": True, "response": metadata.get("output", {})} if has_ended else {})


def _result(vendor, request, has_succeeded):
    if vendor == "openai":
        body = chat_reply(model=request["body"]["model"]) if has_succeeded else {"error": {"message": "No."}}
        response = {"status_code": 200 if has_succeeded else 400, "body": body}
        return {"custom_id": request["custom_id"], "response": response, "error": None}
    if vendor == "anthropic":
        message = messages_answer({})[0] | {"model": f"{request['params']['model']}-20250929"}
        result = {"type": "succeeded", "message": message} if has_succeeded else {"type": "canceled"}
        return {"custom_id": request["custom_id"], "result": result}
    if not has_succeeded:
        return {"error": {"code": 1, "message": "Cancelled."}}
    if "content" in request["request"]:
        return {"response": {"embedding": {"values": [0.5]}, "tokenCount": INPUT_TOKENS}}
    candidate = {"content": {"role": "model", "parts": [{"text": "Hello."}]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    return {"response": {"candidates": [candidate], "usageMetadata": usage}}
