"""Compiled rates equal genai-prices' own calculation, and holds cover bills."""

from dataclasses import replace
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal

import genai_prices
import pytest
from genai_prices.data import providers
from genai_prices.types import StartDateConstraint, TieredPrices

from tokenweir.catalog import Catalog, Rates, Surcharges
from tokenweir.catalog.hosts import Host
from tokenweir.catalog.names import parse_name
from tokenweir.catalog.price_lists import PriceLists
from tokenweir.catalog.schedule import PriceSchedule, price_sets
from tokenweir.config import Config
from tokenweir.config.models import PROVIDERS
from tokenweir.usage import Usage

AT = datetime(2026, 12, 1, 12, tzinfo=UTC)
EVERYTHING = Usage(
    uncached_input_tokens=1009,
    cache_read_tokens=503,
    cache_write_tokens=307,
    output_tokens=811,
    cache_write_1h_tokens=101,
    input_audio_tokens=211,
    cache_read_audio_tokens=53,
    reasoning_tokens=97,
    output_audio_tokens=71,
    output_image_tokens=31,
    web_searches=3,
    file_searches=2,
)


def their_nano_usd(provider, listing, usage, at):
    counts = dict.fromkeys(["input_image_tokens", "cache_image_read_tokens", "input_video_tokens"], 0) | {
        "input_tokens": usage.input_tokens,
        "cache_read_tokens": usage.cache_read_tokens,
        "cache_write_tokens": usage.cache_write_tokens,
        "cache_write_1h_tokens": usage.cache_write_1h_tokens,
        "input_audio_tokens": usage.input_audio_tokens,
        "cache_audio_read_tokens": usage.cache_read_audio_tokens,
        "output_tokens": usage.output_tokens,
        "output_reasoning_tokens": usage.reasoning_tokens,
        "output_audio_tokens": usage.output_audio_tokens,
        "output_image_tokens": usage.output_image_tokens,
        "web_searches": usage.web_searches,
        "storage_searches": usage.file_searches,
    }
    price = listing.calc_price(
        genai_prices.Usage(**counts),
        provider,
        genai_request_timestamp=at,
        price_context=dict(usage.price_context),
    )
    return round(price.total_price * 10**9)


def moments(listing):
    """Both sides of every change of price."""
    conditional = listing.prices if isinstance(listing.prices, list) else []
    changes = set()
    for constraint in filter(
        None, (each.constraint for each in conditional + (listing.price_variants or []))
    ):
        if isinstance(constraint, StartDateConstraint):
            changes.add(datetime.combine(constraint.start_date, time(), UTC))
        else:
            days = (AT, AT - timedelta(days=365))
            changes |= {
                datetime.combine(d, t) for d in days for t in (constraint.start_time, constraint.end_time)
            }
    return [AT, *changes, *(change - timedelta(seconds=1) for change in changes)]


def usages(listing):
    """Both sides of every tier, on every service tier."""
    variants = listing.price_variants or []
    prices = (
        price for each in price_sets(listing) + [v.prices for v in variants] for price in vars(each).values()
    )
    starts = {tier.start for price in prices if isinstance(price, TieredPrices) for tier in price.tiers}
    sizes = [EVERYTHING.input_tokens, *starts, *(start + 1 for start in starts)]
    cached = EVERYTHING.cache_read_tokens + EVERYTHING.cache_write_tokens
    for context in {(), *(tuple(variant.when.items()) for variant in variants)}:
        for size in sizes:
            yield replace(EVERYTHING, uncached_input_tokens=size - cached, price_context=context)


@pytest.mark.parametrize("provider", providers, ids=lambda provider: provider.id)
def test_every_listed_price(provider):
    for listing in provider.models:
        schedule = PriceSchedule(listing)
        for at in moments(listing):
            for usage in usages(listing):
                cost = schedule.cost_nano_usd(usage, at)
                assert cost == their_nano_usd(provider, listing, usage, at), (listing.id, at, usage)
                surcharges = Surcharges(usage.price_context, "1h", True, True, True)
                rates = schedule.highest_rates(usage.input_tokens, surcharges, at)
                held = rates.input_nano_usd * usage.input_tokens + rates.output_nano_usd * usage.output_tokens
                assert cost <= round(held) + rates.request_nano_usd, (listing.id, at, usage)


@pytest.mark.parametrize(("host", "listed_by"), [("together", "azure"), ("azure", "openai")])
def test_of_the_resellers_only_azure_has_openais_tiers(host, listed_by):
    usage = Usage(1000, 0, 0, 100, price_context=(("service_tier", "priority"),))
    provider = next(provider for provider in providers if provider.id == listed_by)
    schedule = PriceLists({}).find(Host(host), parse_name("gpt-4o")).schedule
    assert schedule.cost_nano_usd(usage, AT) == their_nano_usd(provider, schedule.listing, usage, AT)


def test_every_provider_that_a_file_may_name_has_a_list():
    assert set(PROVIDERS) <= {provider.id for provider in providers}


def catalog(models=None):
    return Catalog(Config.model_validate({"models": models}))


def usual_upstream(name):
    return {"claude": "anthropic", "gemini": "gemini"}.get(name.partition("-")[0], "openai")


