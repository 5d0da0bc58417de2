"""What the largest batch costs the proxy, and the calls that run beside it.

    python -m bench.batches

OpenAI's largest file, 50,000 items and 200 MB, is uploaded and submitted, and results of that size are
downloaded. Meanwhile one caller makes small calls without a pause. Memory is that of `tokenweir serve`
itself, and then with its side processes.
"""

import asyncio
import json
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
import psutil
import uvloop
from aiohttp import web

from tests.support.batches import BATCH_TEAM, ITEM_USD, batch_of_file, charged, item, lines
from tests.support.programs import free_port, running
from tests.support.provider import chat_reply
from tests.support.proxy import HELLO, TEAM_KEY, Proxy, settings_for

ITEMS, ITEM_WORDS, ITEMS_PER_CHUNK = 50_000, 630, 20
OTHER_KEY = "tw-other-key-0123456789"
WORDS = Path(__file__).parents[1].joinpath("docs", "budgets.md").read_text(encoding="utf-8").split()
TEXTS = [" ".join(random.Random(seed).choices(WORDS, k=ITEM_WORDS)) for seed in range(100)]


async def chunks(document_for):
    for first in range(0, ITEMS, ITEMS_PER_CHUNK):
        yield lines(map(document_for, range(first, first + ITEMS_PER_CHUNK)))
        await asyncio.sleep(0)


def request_line(number):
    """Each text is new, so that no count comes from the cache."""
    return item("openai", number, messages=[{"role": "user", "content": f"{number} {TEXTS[number % 100]}"}])


def result_line(number):
    body = chat_reply()
    body["choices"][0]["message"]["content"] = TEXTS[number % 100]
    return {"custom_id": str(number), "response": {"status_code": 200, "body": body}}


class Provider:
    """It keeps nothing, so that its own work stays small."""

    def __init__(self):
        self.status = {"id": "batch_1", "status": "in_progress"}
        self.uploaded_bytes = 0

    async def answer(self, request):
        if request.path == "/v1/files":
            async for chunk in request.content.iter_any():
                self.uploaded_bytes += len(chunk)
            return web.json_response({"id": "file-in"})
        if request.path.endswith("/content"):
            return web.Response(body=chunks(result_line))
        return web.json_response(self.status if "batches" in request.path else chat_reply())


async def beside_small_calls(proxy, name, work):
    process, latencies, own_bytes, all_bytes = psutil.Process(proxy.handle.pid), [], 0, 0
    started, task = time.monotonic(), asyncio.ensure_future(work)
    while not task.done():
        sent = time.monotonic()
        await proxy.post(HELLO | {"max_tokens": 20}, key=OTHER_KEY)
        latencies.append(1000 * (time.monotonic() - sent))
        if len(latencies) % 50 == 1:
            sizes = [each.memory_info().rss for each in (process, *process.children())]
            own_bytes, all_bytes = max(own_bytes, sizes[0]), max(all_bytes, sum(sizes))
    await task
    print(
        f"{name:<10} {time.monotonic() - started:5.1f} s   "
        f"small calls: median {statistics.median(latencies):5.1f} ms, longest {max(latencies):4.0f} ms   "
        f"memory: {own_bytes / 1e6:.0f} MB, {all_bytes / 1e6:.0f} MB"
    )


async def upload_and_submit(proxy):
    form = aiohttp.FormData({"purpose": "batch"})
    form.add_field("file", chunks(request_line), filename="items.jsonl")
    headers = {"Authorization": f"Bearer {TEAM_KEY}"}
    async with proxy.client.post(f"{proxy.url}/v1/files", data=form, headers=headers) as reply:
        reply.raise_for_status()
    (await proxy.post(batch_of_file("file-in"), "/v1/batches")).raise_for_status()


async def download(proxy):
    await proxy.post(None, "/v1/batches/batch_1", method="GET")
    async with proxy.open(None, "/v1/files/file-out/content", method="GET") as reply:
        async for _ in reply.content.iter_any():
            pass


async def measure(proxy, provider):
    await proxy.post(HELLO, key=OTHER_KEY)
    await beside_small_calls(proxy, "idle", asyncio.sleep(3))
    await beside_small_calls(proxy, "upload", upload_and_submit(proxy))
    provider.status |= {"status": "completed", "output_file_id": "file-out"}
    await beside_small_calls(proxy, "results", download(proxy))
    spent = await charged(proxy)
    print(f"{provider.uploaded_bytes / 1e6:.0f} MB; charged ${spent}, billed ${ITEMS * ITEM_USD['openai']}")
    return spent == ITEMS * ITEM_USD["openai"]


async def main(folder):
    provider = Provider()
    runner = web.ServerRunner(web.Server(provider.answer))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    teams = {
        "search": BATCH_TEAM | {"keys": [TEAM_KEY], "budgets": [{"usd": 1000, "per": "total"}]},
        "other": {"keys": [OTHER_KEY]},
    }
    url, port, admin_port = f"http://127.0.0.1:{runner.addresses[0][1]}", free_port(), free_port()
    config = folder / "tokenweir.yaml"
    config.write_text(json.dumps(settings_for(url, f"sqlite:///{folder}/ledger.db", teams=teams)))
    command = [sys.executable, "-m", "tokenweir", "serve", "--config", config]
    command += ["--port", port, "--admin-port", admin_port]
    admin_url = f"http://127.0.0.1:{admin_port}"
    with running(command, f"{admin_url}/readyz", folder / "log", cwd=folder) as process:
        async with aiohttp.ClientSession() as client:
            return await measure(Proxy(f"http://127.0.0.1:{port}", admin_url, client, process), provider)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(0 if uvloop.run(main(Path(folder))) else 1)
