"""Names, limits and dollars on Bedrock, Vertex and Foundry.

Most calls here have a million tokens of a kind, so that a cost reads as the published price.
"""

from datetime import UTC, datetime
from decimal import Decimal

import pytest

from tokenweir.catalog import Catalog, Surcharges
from tokenweir.config import Config
from tokenweir.usage import Usage

AT = datetime(2026, 12, 15, tzinfo=UTC)
MILLION = 10**6
UPSTREAMS = {
    "bedrock": {"api": "bedrock", "base_url": "https://bedrock-runtime.us-east-1.amazonaws.com"},
    "mantle": {"api": "bedrock", "base_url": "https://bedrock-mantle.us-east-1.api.aws"},
    "gov": {"api": "bedrock", "base_url": "https://bedrock-runtime.us-gov-west-1.amazonaws.com"},
    "vertex": {"api": "vertex", "base_url": "https://aiplatform.googleapis.com"},
    "belgium": {"api": "vertex", "base_url": "https://europe-west1-aiplatform.googleapis.com"},
    "studio": {"api": "gemini", "base_url": "https://generativelanguage.googleapis.com"},
    "foundry": {"api": "anthropic", "base_url": "https://acme.services.ai.azure.com/anthropic"},
    "anthropic": {"api": "anthropic", "base_url": "https://api.anthropic.com"},
}
ARN = "arn:aws:bedrock:us-east-1:123456789012:"
APPLICATION = f"{ARN}application-inference-profile/mi1dadi0g15f"
HAIKU = "anthropic.claude-haiku-4-5-20251001-v1:0"
NOVA = "us.amazon.nova-pro-v1:0"


def catalog(models=None):
    return Catalog(Config.model_validate({"upstreams": UPSTREAMS, "models": models}))


def on_tier(tier):
    return (("service_tier", tier),) if tier else ()


def usd(name, upstream, usage, *, reply=None, models=None):
    known = catalog(models)
    return Decimal(known.cost_nano_usd(known.model(name, upstream), usage, AT, reply)) / 10**9


def price(name, upstream, tier=None, **options):
    """Dollars for a million tokens in and out, billed from a prompt too short for any long-context rate."""
    usages = Usage(1000, price_context=on_tier(tier)), Usage(0, 0, 0, 1000, price_context=on_tier(tier))
    return " ".join(f"{(usd(name, upstream, each, **options) * 1000).normalize():f}" for each in usages)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (f"global.{HAIKU}", "1 5"),
        *((f"{profile}{HAIKU}", "1.1 5.5") for profile in ("us.", "eu.", "jp.", "au.", "apac.", "ca.", "")),
        (f"us-gov.{HAIKU}", "1.2 6"),
        ("global.anthropic.claude-haiku-4-5", "1 5"),
        ("anthropic.claude-haiku-4-5", "1.1 5.5"),
        ("claude-haiku-4-5", "1.1 5.5"),
        ("us-gov.anthropic.claude-haiku-4-5", "1.2 6"),
        ("global.anthropic.claude-sonnet-4-6", "3 15"),
        ("us.anthropic.claude-sonnet-4-6", "3.3 16.5"),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", "3 15"),
        ("eu.anthropic.claude-opus-4-1", "15 75"),
        ("anthropic.claude-v2:1", "8 24"),
        ("global.amazon.nova-2-lite-v1:0", "0.3 2.5"),
        ("apac.amazon.nova-2-lite-v1:0", "0.33 2.75"),
        ("us.meta.llama4-maverick-17b-instruct-v1:0", "0.24 0.97"),
        ("openai.gpt-oss-120b", "0.15 0.6"),
        ("openai.gpt-5.4", "2.75 16.5"),
        (f"{ARN}inference-profile/global.{HAIKU}", "1 5"),
        (f"{ARN}inference-profile/eu.{HAIKU}", "1.1 5.5"),
        (f"arn:aws:bedrock:us-east-1::foundation-model/{HAIKU}", "1.1 5.5"),
        (f"{ARN}inference-profile/{NOVA}", "0.8 3.2"),
    ],
)
def test_bedrock_bills_by_profile(name, expected):
    assert price(name, "bedrock") == price(name, "mantle") == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [(HAIKU, "1.2 6"), ("amazon.nova-pro-v1:0", "0.96 3.84"), ("meta.llama3-8b-instruct-v1:0", "0.3 0.6")],
)
def test_a_govcloud_region_has_its_own_prices(name, expected):
    assert price(name, "gov") == expected


