import itertools
import json
import re

import pytest

from tests.admin.pages import until_stored
from tests.auth.issuer import Issuer
from tests.support.proxy import CALL_USD, HELLO, eventually
from tokenweir.admin.console import REPORTS

APP, LEAD, ADS = "tw-app-key-0123456789", "tw-lead-key-0123456789", "tw-ads-key-0123456789"
TEAMS = {
    "search": {
        "keys": [{"name": "app", "key": APP}, {"name": "lead", "key": LEAD, "reports": True}],
        "models": ["gpt-*"],
        "budgets": [
            {"name": "team", "usd": 100, "per": "month"},
            {"name": "person", "usd": 5, "per": "day", "each": "user", "overrides": {"colleague": 50}},
            {"name": "key", "usd": 10, "per": "day", "each": "key"},
        ],
    },
    "ads": {"keys": [{"key": ADS, "reports": True}]},
}
ORGANIZATIONS = {"acme": {"teams": ["search", "ads"], "budgets": [{"usd": 9, "per": "day", "each": "user"}]}}


async def view(proxy, path, key, **options):
    reply = await proxy.post(None, f"/tokenweir{path}", key=key, **{"method": "GET"} | options)
    return reply.status, json.loads(reply.raw)


@pytest.fixture
async def issuer():
    async with Issuer() as started:
        yield started


@pytest.fixture
async def proxy(start_proxy, issuer):
    started = await start_proxy(teams=TEAMS, organizations=ORGANIZATIONS, identity={"jwt": issuer.settings()})
    await started.post(key=APP, headers={"x-tokenweir-user": "colleague", "x-tokenweir-session": "their-run"})
    await started.post(key=issuer.token())
    await started.post(key=ADS, headers={"x-tokenweir-user": "outsider"})
    return started


async def test_me_gives_the_budgets_as_they_apply_to_the_caller(proxy, issuer):
    _, me = await view(
        proxy, "/me", APP, headers={"x-tokenweir-user": "colleague", "x-tokenweir-team": "ads"}
    )
    assert (me["team"], me["key_name"], me["models"]) == ("search", "app", ["gpt-*"])
    assert me["budgets"][:2] == json.loads((await proxy.admin("/admin/teams/search")).raw)["budgets"][:2]
    assert [budget["spent"] for budget in me["budgets"]] == ["0.0009", "0", str(CALL_USD)]
    assert "colleague" not in str(me)
    _, signed_in = await view(proxy, "/me", issuer.token())
    assert (signed_in["user"], signed_in["budgets"][1]["spent"]) == ("alice", str(CALL_USD))
    assert await proxy.metric("requests_total") == 3


async def test_an_ordinary_key_sees_its_teams_totals_and_no_colleagues(proxy, issuer):
    for key in (APP, issuer.token()):
        usage = await view(proxy, "/usage", key)
        assert usage == (200, json.loads((await proxy.admin("/admin/usage?team=search")).raw))
        assert [row["key"] for row in usage[1]["rows"]] == ["app", "sign-in"]
        for path in (
            "/usage?by=user",
            "/usage?by=day,%20Session&format=csv",
            "/usage?by=day&by=user",
            "/usage?by=user&by=day",
            "/calls",
            "/calls/0123",
            "/budgets/person/members",
        ):
            status, answer = await view(proxy, path, key)
            assert (status, "reports: true" in answer["error"]["message"]) == (403, True)


async def test_a_reports_key_sees_its_own_teams_users_and_calls_and_no_other_teams(proxy):
    async def all_calls():
        calls = json.loads((await proxy.admin("/admin/calls")).raw)["calls"]
        return len(calls) == 3 and {call["user"]: call["request_id"] for call in calls}

    ids = await eventually(all_calls)
    for path, rows, name in (
        ("/usage?by=user", "rows", "user"),
        ("/calls", "calls", "user"),
        ("/budgets/person/members", "members", "member"),
    ):
        assert {row[name] for row in (await view(proxy, path, LEAD))[1][rows]} == {"alice", "colleague"}
    assert (await view(proxy, "/usage?by=organization", LEAD))[1]["total"]["cost_usd"] == "0.0009"
    assert (await view(proxy, f"/calls/{ids['colleague']}", LEAD))[1]["session"] == "their-run"
    for path, status in (
        (f"/calls/{ids['outsider']}", 404),
        ("/usage?team=ads", 403),
        ("/calls?team=ads", 403),
        ("/budgets/usd-per-day-each-user/members", 400),
    ):
        answer = await view(proxy, path, LEAD)
        assert (answer[0], "outsider" in str(answer)) == (status, False)


async def test_the_view_needs_a_key_and_changes_nothing(proxy, provider, start_proxy):
    for key in (None, "tw-wrong"):
        assert (await view(proxy, "/me", key))[0] == 401
    for method in ("POST", "DELETE"):
        assert (await view(proxy, "/usage", LEAD, method=method))[0] == 403
    assert len(provider.received) == 3
    keyless = await start_proxy(teams={})
    assert (await view(keyless, "/usage", None, headers={"x-tokenweir-team": "ads"}))[0] == 403


async def test_no_report_of_the_console_shows_more_than_its_key_may_see(proxy):
    await proxy.post(HELLO | {"model": "claude-x"}, key=APP, headers={"x-tokenweir-user": "colleague"})
    await proxy.post(b"{", key=ADS)
    await proxy.post(key=ADS, headers={"x-tokenweir-session": "their-run", "x-tokenweir-tags": "ads=ads"})
    await until_stored(proxy, 6)
    queries = ("", "by=user", "by=session", "by=team", "session=their-run", "organization=acme")
    seen = {APP: "", LEAD: ""}
    for path in REPORTS:
        assert (await view(proxy, path, None))[0] == 401
        for query in ("team=ads", "team=search&team=ads"):
            assert (await view(proxy, f"{path}?{query}", LEAD))[0] == 403
        for key, query in itertools.product(seen, queries):
            status, answer = await view(proxy, f"{path}?{query}", key)
            assert status in (200, 400, 403)
            seen[key] += json.dumps(answer)

    def names_in(text):
        return set(
            re.findall(r"\b(?:search|alice|colleague|their-run|ads|outsider|usd-per-day-each-user)\b", text)
        )

    assert names_in(seen[APP]) == {"search"}
    assert names_in(seen[LEAD]) == {"search", "alice", "colleague", "their-run"}
