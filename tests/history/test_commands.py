"""`calls`, `usage` by the history's dimensions, `erase-user` and `check`."""

import json
from dataclasses import replace
from datetime import timedelta

import pytest
from msgspec import structs
from typer.testing import CliRunner

from tests.history.fixtures import NOON, charged_call, store
from tokenweir import cli
from tokenweir.cli.terminal import read_config

MARCH = ("--from", "2027-03-01", "--to", "2027-03-31")


@pytest.fixture(autouse=True)
def configure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TOKENWEIR_CONFIG", raising=False)
    return lambda **settings: (tmp_path / "tokenweir.yaml").write_text(json.dumps(settings))


def run(*words):
    return CliRunner().invoke(cli.app, list(words))


@pytest.fixture
def records():
    free = charged_call(NOON + timedelta(seconds=1), 0, user="bo", model="new")
    unpriced = structs.replace(
        free,
        spend=structs.replace(free.spend, is_priced=False),
        settlements=(replace(free.settlements[0], counts=(1, 0, 10, 0, 0, 5, 0, 1, 0)),),
    )
    both = charged_call(cost=10**9, user="al", tags={"feature": "x"}), unpriced
    store(read_config(None), *both)
    return both


def test_calls_are_listed_paged_and_shown(records):
    first = run("calls", "--limit", "1")
    assert first.stdout.splitlines()[1].split()[3:] == [
        "search",
        "bo",
        "new",
        "ok",
        "10",
        "0",
        "5",
        "unpriced",
    ]
    second = run("calls", "--cursor", first.stderr.split()[-1])
    assert second.stdout.split()[-2:] == ["1", "feature=x"]
    (found,) = json.loads(run("calls", "--tag", "feature=x", "--to", "2027-03-10", "--json").stdout)["calls"]
    assert json.loads(run("calls", records[0].request_id).stdout) == found
    assert run("calls", records[0].request_id, "--team", "ads").exit_code == 2


def test_an_unpriced_user_is_not_shown_as_free(records):
    lines = [line.split() for line in run("usage", "--by", "user", *MARCH).stdout.splitlines()]
    assert [(line[0], *line[-2:]) for line in lines[1:]] == [
        ("al", "1", "0"),
        ("bo", "unknown", "1"),
        ("total", "1", "1"),
    ]


def test_an_erased_users_spend_stays_unnamed(records):
    assert json.loads(run("erase-user", "al", "--json").stdout)["erased_calls"] == 1
    rows = run("usage", "--by", "user", "--csv", *MARCH).stdout.splitlines()[1:]
    assert rows == [",1,0,10,0,0,5,1,0,0", "bo,1,0,10,0,0,5,0,1,0"]


def test_a_command_makes_no_file_and_says_when_it_is_partial(configure, tmp_path):
    configure(store={"url": "redis://127.0.0.1:1"})
    for words in (["calls"], ["usage", "--by", "user"], ["erase-user", "al"]):
        assert "partial" in run(*words).stderr
    assert [file.name for file in tmp_path.iterdir()] == ["tokenweir.yaml"]


@pytest.mark.parametrize(
    ("url", "remedy"),
    [
        ("mysql://u:s3cret@127.0.0.1/history", "postgresql://USER@HOST/DATABASE"),
        ("sqlite:///:memory:", "sqlite:///FILE"),
        ("sqlite:///tokenweir.db", "a file of its own"),
        ("postgresql://u:x@s3cret@127.0.0.1/history", "percent-encode"),
        ("postgresql://u:s3cret/x@127.0.0.1/history", "percent-encode"),
        ("postgresql://u:s3cret@127.0.0.1/history?schema=public", "libpq"),
    ],
)
def test_check_refuses_a_url_that_can_never_work(configure, url, remedy):
    configure(history={"url": url})
    message = str(run("check").exception)
    assert remedy in message
    assert "s3cret" not in message


@pytest.mark.parametrize("scheme", ["postgres", " PostgreSQL", "postgresql+asyncpg"])
def test_check_takes_the_usual_spellings_of_a_url(configure, scheme):
    configure(history={"url": f"{scheme}://u:p%40ss@127.0.0.1:1/history?sslmode=require"})
    assert run("check").exit_code == 0