def test_a_profile_changes_no_price_on_another_host():
    assert price(f"us-gov.{HAIKU}", "anthropic") == price(f"us.{HAIKU}", "vertex") == "1 5"


def test_the_regional_premium_covers_the_cache_and_not_searches():
    usage = Usage(0, MILLION, 2 * MILLION, cache_write_1h_tokens=MILLION, web_searches=1000)
    tokens = Decimal("0.11") + Decimal("1.375") + Decimal("2.2")
    assert usd("anthropic.claude-haiku-4-5", "bedrock", usage) == tokens + 10


@pytest.mark.parametrize(
    ("name", "label", "tokenizer", "window"),
    [
        (f"{ARN}inference-profile/global.{HAIKU}", "claude-haiku-4-5", "claude", 200_000),
        (
            f"arn:aws-us-gov:bedrock:us-gov-west-1::foundation-model/{HAIKU}",
            "claude-haiku-4-5",
            "claude",
            200_000,
        ),
        (f"{ARN}inference-profile/{NOVA}", "amazon.nova-pro-v1:0", None, 300_000),
        ("us.deepseek.r1-v1:0", "deepseek.r1-v1:0", "hf:deepseek-ai/DeepSeek-R1", 128_000),
        (
            "meta.llama3-8b-instruct-v1:0",
            "meta.llama3-8b-instruct-v1:0",
            "hf:meta-llama/Meta-Llama-3-8B-Instruct",
            8192,
        ),
        (APPLICATION, "other", None, None),
    ],
)
def test_bedrocks_ids_and_arns_have_their_models_facts(name, label, tokenizer, window):
    model = catalog().model(name, "bedrock")
    assert (model.label, model.tokenizer, model.context_window) == (label, tokenizer, window)


@pytest.mark.parametrize(
    ("base_model", "expected"), [("claude-haiku-4-5", "1.1 5.5"), (f"global.{HAIKU}", "1 5")]
)
def test_an_application_profile_takes_model_and_profile_from_its_entry(base_model, expected):
    models = {APPLICATION: {"base_model": base_model}}
    model = catalog(models).model(APPLICATION, "bedrock")
    assert (model.label, model.tokenizer, model.context_window) == (APPLICATION, "claude", 200_000)
    assert price(APPLICATION, "bedrock", models=models, reply="claude-haiku-4-5-20251001") == expected
    assert catalog(models).model(APPLICATION + "x", "bedrock").prices is None


@pytest.mark.parametrize(
    "name",
    [
        f"{ARN}application-inference-profile/cheap",
        f"{ARN}application-inference-profile/{HAIKU}",
        f"{ARN}application-inference-profile/x/foundation-model/{NOVA}",
        f"{ARN}provisioned-model/{NOVA}",
        f"{ARN}inference-profile/cheap",
        f"bedrock/{ARN}foundation-model/claude-haiku-4-5",
        "arn:aws:sagemaker:us-east-1:123456789012:endpoint/claude-3-haiku-20240307",
    ],
)
def test_the_end_of_an_arn_passes_for_no_other_model(name):
    free = {"usd_per_million_tokens": {"input": 0}}
    model = catalog(dict.fromkeys(("cheap", "arn", "claude-*", NOVA), free)).model(name, "bedrock")
    assert (model.label, model.tokenizer, model.prices) == ("other", None, None)


@pytest.mark.parametrize("name", [NOVA, f"{ARN}inference-profile/{NOVA}"])
def test_an_entry_for_an_id_covers_its_profiles_and_arns(name):
    models = catalog({"amazon.nova-pro-v1:0": {"max_input_tokens": 9}})
    assert models.model(name, "bedrock").max_input_tokens == 9


