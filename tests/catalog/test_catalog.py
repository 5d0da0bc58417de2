import gc
import subprocess
import sys
import tracemalloc
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench import recordings
from tokenweir.catalog import Catalog
from tokenweir.config import Config
from tokenweir.usage import Usage

AT = datetime(2026, 12, 1, tzinfo=UTC)
UPSTREAMS = {
    "openai": {"api": "openai", "base_url": "https://api.openai.com/v1"},
    "azure": {"api": "openai", "base_url": "https://acme.openai.azure.com"},
    "groq": {"api": "openai", "base_url": "https://api.groq.com/openai/v1"},
    "router": {"api": "openai", "base_url": "https://openrouter.ai/api/v1"},
    "local": {"api": "openai", "base_url": "http://127.0.0.1:8080/v1"},
    "anthropic": {"api": "anthropic", "base_url": "https://api.anthropic.com"},
}


def catalog(models=None):
    return Catalog(Config.model_validate({"upstreams": UPSTREAMS, "models": models}))


@pytest.fixture(scope="module")
def plain_catalog():
    return catalog()


def limits(model):
    return model.context_window, model.max_input_tokens, model.max_output_tokens


def test_providers():
    assert list(map(catalog().provider, UPSTREAMS)) == [
        "openai",
        "azure",
        "groq",
        "openrouter",
        None,
        "anthropic",
    ]
    named = Config.model_validate({"upstreams": {"own": UPSTREAMS["local"] | {"provider": "Azure"}}})
    assert Catalog(named).provider("own") == "azure"


@pytest.mark.parametrize(
    ("name", "label", "tokenizer", "expected"),
    [
        ("gpt-4o", "gpt-4o", "o200k_base", (128_000, None, 16_384)),
        ("gpt-4o-2024-05-13", "gpt-4o", "o200k_base", (128_000, None, 4096)),
        (" OpenAI/GPT-4o-2024-11-20", "gpt-4o", "o200k_base", (128_000, None, 16_384)),
        ("ft:gpt-4o-mini-2024-07-18:acme:a/b:x1", "ft:gpt-4o-mini", "o200k_base", (128_000, None, 16_384)),
        ("gpt-4.1-2025-04-14.ft-0a1b", "ft:gpt-4.1", "o200k_base", (1_047_576, None, 32_768)),
        ("gpt-5-2025-08-07", "gpt-5", "o200k_base", (400_000, 272_000, 128_000)),
        ("gpt-5.1-codex", "gpt-5.1-codex", "o200k_base", (400_000, 272_000, 128_000)),
        ("gpt-5.4", "gpt-5.4", "o200k_base", (1_050_000, 922_000, 128_000)),
        ("gpt-35-turbo", "gpt-3.5-turbo", "cl100k_base", (16_385, None, 4096)),
        ("gpt-4", "gpt-4", "cl100k_base", (8192, None, None)),
        ("text-embedding-ada-002", "text-embedding-ada-002", "cl100k_base", (None, 8192, None)),
        ("models/gemini-2.5-pro", "gemini-2.5-pro", "gemini", (None, 1_048_576, 65_536)),
        ("gemini-2.0-flash-001", "gemini-2.0-flash", "gemini", (None, 1_048_576, 8192)),
        (
            "us.anthropic.claude-haiku-4-5-20251001-v1:0",
            "claude-haiku-4-5",
            "claude",
            (200_000, None, 64_000),
        ),
        ("anthropic/claude-haiku-4.5", "claude-haiku-4-5", "claude", (200_000, None, 64_000)),
        ("claude-3-5-sonnet-v2@20241022", "claude-3-5-sonnet", "claude", (200_000, None, 8192)),
        ("claude-3-5-haiku-latest", "claude-3-5-haiku", "claude", (200_000, None, 8192)),
        ("claude-sonnet-4-0", "claude-sonnet-4", "claude", (200_000, None, 64_000)),
        ("deepseek-chat", "deepseek-chat", "hf:deepseek-ai/DeepSeek-V4-Flash", (2**20, None, None)),
    ],
)
def test_closed_models_on_any_host(name, label, tokenizer, expected):
    model = catalog().model(name, "local")
    assert (model.name, model.label, model.tokenizer, limits(model)) == (name, label, tokenizer, expected)
    assert model.prices is not None


@pytest.mark.parametrize(
    ("name", "repository"),
    [
        ("llama3.1:8b-instruct-q4_K_M", "meta-llama/Llama-3.1-8B-Instruct"),
        ("meta-llama/Meta-Llama-3-1B", "meta-llama/Meta-Llama-3-8B-Instruct"),
        ("llama-3.3-70b-versatile", "meta-llama/Llama-3.3-70B-Instruct"),
        ("stranger/Qwen2.5-anything", "Qwen/Qwen2.5-7B-Instruct"),
        ("qwen3:0.6b", "Qwen/Qwen3-8B"),
        ("mistral:latest", "mistralai/Mistral-7B-Instruct-v0.3"),
        ("gemma3:4b", "google/gemma-3-4b-it"),
        ("deepseek-r1:14b", "deepseek-ai/DeepSeek-R1-Distill-Qwen-7B"),
        ("openai/gpt-oss-120b", "openai/gpt-oss-20b"),
    ],
)
def test_an_open_model_on_your_own_server_has_a_tokenizer_and_nothing_else(name, repository):
    model = catalog().model(name, "local")
    assert (model.tokenizer, limits(model), model.prices) == (f"hf:{repository}", (None, None, None), None)


