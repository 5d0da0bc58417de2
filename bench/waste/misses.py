"""False alarms on healthy sessions, and the cause and dollars of planted misses.

The true loss comes from the stand-in's own bills: what the call before left in the cache, less what this one
read, at the difference between the two rates.
"""

import copy
import json
import random
from collections import Counter, defaultdict

from bench import sessions
from bench.waste.rig import MODELS, all_sessions, in_api, requests_of, running
from tests.support.caching_provider import tokens_in
from tests.support.provider import reply

# The models are priced by the configuration, so that the truth does not move with the price list.
_INPUT_NANO_USD, _WRITE_NANO_USD, _READ_NANO_USD = 4000, 5000, 400
_PRICES = {"input": 4, "cache_write": 5, "cache_read": 0.4, "output": 20}
_OTHER_MODEL = {"messages": "claude-opus-4-1", "chat": "gpt-4o", "gemini": "gemini-2.5-pro"}
_UPSTREAM_API = {"messages": "anthropic", "chat": "openai", "gemini": "gemini"}
_STEP_TOKENS = {"messages": 1, "chat": 128, "gemini": 256}
_LEAST_TOKENS = {"messages": 1024, "chat": 1024, "gemini": 2048}
_CAUSES = (
    *("tools_changed", "system_changed", "history_changed", "model_changed"),
    *("upstream_changed", "trimmed", "expired", "not_marked"),
)
_AT_ONCE = 5


async def report_healthy():
    print("\nHealthy sessions of one team, five at a time, with a branch in each")
    for replicas in (1, 2):
        for api in MODELS:
            async with running(replicas) as rig:
                flags = Counter()
                for request in _interleaved(random.Random(replicas)):
                    miss = (await rig.send(*in_api(api, request))).cache_miss
                    flags[miss and miss.cause.value] += 1
            calls = flags.total()
            del flags[None]
            print(f"  {api:9} replicas: {replicas}  flagged {flags.total()} of {calls} {dict(flags) or ''}")


