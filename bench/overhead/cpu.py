"""CPU and latency for each request. Subjects take turns, and each figure is the median of the rounds."""

import asyncio
import contextlib
import itertools
import random
import statistics
import time

import orjson
import psutil

from bench import sessions
from bench.overhead.rig import BUDGET, CONNECTIONS, HEADERS, Subject, percentile_ms
from bench.texts import Writer, request_bytes
from tests.support.proxy import CHAT

ROUNDS = 21
_SLOW_SUBJECTS_SHARE = 25  # LiteLLM gets this many times fewer requests
_HISTORY_SECONDS = 1.1  # by when the history has written a round's last calls
_IDLE_SECONDS = 5
_writer = Writer()


def small_chats(count):
    return [request_bytes([_writer.question(950)]) for _ in range(count)]


def new_texts(count, size_bytes=100_000):
    return [request_bytes([_writer.question(size_bytes)]) for _ in range(count)]


def resent(history, **members):
    def bodies(count):
        return [request_bytes([*history, *_writer.turns(1)[::-1]], **members) for _ in range(count)]

    return bodies


def agent_steps(in_format):
    """The coding sessions' requests, with their commands as tool calls. Each run's text is new to the proxy.

    Eight sessions are under way at once, so that each connection has about one.
    """
    recorded = [sessions.as_tool_calls(session) for session in sessions.load("swe")]
    numbers = itertools.count()

    def one_after_another(first):
        for session in itertools.cycle(recorded[first::CONNECTIONS]):
            note = f" (run {next(numbers)})"
            messages = [
                message | {"content": message["content"] + note} if at and message["content"] else message
                for at, message in enumerate(session["messages"])
            ]
            for history, _ in sessions.steps({"messages": messages}):
                yield orjson.dumps(in_format(sessions.request(session, history)))

    steps = itertools.chain.from_iterable(zip(*map(one_after_another, range(CONNECTIONS)), strict=True))
    return lambda count: list(itertools.islice(steps, count))


@contextlib.contextmanager
def _on_its_own_core(subject):
    """Sharing a core with the load or with Redis, as the scheduler sees fit, moves a figure by a third."""
    bench = psutil.Process()
    *others, own = cores = bench.cpu_affinity()
    everyone = [bench, *bench.children()]
    for process in everyone:
        process.cpu_affinity([own] if process == subject.process else others or [own])
    yield
    for process in everyone:
        process.cpu_affinity(cores)


def _cpu_seconds(subjects):
    return {name: subject.cpu_seconds() for name, subject in subjects.items()}


async def idle_shares(subjects):
    """By subject: the share of a core that it uses with no request."""
    before = _cpu_seconds(subjects)
    await asyncio.sleep(_IDLE_SECONDS)
    return {name: (after - before[name]) / _IDLE_SECONDS for name, after in _cpu_seconds(subjects).items()}


