"""Which batches are let in, what they hold, and where they go."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from tests.support.batches import (
    BATCH_TEAM,
    ITEM_USD,
    BatchProvider,
    balance,
    batch_of_file,
    charged,
    get,
    item,
    items,
    lines,
    submit,
    upload,
)
from tests.support.provider import reply
from tests.support.proxy import HELLO, upstreams_at
from tokenweir.config import Config
from tokenweir.inspection.review import review
from tokenweir.planning.targets import Router

VENDORS = list(ITEM_USD)
UNCAPPED = {"openai": "max_completion_tokens", "anthropic": "max_tokens", "gemini": "generationConfig"}
OPENAI_HOLD = Decimal(9 * 1250 + 100 * 5000) / 10**9  # of one item: 9 tokens in, and a cap of 100


def with_budget(usd, **settings):
    return BATCH_TEAM | {"budgets": [{"usd": str(usd), "per": "month", **settings}]}


def error_of(reply):
    return reply.headers.get("x-tokenweir-error")


@pytest.mark.parametrize("vendor", ["anthropic", "gemini"])
async def test_batches_are_off_by_default_and_need_the_proxys_key(start_proxy, provider, vendor):
    off, keyless = await start_proxy(), await start_proxy(team=BATCH_TEAM, upstream={"api_key": None})
    assert off.handle.gateway.services.batches is None
    for proxy, remedy in ((off, b"allow_routes"), (keyless, b"api_key")):
        for refused in (await submit(proxy, vendor), await upload(proxy, lines(items("openai")))):
            assert (error_of(refused), remedy in refused.raw) == ("route_not_allowed", True)
    assert not provider.received


async def test_a_hard_budget_holds_the_worst_case_at_batch_prices(start_proxy, batches):
    proxy = await start_proxy(team=with_budget(4 * OPENAI_HOLD))
    assert error_of(await submit(proxy, "openai", items("openai", 5))) == "budget_exhausted"
    assert not batches.batches
    batch = await submit(proxy, "openai", items("openai", 4))
    assert await balance(proxy) == (0, 4 * OPENAI_HOLD)
    for blocked in (await proxy.post(HELLO | {"max_tokens": 10}), await submit(proxy, "anthropic")):
        assert (error_of(blocked), batch.id.encode() in blocked.raw) == ("budget_exhausted", True)
    batches.end()
    await get(proxy, batch.path)
    await charged(proxy)
    assert (await proxy.post(HELLO | {"max_tokens": 10})).status == 200


async def test_each_choice_is_held_and_tokens_too(start_proxy, batches):
    proxy = await start_proxy(team=BATCH_TEAM | {"budgets": [{"tokens": 10_000, "per": "day"}]})
    await submit(proxy, "openai", items("openai", 2, n=3))
    assert await balance(proxy) == (0, 2 * (9 + 300))


@pytest.mark.parametrize("vendor", VENDORS)
async def test_only_a_hard_budget_needs_a_cap_on_each_item(start_proxy, batches, vendor):
    some = [item(vendor), item(vendor, 1, **{UNCAPPED[vendor]: None})]
    refused = await submit(await start_proxy(team=BATCH_TEAM), vendor, some)
    assert (error_of(refused), b"Item 2 of the batch has no output cap" in refused.raw) == (
        "invalid_request",
        True,
    )
    assert not batches.batches
    assert (
        await submit(await start_proxy(team=with_budget(1, enforcement="soft")), vendor, some)
    ).status == 200


@pytest.mark.parametrize(
    ("team", "members", "code"),
    [
        ({"models": ["gpt-4o"]}, {"model": "gpt-4o-mini"}, "model_not_allowed"),
        ({}, {"model": "house-model"}, "model_not_priced"),
        ({"max_output_tokens": 100}, {"max_completion_tokens": 101}, "invalid_request"),
        ({"hidden_input": "refuse"}, {"web_search_options": {}}, "route_not_allowed"),
        (
            {"max_input_tokens": 20, "overflow": "reject"},
            {"messages": [{"role": "user", "content": "word " * 50}]},
            "context_length_exceeded",
        ),
    ],
)
async def test_one_forbidden_item_refuses_the_batch(start_proxy, batches, team, members, code):
    some = [item("openai"), item("openai", 1, **members)]
    assert error_of(await submit(await start_proxy(team=BATCH_TEAM | team), "openai", some)) == code
    assert not batches.batches

    observed = await start_proxy(team=BATCH_TEAM | team | {"mode": "observe"})
    batch = await submit(observed, "openai", some)
    assert (batch.headers["x-tokenweir-would"], batches.last.items) == (code, some)
    batches.end(succeeded=1)
    await get(observed, batch.path)
    assert await charged(observed) == ITEM_USD["openai"]


async def test_geminis_model_is_checked_in_the_path(start_proxy, batches):
    proxy = await start_proxy(team=BATCH_TEAM | {"models": ["gemini-2.5-pro"]})
    assert error_of(await submit(proxy, "gemini")) == "model_not_allowed"


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        (b"{not json", "invalid_request", b"Item 2 of the batch: The body is not valid JSON"),
        (b'{"body": {}, "body": {}}', "invalid_request", b"the same key twice"),
        (
            b'{"url": "/v1/videos", "body": {}}',
            "route_not_allowed",
            b"does not meter batches of '/v1/videos'",
        ),
    ],
)
async def test_an_item_that_cannot_be_metered_is_named(start_proxy, batches, line, code, words):
    proxy = await start_proxy(team=BATCH_TEAM)
    file_id = json.loads((await upload(proxy, lines(items("openai", 1)) + line)).raw)["id"]
    refused = await proxy.post(batch_of_file(file_id), "/v1/batches")
    assert (error_of(refused), words in refused.raw) == (code, True)


@pytest.mark.parametrize("body", [b"", b"[]", b"{}", b'{"input_file_id": "../x"}'])
async def test_a_submission_of_nothing_is_refused(start_proxy, provider, body):
    proxy = await start_proxy(team=BATCH_TEAM)
    assert (error_of(await proxy.post(body, "/v1/batches")), provider.received) == ("invalid_request", [])


async def test_items_go_on_untrimmed_byte_for_byte(start_proxy, provider, batches):
    proxy = await start_proxy(team=BATCH_TEAM | {"max_input_tokens": 20})
    some = items("anthropic", messages=[{"role": "user", "content": "wörd " * 500}])
    body = json.dumps({"requests": some}, indent=1).encode()
    assert (await proxy.post(body, "/v1/messages/batches", {"anthropic-version": "2023-06-01"})).status == 200
    assert provider.last.raw == body


async def test_a_submission_takes_one_request_from_the_rate(start_proxy, batches):
    proxy = await start_proxy(team=BATCH_TEAM | {"rate_limits": {"requests_per_minute": 2, "concurrent": 1}})
    assert [error_of(await submit(proxy, "anthropic")) for _ in range(3)] == [None, None, "rate_limited"]


async def test_a_dry_run_tells_the_hold_and_sends_nothing(start_proxy, batches):
    proxy, dry = await start_proxy(team=with_budget(2 * OPENAI_HOLD)), {"x-tokenweir-dry-run": "true"}
    fits, too_dear = [
        json.loads((await submit(proxy, "openai", items("openai", n), headers=dry)).raw) for n in (2, 3)
    ]
    assert (fits["action"], fits["items"], Decimal(fits["max_cost_usd"])) == ("forward", 2, 2 * OPENAI_HOLD)
    assert (too_dear["action"], too_dear["reason"]) == ("refuse", "budget_exhausted")
    assert (batches.batches, await balance(proxy)) == ({}, (0, 0))


async def test_a_file_goes_to_its_models_upstream_under_its_name_there(start_proxy, providers):
    west = BatchProvider(providers.west)
    models = {"chat": {"base_model": "gpt-4o", "targets": [{"upstream": "west", "model": "gpt4o-west"}]}}
    proxy = await start_proxy(team=BATCH_TEAM, upstreams=upstreams_at(providers), models=models)
    batch = await submit(proxy, "openai", items("openai", model="chat"))
    assert west.last.items == items("openai", model="gpt4o-west")
    west.end()
    await get(proxy, batch.path)
    assert await charged(proxy) == 2 * ITEM_USD["openai"]
    assert [each["id"] for each in json.loads((await get(proxy, "/v1/batches")).raw)["data"]] == [batch.id]

    mixed = await upload(proxy, lines([item("openai", model="chat"), item("openai", 1)]))
    assert (error_of(mixed), len(west.files), providers.east.received) == ("route_not_allowed", 2, [])


@pytest.mark.parametrize(
    ("vendor", "model"), [("anthropic", "claude-sonnet-4-5"), ("gemini", "gemini-2.5-flash")]
)
async def test_an_inline_batch_fails_over(start_proxy, providers, vendor, model):
    providers.east.default, west = reply({}, 503), BatchProvider(providers.west)
    models = {model: {"targets": [{"upstream": "east"}, {"upstream": "west", "model": f"{model}-latest"}]}}
    models[model]["base_model"] = model
    proxy = await start_proxy(team=BATCH_TEAM, upstreams=upstreams_at(providers, vendor), models=models)
    batch = await submit(proxy, vendor)
    assert (batch.headers["x-tokenweir-upstream"], len(providers.east.received)) == ("west", 1)
    assert f"{model}-latest" in providers.west.last.path + providers.west.last.raw.decode()
    west.end()
    await get(proxy, batch.path, vendor)
    assert await charged(proxy) == 2 * ITEM_USD[vendor]


def test_check_warns_of_batches_with_no_key():
    config = Config.model_validate({"team_defaults": {"allow_routes": ["batches"]}})
    (warning,) = review(config, Router(config), datetime.now(UTC))
    assert warning.startswith("team_defaults.allow_routes: batches need a provider key")
