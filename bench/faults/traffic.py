"""Seeded calls on five APIs: plain and streamed, short and long, and some whose caller hangs up."""

import asyncio
import contextlib
import itertools
import random
from dataclasses import dataclass

import aiohttp

from bench.faults.rig import key_of
from bench.faults.target import prompt_for

CALLS_PER_SECOND = 15
_HANG_UP_SHARE = 0.15
_LONG_SHARE = 0.1  # streams that outlast a fault, and renew their holds
_PATIENCE_SECONDS = 15


@dataclass
class Call:
    id: str
    team: str
    replica: object
    hangs_up: bool
    is_served: bool = False  # its caller read a 200 to the end


def _request(api, text, is_stream):
    messages, stream = [{"role": "user", "content": text}], {"stream": is_stream}
    match api:
        case "chat":
            return "/v1/chat/completions", {"model": "gpt-4o", "messages": messages} | stream
        case "responses":
            return "/v1/responses", {"model": "gpt-4o", "input": text} | stream
        case "messages":
            body = {"model": "claude-sonnet-4-5", "messages": messages, "max_tokens": 1000}
            return "/v1/messages", body | stream
        case "gemini":
            method = "streamGenerateContent?alt=sse" if is_stream else "generateContent"
            return f"/v1beta/models/gemini-2.5-flash:{method}", {"contents": [{"parts": [{"text": text}]}]}
    return "/v1/embeddings", {"model": "text-embedding-3-small", "input": text}


class Traffic:
    """Calls begin at their own pace, however long earlier ones take. `calls` has them all."""

    def __init__(self, client, replicas, seed):
        self.calls = []
        self._client = client
        self._replicas = replicas
        self._seed = seed
        self._numbers = itertools.count()

    @contextlib.asynccontextmanager
    async def of_team(self, team):
        """Sends calls while the block runs, and then waits for their ends."""
        async with asyncio.TaskGroup() as tasks:
            sending = tasks.create_task(self._keep_sending(team, tasks))
            yield
            sending.cancel()

    async def _keep_sending(self, team, tasks):
        pick = random.Random(f"{self._seed} {team}")
        while True:
            api = pick.choice(("chat", "chat", "responses", "messages", "gemini", "embeddings"))
            is_stream = api != "embeddings" and pick.random() < 0.6
            reply_ms = pick.randrange(
                *(4000, 6000) if is_stream and pick.random() < _LONG_SHARE else (100, 1200)
            )
            words = 0 if api == "embeddings" else reply_ms // 25
            hangs_up = pick.random() < _HANG_UP_SHARE
            call = Call(f"call-{next(self._numbers)}", team, pick.choice(self._replicas), hangs_up)
            self.calls.append(call)
            path, body = _request(
                api, prompt_for(call.id, pick.randrange(50, 800), words, reply_ms), is_stream
            )
            patience_seconds = pick.random() * reply_ms / 1000 if hangs_up else _PATIENCE_SECONDS
            tasks.create_task(self._send(call, path, body, patience_seconds))
            await asyncio.sleep(pick.expovariate(CALLS_PER_SECOND))

    async def _send(self, call, path, body, patience_seconds):
        headers = {"Authorization": f"Bearer {key_of(call.team)}", "x-tokenweir-session": call.id}
        with contextlib.suppress(TimeoutError, aiohttp.ClientError):
            async with (
                asyncio.timeout(patience_seconds),
                self._client.post(call.replica.url + path, json=body, headers=headers) as reply,
            ):
                await reply.read()
                call.is_served = reply.status == 200
