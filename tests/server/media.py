"""Requests and replies of the media APIs, and a stand-in for the Realtime API."""

import asyncio
import io
import json
import wave

from aiohttp import web

FORM = {"Content-Type": "multipart/form-data; boundary=cut"}
IMAGES, EDITS = "/v1/images/generations", "/v1/images/edits"
SPEECH, TRANSCRIPTIONS = "/v1/audio/speech", "/v1/audio/transcriptions"
IMAGE_USAGE = {
    "input_tokens": 300,
    "input_tokens_details": {"text_tokens": 100, "image_tokens": 200},
    "output_tokens": 1000,
}
RESPONSE_USAGE = {
    "input_tokens": 1000,
    "input_token_details": {
        "text_tokens": 400,
        "audio_tokens": 600,
        "cached_tokens": 300,
        "cached_tokens_details": {"text_tokens": 200, "audio_tokens": 100},
    },
    "output_tokens": 500,
    "output_token_details": {"text_tokens": 100, "audio_tokens": 400},
}


def form(*fields, **named):
    """A value that is bytes goes as a file."""
    parts = []
    for name, value in (*fields, *named.items()):
        is_file = isinstance(value, bytes)
        head = f'--cut\r\nContent-Disposition: form-data; name="{name}"' + '; filename="a"' * is_file
        parts.append(f"{head}\r\n\r\n".encode() + (value if is_file else str(value).encode()) + b"\r\n")
    return b"".join(parts) + b"--cut--\r\n"


def wav(seconds):
    with wave.open(file := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(int(seconds * 8000)))
    return file.getvalue()


def drawn(images=1, **members):
    return {"created": 1, "data": [{"b64_json": "aGk="}] * images, **members}


def response_events(response_id="resp_1", usage=RESPONSE_USAGE):
    return [
        {"type": "response.created", "response": {"id": response_id}},
        {"type": "response.output_audio.delta", "response_id": response_id, "delta": "A" * 64_000},
        {"type": "response.done", "response": {"id": response_id, "status": "completed", "usage": usage}},
    ]


class RealtimeServer:
    """A handler for `Provider`. It answers `response.create`, and sends what a `test.send` event lists."""

    def __init__(self, **session):
        self.session = {"model": "gpt-realtime", **session}
        self.received, self.sent = [], []
        self.responses = 0
        self.close_code = None
        self.closed = asyncio.Event()

    async def __call__(self, request, received):
        socket = web.WebSocketResponse(protocols=["realtime"])
        await socket.prepare(request)
        try:
            await self._send(socket, [{"type": "session.created", "session": self.session}])
            async for message in socket:
                self.received.append(message.data)
                await self._answer(socket, request, json.loads(message.data))
        finally:
            self.close_code = socket.close_code
            self.closed.set()
        return socket

    async def _answer(self, socket, request, event):
        if event.get("fails"):
            await self._send(socket, [{"type": "error", "error": {"code": "invalid_value"}}])
        elif event["type"] == "response.create":
            self.responses += 1
            events = response_events(f"resp_{self.responses}")
            await self._send(socket, events[:2] if event.get("stalls") else events)
        elif event["type"] == "test.send":
            await self._send(socket, event["events"])
        elif event["type"] == "test.close":
            await socket.close(code=4000, message=b"session expired")
        elif event["type"] == "test.drop":
            request.transport.abort()

    async def _send(self, socket, events):
        for event in events:
            self.sent.append(json.dumps(event, indent=1))
            await socket.send_str(self.sent[-1])