def cost(name, usage, reply_model=None, models=None):
    known = catalog(models)
    return known.cost_nano_usd(
        known.model(name, known.model(name).upstream or usual_upstream(name)), usage, AT, reply_model
    )


def on_tier(tier):
    return Usage(1000, 0, 0, 100, price_context=(("service_tier", tier),))


PLAIN = Usage(1000, 0, 0, 100)
GPT_4O = 1000 * 2500 + 100 * 10_000


def test_spellings_of_service_tiers():
    assert {cost("gpt-4o", on_tier(tier)) for tier in ("default", "auto", "", "unheard-of")} == {GPT_4O}
    assert cost("gpt-4o", on_tier("fast")) == cost("gpt-4o", on_tier("PRIORITY")) > GPT_4O
    flex = {cost("gemini-4-argon", on_tier(tier)) for tier in ("flex", "ON_DEMAND_FLEX", "SERVICE_TIER_FLEX")}
    assert flex == {cost("gemini-4-argon", on_tier("ON_DEMAND")) // 2}


def test_a_model_listed_only_as_fast_is_dearer_when_the_reply_says_priority():
    for listing in next(provider for provider in providers if provider.id == "openai").models:
        tiers = {variant.when.get("service_tier") for variant in listing.price_variants or ()}
        if "fast" in tiers and "priority" not in tiers:
            schedule = PriceSchedule(listing)
            assert schedule.cost_nano_usd(on_tier("priority"), AT) == schedule.cost_nano_usd(
                on_tier("fast"), AT
            )


def test_holds_take_the_dearest_rate_that_can_apply():
    def dearest(name, **asked):
        return catalog().model(name).prices.highest_rates(1000, Surcharges(**asked), AT)

    def tier(name):
        return dearest("gpt-5", price_context=(("service_tier", name),))

    assert dearest("gpt-4o") == Rates(Decimal(2500), Decimal(10_000))
    assert tier("flex") == dearest("gpt-5") != tier("priority") == tier("auto")
    writes = [
        dearest("claude-haiku-4-5", cache_write=lifetime).input_nano_usd for lifetime in (None, "5m", "1h")
    ]
    assert writes == [1000, 1250, 2000]
    assert dearest("claude-haiku-4-5", server_tools=True).request_nano_usd == 5 * 10**7


def test_a_configured_price_wins_and_leaves_nothing_free():
    models = {"gpt-4o": {"usd_per_million_tokens": {"input": "0.1", "cache_write": 2}}}
    usage = Usage(1, 10, 100, 1000, cache_write_1h_tokens=50, web_searches=1)
    assert cost("gpt-4o", usage, "gpt-5", models) == 1011 * 100 + 100 * 2000 + 10**7


def test_the_reply_names_what_was_billed():
    assert cost("my-router", PLAIN) == 0
    assert cost("my-router", PLAIN, "gpt-4o-2024-08-06") == GPT_4O
    assert cost("prod", PLAIN, "gpt-4o-2024-08-06", {"prod": {"base_model": "gpt-4o-mini"}}) == GPT_4O
    assert cost("gpt-4o", PLAIN, "internal-build-7") == GPT_4O
    assert (
        cost("my-router", PLAIN, "gpt-4o", {"gpt-4o": {"usd_per_million_tokens": {"input": 1}}}) == 1_100_000
    )


@pytest.mark.parametrize(
    ("name", "reply_model"),
    [
        ("gpt-4o-2024-05-13", "gpt-4o"),
        ("ft:gpt-4o-2024-08-06:a::b", "gpt-4o-2024-08-06"),
        ("gpt-4-turbo", "gpt-4"),
    ],
)
def test_a_vaguer_name_in_the_reply_changes_nothing(name, reply_model):
    assert cost(name, PLAIN, reply_model) == cost(name, PLAIN) != cost(reply_model, PLAIN)


def test_fine_tunes_are_never_billed_as_their_base():
    assert cost("ft:gpt-4.1-2025-04-14:a::b", PLAIN) == 1000 * 3000 + 100 * 12_000
    assert cost("gpt-4o-2024-08-06.ft-1a", PLAIN) == 1000 * 3750 + 100 * 15_000
    assert catalog().model("ft:gpt-5:a::b", "openai").prices is None


def test_delegated_shares_are_billed_at_their_own_models_rates():
    def advised_by(advisor):
        return cost("claude-haiku-4-5", Usage(3000, 0, 0, 300, delegated=((advisor, PLAIN),)))

    rest = cost("claude-haiku-4-5", Usage(2000, 0, 0, 200))
    assert advised_by("claude-opus-4-8") == rest + cost("claude-opus-4-8", PLAIN)
    assert advised_by("unknown") == rest + cost("claude-haiku-4-5", PLAIN)


def test_shares_beyond_their_totals_are_clamped():
    impossible = Usage(
        10, 0, 0, 10, 99, input_audio_tokens=99, cache_read_audio_tokens=99, reasoning_tokens=99
    )
    assert cost("gemini-2.5-flash", impossible) == cost("gemini-2.5-flash", Usage(10, 0, 0, 10, 0, 10))


def test_a_model_billed_by_the_hour_is_unpriced_rather_than_free():
    assert catalog().model("whisper-1", "openai").prices is None
