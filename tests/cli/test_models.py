import json

import pytest
import typer
from typer.testing import CliRunner

from tokenweir.cli.models import models
from tokenweir.errors import ConfigError


@pytest.fixture
def run(tmp_path, monkeypatch):
    file = tmp_path / "own.yaml"
    file.write_text("models: {prod: {base_model: gpt-4o, max_input_tokens: 9k}}")
    monkeypatch.setenv("TOKENWEIR_CONFIG", str(file))
    app = typer.Typer()
    app.command()(models)
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_json_gives_each_fact_and_its_source(run):
    [model] = json.loads(run("prod", "--json").stdout)["models"]
    assert (model["tokenizer"], model["context_window"], model["max_input_tokens"]) == (
        "o200k_base",
        128000,
        9000,
    )
    assert model["usd_per_million_tokens"] == {"input": "2.5", "output": "10", "cache_read": "1.25"}
    assert model["sources"]["max_input_tokens"] == "configuration: models.prod"
    assert model["sources"]["prices"] == "genai-prices: openai, gpt-4o"


def test_the_list_starts_with_the_configured_models(run):
    names = [line.split()[0] for line in run().stdout.splitlines()[1:]]
    assert names[0] == "prod"
    assert {"gpt-5", "claude-opus-5", "gemini-2.5-pro"} <= set(names)
    assert not any(name.startswith(("gpt-oss", "grok")) for name in names)  # no upstream serves them


def test_a_glob_narrows_the_list(run):
    assert {line[:7] for line in run("Claude-*").stdout.splitlines()[1:]} == {"claude-"}


def test_an_explanation_shows_tiers(run):
    assert "over 272,000 input tokens" in run("gpt-5.4").stdout


def test_an_unknown_name(run):
    result = run("gtp-4o")
    assert result.exit_code == 1
    assert "did you mean gpt-4o?" in result.stdout


def test_an_unknown_upstream(run):
    with pytest.raises(ConfigError, match="there are openai, anthropic, gemini"):
        run("--upstream", "nope")


@pytest.fixture
def run_on_clouds(run, tmp_path):
    (tmp_path / "own.yaml").write_text(
        """
        upstreams:
          bedrock: {api: bedrock, base_url: "https://bedrock-runtime.us-east-1.amazonaws.com"}
          vertex: {api: vertex, base_url: "https://aiplatform.eu.rep.googleapis.com"}
        """
    )
    return run


def test_json_gives_each_factor_and_its_source(run_on_clouds):
    [model] = json.loads(run_on_clouds("gemini-3.5-flash", "--upstream", "vertex", "--json").stdout)["models"]
    regional = {"name": "regional", "multiplier": "1.1", "source": "Google Cloud's pricing page"}
    assert (model["scope"], model["price_factors"]) == ("regional", [regional])
    assert {each["when"]: each["usd_per_million_tokens"]["input"] for each in model["other_prices"]} == {
        "processing batch": "0.825",
        "service_tier flex": "0.825",
        "service_tier priority": "2.97",
    }


def test_a_bedrock_id_is_explained_as_bedrock_bills_it(run_on_clouds):
    claude, nova = run_on_clouds("anthropic.claude-haiku-4-5", "us.amazon.nova-pro-v1:0").stdout.split(
        "\n\n"
    )[:2]
    assert "on upstream bedrock (regional)" in claude
    assert "regional x1.1: Anthropic's pricing page" in claude
    assert "priority x1.75: AWS's price list" in nova


def test_a_clouds_list_has_its_own_models_and_claude(run_on_clouds):
    names = {line.split()[0] for line in run_on_clouds("--upstream", "bedrock").stdout.splitlines()}
    assert {"amazon.nova-pro-v1:0", "claude-opus-5"} <= names
    assert "gpt-4o" not in names
