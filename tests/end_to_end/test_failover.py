"""Two real llama.cpp servers behind one alias, one of which is killed under load."""

import asyncio
import contextlib
import json
from collections import Counter
from dataclasses import dataclass

import openai
import pytest

from tests.support import llama
from tests.support.proxy import TEAM_KEY, eventually
from tests.support.tokenizers import counter_for

CALLERS = 8


@dataclass
class Served:
    """What one caller saw of one stream."""

    upstream: str
    attempts: int
    input_tokens: int
    output_tokens: int = 0
    is_whole: bool = False


async def stream_once(sdk, number):
    """Raises if the call fails before its first byte."""
    raw = await sdk.chat.completions.with_raw_response.create(
        model="chat",
        messages=[{"role": "user", "content": f"Task {number}"}],
        max_tokens=10,
        stream=True,
        stream_options={"include_usage": True},
        extra_body={"logit_bias": [[" word", 1000]]},  # so that each chunk is one token
    )
    figures = (int(raw.headers[f"x-tokenweir-{name}"]) for name in ("attempts", "forwarded-input-tokens"))
    served = Served(raw.headers["x-tokenweir-upstream"], *figures)
    with contextlib.suppress(openai.APIConnectionError):
        async for chunk in raw.parse():
            served.output_tokens += bool(chunk.choices and chunk.choices[0].delta.content)
            if usage := chunk.usage:
                served.input_tokens, served.output_tokens = usage.prompt_tokens, usage.completion_tokens
        served.is_whole = True
    return served


@pytest.mark.parametrize(("routing", "victim"), [("ordered", "a"), ("spread", "b")])
async def test_no_call_fails_before_its_first_byte_and_the_ledger_has_what_was_served(
    start_proxy, tmp_path, routing, victim
):
    counter_for(llama.TOKENIZER)
    with llama.quick_server(tmp_path / "a.log") as a, llama.quick_server(tmp_path / "b.log") as b:
        servers = {"a": a, "b": b}
        chat = {
            "routing": routing,
            "targets": [{"upstream": name, "model": "smol"} for name in servers],
            "tokenizer": llama.TOKENIZER,
            "usd_per_million_tokens": {"input": 1, "output": 4},
        }
        proxy = await start_proxy(
            upstreams={
                name: {"api": "openai", "base_url": f"{each.url}/v1"} for name, each in servers.items()
            },
            models={"chat": chat},
            team={"budgets": [{"usd": 5, "per": "month"}]},
        )
        calls, numbers = [], iter(range(40))

        async def keep_calling():
            for number in numbers:
                calls.append(await stream_once(sdk, number))

        async with openai.AsyncOpenAI(base_url=f"{proxy.url}/v1", api_key=TEAM_KEY, max_retries=0) as sdk:
            load = asyncio.gather(*(keep_calling() for _ in range(CALLERS)))
            await eventually(lambda: sum(call.upstream == victim for call in calls) >= 5, seconds=120)
            servers[victim].process.kill()
            await load

    assert (len(calls), max(call.attempts for call in calls)) == (40, 2)
    assert {call.upstream for call in calls if not call.is_whole} <= {victim}
    served = Counter()
    for call in calls:
        served[call.upstream] += call.input_tokens + 4 * call.output_tokens
    await proxy.budget()
    rows = json.loads((await proxy.admin("/admin/usage?by=upstream")).raw)["rows"]
    assert {row["upstream"]: round(float(row["cost_usd"]) * 10**6) for row in rows} == served