@pytest.mark.parametrize("base_model", ["claude-haiku-4-5", f"us.{HAIKU}", f"global.{HAIKU}"])
def test_each_target_is_billed_by_the_id_that_it_is_sent(base_model):
    targets = [
        {"upstream": "bedrock", "model": f"global.{HAIKU}"},
        {"upstream": "mantle", "model": "anthropic.claude-haiku-4-5"},
        {"upstream": "belgium", "model": "claude-haiku-4-5@20251001"},
        {"upstream": "foundry", "model": "my-deployment"},
    ]
    models = {"fast": {"base_model": base_model, "targets": targets}}
    for reply in (None, "claude-haiku-4-5-20251001"):
        prices = [price("fast", each["upstream"], models=models, reply=reply) for each in targets]
        assert prices == ["1 5", "1.1 5.5", "1.1 5.5", "1 5"]


@pytest.mark.parametrize(
    ("name", "reply", "expected"),
    [
        ("global.anthropic.claude-sonnet-4-6", "claude-sonnet-4-6-20260217", "3 15"),
        ("global.anthropic.claude-haiku-4-5", "claude-haiku-4-5-20251001", "1 5"),
        ("anthropic.claude-haiku-4-5", "claude-haiku-4-5-20251001", "1.1 5.5"),
        ("us.anthropic.claude-3-sonnet-20240229-v1:0", "claude-3-sonnet-28k-20240229", "3 15"),
        ("global.anthropic.claude-opus-5", "claude-sonnet-4-6", "3 15"),
        ("us.anthropic.claude-opus-5", "claude-sonnet-4-6", "3.3 16.5"),
        ("global.openai.gpt-6-sol", "gpt-6-sol-2026-09-01", "2 10"),
        (APPLICATION, "claude-haiku-4-5-20251001", "1.1 5.5"),
    ],
)
def test_a_replys_name_keeps_the_profile(name, reply, expected):
    assert price(name, "bedrock", reply=reply) == expected


@pytest.mark.parametrize(
    ("name", "globally", "regionally"),
    [
        ("claude-sonnet-4-5@20250929", "3 15", "3.3 16.5"),
        ("claude-sonnet-5", "2 10", "2.2 11"),
        ("claude-opus-4-1@20250805", "15 75", "15 75"),
        ("gemini-3.5-flash", "1.5 9", "1.65 9.9"),
        ("gemini-4-argon", "4 20", "4.4 22"),
        ("gemini-3.1-pro-preview", "2 12", "2 12"),
        ("gemini-2.5-flash", "0.3 2.5", "0.3 2.5"),
    ],
)
def test_vertex_bills_by_location(name, globally, regionally):
    assert (price(name, "vertex"), price(name, "belgium")) == (globally, regionally)


def test_vertex_keeps_the_prices_that_the_gemini_api_changed():
    assert (price("gemini-2.5-pro", "vertex"), price("gemini-2.5-pro", "studio")) == ("1.25 10", "0.75 3.75")
    assert usd("gemini-2.5-pro", "vertex", Usage(MILLION)) == Decimal("2.5")
    audio = Usage(MILLION, input_audio_tokens=MILLION)
    assert [usd("gemini-2.5-flash", host, audio) for host in ("vertex", "studio")] == [1, Decimal("0.3")]
    assert [price("gemini-2.0-flash-001", host) for host in ("vertex", "studio")] == ["0.15 0.6", "0.1 0.4"]


@pytest.mark.parametrize(
    ("name", "limit", "expected"),
    [
        ("text-embedding-004", 2048, "0.1"),
        ("text-embedding-005", 2048, "0.1"),
        ("text-multilingual-embedding-002", 2048, "0.1"),
        ("gemini-embedding-001", 2048, "0.15"),
        ("gemini-embedding-2", 8192, "0.2"),
    ],
)
def test_vertexs_embedding_models(name, limit, expected):
    model = catalog().model(name, "belgium")
    assert (model.label, model.tokenizer, model.max_input_tokens) == (name, "gemini", limit)
    assert usd(name, "belgium", Usage(MILLION)) == Decimal(expected)


