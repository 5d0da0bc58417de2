"""`explain`, from records in each database to its JSON and its sentences."""

import contextlib
import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
import typer
from typer.testing import CliRunner

from tests.explain.traffic import CULPRIT, DAY, PERIODS, PLANTED, START, planted_traffic
from tests.history.fixtures import charged_call, store
from tests.support.provider import chat_reply, reply
from tests.support.proxy import HELLO, eventually
from tokenweir.cli.explain import explain
from tokenweir.config import Config
from tokenweir.errors import Refusal
from tokenweir.explain.explanation import Periods
from tokenweir.history.explaining import explanation_json, parse_periods
from tokenweir.history.locations import open_database
from tokenweir.history.periods import to_ms
from tokenweir.history.retention import drop_expired_calls, erase_user
from tokenweir.history.service import reading
from tokenweir.usage import Usage

USD = 10**9
BEFORE, AFTER = START - DAY / 2, START + DAY / 2


def explained(config, periods=PERIODS, team=None):
    with reading(config, team) as reader:
        return explanation_json(reader, periods)


def share(answer, cause):
    change = Decimal(answer["usd"]) - Decimal(answer["before_usd"])
    assert sum(map(Decimal, answer["causes"].values())) == change
    return Decimal(answer["causes"][cause]) / change


def first_movers(answer):
    return {mover["by"]: mover["name"] for mover in reversed(answer["movers"])}


@pytest.mark.parametrize("cause", PLANTED)
def test_a_planted_cause_gets_most_of_the_change_and_its_culprit_is_named(history_config, cause):
    records = planted_traffic(cause, seed=0)
    store(history_config, *records)
    undone = Periods(*PERIODS[2:], *PERIODS[:2])
    for answer in (
        explained(history_config),
        explained(history_config, team="search"),
        explained(history_config, undone),
    ):
        assert share(answer, cause) >= Decimal("0.8")
        assert first_movers(answer) == CULPRIT
        changes = [abs(Decimal(mover["usd"])) for mover in answer["movers"]]
        assert changes == sorted(changes, reverse=True)
    own = [each for each in records if each.user == CULPRIT["user"]]
    fall = sum(each.spend.cost_nano_usd * (1 if each.started_at < START.timestamp() else -1) for each in own)
    assert Decimal(answer["movers"][0]["usd"]) * USD == fall


def test_keys_of_one_name_are_told_apart_and_a_team_sees_its_own(history_config):
    store(
        history_config,
        charged_call(BEFORE, USD),
        charged_call(AFTER, 3 * USD, user="ann"),
        charged_call(AFTER, 5 * USD, team="ads", user="bob"),
    )
    answer = explained(history_config)
    assert answer["movers"] == [
        {"by": "user", "name": "bob", "usd": "5"},
        {"by": "key", "name": "web", "usd": "5", "team": "ads"},
        {"by": "user", "name": "ann", "usd": "3"},
        {"by": "key", "name": "web", "usd": "2", "team": "search"},
    ]
    assert [(team["name"], team["usd"]) for team in answer["teams"]] == [("ads", "5"), ("search", "2")]
    assert "bob" not in json.dumps(explained(history_config, team="search"))


def test_users_are_not_blamed_for_calls_that_have_expired(history_config):
    store(
        history_config,
        *(charged_call(at, 10 * USD, user="steady") for at in (BEFORE, AFTER)),
        charged_call(AFTER, USD, key="jobs"),
    )
    with contextlib.closing(open_database(history_config)) as database:
        drop_expired_calls(database, to_ms(BEFORE + DAY / 4))
    answer = explained(history_config)
    assert (answer["before_usd"], answer["usd"], first_movers(answer)) == ("10", "11", {"key": "jobs"})
    assert "Only keys are named" in answer["notes"][-1]


def test_an_erased_users_spend_stays_without_the_name(history_config):
    store(history_config, charged_call(BEFORE, USD), charged_call(START, 3 * USD, user="u-417"))
    with contextlib.closing(open_database(history_config)) as database:
        erase_user(database, "u-417", None)
    answer = explained(history_config)
    assert (answer["before_usd"], answer["usd"], first_movers(answer)) == ("1", "3", {"key": "web"})


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (("2027-03-10", "2027-03-11", None, None), ("03-09T23", "03-11T23", "03-07T23", "03-09T23")),
        ((None, "2027-03-15T10:00:00Z", None, None), ("03-08T10", "03-15T10", "03-01T10", "03-08T10")),
        (("2027-03-10", "2027-03-10", "2027-03-01", None), ("03-09T23", "03-10T23", "02-28T23", "03-09T23")),
        (("2027-03-10", "2027-03-10", None, "2027-03-03"), ("03-09T23", "03-10T23", "03-02T23", "03-03T23")),
    ],
)
def test_what_is_left_out_of_the_periods_has_a_default(given, expected):
    periods = parse_periods(dict(zip(Periods._fields, given, strict=True)), "Europe/Paris")
    assert tuple(f"{at.astimezone(UTC):%m-%dT%H}" for at in periods) == expected


