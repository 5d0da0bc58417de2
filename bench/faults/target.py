"""A stand-in provider in a process of its own, which appends what it bills to a file.

A prompt says which call it is, how many words to answer with, and how fast. A word is a token. A plain reply
is billed once it is whole, even to a caller who has left, and a stream for each word that was written.
"""

import asyncio
import contextlib
import json
import os
import re
import sys
from pathlib import Path

from aiohttp import web

from tests.support.provider import chat_chunk, event

USD_PER_MILLION = {"input": 2, "output": 8}
WORD = " word"
_FRAMING_TOKENS = 24
_ORDER = re.compile(rb"(call-\d+): (\d+) words in (\d+) ms")


def prompt_for(call_id, prompt_words, reply_words, reply_ms):
    return f"{call_id}: {reply_words} words in {reply_ms} ms." + WORD * prompt_words


def read_bills(paths):
    """The nano-dollars billed for each call, over all its attempts."""
    latest = {}
    for path in paths:
        for line in path.read_text().splitlines():
            call_id, attempt, nano_usd = line.split()
            latest[call_id, attempt] = int(nano_usd)
    bills = {}
    for (call_id, _), nano_usd in latest.items():
        bills[call_id] = bills.get(call_id, 0) + nano_usd
    return bills


# Each API gives its plain reply, and a stream's opening, one word and ending.


def _chat(input_tokens, words):
    usage = {"prompt_tokens": input_tokens, "completion_tokens": words}
    choice = {"index": 0, "message": {"role": "assistant", "content": WORD * words}, "finish_reason": "stop"}
    ending = chat_chunk("", "stop") + event({"choices": [], "usage": usage}) + b"data: [DONE]\n\n"
    return {"choices": [choice], "usage": usage}, b"", chat_chunk(WORD), ending


def _embeddings(input_tokens, _):
    return (
        {"data": [{"index": 0, "embedding": [0.5]}], "usage": {"prompt_tokens": input_tokens}},
        b"",
        b"",
        b"",
    )


def _responses(input_tokens, words):
    message = {"type": "message", "content": [{"type": "output_text", "text": WORD * words}]}
    usage = {"input_tokens": input_tokens, "output_tokens": words}
    whole = {"object": "response", "status": "completed", "output": [message], "usage": usage}
    word = event({"type": "response.output_text.delta", "delta": WORD})
    return whole, b"", word, event({"type": "response.completed", "response": whole})


def _messages(input_tokens, words):
    usage = {"input_tokens": input_tokens, "output_tokens": words}
    whole = {"type": "message", "content": [{"type": "text", "text": WORD * words}], "usage": usage}
    started = whole | {"content": [], "usage": usage | {"output_tokens": 1}}
    word = {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": WORD}}
    stopped = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}
    opening = event({"type": "message_start", "message": started})
    return whole, opening, event(word), event(stopped) + event({"type": "message_stop"})


def _gemini(input_tokens, words):
    def candidates(text, **members):
        return {"candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, **members}]}

    usage = {"usageMetadata": {"promptTokenCount": input_tokens, "candidatesTokenCount": words}}
    whole, last = (candidates(text, finishReason="STOP") | usage for text in (WORD * words, ""))
    return whole, b"", event(candidates(WORD)), event(last)


_APIS = {"completions": _chat, "embeddings": _embeddings, "responses": _responses, "messages": _messages}


async def _answer(request, bills):
    if request.method == "GET":
        return web.Response()
    raw = await request.read()
    call_id, words, reply_ms = _ORDER.search(raw).groups()
    input_tokens, words, seconds = (
        raw.count(WORD.encode()) + _FRAMING_TOKENS,
        int(words),
        int(reply_ms) / 1000,
    )
    api = _APIS.get(request.path.rpartition("/")[2], _gemini)
    whole, opening, word, ending = api(input_tokens, words)
    attempt = os.urandom(8).hex()

    def bill(output_tokens):
        micro_usd = input_tokens * USD_PER_MILLION["input"] + output_tokens * USD_PER_MILLION["output"]
        bills.write(f"{call_id.decode()} {attempt} {micro_usd * 1000}\n")

    if not (json.loads(raw).get("stream") or "streamGenerateContent" in request.path):
        await asyncio.sleep(seconds)
        bill(words)
        return web.json_response(whole)
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    with contextlib.suppress(ConnectionError):
        await response.prepare(request)
        await response.write(opening)
        for written in range(1, words + 1):
            await asyncio.sleep(seconds / words)
            await response.write(word)
            bill(written)
        await response.write(ending)
    return response


if __name__ == "__main__":
    with Path(sys.argv[2]).open("a", buffering=1) as file:

        async def answer(request):
            return await _answer(request, file)

        app = web.Application()
        app.router.add_route("*", "/{path:.*}", answer)
        web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), print=None, shutdown_timeout=1)