def _with_branch(session):
    """After its last step, the user goes back to the middle and asks something else."""
    requests = requests_of(session)
    middle = requests[len(requests) // 2]
    question = [
        {"role": "assistant", "content": "Shall I go on?"},
        {"role": "user", "content": "No. Sum up."},
    ]
    return [*requests, middle | {"messages": [*middle["messages"], *question]}]


def _interleaved(rng):
    waiting, active = [iter(_with_branch(session)) for session in all_sessions()], []
    rng.shuffle(waiting)
    while waiting or active:
        active += [waiting.pop() for _ in range(min(len(waiting), _AT_ONCE - len(active)))]
        if request := next(session := rng.choice(active), None):
            yield request
        else:
            active.remove(session)


async def report_planted():
    for replicas in (1, 2):
        print(f"\nPlanted misses, one of each cause in each session and API; replicas: {replicas}")
        results, rng = defaultdict(Counter), random.Random(0)
        for api in MODELS:
            for cause in _CAUSES:
                if cause != "not_marked" or api == "messages":
                    await _plant_in_all(api, cause, replicas, rng, results[cause])
        results["all"] = sum(results.values(), Counter())
        for cause, seen in results.items():
            right, close = seen["right"] / seen["planted"], seen["close"] / seen["planted"]
            print(
                f"  {cause:17} {seen['planted']:5}  right cause {right:6.1%}  dollars within 10% {close:6.1%}"
            )


async def _plant_in_all(api, cause, replicas, rng, seen):
    def settings(urls):
        models = {name: {"usd_per_million_tokens": _PRICES} for name in (MODELS[api], _OTHER_MODEL[api])}
        if cause != "upstream_changed":
            return {"models": models}
        upstream = {"api": _UPSTREAM_API[api], "discover_window": False, "use_count_route": False}
        upstreams = {f"at{at}": upstream | {"base_url": url} for at, url in enumerate(urls)}
        models[MODELS[api]]["targets"] = list(upstreams)
        return {"upstreams": upstreams, "models": models}

    async with running(replicas, settings) as rig:
        for number, session in enumerate(all_sessions()):
            requests = requests_of(session)
            if len(requests) < 4 or (cause == "tools_changed" and "tools" not in session):
                continue
            at = rng.randrange(3, len(requests))
            miss, lost_nano_usd = await _plant(
                rig, api, cause, requests[at - 3 : at + 1], f"team {number}", rng
            )
            if lost_nano_usd > 0:
                is_right = miss is not None and miss.cause == cause
                is_close = is_right and abs(miss.nano_usd / lost_nano_usd - 1) <= 0.1
                seen.update(planted=1, right=is_right, close=is_close)


async def _plant(rig, api, cause, requests, team, rng):
    """Sends three calls, and a fourth with the fault. Returns that one's miss, and what it truly lost."""
    rig.empty_caches()
    *healthy, last = requests
    is_marked, model = cause != "not_marked", _OTHER_MODEL[api] if cause == "model_changed" else MODELS[api]
    await _configure(rig)
    for request in healthy:
        before = await rig.send(*in_api(api, request, is_marked=is_marked), team)
    servable_tokens = before.spend.usage.input_tokens
    if cause == "trimmed":
        await _configure(rig, max_input_tokens=before.forwarding.tokens * 9 // 10)
    elif cause == "expired":
        rig.cache.skipped_seconds += 400
    elif cause == "upstream_changed":
        rig.providers[0].then(reply({"error": {"message": "Overloaded"}}, 503))
    record = await rig.send(*in_api(api, _changed(last, cause, rng), model, is_marked), team)
    if record.spend is None:  # it cannot be trimmed to fit
        return None, 0
    if cause == "trimmed":
        servable_tokens = _kept_tokens(in_api(api, healthy[-1])[1], rig.providers[0].last.body)
    servable_tokens -= servable_tokens % _STEP_TOKENS[api]
    lost_tokens = servable_tokens - record.spend.usage.cache_read_tokens
    missed_nano_usd = _WRITE_NANO_USD if api == "messages" and is_marked else _INPUT_NANO_USD
    is_cacheable = servable_tokens >= _LEAST_TOKENS[api]
    return record.cache_miss, lost_tokens * (missed_nano_usd - _READ_NANO_USD) * is_cacheable


async def _configure(rig, **team):
    """A new limit, and no target resting. The memory stays."""
    for proxy in rig.proxies:
        gateway = proxy.gateway
        gateway.health = type(gateway.health)()
        defaults = type(gateway.setup.config.team_defaults)(**team)
        if defaults != gateway.setup.config.team_defaults:
            await gateway.reconfigure(gateway.setup.config.model_copy(update={"team_defaults": defaults}))


def _changed(request, cause, rng):
    request = copy.deepcopy(request)
    messages = request["messages"]
    if cause == "tools_changed":
        rng.choice(request["tools"])["function"]["description"] += " (version 2)"
    elif cause == "system_changed":
        messages[0]["content"] = f"The time is 10:{rng.randrange(60)}.\n{messages[0]['content']}"
    elif cause == "history_changed":
        inputs = [
            message for message in messages[1 : len(messages) // 2 + 1] if message["role"] != "assistant"
        ]
        message = rng.choice(inputs)
        message["content"] = f"[seen] {message['content']}"
    return request


def _kept_tokens(before, sent):
    """What the trimmed request has of the one before it."""
    field = "contents" if "contents" in sent else "messages"
    known = {json.dumps(tokens_in(message)) for message in map(sessions.without_marks, before[field])}
    sizes = [tokens_in(message) for message in map(sessions.without_marks, sent[field])]
    last_known = max((at for at, tokens in enumerate(sizes) if json.dumps(tokens) in known), default=-1)
    opening = [sent.get(name) for name in ("tools", "system", "systemInstruction")]
    return len(tokens_in(opening)) + sum(map(len, sizes[: last_known + 1]))
