"""Compiled rates equal genai-prices' own calculation, and holds cover bills."""

from datetime import UTC, datetime, time, timedelta
from decimal import Decimal

import genai_prices
import pytest
from genai_prices.data import providers
from genai_prices.types import StartDateConstraint, TieredPrices
from msgspec import structs

from tokenweir.catalog import Catalog, Rates, Surcharges
from tokenweir.catalog.hosts import Host
from tokenweir.catalog.names import parse_name
from tokenweir.catalog.price_lists import PriceLists
from tokenweir.catalog.schedule import PriceSchedule, price_sets
from tokenweir.config import Config
from tokenweir.config.models import PROVIDERS
from tokenweir.money import format_usd
from tokenweir.usage import BATCH, Usage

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
            yield structs.replace(EVERYTHING, uncached_input_tokens=size - cached, price_context=context)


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


@pytest.mark.parametrize(("name", "listed_by"), [("gpt-4o", "openai"), ("claude-opus-4-8", "azure")])
def test_azure_has_openais_tiers_but_not_anthropics(name, listed_by):
    usage = Usage(1000, 0, 0, 100, price_context=(("service_tier", "priority"), ("speed", "fast")))
    theirs = genai_prices.calc_price(
        genai_prices.Usage(input_tokens=1000, output_tokens=100),
        name,
        provider_id=listed_by,
        genai_request_timestamp=AT,
        price_context=dict(usage.price_context),
    )
    schedule = PriceLists({}).find(Host("azure"), parse_name(name)).schedule
    assert schedule.cost_nano_usd(usage, AT) == theirs.total_price * 10**9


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


def cost_on(name, usage, provider=None, **settings):
    upstreams = {
        "host": {"api": "openai", "base_url": settings.pop("base_url", "http://host"), "provider": provider}
    }
    known = Catalog(Config.model_validate({"upstreams": upstreams, **settings}))
    cost = known.cost(known.model(name, "host"), usage, AT)
    return format_usd(cost.nano_usd), cost.basis


UNKNOWN = {"prices": {"unknown_model": {"input": 5, "output": 25}}}
OWN_TOKENS = {"models": {"*": {"usd_per_million_tokens": {"input": 4, "output": 20}}}}
OWN_UNITS = {
    "models": {"*": {"usd_per_unit": {"image": "$0.04", "audio_minute": 0.6, "million_characters": 2}}}
}
IMAGES = Usage(100, output_tokens=1000, output_image_tokens=1000, images=2)


@pytest.mark.parametrize(
    ("name", "provider", "usage", "settings", "expected"),
    [
        ("whisper-1", None, Usage(audio_seconds=Decimal("90.5")), {}, ("0.00905", "listed")),
        ("whisper-1", None, Usage(50, audio_seconds=60), UNKNOWN, ("0.006", "listed")),
        ("whisper-1", None, Usage(audio_seconds=60), OWN_UNITS, ("0.6", "configured")),
        ("whisper-large-v3-turbo", "groq", Usage(audio_seconds=1), {}, ("0.000111111", "listed")),
        ("tts-1", "azure", Usage(characters=1000), {}, ("0.015", "listed")),
        ("rerank-v3.5", "cohere", Usage(searches=3), {}, ("0.006", "listed")),
        ("gpt-image-1", None, IMAGES, {}, ("0.0405", "listed")),
        ("gpt-image-1", None, IMAGES, OWN_UNITS, ("0.08", "configured")),
        ("gpt-image-1", None, IMAGES, OWN_TOKENS, ("0.0204", "configured")),
        ("sketch", None, Usage(images=1), UNKNOWN, ("0", None)),
        ("sketch", None, Usage(searches=1), OWN_UNITS, ("0", None)),
        ("sketch", None, Usage(images=1, stated_nano_usd=7), OWN_UNITS, ("0.04", "configured")),
        ("gpt-4o", None, Usage(1000), OWN_UNITS, ("0.0025", "listed")),
    ],
)
def test_work_that_is_measured_in_units(name, provider, usage, settings, expected):
    assert cost_on(name, usage, provider, **settings) == expected


@pytest.mark.parametrize(
    ("name", "provider", "settings", "share"),
    [
        ("gpt-5", "openai", {}, "0.5"),
        ("gpt-5.3-codex", "openai", {}, "0.5"),
        ("o4-mini", "azure", {}, "0.5"),
        ("claude-sonnet-4-6", "anthropic", {}, "0.5"),
        ("gemini-3.5-flash", None, {}, "0.5"),
        ("claude-ballad-9", None, OWN_TOKENS, "0.5"),
        ("claude-ballad-9", None, UNKNOWN, "0.5"),
        ("my-llama", None, OWN_TOKENS, "1"),
    ],
)
def test_a_batch_is_charged_and_held_at_batch_prices(name, provider, settings, share):
    upstreams = {"host": {"api": "openai", "base_url": "http://host", "provider": provider}}
    prices = Catalog(Config.model_validate({"upstreams": upstreams, **settings})).model(name, "host").prices
    standard = prices.cost_nano_usd(Usage(1000, output_tokens=100), AT)
    batch = prices.cost_nano_usd(Usage(1000, output_tokens=100, price_context=(BATCH,)), AT)
    held = prices.highest_rates(1000, Surcharges((BATCH,)), AT)
    assert batch == standard * Decimal(share) == 1000 * held.input_nano_usd + 100 * held.output_nano_usd


def test_openais_regional_hosts_cost_more_from_gpt_5_4_on():
    costs = [
        cost_on(name, Usage(1000), base_url="https://eu.api.openai.com/v1")[0]
        for name in ("gpt-5.4", "gpt-4o")
    ]
    assert costs == ["0.00275", "0.0025"]


@pytest.mark.parametrize("stated_nano_usd", [None, 10**7])
def test_the_costs_of_each_kind_of_token_add_up_to_the_charge(stated_nano_usd):
    usage = Usage(1000, 2000, 400, 100, cache_write_1h_tokens=100, stated_nano_usd=stated_nano_usd)
    known = catalog()
    model = known.model("claude-sonnet-4-6")
    costs = known.token_costs(model, usage, AT)
    assert 0 <= known.cost_nano_usd(model, usage, AT) - sum(costs) < len(costs)
    assert stated_nano_usd or costs == (3_000_000, 600_000, 1_725_000, 1_500_000)
