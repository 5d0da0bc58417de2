from datetime import UTC, datetime

import pytest

from tokenweir.config import Config
from tokenweir.inspection.review import review
from tokenweir.planning.targets import Router

DOLLAR = {"usd": 1, "per": "day"}


def warnings(**sections):
    config = Config.model_validate(sections)
    return review(config, Router(config), datetime(2026, 12, 1, tzinfo=UTC))


def test_a_small_hard_budget_names_the_settings_that_help():
    [warning] = warnings(team_defaults={"models": "gpt-4o", "budgets": DOLLAR})
    assert warning.startswith("team_defaults: an uncapped call to gpt-4o can take $0.16384")
    assert "max_output_tokens" in warning
    assert "enforcement: soft" in warning


def test_without_lowering_it_gives_the_number_of_calls():
    team = {"models": "gpt-4o", "budgets": {"tokens": "50k", "per": "day"}, "lower_output_cap": False}
    [warning] = warnings(team_defaults=team)
    assert "16,384 tokens" in warning
    assert "admits 3 such calls at once" in warning


@pytest.mark.parametrize(
    "change",
    [
        {"max_output_tokens": 1000},
        {"mode": "observe"},
        {"budgets": DOLLAR | {"enforcement": "soft"}},
        {"budgets": DOLLAR | {"usd": 100}},
        {"models": "claude-*"},
    ],
)
def test_what_helps_ends_the_warning(change):
    assert warnings(team_defaults={"budgets": DOLLAR} | change) == []


def test_an_unpriced_model_under_an_organizations_dollar_budget():
    sections = {
        "upstreams": {"own": {"api": "openai", "base_url": "http://127.0.0.1:1/v1"}},
        "organizations": {"acme": {"teams": ["a", "b", "c"], "budgets": DOLLAR | {"usd": 999}}},
        "teams": {"a": {}, "b": {}, "c": {"models": "gpt-*"}, "d": {}},
    }
    [warning] = warnings(models={"smol": {"context_window": 512}}, **sections)
    assert warning.startswith("teams.a (and 1 more): smol has no price")
    assert warnings(models={"smol": {"usd_per_million_tokens": {"input": 0}}}, **sections) == []


def test_teams_without_upstreams():
    [warning] = warnings(teams={"a": {"keys": "k"}})
    assert warning.startswith("upstreams.openai (and 2 more): has no api_key")
    assert "x-tokenweir-key" in warning


@pytest.mark.parametrize(("api", "path"), [("openai", ""), ("anthropic", "/v1")])
def test_a_base_url_with_the_wrong_ending(api, path):
    [warning] = warnings(upstreams={"u": {"api": api, "base_url": f"http://127.0.0.1:1{path}"}})
    assert warning.startswith("upstreams.u.base_url:")


def test_a_misspelt_base_model():
    [warning] = warnings(models={"prod": {"base_model": "gtp-4o"}})
    assert warning.startswith("models.prod.base_model: nothing is known of gtp-4o")


def test_a_region_that_is_not_the_hosts():
    aws = {"api": "bedrock", "base_url": "https://bedrock-runtime.eu-west-1.amazonaws.com"}
    assert warnings(upstreams={"aws": aws | {"region": "eu-west-1"}}) == []
    [warning] = warnings(upstreams={"aws": aws | {"region": "us-east-1"}})
    assert warning.startswith("upstreams.aws.region: is us-east-1, but base_url is the host of eu-west-1")


def test_a_team_whose_only_budget_is_for_each_session():
    session = {"usd": 20, "per": "total", "each": "session"}
    [warning] = warnings(team_defaults={"models": "gpt-4o", "budgets": session})
    assert "callers choose their session ids" in warning
    assert warnings(team_defaults={"models": "gpt-4o", "budgets": [session, DOLLAR | {"usd": 900}]}) == []


def test_pass_through_that_takes_an_allowed_route_past_the_budgets():
    team = {"allow_routes": "images", "pass_through": ["POST /v1/images/edits", "POST /v1/audio/*"]}
    [warning] = warnings(team_defaults=team)
    assert warning.startswith("team_defaults.pass_through: lists POST /v1/images/edits, so no budget")


def test_automatic_cache_marks_in_observe_mode():
    [warning] = warnings(team_defaults={"prompt_cache": "auto", "mode": "observe"})
    assert warning.startswith("team_defaults.prompt_cache: adds no marks")


def test_an_override_under_another_spelling_of_a_model():
    budget = {"usd": 900, "per": "day", "each": "model", "overrides": {"gpt-5": 5, "GPT-4o-2024-08-06": 5}}
    [warning] = warnings(team_defaults={"models": "gpt-4o", "budgets": budget})
    assert "counts GPT-4o-2024-08-06 as gpt-4o." in warning
