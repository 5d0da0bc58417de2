"""Refreshing the price list while the proxy runs."""

import json
import pickle
import re

import pytest

from tests.support import redis_servers
from tests.support.provider import Provider, reply
from tests.support.proxy import HELLO, eventually
from tokenweir.catalog.fetched_lists import read_price_lists
from tokenweir.config import Config

NEW = HELLO | {"model": "gpt-9"}


def row(name, prices=None, **members):
    return {
        "id": name,
        "match": {"equals": name},
        "prices": prices or {"input_mtok": 10, "output_mtok": 50},
        **members,
    }


def price_list(*rows):
    return [
        {"id": "openai", "name": "OpenAI", "api_pattern": r"https://api\.openai\.com", "models": list(rows)}
    ]


@pytest.fixture
async def publisher():
    started = await Provider().start()
    started.default = reply(price_list(row("gpt-9"), row("gpt-4o")))
    yield started
    await started.stop()


async def cost(proxy, body):
    return (await proxy.post(body)).headers.get("x-tokenweir-cost-usd")


def loaded(proxy):
    return eventually(lambda: proxy.metric("price_refresh_timestamp_seconds"), 60)


async def test_a_fetched_list_prices_calls_and_outlives_failures_and_reloads(start_proxy, publisher, caplog):
    prices = {"refresh": "50ms", "url": f"{publisher.url}/prices?token=secret"}
    proxy = await start_proxy(prices=prices, upstream={"discount_percent": 50})
    await loaded(proxy)
    assert (await cost(proxy, NEW), await cost(proxy, HELLO)) == ("0.001", "0.001")
    assert (
        await proxy.post(HELLO | {"model": "claude-sonnet-4-5", "max_tokens": 9}, "/v1/messages")
    ).headers["x-tokenweir-cost-usd"] != "0"
    assert await proxy.metric("price_refresh_failures_total") == 0

    for failure, cause in (
        (reply({}, 503), "answered 503"),
        (reply(price_list(row("gpt-9", {"input_mtok": -1}))), "negative"),
    ):
        publisher.default = failure
        await eventually(lambda cause=cause: cause in caplog.text, 60)
        assert await cost(proxy, NEW) == "0.001"
        publisher.default = reply({}, 404)
    assert await proxy.metric("price_refresh_failures_total") >= 2
    assert not any("secret" in each.message for each in caplog.records if each.name.startswith("tokenweir"))

    gateway = proxy.handle.gateway
    await gateway.reconfigure(gateway.setup.config.model_copy())
    assert await cost(proxy, NEW) == "0.001"
    await gateway.reconfigure(gateway.setup.config.model_copy(update={"prices": Config().prices}))
    assert (await cost(proxy, NEW), await cost(proxy, HELLO)) == (None, "0.000225")


async def test_nothing_is_fetched_unless_refresh_is_set(start_proxy, publisher):
    proxy = await start_proxy(prices={"url": publisher.url, "refresh": "off"})
    assert await cost(proxy, NEW) is None
    assert publisher.received == []


@pytest.fixture
def redis(tmp_path):
    with redis_servers.standalone(tmp_path) as server:
        yield server


async def test_the_list_reaches_every_worker_and_a_large_body(redis, serve, publisher):
    proxy = await serve("--workers", 2, store_url=redis.url, prices={"refresh": "1h", "url": publisher.url})
    await loaded(proxy)

    async def all_are_priced():
        replies = [await proxy.post(NEW, headers={"Connection": "close"}) for _ in range(12)]
        return all(each.headers.get("x-tokenweir-cost-usd") == "0.002" for each in replies)

    await eventually(all_are_priced, 60)
    assert await cost(proxy, NEW | {"metadata": {"padding": "x" * 1_100_000}}) == "0.002"


def test_both_published_formats_are_read():
    listed = price_list(row("gpt-9", {"input_mtok": 0.1}))
    units = {
        "input_tokens": {
            "per": 1_000_000,
            "price_key": "input_mtok",
            "dimensions": {"family": "tokens", "direction": "input"},
        }
    }
    for document in (listed, {"units": units, "providers": listed}):
        (provider,) = map(pickle.loads, read_price_lists(json.dumps(document).encode()))
        assert str(provider.models[0].prices.input_mtok) == "0.1"


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (b"<html>Sign in</html>", "not a list of prices"),
        (b"\xff\xfe\xfd", "not a list of prices"),
        (json.dumps(price_list(row("a"))).encode()[:-9], "not a list of prices"),
        (b"[" * 100_000, "not a list of prices"),
        ({"error": "gone"}, "valid list"),
        ([], "no models"),
        ([{"id": "openai"}], "Field required"),
        (price_list(row("a", {"input_mtok": "cheap"})), "input_mtok"),
        (price_list(row("a", {"input_mtok": float("nan")})), "finite"),
        (price_list(row("a", {"input_mtok": {"base": 1, "tiers": [{"start": 9, "price": -1}]}})), "negative"),
        (price_list(row("a") | {"prices": []}), "no prices"),
        (price_list(row("a", match={"or": [{"regex": "("}]})), "not a list of prices"),
    ],
    ids=lambda value: re.sub(r"\W+", " ", str(value))[-30:],
)
def test_a_list_that_cannot_be_used_gives_its_cause(document, cause):
    assert cause in read_price_lists(
        document if isinstance(document, bytes) else json.dumps(document).encode()
    )
