"""A batch pays once for what was billed, however it ends and whoever looks."""

import asyncio
import json
import time
from decimal import Decimal

import aiohttp
import pytest

from tests.support.batches import (
    BATCH_TEAM,
    GEMINI_BATCH,
    HEADERS,
    ITEM_USD,
    balance,
    charged,
    get,
    item,
    items,
    lines,
    submit,
)
from tests.support.provider import DROP, chat_reply, reply, stream
from tests.support.proxy import TEAM_KEY, eventually

VENDORS = list(ITEM_USD)


async def usage_rows(proxy, by="model"):
    return json.loads((await proxy.admin(f"/admin/usage?by={by}")).raw)["rows"]


@pytest.mark.parametrize("vendor", VENDORS)
@pytest.mark.parametrize(
    ("state", "succeeded"), [("completed", 3), ("expired", 2), ("cancelled", 1), ("failed", 0)]
)
async def test_polling_charges_the_items_that_succeeded(
    start_proxy, batches, polling, vendor, state, succeeded
):
    proxy = await start_proxy(team=BATCH_TEAM)
    await submit(proxy, vendor, items(vendor, 3))
    await eventually(lambda: proxy.metric("batch_checks_total", outcome="running"))
    assert await proxy.metric("open_batches") == 1
    batches.end(succeeded=succeeded, state=state)
    assert await proxy.spent() == succeeded * ITEM_USD[vendor]
    await proxy.reaches(0, "open_batches")


async def test_many_readers_make_one_charge_and_one_record(start_proxy, batches, polling):
    proxy = await start_proxy(team=BATCH_TEAM | {"labels": {"centre": "7"}})
    headers = {"x-tokenweir-user": "u-1", "x-tokenweir-tags": "job=nightly"}
    batch = await submit(proxy, "anthropic", headers=headers)
    batches.end()
    await asyncio.gather(*(get(proxy, batch.path + rest, "anthropic") for rest in ["", "/results"] * 10))
    assert await charged(proxy) == 2 * ITEM_USD["anthropic"]
    await proxy.reaches(200, "tokens_total", type="uncached_input")
    assert await proxy.metric("cost_usd_total") == pytest.approx(0.0006)

    async def charges():
        calls = json.loads((await proxy.admin("/admin/calls?user=u-1")).raw)["calls"]
        return [call for call in calls if "batch_id" in call]

    (record,) = await eventually(charges)
    assert (record["batch_id"], record["batch_items"], record["cost_usd"]) == (batch.id, 2, "0.0006")
    assert record["tags"] == {"job": "nightly", "centre": "7"}
    for by in ("model", "user"):
        (row,) = await usage_rows(proxy, by)
        assert (row["requests"], row["cost_usd"], row["unmetered_requests"]) == (2, "0.0006", 0)


async def test_each_model_of_a_batch_pays_its_own_price(start_proxy, batches):
    proxy = await start_proxy(team=BATCH_TEAM)
    batch = await submit(
        proxy, "anthropic", [item("anthropic"), item("anthropic", 1, model="claude-haiku-4-5")]
    )
    batches.end()
    await get(proxy, batch.path, "anthropic")
    await charged(proxy)
    costs = {row["model"]: row["cost_usd"] for row in await usage_rows(proxy)}
    assert costs == {"claude-sonnet-4-5": "0.0003", "claude-haiku-4-5": "0.0001"}


async def test_only_a_long_item_pays_the_long_context_rate(start_proxy, batches):
    proxy = await start_proxy(team=BATCH_TEAM)
    batch = await submit(proxy, "anthropic", items("anthropic", 3))
    messages = [{"usage": {"input_tokens": size}} for size in (150_000, 150_000, 300_000)]
    batches.end(results=[{"result": {"type": "succeeded", "message": each}} for each in messages])
    await get(proxy, batch.path, "anthropic")
    assert await charged(proxy) == Decimal("0.3") * Decimal("1.5") + Decimal("0.3") * 3


async def test_a_result_without_usage_is_estimated(start_proxy, batches):
    proxy = await start_proxy(team=BATCH_TEAM)
    batch = await submit(proxy, "openai", items("openai", 1))
    batches.end(results=[{"response": {"status_code": 200, "body": chat_reply(usage=None)}}])
    await get(proxy, batch.path)
    assert await charged(proxy) == Decimal(9 * 1250 + 1 * 5000) / 10**9
    assert (await usage_rows(proxy))[0]["estimated_requests"] == 1


async def test_the_totals_stand_in_for_results_that_are_gone(start_proxy, batches):
    proxy = await start_proxy(team=BATCH_TEAM)
    batch = await submit(proxy, "openai", items("openai", 3))
    batches.end()
    batches.last.extra = {"usage": {"input_tokens": 1000, "output_tokens": 101}}
    batches.files.clear()
    await get(proxy, batch.path)
    assert await charged(proxy) == Decimal(1000 * 1250 + 101 * 5000) / 10**9
    assert (await usage_rows(proxy))[0]["requests"] == 3


