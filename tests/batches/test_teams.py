"""A team sees only its own batches and files."""

import json

import anthropic
import openai
import pytest
from google import genai

from tests.support.batches import (
    BATCH_TEAM,
    ITEM_USD,
    batch_of_file,
    charged,
    get,
    items,
    lines,
    submit,
    upload,
)
from tests.support.proxy import TEAM_KEY

OTHER_KEY, PASSING_KEY = "tw-other-key-0123456789", "tw-passing-key-0123456789"


@pytest.fixture
async def proxy(start_proxy):
    teams = {
        "search": BATCH_TEAM | {"keys": [TEAM_KEY]},
        "other": BATCH_TEAM | {"keys": [OTHER_KEY]},
        "passing": BATCH_TEAM | {"keys": [PASSING_KEY], "pass_through": ["files"]},
    }
    return await start_proxy(teams=teams)


async def test_another_teams_batches_and_files_do_not_exist(proxy, provider, batches):
    first, second, third = [await submit(proxy, vendor) for vendor in ITEM_USD]
    batches.end(batches.batches[first.id])
    await get(proxy, first.path)
    files = [f"/v1/files/{file_id}" for file_id in batches.files]
    requests = [
        *(("GET", path + rest, "openai") for path in files for rest in ("", "/content")),
        *(("DELETE", path, "openai") for path in files),
        ("GET", first.path, "openai"),
        ("POST", f"{first.path}/cancel", "openai"),
        *((method, second.path, "anthropic") for method in ("GET", "DELETE")),
        ("GET", f"{second.path}/results", "anthropic"),
        ("POST", f"{second.path}/cancel", "anthropic"),
        *((method, third.path, "gemini") for method in ("GET", "DELETE")),
        ("POST", f"{third.path}:cancel", "gemini"),
    ]
    await proxy.reaches(200, "tokens_total", type="uncached_input")
    provider.received.clear()
    replies = [await get(proxy, path, vendor, OTHER_KEY, method) for method, path, vendor in requests]
    replies.append(await proxy.post(batch_of_file("file-1"), "/v1/batches", key=OTHER_KEY))
    assert {(each.status, each.headers["x-tokenweir-error"]) for each in replies} == {(404, "not_found")}
    assert not provider.received


@pytest.mark.parametrize("vendor", ITEM_USD)
async def test_the_sdks_page_through_their_own_teams_batches(proxy, batches, vendor):
    made = [(await submit(proxy, vendor, key=key)).id for key in [TEAM_KEY, OTHER_KEY] * 5]
    del batches.batches[made[4]]
    own = [made[at] for at in (8, 6, 2, 0)]
    if vendor == "openai":
        async with openai.AsyncOpenAI(base_url=f"{proxy.url}/v1", api_key=TEAM_KEY) as client:
            assert [each.id async for each in client.batches.list(limit=3)] == own
            oldest_first = [each.id async for each in client.files.list(limit=2, order="asc")]
            assert oldest_first == list(batches.files)[::2]
    elif vendor == "anthropic":
        async with anthropic.AsyncAnthropic(base_url=proxy.url, api_key=TEAM_KEY) as client:
            assert [each.id async for each in client.messages.batches.list(limit=3)] == own
            page = await client.messages.batches.list(limit=2, before_id=own[-1])
            assert ([each.id for each in page.data], page.has_more) == (own[1:3], True)
    else:
        async with genai.Client(api_key=TEAM_KEY, http_options={"base_url": proxy.url}).aio as client:
            assert [each.name async for each in await client.batches.list(config={"page_size": 3})] == own


async def test_a_list_gives_the_team_the_results_that_it_names(proxy, batches):
    await submit(proxy, "openai")
    batches.end()
    (listed,) = json.loads((await get(proxy, "/v1/batches")).raw)["data"]
    assert (await get(proxy, f"/v1/files/{listed['output_file_id']}/content")).status == 200
    assert await charged(proxy) == 2 * ITEM_USD["openai"]


async def test_a_passed_file_is_not_filtered_and_its_batch_is_still_checked(proxy, batches):
    await upload(proxy, b"{}")
    assert len(json.loads((await get(proxy, "/v1/files", key=PASSING_KEY)).raw)["data"]) == 1
    uncapped = await submit(proxy, "openai", items("openai", max_completion_tokens=None), PASSING_KEY)
    assert uncapped.headers["x-tokenweir-error"] == "invalid_request"
    batch = await submit(proxy, "openai", key=PASSING_KEY)
    batches.end()
    await get(proxy, batch.path, key=PASSING_KEY)
    assert await charged(proxy, "passing") == 2 * ITEM_USD["openai"]


async def test_other_files_stay_refused(proxy, provider):
    for_tuning = await upload(proxy, lines(items("openai")), purpose="fine-tune")
    anthropics = await get(proxy, "/v1/files", "anthropic")
    assert {each.headers["x-tokenweir-error"] for each in (for_tuning, anthropics)} == {"route_not_allowed"}
    assert not provider.received


async def test_results_url_follows_a_front_proxy(proxy, batches):
    batch = await submit(proxy, "anthropic")
    batches.end()
    headers = {"anthropic-version": "2023-06-01", "X-Forwarded-Proto": "https", "Host": "llm.example"}
    status = json.loads((await proxy.post(None, batch.path, headers, method="GET")).raw)
    assert status["results_url"] == f"https://llm.example{batch.path}/results"
