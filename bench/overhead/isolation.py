"""Whether one caller can hurt another: huge prompts or scrapes beside small calls, and many streams."""

import asyncio
import contextlib
import itertools
import statistics
import time

from bench.overhead.rig import BUDGET, HEADERS, percentile_ms
from bench.texts import Writer, request_bytes
from tests.support.proxy import CHAT

_HUGE_BYTES = 5_000_000
_HUGE_AT_ONCE = 4
_HUGE_ROUNDS = 7
_STREAMS_AT_ONCE = 2000
_STREAMS_IN_ALL = 20_000
_BUSY_TEAMS = 2000
_MODELS = ("gpt-4o", "gpt-4o-mini", "gpt-4.1", "gpt-4.1-mini", "gpt-4.1-nano")
_SCRAPES = 5
_AS_PROMETHEUS = {"X-Prometheus-Scrape-Timeout-Seconds": "10"}


def _huge_prompts(writer):
    def alone(text, **members):
        return request_bytes([{"role": "user", "content": text}], **members)

    return {
        "prose": lambda: alone(writer.prose(_HUGE_BYTES)),
        "one letter": lambda: alone(writer.prose(20) + "a" * _HUGE_BYTES),
        "spaces": lambda: alone(writer.prose(20) + " " * _HUGE_BYTES),
        "100,000 tiny messages": lambda: request_bytes(writer.turns(50_000, turn_bytes=100)),
        "just under 1 MB of tiny messages": lambda: request_bytes(writer.turns(9000, turn_bytes=100)),
        "just under 1 MB of prose to Claude": lambda: alone(writer.prose(10**6), model="claude-sonnet-4-5"),
    }


async def _calls_beside(work, call):
    """The latencies of `call`, which is made again and again until `work` is done."""
    task, latencies = asyncio.ensure_future(work), []
    while not task.done():
        latencies.append(await call())
        await asyncio.sleep(0.002)
    return latencies


async def _beside_huge(rig, proxy, bodies, writer):
    """The latencies of small requests that are sent while `bodies` are served, and how long that takes."""
    huge = asyncio.gather(*(rig.post(proxy, CHAT, body) for body in bodies))
    small = await _calls_beside(huge, lambda: rig.post(proxy, CHAT, request_bytes([writer.question(950)])))
    return small, max(await huge)


async def neighbours(rig):
    print(f"\nSmall requests beside {_HUGE_AT_ONCE} prompts of 5 MB at once, {_HUGE_ROUNDS} times")
    writer = Writer(1)
    with contextlib.ExitStack() as stack:
        proxies = {name: stack.enter_context(rig.tokenweir(commit=at)) for name, at in rig.commits.items()}
        small = [request_bytes([writer.question(950)])] * 200
        alone = {
            name: (await rig.load(each, CHAT, small, connections=1))[1] for name, each in proxies.items()
        }
        for title, make in _huge_prompts(writer).items():
            rounds = {name: [] for name in proxies}
            for _ in range(_HUGE_ROUNDS):
                bodies = [make() for _ in range(_HUGE_AT_ONCE)]
                for name, proxy in proxies.items():
                    rounds[name].append(await _beside_huge(rig, proxy, bodies, writer))
            print(f"  {title}")
            for name, measured in rounds.items():
                latencies, huge_seconds = zip(*measured, strict=True)
                worst_ms = [(max(each) - statistics.median(alone[name])) * 1000 for each in latencies]
                print(
                    f"    {name:<12} worst delay {statistics.median(worst_ms):3.0f} ms in the median round,"
                    f" {max(worst_ms):3.0f} ms in all;"
                    f" p99 {percentile_ms([*itertools.chain(*latencies)], 99):3.0f} ms;"
                    f" the huge ones took {statistics.median(huge_seconds):.1f} s",
                    flush=True,
                )
        for name, proxy in proxies.items():
            print(f"  Memory of {name} with the counting processes running: {proxy.memory_mb():.0f} MB")


async def streams(rig):
    print(f"\n{_STREAMS_AT_ONCE:,} streams at once, every third aborted")
    body = request_bytes([Writer(2).question(950)], stream=True, max_tokens=100)
    numbers = itertools.count()

    async def one_stream():
        async with rig.client.post(proxy.url + CHAT, data=body, headers=HEADERS) as reply:
            reply.raise_for_status()
            await reply.content.readany()
            await all_open.wait()
            reply.close() if next(numbers) % 3 == 0 else await reply.read()

    rig.upstream.chunks, rig.upstream.pause_seconds = 5, 1
    with rig.tokenweir() as proxy:
        for wave in range(1, _STREAMS_IN_ALL // _STREAMS_AT_ONCE + 1):
            all_open = asyncio.Barrier(_STREAMS_AT_ONCE + 1)
            calls = asyncio.gather(*(one_stream() for _ in range(_STREAMS_AT_ONCE)))
            async with asyncio.timeout(60):
                await all_open.wait()
            memory_mb, files = proxy.memory_mb(), proxy.process.num_fds()
            await calls
            print(
                f"  {wave * _STREAMS_AT_ONCE:>7,} streams so far: {memory_mb:.0f} MB, {files:,} open files",
                flush=True,
            )
    rig.upstream.chunks = 0


async def scrapes(rig):
    print(f"\nSmall requests beside scrapes of {_BUSY_TEAMS:,} busy teams")
    keys = [f"tw-key-of-team-{number:08}" for number in range(_BUSY_TEAMS)]
    teams = {f"team-{number}": {"keys": [key], **BUDGET} for number, key in enumerate(keys)}
    question, headers = (
        Writer(3).question(950),
        [HEADERS | {"Authorization": f"Bearer {key}"} for key in keys],
    )
    bodies = [request_bytes([question], model=model) for model in _MODELS]

    async def scrape():
        async with rig.client.get(f"{proxy.admin_url}/metrics", headers=_AS_PROMETHEUS) as reply:
            reply.raise_for_status()
            return sum([len(piece) async for piece in reply.content.iter_any()])

    async def call():
        return await rig.post(proxy, CHAT, bodies[0], headers[0])

    for store in ("sqlite", "redis"):
        with rig.tokenweir(store, teams=teams) as proxy:
            for body in bodies:
                await rig.load(proxy, CHAT, [body] * _BUSY_TEAMS, headers=iter(headers).__next__)
            await asyncio.sleep(3)  # for the history to catch up
            cpu_before, started = proxy.cpu_seconds(), time.perf_counter()
            size_bytes = await scrape()
            seconds, cpu_seconds = time.perf_counter() - started, proxy.cpu_seconds() - cpu_before
            beside, alone = [], []
            for _ in range(_SCRAPES):
                beside += await _calls_beside(scrape(), call)
                alone += await _calls_beside(asyncio.sleep(seconds), call)
            print(
                f"  On {store}: {size_bytes / 1e6:.1f} MB in {seconds:.1f} s, with {cpu_seconds:.2f} s of CPU"
            )
            for name, latencies in ((f"beside {_SCRAPES} scrapes", beside), ("between them", alone)):
                print(
                    f"    {len(latencies):5} calls {name:<17} p50 {percentile_ms(latencies, 50):4.1f} ms,"
                    f" p99 {percentile_ms(latencies, 99):4.1f} ms,"
                    f" worst delay {(max(latencies) - statistics.median(alone)) * 1000:3.0f} ms",
                    flush=True,
                )