async def test_the_hold_stays_while_the_provider_fails(start_proxy, provider, batches, polling):
    proxy = await start_proxy(team=BATCH_TEAM)
    await submit(proxy, "anthropic")
    working, provider.default = provider.default, reply({}, 500)
    batches.end()
    await eventually(lambda: proxy.metric("batch_checks_total", outcome="failed"))
    spent, held = await balance(proxy)
    assert spent == 0 < held
    provider.default = working
    assert await charged(proxy) == 2 * ITEM_USD["anthropic"]


@pytest.mark.parametrize(("vendor", "days"), [("openai", 2), ("anthropic", 2), ("gemini", 3)])
async def test_a_hold_lapses_a_day_after_expiry_and_the_results_then_correct_it(
    start_proxy, batches, vendor, days
):
    proxy = await start_proxy(team=BATCH_TEAM | {"budgets": [{"usd": 10, "per": "total"}]})
    store, batch = proxy.handle.gateway.budgets.store, await submit(proxy, vendor)
    store.clock = lambda: time.time() + days * 86_400 - 60
    assert (await balance(proxy))[0] == 0
    store.clock = lambda: time.time() + days * 86_400 + 60
    assert await charged(proxy) != 2 * ITEM_USD[vendor]
    batches.end()
    await get(proxy, batch.path, vendor)

    async def is_corrected():
        return await proxy.spent() == 2 * ITEM_USD[vendor]

    await eventually(is_corrected)


async def test_a_batch_that_the_provider_has_lost_is_estimated_in_the_end(start_proxy, batches, polling):
    proxy = await start_proxy(team=BATCH_TEAM | {"budgets": [{"usd": 10, "per": "total"}]})
    await submit(proxy, "openai")
    batches.batches.clear()
    proxy.handle.gateway.budgets.store.clock = lambda: time.time() + 10 * 86_400
    await proxy.reaches(18, "tokens_total", type="uncached_input")
    assert await charged(proxy) == 2 * Decimal(9 * 1250 + 100 * 5000) / 10**9


async def test_results_are_charged_before_they_are_deleted(start_proxy, batches):
    proxy = await start_proxy(team=BATCH_TEAM)
    batch = await submit(proxy, "gemini")
    refused = await get(proxy, batch.path, "gemini", method="DELETE")
    assert (refused.status, batch.id in batches.batches) == (400, True)
    batches.end()
    assert (await get(proxy, batch.path, "gemini", method="DELETE")).status == 200
    assert await balance(proxy) == (2 * ITEM_USD["gemini"], 0)


@pytest.mark.parametrize("status", [400, 500])
async def test_a_batch_that_the_provider_refuses_costs_nothing(start_proxy, provider, batches, status):
    proxy = await start_proxy(team=BATCH_TEAM)
    provider.then(reply({"error": "No."}, status))
    refused = await submit(proxy, "anthropic")
    assert (refused.status, refused.raw) == (status, b'{"error": "No."}')
    assert await balance(proxy) == (0, 0)


async def test_a_batch_whose_answer_is_lost_pays_an_estimate(start_proxy, provider, batches):
    proxy = await start_proxy(team=BATCH_TEAM, upstream={"silence_timeout_seconds": 0.1})
    provider.then(reply({}, after=asyncio.Event()))
    assert (await submit(proxy, "anthropic")).status == 504
    await charged(proxy)
    assert (await usage_rows(proxy))[0]["estimated_requests"] == 2


async def test_a_caller_who_hangs_up_on_a_submission_is_charged(start_proxy, provider, batches, polling):
    proxy, answer, working = await start_proxy(team=BATCH_TEAM), asyncio.Event(), provider.default

    async def slowly(request, received):
        await answer.wait()
        return await working(request, received)

    provider.then(slowly)
    submitting = asyncio.create_task(submit(proxy, "anthropic"))
    await eventually(lambda: provider.received)
    submitting.cancel()
    await asyncio.wait([submitting])
    answer.set()
    await eventually(lambda: batches.batches)
    batches.end()
    assert await charged(proxy) == 2 * ITEM_USD["anthropic"]


PASSING = {"pass_through": ["files", "* /v1/batches*", "* /v1/messages/batches*", "* /v1beta/*"]}


@pytest.mark.parametrize("vendor", VENDORS)
async def test_pass_through_is_never_refused_and_is_charged_afterwards(start_proxy, batches, polling, vendor):
    team = PASSING | {"allow_routes": "all", "models": ["o3"], "budgets": [{"usd": 0.00001, "per": "month"}]}
    proxy = await start_proxy(team=team)
    assert (await submit(proxy, vendor)).status == 200
    assert await balance(proxy) == (0, 0)
    batches.end()
    assert await charged(proxy) == 2 * ITEM_USD[vendor]


