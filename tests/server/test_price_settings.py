"""The order of prices, discounts, unknown models and unpriced calls."""

import json
import re
from datetime import UTC, datetime
from decimal import Decimal

import pytest
import yaml

from tests.server.test_charges import BUDGET, charged, chat, held_usd, message, response, searches
from tests.support.proxy import CLAUDE_HELLO, HELLO
from tokenweir.config import Config
from tokenweir.errors import ConfigError
from tokenweir.inspection.review import review
from tokenweir.planning.targets import Router

UNKNOWN = {"unknown_model": {"input": 5, "output": 25}}
NEW_CLAUDE = "claude-ballad-9"
CACHED = {"cache_read_input_tokens": 100_000, "cache_creation_input_tokens": 10_000}


async def cost(proxy, provider, exchange):
    headers = await charged(proxy, provider, *exchange)
    return headers.get("x-tokenweir-cost-usd"), "x-tokenweir-estimated" in headers


async def test_a_configured_price_wins_then_the_stated_cost_then_the_list_then_unknown_model(
    start_proxy, provider
):
    own = {"own": {"usd_per_million_tokens": {"input": 1, "output": 2}}}
    proxy = await start_proxy(team=BUDGET, models=own, prices=UNKNOWN, upstream={"discount_percent": "10%"})
    for exchange, expected in (
        (chat("own", 1000, 100, cost=0.5), ("0.0012", False)),
        (chat("router", 1000, 100, {"model": "own"}, cost=0.5), ("0.0012", False)),
        (chat("gpt-4o", 1000, 100, cost=0.5), ("0.5", False)),
        (chat("mystery", 1000, 100, cost=0.5), ("0.5", False)),
        (chat("gpt-4o", 1000, 100), ("0.00315", False)),  # only this and the next have the discount
        (chat("mystery", 1000, 100, {"model": "gpt-4o"}), ("0.00315", False)),
        (chat("mystery", 1000, 100), ("0.0075", True)),
    ):
        assert await cost(proxy, provider, exchange) == expected, exchange[2]


async def test_a_compound_system_costs_what_its_models_do_unless_it_has_a_price(start_proxy, provider):
    ran = [{"model": "gpt-4o", "usage": {"prompt_tokens": 1000, "completion_tokens": 100}}]
    exchange = chat("compound", 1000, 100, {"usage_breakdown": {"models": ran}})
    assert await cost(await start_proxy(), provider, exchange) == ("0.0035", True)
    priced = await start_proxy(models={"compound": {"usd_per_million_tokens": {"input": 1}}})
    assert await cost(priced, provider, exchange) == ("0.0011", False)


async def test_a_discount_covers_holds_fees_and_the_model_that_replies(start_proxy, provider):
    plain, discounted = await start_proxy(), await start_proxy(upstream={"discount_percent": 12})
    assert await held_usd(discounted, HELLO) == Decimal("0.88") * await held_usd(plain, HELLO)
    for exchange, usd in (
        (response("gpt-5", 8000, 500, output=searches("search")), "0.022"),
        (chat("gpt-4o", 1000, 100, {"model": "gpt-4o-2024-05-13"}), "0.00572"),
        (chat("ft:gpt-4.1-2025-04-14:acme::1", 1000, 100), "0.003696"),
    ):
        assert await cost(discounted, provider, exchange) == (usd, False)


async def test_unknown_model_has_the_makers_cache_ratios_unless_it_gives_its_own(start_proxy, provider):
    exchange = message(NEW_CLAUDE, 1000, 100, **CACHED)
    usual = await start_proxy(team=BUDGET, prices=UNKNOWN)
    assert await cost(usual, provider, exchange) == ("0.12", True)
    own = await start_proxy(prices={"unknown_model": UNKNOWN["unknown_model"] | {"cache_read": 1}})
    assert await cost(own, provider, exchange) == ("0.17", True)


async def test_an_unpriced_call_is_counted_and_has_no_cost(start_proxy, provider, logged):
    proxy = await start_proxy()
    headers = await charged(proxy, provider, *chat("mystery", 1000, 100))
    assert (headers.get("x-tokenweir-cost-usd"), headers["x-tokenweir-unpriced"]) == (None, "true")
    assert (await logged())[0].get("cost_usd") is None
    await proxy.reaches(1, "unpriced_requests_total")
    assert await cost(proxy, provider, chat("mystery", 1000, 100, cost=0.5)) == ("0.5", False)
    await logged(2)
    assert await proxy.metric("unpriced_requests_total") == 1


def pasted(text):
    return yaml.safe_load(re.findall(r"`([^`]*usd_per[^`]*)`", text)[-1])


def warnings(**sections):
    config = Config.model_validate(sections)
    return review(config, Router(config), datetime.now(UTC))


@pytest.mark.parametrize("name", [NEW_CLAUDE, f"us.anthropic.{NEW_CLAUDE}-v1:0"])
async def test_the_line_in_a_refusal_can_be_pasted_and_prices_the_cache(start_proxy, provider, name):
    refusing = await start_proxy(team=BUDGET)
    refused = await refusing.post(CLAUDE_HELLO | {"model": name}, "/v1/messages")
    models = pasted(json.loads(refused.raw)["error"]["message"])
    assert warnings(models=models) == []
    proxy = await start_proxy(team=BUDGET, models=models)
    assert await cost(proxy, provider, message(name, 1000, 100, **CACHED)) == ("0.12", False)


def test_check_completes_a_price_that_lacks_its_cache_rates():
    priced = {"usd_per_million_tokens": {"input": 4, "output": 20}}
    (warning,) = warnings(models={NEW_CLAUDE: priced, "my-llama": priced})
    assert warning.startswith(f"models.{NEW_CLAUDE}: ")
    assert pasted(warning) == {
        "usd_per_million_tokens": {
            "input": 4,
            "output": 20,
            "cache_read": 0.4,
            "cache_write": 5,
            "cache_write_1h": 8,
        }
    }
    assert warnings(models={NEW_CLAUDE: pasted(warning)}) == []


def test_check_warns_of_a_url_that_is_never_fetched():
    assert "prices.refresh" in warnings(prices={"url": "https://prices.example/v1"})[0]
    assert warnings(prices={"url": "https://prices.example/v1", "refresh": "1 day"}) == []


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"prices": {"url": "prices.json"}}, "https://"),
        ({"prices": {"refresh": True}}, "a duration"),
        ({"models": {"sketch": {"usd_per_unit": {}}}}, "audio_minute"),
        ({"upstreams": {"a": {"api": "openai", "base_url": "http://a", "discount_percent": 120}}}, "100"),
        (
            {"upstreams": {"a": {"api": "openai", "base_url": "http://a", "request_stream_usage": "often"}}},
            "always",
        ),
    ],
)
def test_a_bad_setting_names_its_remedy(settings, remedy):
    with pytest.raises(ConfigError, match=remedy):
        Config.model_validate(settings)
