"""A provider that keeps a prompt cache by each maker's published rules, and bills accordingly.

It shares no code with the proxy's diagnosis. Its tokenizer is its own: words and signs.
"""

import hashlib
import itertools
import json
import re
import time
from dataclasses import dataclass

from aiohttp import web

from tests.support.provider import chat_reply, event, messages_answer, stream

_TOKEN = re.compile(r"\w{1,8}|[^\w\s]{1,3}")
_LOOKBACK_BLOCKS = 20
_MOST_MARKS = 4


@dataclass
class Billed:
    input: int
    read: int
    written: int = 0
    written_for_an_hour: bool = False


class CachingProvider:
    """A handler for `Provider.default`. `skipped_seconds` moves its clock."""

    def __init__(self):
        self.skipped_seconds = 0
        self.bills = []
        self._expiries = {}

    def clock(self):
        return time.time() + self.skipped_seconds

    def forget(self):
        self._expiries.clear()

    async def __call__(self, request, received):
        body, path = received.body, request.path
        if path.endswith("/messages"):
            return await self._answer_messages(request, received)
        if path.endswith("/converse"):
            bill = self._marked(path, _converse_blocks(body))
            usage = {"inputTokens": bill.input - bill.read - bill.written, "outputTokens": 20}
            usage |= {"cacheReadInputTokens": bill.read, "cacheWriteInputTokens": bill.written}
            message = {"role": "assistant", "content": [{"text": "Hello."}]}
            return web.json_response(
                {"output": {"message": message}, "stopReason": "end_turn", "usage": usage}
            )
        if "generateContent" in path:
            parts = [body.get("systemInstruction"), body.get("tools"), *body["contents"]]
            bill = self._automatic(path, parts, least_tokens=2048, step_tokens=256)
            usage = {
                "promptTokenCount": bill.input,
                "cachedContentTokenCount": bill.read,
                "candidatesTokenCount": 20,
            }
            candidate = {"content": {"role": "model", "parts": [{"text": "Hello."}]}, "finishReason": "STOP"}
            return web.json_response({"candidates": [candidate], "usageMetadata": usage})
        parts = [body.get("tools"), body.get("tool_choice"), *body["messages"]]
        bill = self._automatic(body["model"], parts, least_tokens=1024, step_tokens=128)
        usage = {"prompt_tokens": bill.input, "completion_tokens": 20}
        return web.json_response(chat_reply(usage | {"prompt_tokens_details": {"cached_tokens": bill.read}}))

    async def _answer_messages(self, request, received):
        body = received.body
        blocks = _messages_blocks(body)
        if sum(bool(mark) for _, mark in blocks) > _MOST_MARKS:
            error = {"type": "invalid_request_error", "message": "A maximum of 4 blocks may be marked."}
            return web.json_response({"type": "error", "error": error}, status=400)
        bill = self._marked(body["model"], blocks)
        usage = {
            "input_tokens": bill.input - bill.read - bill.written,
            "cache_read_input_tokens": bill.read,
            "cache_creation_input_tokens": bill.written,
            "cache_creation": {"ephemeral_1h_input_tokens": bill.written * bill.written_for_an_hour},
            "output_tokens": 20,
        }
        whole = messages_answer({})[0] | {"usage": usage}
        if not body.get("stream"):
            return web.json_response(whole)
        start = event({"type": "message_start", "message": whole | {"content": []}})
        return await stream(start, *messages_answer({})[1][1:])(request, received)

    def _marked(self, model, blocks):
        """Claude writes an entry at each mark, and looks for one up to 20 blocks before each."""
        least_tokens = 4096 if "haiku-4-5" in model else 1024
        tokens = [tokens_in(block) for block, _ in blocks]
        keys, ends = _chain(model, tokens), list(itertools.accumulate(map(len, tokens)))
        marks = {at: mark for at, (_, mark) in enumerate(blocks) if mark and ends[at] >= least_tokens}
        seconds = 3600 if any(mark.get("ttl") == "1h" for mark in marks.values()) else 300
        candidates = {at for mark in marks for at in range(max(0, mark - _LOOKBACK_BLOCKS), mark + 1)}
        hit = max((at for at in candidates if self._expiries.get(keys[at], 0) > self.clock()), default=None)
        read = 0 if hit is None else ends[hit]
        self._expiries |= {keys[at]: self.clock() + seconds for at in {*marks, hit} - {None}}
        self.bills.append(
            Billed(ends[-1] + 3, read, ends[max(marks)] - read if marks else 0, seconds == 3600)
        )
        return self.bills[-1]

    def _automatic(self, model, parts, least_tokens, step_tokens):
        """OpenAI and Gemini serve the longest known prefix, in steps."""
        tokens = tokens_in(parts)
        steps = [tokens[at : at + step_tokens] for at in range(0, len(tokens) - step_tokens + 1, step_tokens)]
        keys = _chain(model, steps)
        known = len(list(itertools.takewhile(lambda key: self._expiries.get(key, 0) > self.clock(), keys)))
        self._expiries |= dict.fromkeys(keys, self.clock() + 300)
        self.bills.append(Billed(len(tokens), known * step_tokens * (known * step_tokens >= least_tokens)))
        return self.bills[-1]


def _messages_blocks(body):
    def blocks_of(content):
        return [{"type": "text", "text": content}] if isinstance(content, str) else content or []

    blocks = [*body.get("tools", ()), *blocks_of(body.get("system"))]
    blocks += [
        {"role": each["role"]} | block for each in body["messages"] for block in blocks_of(each["content"])
    ]
    blocks[-1] = {"cache_control": body.get("cache_control")} | blocks[-1]
    return [
        ({k: v for k, v in block.items() if k != "cache_control"}, block.get("cache_control"))
        for block in blocks
    ]


def _converse_blocks(body):
    listed = [*body.get("toolConfig", {}).get("tools", ()), *body.get("system", ())]
    listed += [block for message in body["messages"] for block in message["content"]]
    pairs = zip(listed, [*listed[1:], {}], strict=True)
    return [(block, following.get("cachePoint")) for block, following in pairs if "cachePoint" not in block]


def tokens_in(value):
    if isinstance(value, dict | list):
        members = value.values() if isinstance(value, dict) else value
        return [token for member in members for token in tokens_in(member)]
    return [] if value is None else _TOKEN.findall(value if isinstance(value, str) else json.dumps(value))


def _chain(model, groups):
    digest = hashlib.sha256(model.encode())
    return [digest.update("\0".join([*group, ""]).encode()) or digest.digest() for group in groups]
