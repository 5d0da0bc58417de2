"""`usage`, `keys`, `budgets` and `migrate`."""

import asyncio
import csv
import hashlib
import io
import json
import re

import pytest
from typer.testing import CliRunner

from tests.budgets.calls import PATIENT, Clock, spend
from tests.support import redis_servers
from tests.support.programs import free_port
from tokenweir import cli
from tokenweir.auth.issued_keys import IssuedKeys
from tokenweir.budgets.service import Budgets
from tokenweir.cli.terminal import read_config

MARCH = ("--from", "2027-03-01", "--to", "2027-03-31")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TOKENWEIR_CONFIG", raising=False)
    configure(tmp_path, "sqlite:///tokenweir.db")
    return tmp_path


def configure(folder, url):
    (folder / "tokenweir.yaml").write_text(
        f"store: {{url: '{url}'}}\ntimezone: Europe/Paris\n"
        "upstreams: {local: {api: openai, base_url: 'http://127.0.0.1:1/v1'}}\n"
        "teams: {search: {keys: [a-key-for-search]}, ads: {keys: [a-key-for-adverts]}}\n"
    )


def run(*words):
    return CliRunner().invoke(cli.app, list(words))


def run_for_json(*words):
    return json.loads(run(*words, "--json").stdout)


@pytest.fixture
def traffic(folder):
    async def make():
        budgets = Budgets(read_config(None), Clock(), timing=PATIENT)
        await budgets.start()
        await spend(budgets, 4_000)
        await spend(budgets, 400, model="=cmd()")
        await spend(budgets, 40, team="ads")
        await budgets.close()

    asyncio.run(make())


def test_usage_comes_as_a_table_json_or_csv(traffic):
    lines = [line.split() for line in run("usage", *MARCH, "--by", "team").stdout.splitlines()]
    assert [(line[0], line[3], line[-1]) for line in lines[1:]] == [
        ("ads", "40", "0.0001"),
        ("search", "4,400", "0.011"),
        ("total", "4,440", "0.0111"),
    ]
    assert run_for_json("usage", *MARCH, "--team", "ads")["total"]["cost_usd"] == "0.0001"
    records = csv.DictReader(io.StringIO(run("usage", *MARCH, "--csv").stdout))
    assert [record["model"] for record in records] == ["gpt-4o", "'=cmd()", "gpt-4o"]


def test_an_empty_report_says_where_it_looked():
    result = run("usage")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "tokenweir.db" in result.stderr


@pytest.mark.parametrize(
    "words",
    [
        ("usage", "--from", "March"),
        ("usage", "--csv", "--json"),
        ("keys", "expire", "ads", "web", "--at", "soon"),
    ],
)
def test_wrong_options_are_usage_errors(words):
    assert run(*words).exit_code == 2


def test_a_store_that_is_down_is_named(folder):
    configure(folder, url := f"redis://127.0.0.1:{free_port()}")
    error = run("usage").exception
    assert error.code == "store_unavailable"
    assert url in error.message


def test_a_key_is_shown_once_and_stored_hashed(folder):
    key = run("keys", "issue", "search", "web", "--expires", "2099-01-01").stdout.strip()
    assert key.startswith("tw-")
    assert not any(key.encode() in file.read_bytes() for file in folder.glob("tokenweir.db*"))
    (listed,) = run_for_json("keys", "list")["keys"]
    assert (listed["name"], listed["expires_at"], "key" in listed) == ("web", "2098-12-31T23:00:00Z", False)


def test_issuing_a_key_names_the_ledger_that_has_it(folder):
    assert str(folder / "tokenweir.db") in run("keys", "issue", "search", "web").stderr


def test_calls_of_a_mistyped_team_is_an_error_and_not_an_empty_list(traffic):
    assert "No team 'serch'" in run("calls", "--team", "serch").exception.message


def test_a_key_is_expired_and_revoked():
    run("keys", "issue", "search", "web")
    assert not run_for_json("keys", "expire", "search", "web", "--at", "2h")["expired"]
    run("keys", "expire", "search", "web")
    assert "expired" in run("keys", "list", "search").stdout
    assert run_for_json("keys", "revoke", "search", "web")["revoked"]
    assert "no issued key" in run("keys", "revoke", "search", "web").exception.message


def test_migrate_moves_the_report_to_redis(folder, traffic):
    before = run_for_json("usage", *MARCH)
    assert "must be Redis" in str(run("migrate").exception)
    with redis_servers.standalone(folder) as server:
        assert run_for_json("migrate", "--to", server.url)["daily_totals"] == 3
        configure(folder, server.url)
        assert "no SQLite ledger" in str(run("migrate", "--from", "absent.db").exception)
        assert "Daily totals: 3" in run("migrate").stdout
        assert run_for_json("usage", *MARCH) == before