def test_an_open_model_has_its_hosts_figures():
    model = catalog().model("openai/gpt-oss-120b", "groq")
    assert model.context_window == 131_072
    assert "groq" in model.sources["prices"]


@pytest.mark.parametrize(
    ("name", "reasoning", "cap_must_fit", "binds"),
    [
        ("gpt-4o", False, True, False),
        ("gpt-5-chat-latest", False, True, False),
        ("o3-mini", True, True, False),
        ("gpt-5-nano", True, True, False),
        ("gemini-2.5-flash", True, True, False),
        ("claude-3-7-sonnet-20250219", False, True, False),
        ("claude-sonnet-4-20250514", False, True, False),
        ("claude-sonnet-4-5-20250929", False, False, False),
        ("claude-fable-5", True, False, False),
        ("claude-fable-5-1", True, False, True),
        ("claude-opus-5-5", True, False, True),
    ],
)
def test_habits(name, reasoning, cap_must_fit, binds):
    model = catalog().model(name)
    assert (model.reasoning, model.cap_must_fit_window, model.binds_thinking) == (
        reasoning,
        cap_must_fit,
        binds,
    )


@pytest.mark.parametrize(
    "name",
    ["GPT-4o", "gpt-4o ", "openai/gpt-4o", "gpt-4o-2024-08-06", "a/b/gpt-4o:nitro", " " * 999 + "gpt-4o"],
)
def test_no_spelling_dodges_an_entry(name):
    own = {"max_input_tokens": 100, "usd_per_million_tokens": {"input": 7}}
    model = catalog({"*": {"max_input_tokens": 9}, "gpt-4o": own}).model(name, "openai")
    assert (model.label, model.max_input_tokens, model.context_window) == ("gpt-4o", 100, 128_000)
    assert model.prices.plain_rates(0, AT).input_nano_usd == 7000


def test_the_first_glob_wins_in_any_spelling():
    models = catalog({"claude-*": {"context_window": 1}, "*": {"context_window": 2}})
    assert models.model("us.anthropic.claude-opus-5-v1:0").label == "claude-*"
    assert models.model("gpt-4o").context_window == 2


def test_a_glob_for_one_spelling_comes_on_top_of_the_entry():
    models = catalog({"gpt-4o": {"max_input_tokens": 100}, "openai/*": {"upstream": "router"}})
    assert (models.model("openai/gpt-4o").upstream, models.model("gpt-4o").upstream) == ("router", None)
    assert models.model("openai/gpt-4o").max_input_tokens == 100


def test_an_alias_inherits_all_but_the_upstream():
    models = catalog(
        {
            "prod": {"base_model": "staging", "max_output_tokens": 5},
            "staging": {"base_model": "gpt-4o", "max_input_tokens": 6, "upstream": "local"},
            "gpt-*": {"base_model": "gpt-4o", "margin_percent": 3},
        }
    )
    model = models.model("prod")
    assert (model.label, model.base_name, model.margin_percent) == ("prod", "gpt-4o", 3)
    assert limits(model) == (128_000, 6, 5)
    assert model.sources["max_input_tokens"] == "configuration: models.staging"
    assert model.upstream is None
    assert [each.name for each in models.configured_models()] == ["prod", "staging", "gpt-*"]


def test_a_servers_window_beats_the_snapshot_and_loses_to_the_configuration():
    models = catalog({"fixed": {"context_window": 100}})
    assert models.model("gpt-5", "local").context_window == 400_000
    for name, window in [("GPT-5", 512), ("fixed", 512), ("*", 64)]:
        models.learn_window("local", name, window)
    assert limits(models.model("gpt-5", "local")) == (512, None, None)
    assert models.model("fixed", "local").context_window == 100
    assert models.model("anything", "local").context_window == 64
    assert models.model("gpt-5", "openai").context_window == 400_000


@given(st.sampled_from(["", "gpt-4o-", "ft:", "claude-opus-4-6", "qwen3", "/"]), st.text())
def test_a_callers_text_reaches_neither_label_nor_tokenizer(plain_catalog, prefix, text):
    model = plain_catalog.model(f"{prefix}{text}☃", "openai")
    assert "☃" not in f"{model.label} {model.tokenizer}"


def test_invented_names_leave_memory_level(monkeypatch):
    monkeypatch.setattr("tokenweir.catalog.catalog._CACHED_NAMES", 16)
    models = catalog()

    def use(numbers):
        for number in numbers:
            name = f"claude-opus-4-6-{number}" + "x" * 5000
            usage = Usage(1, price_context=(("speed", name),))
            models.cost_nano_usd(models.model(name, "anthropic"), usage, AT, name + "y")
        gc.collect()  # empties the interpreter's free lists
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before, after = use(range(100)), use(range(100, 500))
    finally:
        tracemalloc.stop()
    assert after - before < 50_000


def test_importing_does_not_load_the_price_lists():
    code = "import sys, tokenweir.catalog; sys.exit('genai_prices' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.skipif(not recordings.FOLDER.is_dir(), reason="no recordings")
def test_what_the_makers_served_is_priced_and_within_its_limits():
    models = Catalog(Config())
    served = [
        (record, models.model(record["model"], record["api"].partition("_")[0]))
        for record in recordings.load()
        if recordings.is_first_party(record) and "azure" not in record["host"]
        if record["usage"] and record["model"]
    ]
    assert {model.name for _, model in served if model.prices is None} == set()
    for record, model in served:
        if "server_tools" not in record["features"]:
            input_tokens = record["usage"]["input_tokens"]
            assert input_tokens <= (model.max_input_tokens or model.context_window or input_tokens)
