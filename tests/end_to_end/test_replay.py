"""Recorded traffic through the running proxy: as it was, and mutated."""

import json
import random

import pytest
from msgspec import structs

from bench import clouds, dollars, recordings, replay
from tests.support.provider import reply
from tokenweir.service import main as service

pytestmark = pytest.mark.skipif(not recordings.FOLDER.exists(), reason="the recordings are not here")

ODD_VALUES = [
    None,
    True,
    0,
    -1,
    1.5,
    1e308,
    2**70,
    "",
    "x",
    "\ud83d",
    "9" * 30,
    [],
    {},
    [[]],
    [{}],
    [None],
    [1],
    {"type": []},
]


async def test_every_recording_passes_unchanged_and_is_charged_its_bill():
    findings = await replay.replay(recordings.load())
    assert findings.changed_requests == findings.changed_replies == findings.free_calls == []
    assert findings.matching_share >= replay.LEAST_MATCHING_SHARE, findings.wrong_usage
    assert findings.wrong_dollars == {}
    assert {dollars.STATED, dollars.CALCULATED} <= {verdict.kind for verdict in findings.verdicts.values()}


async def test_every_recording_of_a_cloud_passes_unchanged_and_is_charged_its_bill():
    findings = await clouds.replay_all(clouds.load())
    assert findings.changed_requests == findings.changed_replies == findings.free_calls == []
    assert findings.matching_share >= clouds.LEAST_MATCHING_SHARE, findings.wrong_usage
    assert findings.wrong_dollars == {}


@pytest.mark.parametrize(
    "marker", ['"cost_in_usd_ticks"', '"web_search_call"', '"advisor_message"', '"usage"']
)
async def test_a_charge_that_is_a_little_off_has_no_reason(provider, client, tmp_path, marker):
    record = next(each for each in recordings.load() if marker in each["response_body"] and each["usage"])
    provider.default = reply(
        record["response_body"].encode(), 200, {"Content-Type": record["response_content_type"]}
    )
    config = replay.proxy_config(provider.url, tmp_path, provider=dollars.provider_of(record))
    async with service.running(config) as proxy:
        _, _, metered = await replay.send(
            client, proxy, json.dumps(record["request"]), replay.our_path(record)
        )
    off = structs.replace(metered.spend, cost_nano_usd=metered.spend.cost_nano_usd + 10)
    assert dollars.judge(record, metered).kind != dollars.WRONG
    assert dollars.judge(record, structs.replace(metered, spend=off)).kind == dollars.WRONG


def test_counts_on_converse_are_close_for_claude_and_called_estimates_for_all():
    counts = clouds.converse_counts(clouds.load())
    assert clouds.median_error(counts["anthropic"]) < 0.02
    assert not any(count.exact for of_maker in counts.values() for count, _ in of_maker)


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def mutated(document, rng):
    document = json.loads(json.dumps(document))
    for _ in range(rng.choice([1, 1, 2, 5])):
        if found := list(places(document)):
            container, key = rng.choice(found[: rng.choice([30, len(found)])])
            if rng.random() < 0.2:
                del container[key]
            else:
                other, other_key = rng.choice(found)
                choices = [*ODD_VALUES, other[other_key], [container[key]]]
                container[key] = json.loads(json.dumps(rng.choice(choices)))
    return document


def mutated_reply(body, rng):
    if rng.random() < 0.2:
        return body[: rng.randrange(len(body) + 1)].encode()
    if body.lstrip()[0] in "[{":
        return json.dumps(mutated(json.loads(body), rng)).encode()
    lines = body.splitlines()
    for at, line in enumerate(lines):
        if line.startswith("data: {") and (at > len(lines) - 8 or rng.random() < 0.2):
            lines[at] = f"data: {json.dumps(mutated(json.JSONDecoder().raw_decode(line[6:])[0], rng))}"
    return "\n".join(lines).encode()


@pytest.mark.parametrize("seed", [1, 2])
async def test_no_mutation_gives_a_500_a_leaked_hold_or_a_free_call(provider, client, tmp_path, seed):
    rng, charged_tokens = random.Random(seed), 0
    records = [
        each for each in recordings.load() if each["status"] == 200 and not each["api"].endswith("count")
    ]
    team = {"budgets": [{"tokens": 10**14, "per": "total"}], "max_input_tokens": 300 if seed % 2 else 10**6}
    async with service.running(replay.proxy_config(provider.url, tmp_path, **team)) as proxy:
        for record in rng.sample(records, 1200):
            provider.received.clear()
            headers = {"Content-Type": record["response_content_type"]}
            provider.default = reply(mutated_reply(record["response_body"], rng), 200, headers)
            body = json.dumps(mutated(record["request"], rng)).encode()
            status, _, metered = await replay.send(client, proxy, body, replay.our_path(record))
            assert status < 500, record["id"]
            assert metered.outcome != "internal_error", record["id"]
            spent_tokens = metered.spend.usage.total_tokens if metered.spend else 0
            charged_tokens += spent_tokens
            if any("ount" not in each.path for each in provider.received):
                assert spent_tokens or metered.outcome == "upstream_error", record["id"]
        (budget,) = (await proxy.gateway.budgets.balances.team_report("default"))["budgets"]
    assert (budget["held"], budget["spent"]) == ("0", str(charged_tokens))


async def test_no_mutation_of_a_clouds_traffic_gives_a_500_or_a_leaked_hold(provider, client, tmp_path):
    rng, team = random.Random(3), {"budgets": [{"tokens": 10**14, "per": "total"}], "max_input_tokens": 300}
    async with service.running(clouds.proxy_config(provider.url, tmp_path, **team)) as proxy:
        for record in 4 * clouds.load():
            answer = mutated_reply(record["response_body"], rng) if record.get("response_body") else None
            provider.default = reply(
                answer or clouds.recorded_reply(record), record["status"], record["response_headers"]
            )
            body = json.dumps(mutated(record["request"], rng)).encode()
            status, _, metered = await replay.send(client, proxy, body, clouds.our_path(record))
            assert (status < 500, metered.outcome != "internal_error") == (True, True), record["id"]
        (budget,) = (await proxy.gateway.budgets.balances.team_report("default"))["budgets"]
    assert budget["held"] == "0"
