"""The processes under test, the instant upstream behind them, and the load in front."""

import asyncio
import contextlib
import json
import os
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import psutil
from aiohttp import web

from tests.support import provider as scripted
from tests.support.programs import ROOT, environment_at, free_port, running
from tests.support.proxy import TEAM_KEY, settings_for

CONNECTIONS = 8
HEADERS = {"Authorization": f"Bearer {TEAM_KEY}", "Content-Type": "application/json"}
BUDGET = {"budgets": [{"usd": 1_000_000, "per": "month"}]}

_USAGE = {"input_tokens": 100, "output_tokens": 20}
_REPLIES = {
    "/v1/chat/completions": json.dumps(scripted.chat_reply(model="gpt-4o-2024-08-06", created=1)).encode(),
    "/v1/messages": json.dumps(
        {"type": "message", "content": [{"type": "text", "text": "Hello."}], "usage": _USAGE}
    ).encode(),
}
_ENVELOPE = {
    "id": "chatcmpl-" + "x" * 29,
    "object": "chat.completion.chunk",
    "created": 1,
    "model": "gpt-4o-2024-08-06",
}
_CHUNK = scripted.event(
    _ENVELOPE
    | {"choices": [{"index": 0, "delta": {"content": " word"}, "finish_reason": None}], "usage": None}
)
_LAST_CHUNKS = scripted.event(_ENVELOPE | {"choices": [], "usage": scripted.CHAT_USAGE}) + b"data: [DONE]\n\n"
_LITELLM_OFFLINE = (
    "LOCAL_MODEL_COST_MAP",
    "LOCAL_ANTHROPIC_BETA_HEADERS",
    "LOCAL_AUTOROUTER_PRESETS",
    "LOCAL_BLOG_POSTS",
    "LOCAL_POLICY_TEMPLATES",
    "TELEMETRY_DISABLED",
)


class Upstream:
    """Answers at once. While `chunks` is set it streams that many, `pause_seconds` apart."""

    chunks = 0
    pause_seconds = 0.0

    async def start(self):
        self._runner = web.ServerRunner(
            web.Server(self._answer, handler_cancellation=True), shutdown_timeout=0.1
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=4096).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def stop(self):
        await self._runner.cleanup()

    async def _answer(self, request):
        while await request.content.readany():
            pass
        if not self.chunks:
            return web.Response(body=_REPLIES.get(request.path, b"{}"), content_type="application/json")
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            for _ in range(self.chunks):
                await response.write(_CHUNK)
                await asyncio.sleep(self.pause_seconds)
            await response.write(_LAST_CHUNKS)
        return response


@dataclass
class Subject:
    url: str
    process: psutil.Process | None = None  # None for the upstream itself
    ready_seconds: float = 0
    admin_url: str | None = None

    def _family(self):
        return [self.process, *self.process.children(recursive=True)] if self.process else []

    def cpu_seconds(self):
        """From the scheduler's nanoseconds, since `cpu_times` moves in steps of 10 ms."""
        threads = [
            file for each in self._family() for file in Path(f"/proc/{each.pid}").glob("task/*/schedstat")
        ]
        return sum(int(file.read_text().split()[0]) for file in threads) / 1e9

    def memory_mb(self):
        return sum(each.memory_info().rss for each in self._family()) / 1e6


@dataclass
class Rig:
    folder: Path
    upstream: Upstream
    redis_url: str
    client: aiohttp.ClientSession
    litellm_folder: Path | None = None
    baseline: str | None = None  # a commit to compare with

    @property
    def commits(self):
        """The versions to compare, by their names. None is the working tree."""
        return {"this tree": None} | ({self.baseline: self.baseline} if self.baseline else {})

    @contextlib.contextmanager
    def _subject(self, command, port, ready_url, **options):
        started = time.monotonic()
        with running(command, ready_url, self.folder / f"{port}.log", **options) as process:
            ready_seconds, admin_url = time.monotonic() - started, ready_url.removesuffix("/readyz")
            yield Subject(f"http://127.0.0.1:{port}", psutil.Process(process.pid), ready_seconds, admin_url)

    def floor(self, *vocabulary):
        port = free_port()
        command = [sys.executable, "-m", "bench.overhead.floor", port, self.upstream.url, self.redis_url]
        return self._subject([*command, *vocabulary], port, f"http://127.0.0.1:{port}/readyz", cwd=ROOT)

    def tokenweir(self, store="redis", commit=None, **settings):
        port, admin_port = free_port(), free_port()
        store_url = {"redis": self.redis_url, "sqlite": f"sqlite:///{self.folder}/{port}.db"}.get(
            store, store
        )
        file = self.folder / f"{port}.yaml"
        file.write_text(json.dumps(settings_for(self.upstream.url, store_url, **{"team": BUDGET} | settings)))
        command = [
            sys.executable,
            "-m",
            "tokenweir",
            "serve",
            "-c",
            file,
            "--port",
            port,
            "--admin-port",
            admin_port,
        ]
        variables = environment_at(commit, self.folder) if commit else None
        return self._subject(
            command, port, f"http://127.0.0.1:{admin_port}/readyz", cwd=self.folder, env=variables
        )

    def litellm(self, environment_folder):
        port, file = free_port(), self.folder / "litellm.yaml"
        deployment = {"model": "openai/gpt-4o", "api_base": f"{self.upstream.url}/v1", "api_key": "none"}
        settings = {
            "model_list": [{"model_name": "gpt-4o", "litellm_params": deployment}],
            "general_settings": {"master_key": TEAM_KEY},
            "litellm_settings": {
                "callbacks": ["prometheus"],
                "max_budget": 1_000_000,
                "budget_duration": "30d",
            },
            "router_settings": {"enable_pre_call_checks": True},
        }
        file.write_text(json.dumps(settings))
        vocabularies = next(
            environment_folder.glob("lib/*/site-packages/litellm/litellm_core_utils/tokenizers")
        )
        variables = {f"LITELLM_{name}": "True" for name in _LITELLM_OFFLINE} | {
            "TIKTOKEN_CACHE_DIR": str(vocabularies)
        }
        command = [
            environment_folder / "bin" / "litellm",
            "--config",
            file,
            "--host",
            "127.0.0.1",
            "--port",
            port,
            "--keepalive_timeout",  # by default it closes connections while the others have their turns
            3600,
        ]
        ready_url = f"http://127.0.0.1:{port}/health/liveliness"
        return self._subject(command, port, ready_url, cwd=self.folder, env=os.environ | variables)

    async def post(self, subject, path, body, headers=HEADERS):
        """Seconds until the reply's end."""
        started = time.perf_counter()
        async with self.client.post(subject.url + path, data=body, headers=headers) as reply:
            answer = await reply.read()
        if reply.status != 200:
            raise RuntimeError(f"{subject.url} answered {reply.status}: {answer[:300]}")
        return time.perf_counter() - started

    async def load(
        self, subject, path, bodies, connections=CONNECTIONS, headers=lambda: HEADERS, settle_seconds=0.1
    ):
        """CPU seconds for one request, and every request's latency."""
        waiting, latencies, before = iter(bodies), [], subject.cpu_seconds()

        async def connection():
            for body in waiting:
                latencies.append(await self.post(subject, path, body, headers()))

        await asyncio.gather(*(connection() for _ in range(connections)))
        await asyncio.sleep(settle_seconds)  # log lines, metrics and the history follow in batches
        return (subject.cpu_seconds() - before) / len(latencies), latencies


def percentile_ms(seconds, rank):
    return statistics.quantiles(seconds, n=100, method="inclusive")[rank - 1] * 1000
