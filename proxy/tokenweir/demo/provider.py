"""A stand-in for OpenAI's chat completions and Anthropic's Messages. It has no model, and takes any key."""

import argparse
import asyncio
import contextlib
from collections.abc import Iterable
from dataclasses import dataclass

from aiohttp import web
from aiohttp.typedefs import Handler

from tokenweir.apis import APIS
from tokenweir.apis.fields import as_object
from tokenweir.demo import wording
from tokenweir.demo.answers import Answer, Answerer
from tokenweir.errors import Refusal
from tokenweir.planning.plan import Plan
from tokenweir.prompt import Json

_BODY_BYTES = 64 * 1024 * 1024
_LIFELIKE_SECONDS_PER_TOKEN = 0.01
_FIRST_TOKEN_WAITS = 25  # the pause before a stream's first event, in tokens' worth of time


def provider_app(seconds_per_token: float = 0) -> web.Application:
    provider = _Provider(Answerer(), seconds_per_token)
    app = web.Application(client_max_size=_BODY_BYTES, middlewares=[_errors])
    app.add_routes(
        [
            web.post("/v1/chat/completions", provider.chat),
            web.post("/v1/messages", provider.messages),
            web.post("/v1/messages/count_tokens", provider.count),
            web.get("/healthz", _health),
        ]
    )
    return app


def outage_app() -> web.Application:
    """A provider's region that is down."""

    async def fail(_: web.Request) -> web.Response:
        error = {"type": "server_error", "message": "The service is temporarily unavailable."}
        return web.json_response({"error": error}, status=503)

    app = web.Application(client_max_size=_BODY_BYTES)
    app.router.add_route("*", "/{path:.*}", fail)
    return app


@dataclass(frozen=True, slots=True)
class _Provider:
    answerer: Answerer
    seconds_per_token: float

    async def chat(self, request: web.Request) -> web.StreamResponse:
        plan, body = await self._read(request, "openai_chat")
        answer = self.answerer.answer(plan, body)
        if not plan.traits.stream:
            return await self._whole(answer, wording.chat_completion(answer))
        with_usage = bool(as_object(body.get("stream_options")).get("include_usage"))
        return await self._stream(request, wording.chat_events(answer, with_usage))

    async def messages(self, request: web.Request) -> web.StreamResponse:
        plan, body = await self._read(request, "anthropic_messages")
        answer = self.answerer.answer(plan, body)
        if not plan.traits.stream:
            return await self._whole(answer, wording.message(answer))
        return await self._stream(request, wording.message_events(answer))

    async def count(self, request: web.Request) -> web.Response:
        plan, _ = await self._read(request, "anthropic_messages")
        return web.json_response({"input_tokens": plan.received.tokens})

    async def _read(self, request: web.Request, api_name: str) -> tuple[Plan, Json]:
        return await asyncio.to_thread(self.answerer.read, APIS[api_name], await request.read())

    async def _whole(self, answer: Answer, body: Json) -> web.Response:
        await asyncio.sleep(self.seconds_per_token * (_FIRST_TOKEN_WAITS + answer.usage.output_tokens))
        return web.json_response(body)

    async def _stream(self, request: web.Request, events: Iterable[bytes]) -> web.StreamResponse:
        reply = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await asyncio.sleep(self.seconds_per_token * _FIRST_TOKEN_WAITS)
        with contextlib.suppress(ConnectionError):  # the caller may hang up
            await reply.prepare(request)
            for event in events:
                await reply.write(event)
                await asyncio.sleep(self.seconds_per_token)
        return reply


@web.middleware
async def _errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as refusal:
        error = {"type": "invalid_request_error", "code": refusal.code, "message": str(refusal)}
        return web.json_response({"type": "error", "error": error}, status=400)


async def _health(_: web.Request) -> web.Response:
    return web.json_response({"status": "ok"})


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tokenweir.demo.provider", description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8789)
    options = parser.parse_args()
    app = provider_app(_LIFELIKE_SECONDS_PER_TOKEN)
    web.run_app(app, host=options.host, port=options.port, access_log=None, shutdown_timeout=2)


if __name__ == "__main__":
    main()