@pytest.mark.parametrize(
    ("name", "upstream", "tier", "expected"),
    [
        (NOVA, "bedrock", "priority", "1.4 5.6"),
        (NOVA, "bedrock", "flex", "0.4 1.6"),
        (NOVA, "bedrock", "default", "0.8 3.2"),
        (NOVA, "bedrock", "reserved", "0.8 3.2"),
        ("global.amazon.nova-2-lite-v1:0", "bedrock", "priority", "0.525 4.375"),
        (f"us.{HAIKU}", "bedrock", "priority", "1.1 5.5"),
        ("gemini-3.5-flash", "vertex", "ON_DEMAND", "1.5 9"),
        ("gemini-3.5-flash", "vertex", "ON_DEMAND_PRIORITY", "2.7 16.2"),
        ("gemini-3.5-flash", "vertex", "ON_DEMAND_FLEX", "0.75 4.5"),
        ("gemini-3.5-flash", "vertex", "ON_DEMAND_OFFPEAK", "1.5 9"),
        ("gemini-3.5-flash", "vertex", "PROVISIONED_THROUGHPUT", "1.5 9"),
        ("gemini-3.5-flash", "belgium", "ON_DEMAND_PRIORITY", "2.97 17.82"),
        ("gemini-3.5-flash", "studio", "priority", "2.7 16.2"),
        ("gemini-3.1-flash-image", "vertex", "ON_DEMAND_OFFPEAK", "0.25 1.5"),
        ("gemini-2.5-pro", "vertex", "ON_DEMAND_PRIORITY", "2.25 18"),
        # genai-prices has this model's tiers, so no factor comes on top of them.
        ("gemini-4-argon", "vertex", "ON_DEMAND_PRIORITY", "7.2 36"),
        ("gemini-4-argon", "belgium", "ON_DEMAND_FLEX", "2.2 11"),
    ],
)
def test_a_charge_follows_the_reported_tier(name, upstream, tier, expected):
    assert price(name, upstream, tier) == expected


@pytest.mark.parametrize(("name", "expected"), [("gemini-3.5-flash", "0.075"), ("gemini-2.5-flash", "0.03")])
def test_flex_halves_cache_reads_only_from_gemini_3(name, expected):
    assert usd(name, "vertex", Usage(0, MILLION, price_context=on_tier("ON_DEMAND_FLEX"))) == Decimal(
        expected
    )


@pytest.mark.parametrize(
    ("name", "upstream", "tier", "nano_usd"),
    [
        (NOVA, "bedrock", None, (800, 3200)),
        (NOVA, "bedrock", "priority", (1400, 5600)),
        (NOVA, "bedrock", "flex", (800, 3200)),  # the call may be served on the standard tier
        ("anthropic.claude-haiku-4-5", "bedrock", "auto", (1100, 5500)),
        ("gemini-3.5-flash", "belgium", "priority", (2970, 17_820)),
        ("gemini-3.5-flash", "belgium", "flex", (1650, 9900)),
    ],
)
def test_a_hold_follows_the_tier_asked_for(name, upstream, tier, nano_usd):
    rates = catalog().model(name, upstream).prices.highest_rates(1000, Surcharges(on_tier(tier)), AT)
    assert (rates.input_nano_usd, rates.output_nano_usd) == nano_usd


@pytest.mark.parametrize(("name", "upstream"), [(NOVA, "gov"), ("gemini-3.5-flash", "belgium")])
def test_no_factor_touches_a_configured_price(name, upstream):
    models = {name: {"usd_per_million_tokens": {"input": 2, "output": 7}}}
    assert price(name, upstream, "priority", models=models) == "2 7"


def test_a_price_configured_for_the_name_in_a_reply_wins():
    reply = "claude-haiku-4-5-20251001"
    models = {reply: {"usd_per_million_tokens": {"input": 2, "output": 7}}}
    assert price("anthropic.claude-haiku-4-5", "mantle", reply=reply, models=models) == "2 7"
