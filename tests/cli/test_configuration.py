import json
from pathlib import Path

import pytest

from tokenweir.cli.configuration import check, init
from tokenweir.config import load_config
from tokenweir.errors import ConfigError

FILE = Path("tokenweir.yaml")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_starter_passes_check(capsys):
    init()
    check()
    output = capsys.readouterr()
    assert "tokenweir.yaml is valid" in output.out
    assert output.err == ""


def test_init_never_overwrites():
    FILE.write_text("mine")
    with pytest.raises(ConfigError, match="exists"):
        init()
    assert FILE.read_text() == "mine"


def test_init_elsewhere_says_how_to_serve_it(capsys):
    init(Path("my proxy.yaml"))
    assert "tokenweir serve --config 'my proxy.yaml'" in capsys.readouterr().out
    with pytest.raises(ConfigError, match="cannot write"):
        init(Path("no/such/folder.yaml"))


def test_check_with_no_file_is_an_error():
    with pytest.raises(ConfigError, match="tokenweir init"):
        check()


def test_check_reads_a_redis_url_as_the_store_would():
    FILE.write_text("store: {url: 'redis://127.0.0.1:1,127.0.0.1:2'}")
    with pytest.raises(ConfigError, match="several hosts"):
        check()


def test_warnings_go_to_standard_error_or_into_the_json(capsys):
    FILE.write_text("teams: {a: {keys: k}}")
    check()
    assert capsys.readouterr().err.startswith("warning: upstreams.openai")
    check(as_json=True)
    report = json.loads(capsys.readouterr().out)
    assert (report["valid"], report["teams"], len(report["warnings"])) == (True, ["a"], 1)


def test_json_names_line_and_field(capsys):
    FILE.write_text("listen:\n  prot: 1")
    with pytest.raises(ConfigError):
        check(as_json=True)
    assert json.loads(capsys.readouterr().out)["errors"] == [
        {"line": 2, "field": "listen.prot", "cause": "unknown setting; did you mean port?"}
    ]


@pytest.mark.parametrize("written", ["os.environ/APP_KEY", "env.APP_KEY"])
@pytest.mark.parametrize(
    "place", ["teams: {a: {keys: [%s]}}", "teams: {a: {keys: {key: %s}}}", "admin: {token: %s}"]
)
def test_another_tools_variable_is_refused_by_check_and_draws_a_warning_elsewhere(place, written, caplog):
    FILE.write_text(place % written)
    with pytest.raises(ConfigError, match=r"line 1: .*\$\{APP_KEY\}"):
        check()
    load_config(FILE)
    assert "${APP_KEY}" in caplog.text


def test_check_warns_of_a_target_that_would_get_no_key(capsys):
    FILE.write_text("models: {chat: {targets: [openai, {upstream: openai, model: x, base_model: gtp-4o}]}}")
    check()
    warnings = capsys.readouterr().err
    assert "models.chat.targets[0] (and 1 more): openai has no api_key" in warnings
    assert "models.chat.targets[1].base_model: nothing is known of gtp-4o" in warnings


def test_check_takes_the_file_as_init_does(capsys):
    init(Path("other.yaml"))
    check(file=Path("other.yaml"))
    assert "other.yaml is valid" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("first", "field"),
    [
        ("teams: {a: {keys: [os.environ/APP_KEY]}}", "teams.a.keys[0]"),
        ('teams: {a: {keys: "${NOT_SET}"}}', "teams.a.keys"),
        ('teams: {a: {budgets: {usd: "${NOT_SET}", per: day}}}', "teams.a.budgets.usd"),
        ('upstreams: {a: {api: openai, base_url: "https://${NOT_SET}/v1"}}', "upstreams.a.base_url"),
    ],
)
def test_a_wrong_variable_is_reported_once_and_hides_no_other_mistake(first, field, capsys):
    FILE.write_text(f"{first}\nlisten: {{prot: 1}}")
    with pytest.raises(ConfigError):
        check(as_json=True)
    errors = json.loads(capsys.readouterr().out)["errors"]
    assert [(error["line"], error["field"]) for error in errors] == [(1, field), (2, "listen.prot")]
