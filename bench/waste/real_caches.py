"""The diagnosis against caches that are not ours: llama.cpp's, and those behind the recordings."""

import itertools
import json
import tempfile
from collections import Counter
from operator import itemgetter
from pathlib import Path

from bench import recordings, sessions
from bench.replay import our_path
from bench.waste.rig import requests_of, running
from tests.support import llama
from tests.support.provider import reply

_CHAT = "/v1/chat/completions"
_WINDOW_TOKENS = 8192
_LLAMA_SESSIONS = 8  # two minutes
_CONVERSATION_APIS = ("openai_chat", "openai_responses", "anthropic_messages", "gemini_generate")


async def report_llama():
    """Each session runs on, with a fault at every third step that then stays."""
    prices = {"input": 1, "cache_read": 0.1, "output": 1}
    smol = {"upstream": "local", "tokenizer": llama.TOKENIZER, "usd_per_million_tokens": prices}
    seen = Counter()
    with (
        tempfile.TemporaryDirectory() as folder,
        llama.quick_server(Path(folder, "log"), _WINDOW_TOKENS) as server,
    ):
        settings = {
            "upstreams": {"local": {"api": "openai", "base_url": f"{server.url}/v1"}},
            "models": {"smol": smol},
        }
        async with running(settings=lambda urls: settings) as rig:
            for session in sessions.load("swe")[:_LLAMA_SESSIONS]:
                await _run_on_llama(rig, session, seen)
    print(f"\nllama.cpp: {seen['flagged']} of {seen['healthy']} healthy calls flagged")
    print(f"  planted {seen['planted']}, right cause {seen['right']}, dollars within 10% {seen['close']}")


async def _run_on_llama(rig, session, seen):
    prefixes, faults = ["", ""], itertools.cycle(enumerate(("system_changed", "history_changed")))
    cached_tokens = 0
    for step, request in enumerate(requests_of(session)):
        cause = None
        if step % 3 == 2:
            at, cause = next(faults)
            prefixes[at] = f"At step {step}: "
        messages = request["messages"]
        opening = [
            each | {"content": prefix + each["content"]}
            for prefix, each in zip(prefixes, messages, strict=False)
        ]
        record = await rig.send(_CHAT, {"model": "smol", "max_tokens": 1, "messages": opening + messages[2:]})
        if record.was_trimmed or not record.spend:
            return
        miss, usage = record.cache_miss, record.spend.usage
        if cause is None:
            seen.update(healthy=1, flagged=miss is not None)
        else:
            is_right = miss is not None and miss.cause == cause
            lost_nano_usd = (cached_tokens - usage.cache_read_tokens) * 900
            seen.update(
                planted=1, right=is_right, close=is_right and abs(miss.nano_usd / lost_nano_usd - 1) <= 0.1
            )
        cached_tokens = usage.input_tokens


async def report_recordings():
    """Each recorded file is one team's calls, the shortest first and with no pause. No truth is known."""
    records = [record for api in _CONVERSATION_APIS for record in recordings.load(api) if record["usage"]]
    records.sort(key=lambda record: len(json.dumps(record["request"])))  # their order was not kept
    source = itemgetter("source", "source_path")
    later_calls, flagged = 0, []
    async with running() as rig:
        for number, (_, calls) in enumerate(itertools.groupby(sorted(records, key=source), source)):
            for at, record in enumerate(calls):
                headers = {"Content-Type": record["response_content_type"]}
                rig.providers[0].default = reply(record["response_body"].encode(), record["status"], headers)
                miss = (await rig.send(our_path(record), record["request"], f"team {number}")).cache_miss
                later_calls += at > 0
                if miss:
                    flagged.append((record, miss))
    print(f"\nRecordings: {len(flagged)} flagged of {later_calls} calls that follow another in their file")
    for record, miss in flagged:
        usage = record["usage"]
        print(f"  {record['id']} {record['model']} {Path(record['source_path']).stem[:70]}")
        print(f"      {miss.cause}, {miss.place}: lost {miss.lost_tokens} of {usage['input_tokens']} tokens")