@pytest.fixture
def run(tmp_path):
    """Stores records, and runs the command on the two days."""

    def run(records, *flags):
        settings = {"history": {"url": f"sqlite:///{tmp_path}/history.db"}}
        store(Config(**settings), *records)
        (tmp_path / "tokenweir.yaml").write_text(json.dumps(settings))
        app = typer.Typer()
        app.command()(explain)
        days = ("--from", "2027-03-10", "--to", "2027-03-10", "--config", str(tmp_path / "tokenweir.yaml"))
        return CliRunner().invoke(app, [*days, *flags], catch_exceptions=False).stdout

    return run


def priced(at, uncached=1000, read=0, written=0, output=0, **fields):
    """A call at a dollar for 1,000 uncached tokens, and the usual ratios for the others."""
    cost = (uncached * 100 + read * 10 + written * 125 + output * 500) * 10**4 * fields.pop("times", 1)
    return charged_call(at, cost, Usage(uncached, read, written, output), **fields)


def test_the_command_gives_sentences_and_a_table(run):
    records = [priced(BEFORE, read=9000, user=f"u-{number % 5}") for number in range(20)]
    records += [priced(AFTER, read=9000, user="u-1") for _ in range(4)]
    records += [priced(AFTER, written=9000, user="u-417", tags={"feature": "autolabel"}) for _ in range(26)]
    assert run(records).splitlines() == [
        "This compares 2027-03-10 with 2027-03-09 (UTC).",
        "Spend rose from $38.00 to $326.10, by $288.10, or 758%.",
        "Fewer cache hits added $269.10: cache reads went from 90% of input to 12%, "
        "and writes from 0% to 78%.",
        "More calls added $19.00: calls went from 20 to 30.",
        "Look first at user u-417 (+$318.50) and tag feature=autolabel (+$318.50).",
        "",
        "by           name       before  after    change",
        "user         u-417      $0.00   $318.50  +$318.50",
        "tag:feature  autolabel  $0.00   $318.50  +$318.50",
    ]
    assert json.loads(run([], "--json"))["causes"]["cache"] == "269.1"


@pytest.mark.parametrize(
    ("after", "sentence"),
    [
        (
            {"uncached": 3000},
            "Longer input added $2.00: in team search, the input tokens of a call went from 1,000 to 3,000.",
        ),
        (
            {"output": 10},
            "Shorter output saved $0.45: in team search, the output tokens of a call went from 100 to 10.",
        ),
        (
            {"model": "o3", "times": 3},
            "Dearer models added $3.00: in team search, o3 went from 0% of calls to 100%.",
        ),
        ({"times": 2}, "Higher rates or fees added $1.50: in team search, look for a new price"),
        ({}, "Spend stayed at $2.50."),
        (
            {"uncached": 1001, "user": "\x1b[2J"},
            r"Look first at user \x1b[2J (+$1.50) and key web of team search (+$0.0010).",
        ),
    ],
)
def test_each_cause_has_a_sentence_with_its_evidence(run, after, sentence):
    steady = [priced(at, team="ads") for at in (BEFORE, AFTER)]
    assert sentence in run([*steady, priced(BEFORE, output=100), priced(AFTER, **{"output": 100} | after)])


def test_periods_without_spend(run):
    assert run([]).endswith("Nothing was spent in either period.\n")
    assert "Spend rose from $0.00 to $1.00, by $1.00.\nThe earlier period has no calls" in run(
        [priced(AFTER)]
    )
    with pytest.raises(Refusal, match="`--before-from` takes a date"):
        run([], "--before-from", "yesterday")


def usage_of(cached=0, prompt=4000, output=50):
    details = {"cached_tokens": cached}
    return reply(
        chat_reply({"prompt_tokens": prompt, "completion_tokens": output, "prompt_tokens_details": details})
    )


async def test_twenty_cached_calls_from_five_users_and_then_twenty_uncached(start_proxy, provider):
    proxy = await start_proxy()
    first = datetime.now(UTC) - timedelta(seconds=1)
    provider.default = usage_of(cached=3840)
    for number in range(20):
        await proxy.post(HELLO | {"user": f"u-{number % 5}"})
    second = datetime.now(UTC) + timedelta(milliseconds=1)
    await eventually(lambda: datetime.now(UTC) > second)
    provider.default = usage_of()
    for _ in range(20):
        await proxy.post(headers={"x-tokenweir-tags": "feature=autolabel"})

    async def whole_answer():
        query = {"before_start": first.isoformat(), "start": second.isoformat()}
        answer = json.loads((await proxy.admin("/admin/explain", params=query)).raw)
        return answer["requests"] == 20 and answer

    answer = await eventually(whole_answer)
    assert (answer["before_usd"], answer["usd"]) == ("0.114", "0.21")
    assert answer["causes"] == dict.fromkeys(answer["causes"], "0") | {"cache": "0.096"}
    assert answer["movers"][0] == {"by": "tag:feature", "name": "autolabel", "usd": "0.21"}


async def test_a_wrong_question_is_refused_with_its_cause(start_proxy):
    proxy = await start_proxy()
    for query, words in {
        "start=soon": "`start` takes a date",
        "start=2027-03-10&end=2027-03-01": "must start before it ends",
        "before_start=2999-01-01": "The earlier period must start before it ends",
        "team=serach": "No team 'serach'",
        "from=2027-03-10": "from",
    }.items():
        answer = await proxy.admin(f"/admin/explain?{query}")
        assert (answer.status, words in json.loads(answer.raw)["error"]["message"]) == (400, True), query
    assert (await proxy.admin("/admin/explain?start=0001-01-01&end=9999-12-31")).status == 200
