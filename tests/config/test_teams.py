import hashlib
from decimal import Decimal

import pytest

from tokenweir.config import RateLimits

DIGEST = hashlib.sha256(b"one").hexdigest()


def keys(load, written):
    return load(f"teams: {{a: {{keys: {written}}}}}").teams["a"].keys


def test_every_form_of_a_key_is_the_same_key(load):
    [plain] = keys(load, "[one]")
    assert plain.sha256.get_secret_value() == DIGEST
    for written in (f"'sha256:{DIGEST.upper()}'", f"[sha256: {DIGEST}]", "{key: one}"):
        assert keys(load, written) == (plain,)


def test_an_unnamed_key_keeps_its_name_wherever_it_stands(load):
    first, _ = keys(load, "[one, two]")
    other, second = keys(load, "[two, one]")
    assert first.name == second.name != other.name
    assert first.name.removeprefix("key-") not in DIGEST


def test_two_keys_share_a_name_during_rotation(load):
    old, new = keys(load, "[{name: web, key: one}, {name: web, key: two}]")
    assert old.name == new.name == "web"
    assert old.sha256 != new.sha256


def test_team_defaults(load):
    config = load("""
        team_defaults:
          overflow: reject
          budgets: [{usd: 5, per: day}]
          rate_limits: {requests_per_minute: 10, concurrent: 2}
        teams:
          plain:
          own: {overflow: trim, budgets: [], rate_limits: {concurrent: 9}}
    """)
    plain, own = config.teams.values()
    assert (plain.overflow, plain.budgets) == ("reject", config.team_defaults.budgets)
    assert (own.overflow, own.budgets) == ("trim", ())
    assert own.rate_limits == RateLimits(requests_per_minute=10, concurrent=9)
    assert config.team("named-by-header") is config.team_defaults


def test_names_tell_like_budgets_apart(load):
    config = load("team_defaults: {budgets: [{usd: 5, per: day}, {usd: 4, per: day, name: early}]}")
    assert [budget.label for budget in config.team_defaults.budgets] == ["usd-per-day", "early"]


def test_overrides_are_read_in_the_budgets_unit_as_people_write_them(load):
    config = load("""
        team_defaults:
          budgets:
            - {overrides: {417: $1.50, " ann ": 1k}, unnamed: Refuse, usd: 5, per: day, each: user}
            - {tokens: 5, per: total, each: Session, overrides: {nightly: "2,000,000"}}
    """)
    people, runs = config.team_defaults.budgets
    assert (people.overrides, people.for_unnamed) == ({"417": Decimal("1.5"), "ann": 1_000}, "refuse")
    assert (runs.overrides, runs.for_unnamed) == ({"nightly": 2_000_000}, "exempt")


@pytest.mark.parametrize(
    ("budget", "words"),
    [
        ("usd: 5, overrides: {ann: 9}", "overrides: applies to a budget with `each`"),
        ("usd: 5, unnamed: exempt", "unnamed: applies to a budget with `each`"),
        ("usd: 5, each: user, overrides: {ann: -9}", "overrides.ann: must not be negative"),
        ("usd: 5, each: user, overrides: {ann: }", "overrides.ann: expected an amount"),
        ("tokens: 5, each: user, overrides: {ann: 0.5}", "overrides.ann: expected a whole number"),
        ("usd: 5, each: user, unnamed: exmpt", "exempt"),
    ],
)
def test_a_wrong_override_or_unnamed_is_named(message, budget, words):
    assert words in message(f"team_defaults: {{budgets: [{{per: day, {budget}}}]}}")


def test_ten_thousand_teams(load):
    rows = (f"  t{n}: {{keys: [k{n}], budgets: [{{usd: {n}, per: month}}]}}\n" for n in range(10_000))
    config = load("team_defaults: {pin_turns: 1}\nteams:\n" + "".join(rows))
    assert len(config.teams) == 10_000
    assert (config.teams["t9999"].budgets[0].usd, config.teams["t9999"].pin_turns) == (9999, 1)
