"""The official SDKs run batches through the proxy."""

import io
import json

import anthropic
import openai
import pytest
from google import genai

from tests.support.batches import BATCH_TEAM, ITEM_USD, balance, charged, items, lines
from tests.support.proxy import PROVIDER_KEY, TEAM_KEY, settings_for


@pytest.mark.parametrize("is_azure", [False, True])
async def test_openai(start_proxy, provider, batches, is_azure):
    upstreams = settings_for(provider.url, "")["upstreams"]
    if is_azure:
        upstreams["openai"] |= {"provider": "azure", "base_url": provider.url}
    proxy, content = await start_proxy(team=BATCH_TEAM, upstreams=upstreams), lines(items("openai", 3))
    client = openai.AsyncOpenAI(base_url=f"{proxy.url}/v1", api_key=TEAM_KEY)
    if is_azure:
        client = openai.AsyncAzureOpenAI(azure_endpoint=proxy.url, api_key=TEAM_KEY, api_version="2024-10-21")
    async with client:
        file = await client.files.create(file=("items.jsonl", content), purpose="batch")
        assert batches.files[file.id] == content
        batch = await client.batches.create(
            input_file_id=file.id, endpoint="/v1/chat/completions", completion_window="24h"
        )
        assert (await balance(proxy))[1] > 0
        batches.end()
        batch = await client.batches.retrieve(batch.id)
        results = await client.files.content(batch.output_file_id)
        assert results.content == lines(batches.last.results)
        assert await charged(proxy) == 3 * ITEM_USD["openai"]
        assert [each.id async for each in client.batches.list()] == [batch.id]
        assert [each.id async for each in client.files.list(purpose="batch")] == [file.id]
        assert (await client.files.delete(file.id)).deleted
        with pytest.raises(openai.NotFoundError):
            await client.files.retrieve(file.id)
    assert all(each.path.count("api-version=2024-10-21") == is_azure for each in provider.received)


async def test_anthropic(start_proxy, provider, batches):
    proxy = await start_proxy(team=BATCH_TEAM)
    async with anthropic.AsyncAnthropic(base_url=proxy.url, api_key=TEAM_KEY) as client:
        batch = await client.messages.batches.create(requests=items("anthropic", 3))
        batches.end(succeeded=2)
        results = [each.result.type async for each in await client.messages.batches.results(batch.id)]
        assert results == ["succeeded", "succeeded", "canceled"]
        assert await charged(proxy) == 2 * ITEM_USD["anthropic"]
        (listed,) = [each async for each in client.beta.messages.batches.list()]
        assert listed.results_url == f"{proxy.url}/v1/messages/batches/{batch.id}/results"
        await client.messages.batches.delete(batch.id)
    assert {each.headers["x-api-key"] for each in provider.received} == {PROVIDER_KEY}


@pytest.fixture
async def gemini(start_proxy):
    proxy = await start_proxy(team=BATCH_TEAM)
    async with genai.Client(api_key=TEAM_KEY, http_options={"base_url": proxy.url}).aio as client:
        yield proxy, client


async def test_gemini_inline(gemini, batches):
    proxy, client = gemini
    request = {"contents": "Hello there", "config": {"max_output_tokens": 100}}
    batch = await client.batches.create(model="gemini-2.5-flash", src=[request] * 2)
    batches.end()
    batch = await client.batches.get(name=batch.name)
    assert [each.response.text for each in batch.dest.inlined_responses] == ["Hello."] * 2
    assert await charged(proxy) == 2 * ITEM_USD["gemini"]
    assert [each.name async for each in await client.batches.list()] == [batch.name]


async def test_gemini_with_files(gemini, batches):
    (proxy, client), content = gemini, lines(items("gemini", 3))
    file = await client.files.upload(file=io.BytesIO(content), config={"mime_type": "jsonl"})
    assert batches.files[file.name] == content
    batch = await client.batches.create(model="gemini-2.5-flash", src=file.name)
    assert (await balance(proxy))[1] > 0
    await client.batches.cancel(name=batch.name)
    batch = await client.batches.get(name=batch.name)
    results = await client.files.download(file=batch.dest.file_name)
    assert ["response" in json.loads(line) for line in results.splitlines()] == [True, False, False]
    assert await charged(proxy) == ITEM_USD["gemini"]
    assert {each.name async for each in await client.files.list()} == {file.name, batch.dest.file_name}


@pytest.mark.filterwarnings("ignore:.*experimental")
async def test_gemini_embeddings(gemini, batches):
    proxy, client = gemini
    source = {"inlined_requests": {"contents": ["One", "Two"]}}
    batch = await client.batches.create_embeddings(model="gemini-embedding-001", src=source)
    batches.end()
    assert len((await client.batches.get(name=batch.name)).dest.inlined_embed_content_responses) == 2
    assert str(await charged(proxy)) == "0.000015"  # 200 tokens at half of $0.15 a million