def test_one_key_of_a_name_is_ended_by_its_id():
    old = run_for_json("keys", "issue", "search", "web", "--expires", "7d")
    new = run_for_json("keys", "issue", "search", "web", "--reports")
    run("keys", "expire", "search", "web", "--id", old["id"])
    assert [key["expired"] for key in run_for_json("keys", "list")["keys"]] == [True, False]
    run("keys", "revoke", "search", "web", "--id", old["id"])
    assert [(key["id"], key["reports"]) for key in run_for_json("keys", "list")["keys"]] == [
        (new["id"], True)
    ]


def test_a_keys_last_use_and_its_reports_outlast_the_proxy_and_a_move_to_redis(folder):
    sha256 = hashlib.sha256(
        run("keys", "issue", "search", "web", "--reports").stdout.strip().encode()
    ).hexdigest()

    async def use_key(at):
        budgets = Budgets(read_config(None), Clock(at), timing=PATIENT)
        await budgets.start()
        assert IssuedKeys(budgets.keys, read_config(None)).use(sha256) == ("search", "web", True)
        await budgets.close()

    asyncio.run(use_key("2027-03-10T12:00:00Z"))
    with redis_servers.standalone(folder) as server:
        run("migrate", "--to", server.url)
        configure(folder, server.url)
        assert "2027-03-10T12:00:00Z" in run("keys", "list").stdout
        asyncio.run(use_key("2027-03-11T12:00:00Z"))
        assert run_for_json("keys", "list")["keys"][0]["last_used_at"] == "2027-03-11T12:00:00Z"


BUDGETS = """
organizations: {acme: {teams: [search], budgets: [{usd: 100, per: total, name: all}]}}
teams:
  search: {budgets: [{tokens: 10k, per: total, each: user, name: person}, {usd: 5, per: total, name: team}]}
  ads:
"""


def test_budgets_are_shown_with_their_fullest_members(folder):
    (folder / "tokenweir.yaml").write_text(BUDGETS)

    async def make_calls():
        async with Budgets.for_command(read_config(None)) as budgets:
            for user, tokens in (("ann", 400), ("bob", 8000), ("cy", 40)):
                await spend(budgets, tokens, user=user)

    asyncio.run(make_calls())
    assert [
        re.split(r"  +", line) for line in run("budgets", "show", "--members", "2").stdout.splitlines()[1:]
    ] == [
        ["acme (organization)", "all", "$0.0211", "$0", "$100", "$0", "0%", "never"],
        ["search", "person", "bob", "8,000 tokens", "0 tokens", "10,000 tokens", "0 tokens", "80%", "never"],
        ["search", "person", "ann", "400 tokens", "0 tokens", "10,000 tokens", "0 tokens", "4%", "never"],
        ["search", "team", "$0.0211", "$0", "$5", "$0", "0%", "never"],
    ]
    person, _ = run_for_json("budgets", "show", "search")["budgets"]
    assert [each["member"] for each in person["members"]] == ["bob", "ann", "cy"]
    assert "no team 'serch'" in run("budgets", "show", "serch").exception.message


def test_a_top_up_needs_a_reason_and_can_be_taken_back(folder):
    (folder / "tokenweir.yaml").write_text(BUDGETS)
    assert "$0 of $10100" in run("budgets", "top-up", "acme", "all", "$10,000", "--reason", "launch").stdout
    assert run_for_json("budgets", "take-back", "acme", "all", "9.9k", "--reason", "a typo")["limit"] == "200"
    assert "No more" in run("budgets", "take-back", "acme", "all", "101", "--reason", "x").exception.message
    changes = [
        line.split(maxsplit=3)[2:] for line in run("budgets", "changes", "acme").stdout.splitlines()[1:]
    ]
    assert changes == [["-$9900", "a typo"], ["+$10000", "launch"]]

    for_ann = ("budgets", "top-up", "search", "person", "--member", "ann")
    assert run_for_json(*for_ann, "2M", "--reason", "import")["limit"] == "2010000"
    for wrong in (("5",), ("5", "--reason", " "), ("$5", "--reason", "dollars are no tokens")):
        assert run(*for_ann, *wrong).exit_code == 2


@pytest.mark.parametrize(
    "words",
    [
        ("usage",),
        ("keys", "list"),
        ("budgets", "show"),
        ("models", "gpt-4o"),
        ("count", "--model", "gpt-4o", "tokenweir.yaml"),
    ],
)
def test_a_command_needs_only_the_variables_that_it_uses(folder, words):
    (folder / "tokenweir.yaml").write_text("""
        listen: {host: 0.0.0.0}
        admin: {token: "${UNSET_TOKEN}"}
        upstreams: {openai: {api: openai, base_url: "http://127.0.0.1:1/v1", api_key: "${UNSET_KEY}"}}
        teams: {search: {keys: ["${UNSET_TEAM_KEY}"]}}
        notify: [{url: "${UNSET_WEBHOOK}"}]
    """)
    assert run(*words).exit_code == 0


def test_a_variable_that_a_command_uses_is_still_asked_for(folder):
    (folder / "tokenweir.yaml").write_text('store: {url: "${UNSET_URL}"}\nadmin: {token: "${UNSET_TOKEN}"}')
    assert str(run("keys", "list").exception).endswith(
        "line 1: store.url: the environment variable UNSET_URL is not set"
    )
