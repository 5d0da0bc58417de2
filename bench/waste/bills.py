"""How close a follow-up turn's count comes to the real bills of the coding sessions."""

import json
import statistics

from bench import sessions
from bench.waste.rig import running
from tests.support.provider import chat_reply, reply

_CHAT = "/v1/chat/completions"
_MODEL = "google/gemini-3-pro-preview"
_DRY_RUN = {"x-tokenweir-dry-run": "true"}


async def report():
    def openrouter(urls):
        return {"upstreams": {"router": {"api": "openai", "provider": "openrouter", "base_url": urls[0]}}}

    counts = {"own count": [], "last bill plus what is new": []}
    async with running(settings=openrouter) as rig:
        for session in sessions.load("swe"):
            for turn, (at, billed) in enumerate(
                sorted((int(at), bill) for at, bill in session["bills"].items())
            ):
                body = {"model": _MODEL, "messages": session["messages"][:at]}
                for team, results in zip(("a stranger", "bench"), counts.values(), strict=True):
                    await rig.send(_CHAT, body, team, **_DRY_RUN)
                    planned = json.loads(rig.answer)
                    results += [(planned["input_tokens"], planned["margin_tokens"], billed)] * bool(turn)
                rig.providers[0].then(reply(chat_reply({"prompt_tokens": billed, "completion_tokens": 1})))
                await rig.send(_CHAT, body)
    print(f"\nFollow-up turns against their real bills ({len(results)} turns)")
    for name, results in counts.items():
        errors = statistics.quantiles([abs(tokens / billed - 1) for tokens, _, billed in results], n=100)
        covered = statistics.mean(tokens + margin >= billed for tokens, margin, billed in results)
        margin = statistics.median(margin / tokens for tokens, margin, _ in results)
        print(
            f"  {name:27} error: median {errors[49]:.2%}, 95th percentile {errors[94]:.2%}; "
            f"median margin {margin:.2%}, which covers {covered:.2%}"
        )