async def compare(rig, subjects, path, make_bodies, count, **options):
    """By subject: CPU seconds for a request, and all latencies.

    A subject idles for most of a round, while the others have their turns. That is no cost of its requests.
    """
    cpu, latencies = {name: [] for name in subjects}, {name: [] for name in subjects}

    async def one_round():
        same, measured = make_bodies(count), {}
        started, before = time.monotonic(), _cpu_seconds(subjects)
        for name, subject in subjects.items():
            bodies = same[: max(8, count // _SLOW_SUBJECTS_SHARE)] if name == "LiteLLM" else same
            with _on_its_own_core(subject):
                _, measured[name] = await rig.load(subject, path, bodies, **options)
        await asyncio.sleep(_HISTORY_SECONDS)
        used = {name: after - before[name] for name, after in _cpu_seconds(subjects).items()}
        return time.monotonic() - started, used, measured

    await one_round()  # to warm up
    idle = await idle_shares(subjects)
    for _ in range(ROUNDS):
        seconds, used, measured = await one_round()
        for name in subjects:
            cpu[name].append((used[name] - idle[name] * seconds) / len(measured[name]))
            latencies[name] += measured[name]
    return {name: statistics.median(each) for name, each in cpu.items()}, latencies


def show(title, cpu, baseline, per=1):
    print(f"\n{title}")
    for name, seconds in cpu.items():
        print(f"  {name:<24}{seconds / per * 1e6:>10,.0f} µs{seconds / baseline:>8.2f} ×", flush=True)


async def requests(rig):
    history = [*_writer.turns(99), _writer.question(470)]
    with contextlib.ExitStack() as stack:
        subjects = {"floor": rig.floor(), "Redis": rig.tokenweir(), "SQLite": rig.tokenweir("sqlite")}
        subjects["Redis, no history"] = rig.tokenweir(history={"enabled": False})
        if rig.baseline:
            subjects[f"Redis, at {rig.baseline}"] = rig.tokenweir(commit=rig.baseline)
            subjects[f"SQLite, at {rig.baseline}"] = rig.tokenweir("sqlite", commit=rig.baseline)
        if rig.litellm_folder:
            subjects["LiteLLM"] = rig.litellm(rig.litellm_folder)
        subjects = {name: stack.enter_context(each) for name, each in subjects.items()}
        ours = {name: each for name, each in subjects.items() if name != "LiteLLM"}

        cpu, _ = await compare(rig, subjects, CHAT, small_chats, 600)
        show("1 KB chat, new text each time", cpu, cpu["floor"])
        await _latency(rig, subjects)
        cpu, _ = await compare(rig, subjects, CHAT, resent(history), 250)
        show("100 KB conversation of 200 messages, one new turn each time", cpu, cpu["floor"])
        cpu, _ = await compare(rig, ours, CHAT, resent(history, separators=(", ", ": ")), 250)
        show("The same in JSON with spaces", cpu, cpu["floor"])
        cpu, _ = await compare(
            rig, ours, "/v1/messages", resent(history, model="claude-sonnet-4-6", max_tokens=1024), 250
        )
        show("The compact one to Claude", cpu, cpu["floor"])

        if sessions.FOLDER.exists():
            cpu, _ = await compare(rig, subjects, CHAT, agent_steps(dict), 160)
            show("Real agent sessions, on OpenAI chat", cpu, cpu["floor"])
            cpu, _ = await compare(rig, ours, "/v1/messages", agent_steps(sessions.as_messages), 160)
            show("The same on Messages, with a moving cache mark", cpu, cpu["floor"])

        counting = {"floor and bare tiktoken": stack.enter_context(rig.floor("o200k_base"))}
        cpu, _ = await compare(rig, subjects | counting, CHAT, new_texts, 40)
        show("100 KB of text never seen", cpu, cpu["floor and bare tiktoken"])

        rig.upstream.chunks, rig.upstream.pause_seconds = 300, 0.002
        cpu, _ = await compare(
            rig, subjects, CHAT, lambda n: [request_bytes([_writer.question(99)], stream=True)] * n, 8
        )
        show("One chunk of a paced stream", cpu, cpu["floor"], per=rig.upstream.chunks)
        rig.upstream.chunks = 0
        print(
            "\nMemory after all that:",
            ", ".join(f"{name} {s.memory_mb():.0f} MB" for name, s in subjects.items()),
        )
        idle = await idle_shares(subjects)
        print("A core's share while idle:", ", ".join(f"{name} {share:.2%}" for name, share in idle.items()))


async def _latency(rig, subjects):
    for connections in (1, 8):
        everyone = {"direct": Subject(rig.upstream.url), **subjects}
        _, latencies = await compare(rig, everyone, CHAT, small_chats, 200, connections=connections)
        direct = latencies.pop("direct")
        print(f"  Latency added at {connections} connection(s), p50 / p99:")
        for name, each in latencies.items():
            added = (percentile_ms(each, rank) - percentile_ms(direct, rank) for rank in (50, 99))
            print("    {:<22}{:>10.2f} /{:>7.2f} ms".format(name, *added))


async def growth(rig):
    print("\nCPU against size, for text never seen")
    with rig.tokenweir(models={"gpt-4o": {"context_window": 10**7}}) as proxy:
        for size_bytes, count in ((100_000, 20), (1_000_000, 2), (10_000_000, 1)):
            cpu, _ = await compare(
                rig, {"": proxy}, CHAT, lambda n, s=size_bytes: new_texts(n, s), count, connections=1
            )
            seconds = cpu[""]
            print(f"  {size_bytes:>12,} bytes{seconds * 1e3:>9.1f} ms{seconds / size_bytes * 1e9:>7.0f} ns/B")

    cpu = {}
    for count in (10, 10_000):
        keys = [f"key-of-team-{number:05}" for number in range(count)]
        teams = {key.removeprefix("key-of-"): {"keys": [key], **BUDGET} for key in keys}
        turns = itertools.cycle(random.Random(0).sample(keys, count))
        with rig.tokenweir(teams=teams) as proxy:
            options = {"headers": lambda turns=turns: HEADERS | {"Authorization": f"Bearer {next(turns)}"}}
            await rig.load(
                proxy, CHAT, small_chats(count), **options
            )  # each team's first call makes its series
            measured, _ = await compare(rig, {"": proxy}, CHAT, small_chats, 600, **options)
            cpu[f"{count:,} teams, {proxy.memory_mb():.0f} MB"] = measured[""]
    show("1 KB chat against the number of teams", cpu, next(iter(cpu.values())))