@pytest.mark.parametrize("vendor", VENDORS)
async def test_with_the_callers_own_key_the_passing_results_are_charged(
    start_proxy, provider, batches, vendor
):
    proxy = await start_proxy(team=PASSING | {"budgets": BATCH_TEAM["budgets"]}, upstream={"api_key": None})
    batch = await submit(proxy, vendor, headers=own_key(vendor))
    batches.end()
    sent = len(provider.received)
    results = {"openai": [f"/v1/files/file-of-{batch.id}/content"], "anthropic": [f"{batch.path}/results"]}
    paths = [batch.path, *results.get(vendor, [])] * 2
    replies = [await proxy.post(None, path, own_key(vendor), method="GET") for path in paths]
    assert await charged(proxy) == 2 * ITEM_USD[vendor]
    assert [each.path for each in provider.received[sent:]] == paths
    assert proxy.url.encode() not in replies[0].raw


def own_key(vendor):
    return HEADERS[vendor] | {"x-tokenweir-key": TEAM_KEY, "Authorization": "Bearer sk-own"}


async def run_openai_batch(proxy, batches, url, body, answer):
    batch = await submit(proxy, "openai", [{"custom_id": "0", "method": "POST", "url": url, "body": body}])
    if batch.status == 200:
        batch.held = (await balance(proxy))[1]
        batches.end(results=[{"response": {"status_code": 200, "body": answer}}])
        await get(proxy, batch.path)
    return batch


async def test_a_batch_of_images_needs_their_route_and_pays_their_rates(start_proxy, batches):
    body = {"model": "gpt-image-1", "prompt": "A weir", "quality": "low", "size": "1024x1024"}
    answer = {"data": [{"b64_json": "AA=="}], "usage": {"input_tokens": 2, "output_tokens": 272}}
    drawing = ("/v1/images/generations", body, answer)
    assert (await run_openai_batch(await start_proxy(team=BATCH_TEAM), batches, *drawing)).status == 403
    proxy = await start_proxy(team=BATCH_TEAM | {"allow_routes": "all"})
    batch = await run_openai_batch(proxy, batches, *drawing)
    assert await charged(proxy) == Decimal(2 * 2500 + 272 * 20_000) / 10**9 <= batch.held < Decimal("0.006")


async def test_a_batch_of_moderations_is_free(start_proxy, batches):
    proxy = await start_proxy(team=BATCH_TEAM)
    batch = await run_openai_batch(proxy, batches, "/v1/moderations", {"input": "Hi"}, {"results": [{}]})
    assert batch.held == 0
    await eventually(lambda: proxy.metric("batch_checks_total", outcome="ended"))
    assert await usage_rows(proxy) == []


async def test_a_part_of_the_results_is_not_taken_for_the_bill(start_proxy, provider, batches):
    proxy = await start_proxy(team=BATCH_TEAM)
    batch = await submit(proxy, "anthropic", items("anthropic", 3))
    batches.end()
    provider.then(stream(lines(batches.last.results[:1]), DROP))
    with pytest.raises(aiohttp.ClientError):
        await get(proxy, f"{batch.path}/results", "anthropic")
    assert await charged(proxy) == 3 * ITEM_USD["anthropic"]


async def test_a_hold_ends_by_the_providers_own_expiry(start_proxy, provider):
    proxy = await start_proxy(team=BATCH_TEAM | {"budgets": [{"usd": 10, "per": "total"}]})
    provider.then(reply({"id": "file-1"}), reply({"id": "batch_1", "expires_at": time.time() - 3600}))
    await submit(proxy, "openai")
    assert (await balance(proxy))[0] == 0
    proxy.handle.gateway.budgets.store.clock = lambda: time.time() + 23.5 * 3600
    assert await charged(proxy) == 2 * Decimal(9 * 1250 + 100 * 5000) / 10**9


async def test_a_passed_batch_that_fails_is_closed_for_nothing(start_proxy, batches, polling):
    proxy = await start_proxy(team=PASSING)
    await submit(proxy, "gemini")
    await proxy.reaches(1, "open_batches")
    batches.end(succeeded=0, state="failed")
    await proxy.reaches(0, "open_batches")
    assert await proxy.metric("cost_usd_total") == 0


async def test_a_masked_status_is_not_taken_for_the_bill(start_proxy, provider, batches):
    proxy = await start_proxy(team=BATCH_TEAM | {"pass_through": ["GET /v1beta/batches/*"]})
    assert (await proxy.post({}, f"{GEMINI_BATCH}?alt=proto")).raw.count(b"'alt'") == 1
    batch = await submit(proxy, "gemini")
    batches.end()
    provider.then(reply({"name": batch.id, "done": True}))
    await get(proxy, f"{batch.path}?fields=name,done")
    await get(proxy, batch.path)
    assert await charged(proxy) == 2 * ITEM_USD["gemini"]
