"""Real batches, replayed exchange by exchange."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from genai_prices import calc_price, extract_usage

from bench import recordings
from tests.support.batches import HEADERS, balance, charged, upload
from tests.support.provider import reply

RECORDS = recordings.load("batches", recordings.FOLDER / "more")
TEAM = {"allow_routes": ["batches"], "budgets": [{"usd": 10, "per": "month", "enforcement": "soft"}]}


def list_price(vendor, line):
    """What genai-prices itself reads in one line of the results, and asks for it."""
    if vendor == "anthropic":
        body, flavor = line["result"]["message"], "default"
    else:
        body = line["response"]["body"]
        flavor = "responses" if "output" in body else "embeddings"
    read = extract_usage(body, provider_id=vendor, api_flavor=flavor)
    context, now = {"processing": "batch"}, datetime.now(UTC)
    price = calc_price(
        read.usage, body["model"], provider_id=vendor, genai_request_timestamp=now, price_context=context
    )
    # Its list has no batch row for embeddings, which OpenAI bills at half like the rest.
    return price.total_price / (2 if flavor == "embeddings" else 1)


@pytest.mark.parametrize("record", RECORDS, ids=lambda record: record["id"])
async def test_a_recorded_batch_passes_and_pays_the_batch_price(start_proxy, provider, record):
    proxy, vendor = await start_proxy(team=TEAM), record["host"].split(".")[1]
    answers = {}

    async def answer(request, received):
        return await reply(answers[request.path].encode())(request, received)

    provider.default = answer
    results = record["exchanges"][-1]
    answers[results["path"]] = results["response_body"]
    for exchange in record["exchanges"]:
        path, request, expected = exchange["path"], exchange["request"], exchange["response_body"]
        answers[path] = expected
        if path == "/v1/files":
            answered = await upload(proxy, request["file"]["text"].encode())
        else:
            answered = await proxy.post(request, path, HEADERS[vendor], method=exchange["method"])
        assert answered.raw.decode() == expected.replace("https://api.anthropic.com", proxy.url)
    if results["path"].endswith("/cancel"):  # the recording stops before this batch has ended
        spent, held = await balance(proxy)
        assert spent == 0 < held
    else:
        billed = sum(list_price(vendor, json.loads(line)) for line in results["response_body"].splitlines())
        assert await charged(proxy) == billed > Decimal(0)
