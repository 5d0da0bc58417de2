"""The routes that the console reads, without a browser."""

import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from tests.admin.pages import until_stored
from tests.support.proxy import CALL_USD, HELLO, RELEASED, TEAM_KEY
from tokenweir.admin.console import REPORTS
from tokenweir.admin.console.spend import daily_usd, grouped_by_dearest, projected_nano_usd
from tokenweir.store.ledger import Totals

TOKEN = "an-admin-token-0123456789"


async def read(proxy, route):
    return json.loads((await proxy.admin(f"/admin/console/{route}")).raw)


async def test_pages_are_open_under_a_strict_policy_and_data_needs_the_token(start_proxy):
    proxy = await start_proxy(admin={"port": 0, "token": TOKEN})
    for path in ("/", "/playground", "/static/api.js", "/static/vendor/inter.woff2"):
        reply = await proxy.admin(path)
        policy = reply.headers["Content-Security-Policy"]
        assert (reply.status, "default-src 'none'" in policy, "unsafe" in policy) == (200, True, False)
        assert (await proxy.admin(path, headers={"If-None-Match": reply.headers["ETag"]})).status == 304
    for route in (*REPORTS, "/console/health", "/console/upstreams", "/console/status", "/playground"):
        assert (await proxy.admin(f"/admin{route}")).status == 401
    assert (await proxy.admin("/admin/playground", "POST", json={"text": "Hi"})).status == 401


async def test_only_the_consoles_own_pages_and_programs_can_change_anything(start_proxy):
    team = {"budgets": [{"usd": 5, "per": "total", "name": "all"}]}
    proxy = await start_proxy(team=team, admin={"port": 0, "token": TOKEN})
    for headers, status in (
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site", "Origin": proxy.admin_url}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-origin"}, 200),
        ({"Origin": proxy.admin_url}, 200),
        ({}, 200),
    ):
        reply = await proxy.admin(
            "/admin/teams/search/top-ups",
            "POST",
            headers={"Authorization": f"Bearer {TOKEN}", **headers},
            json={"budget": "all", "amount": "1"},
        )
        assert reply.status == status, headers
    assert json.loads(reply.raw)["limit"] == "8"


async def test_bad_queries_are_refused(start_proxy):
    proxy = await start_proxy()
    assert (await read(proxy, "budgets?page=99"))["page"] == 1
    for query in (
        *("spend?days=0", "spend?days=1e9", "spend?days=93", "spend?team=none", "budgets?page=-1"),
        *("summary?start=2020-01-01", "summary?end=9999-12-31", "summary?before_end=0001-01-01"),
        *("summary?team=none", "ranking?by=day", "ranking?by=user", "ranking?size=101", "series?by=a,b"),
        *("change?start=soon", "savings?end=x", "session", "balances", "keys", "tags?colour=red"),
    ):
        assert (await proxy.admin(f"/admin/console/{query}")).status == 400, query


def has_all_of(new, old):
    if isinstance(old, dict):
        return all(name in new and has_all_of(new[name], value) for name, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(has_all_of, new, old))
    return new == old


async def test_the_released_routes_answer_as_they_did(serve):
    budgets = [{"usd": 5, "per": "total"}, {"tokens": 9000, "per": "total", "each": "user"}]
    settings = {"team": {"budgets": budgets}, "organizations": {"acme": {"teams": ["search"]}}}
    old, new = await serve(commit=RELEASED, **settings), await serve(**settings)
    await old.post()
    await new.post(HELLO | {"model": "gpt-4o-mini"})
    await old.budget()
    for route in ("status", "spend?days=3", "spend?team=search", "budgets", "budgets?search=ACM&page=2"):
        assert has_all_of(await read(new, route), await read(old, route)), route


def test_names_past_the_dearest_five_share_one_series():
    days = ["2026-03-01", "2026-03-02"]
    rows = [Totals((days[1], f"m{n}"), (1, 0, 1, 0, 0, 1, n * 10**9, 0, 0)) for n in range(1, 9)]
    groups = grouped_by_dearest(rows)
    assert list(groups) == ["m8", "m7", "m6", "m5", "m4", None]
    assert daily_usd(groups[None], days) == ["0", "6"]


@pytest.mark.parametrize(
    ("days_of_spend", "now", "expected"),
    [
        (40, datetime(2026, 4, 11, tzinfo=UTC), 3000),  # a steady pace
        (40, datetime(2026, 4, 1, tzinfo=UTC), 3000),  # the week before lies in March
        (2, datetime(2026, 4, 11, tzinfo=UTC), 2200),  # a new team
        (0, datetime(2026, 4, 11, tzinfo=UTC), 0),
    ],
)
def test_the_month_is_projected_at_the_last_weeks_pace(days_of_spend, now, expected):
    costs = {now.date() - timedelta(days=back + 1): 100 for back in range(days_of_spend)}
    assert projected_nano_usd(costs, now) == expected


def test_a_pace_that_doubled_a_week_ago_is_projected_in_full():
    costs = {date(2026, 4, day): 100 if day < 14 else 200 for day in range(1, 21)}
    assert projected_nano_usd(costs, datetime(2026, 4, 21, tzinfo=UTC)) == 13 * 100 + 17 * 200


async def test_an_organizations_monthly_budget_stands_for_those_of_its_teams(start_proxy):
    def monthly(*limits):
        return {"budgets": [{"usd": usd, "per": "month", "name": f"b{usd}"} for usd in limits]}

    teams = {"search": {"keys": [TEAM_KEY], **monthly(7)}, "ads": monthly(30, 20), "free": {}}
    proxy = await start_proxy(teams=teams, organizations={"acme": {"teams": ["search"], **monthly(100)}})
    await proxy.post()
    await proxy.budget()
    sums = {"limit_usd": "120", "spent_usd": str(CALL_USD), "teams_without": 1}
    assert (await read(proxy, "budgets"))["monthly"] == sums
    assert (await read(proxy, "balances?team=search"))["monthly"]["limit_usd"] == "7"


async def test_every_grouping_has_the_same_total(start_proxy):
    proxy = await start_proxy()
    await proxy.post(headers={"x-tokenweir-user": "ann", "x-tokenweir-tags": "feature=a"})
    await proxy.post(headers={"x-tokenweir-session": "run"})
    await until_stored(proxy, 2)
    assert (await read(proxy, "tags?team=search"))["tags"] == ["feature"]
    for by in ("team", "model", "key", "user", "session", "tag:feature"):
        ranking, series = [await read(proxy, f"{name}?team=search&by={by}") for name in ("ranking", "series")]
        assert sum(Decimal(row["cost_usd"]) for row in ranking["rows"]) == 2 * CALL_USD
        assert sum(Decimal(usd) for each in series["series"] for usd in each["daily_usd"]) == 2 * CALL_USD
