import asyncio
import json
import logging

import pytest

from tests.support.provider import chat_reply, reply
from tests.support.proxy import CALL_USD, HELLO, eventually

TOKEN = "admin-token-0123456789"
ADMIN = {"port": 0, "token": TOKEN}


async def answer(proxy, path, method="GET", **options):
    return json.loads((await proxy.admin(path, method, TOKEN, **options)).raw)


async def test_a_teams_budgets_have_the_promised_shape(start_proxy):
    proxy = await start_proxy(team={"budgets": [{"usd": 500, "per": "month"}]})
    await proxy.post()
    budget = await proxy.budget()
    assert {"unit": "usd", "per": "month", "limit": "500", "spent": str(CALL_USD)}.items() <= budget.items()
    assert budget["resets_at"].endswith("-01T00:00:00Z")
    assert (await proxy.admin("/admin/teams/nobody")).status == 404
    (team,) = (await answer(proxy, "/admin/teams"))["teams"]
    assert team["month_to_date"]["cost_usd"] == str(CALL_USD)


async def test_with_a_token_only_health_and_metrics_are_open(start_proxy):
    proxy = await start_proxy(admin=ADMIN)
    assert [(await proxy.admin(path)).status for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
    statuses = [(await proxy.admin("/admin/teams", token=token)).status for token in (None, "wrong", TOKEN)]
    assert statuses == [401, 401, 200]


async def test_without_a_token_admin_routes_are_local_and_read_only(start_proxy):
    proxy = await start_proxy()
    assert (await proxy.admin("/admin/teams/search/keys", "POST", json={"name": "ci"})).status == 403
    assert (await proxy.admin("/admin/teams", headers={"Host": "evil.example:8788"})).status == 403
    assert (await proxy.admin("/admin/teams", headers={"Host": "[::1]:8788"})).status == 200


async def test_a_top_up_lets_one_user_go_on(start_proxy):
    budget = {"tokens": 130, "per": "day", "each": "user", "name": "per-user"}
    proxy, body = await start_proxy(admin=ADMIN, team={"budgets": [budget]}), HELLO | {"max_tokens": 20}
    assert [(await proxy.post(body | {"user": user})).status for user in ("a/n", "a/n", "bob")] == [
        200,
        429,
        200,
    ]
    assert (await answer(proxy, "/admin/teams/search/users/a%2Fn"))["budgets"][0]["spent"] == "120"
    top_up = {"budget": "per-user", "amount": "100", "member": "a/n"}
    assert (await answer(proxy, "/admin/teams/search/top-ups", "POST", json=top_up))["limit"] == "230"
    assert (await proxy.post(body, headers={"x-tokenweir-user": "a/n"})).status == 200
    wrong = await answer(proxy, "/admin/teams/search/top-ups", "POST", json=top_up | {"amount": "lots"})
    assert wrong["error"]["message"].startswith("amount:")


async def test_an_issued_key_works_until_it_expires_or_is_revoked(start_proxy):
    proxy, keys = await start_proxy(admin=ADMIN), "/admin/teams/search/keys"
    old, new = [(await answer(proxy, keys, "POST", json={"name": name}))["key"] for name in ("old", "new")]
    assert [(await proxy.post(key=key)).status for key in (old, new)] == [200, 200]
    assert old not in json.dumps(await answer(proxy, "/admin/keys"))
    await answer(proxy, f"{keys}/old", "PATCH", json={"expires_at": "2020-01-01T00:00:00Z"})
    assert (await proxy.admin(f"{keys}/new", "DELETE", TOKEN)).status == 204
    assert [(await proxy.post(key=key)).status for key in (old, new)] == [401, 401]


async def test_usage_comes_as_json_or_csv(start_proxy):
    proxy = await start_proxy()
    await proxy.post()
    await proxy.post(HELLO | {"model": "=cmd()"})
    rows = (await answer(proxy, "/admin/usage?by=model"))["rows"]
    assert {row["model"]: row["cost_usd"] for row in rows} == {"gpt-4o": str(CALL_USD), "=cmd()": "0"}
    assert b"\n'=cmd()," in (await proxy.admin("/admin/usage?by=model&format=csv")).raw
    assert (await proxy.admin("/admin/usage?start=yesterday")).status == 400


async def test_a_caller_who_leaves_gives_up_waiting(start_proxy, provider):
    proxy, go = await start_proxy(team={"budgets": [{"tokens": 1000, "per": "day"}]}), asyncio.Event()
    body = HELLO | {"max_tokens": 600}
    provider.then(reply(chat_reply(), after=go))
    first = asyncio.create_task(proxy.post(body))
    await eventually(lambda: provider.received)
    leaver, stayer = asyncio.create_task(proxy.post(body)), asyncio.create_task(proxy.post(body))
    await proxy.reaches(2, "calls_waiting")
    leaver.cancel()
    await proxy.reaches(1, "calls_waiting")
    go.set()
    assert [(await first).status, (await stayer).status] == [200, 200]
    assert (len(provider.received), await proxy.spent()) == (2, 240)
    assert await proxy.metric("hold_wait_seconds_count") == 1


async def test_prometheus_sees_each_series_start_at_zero(start_proxy):
    async def scrape():
        text = (await proxy.admin("/metrics", headers={"X-Prometheus-Scrape-Timeout-Seconds": "10"})).raw
        return [
            line.split()[-1] for line in text.splitlines() if line.startswith(b"tokenweir_requests_total")
        ]

    proxy = await start_proxy()
    assert await scrape() == []
    await proxy.post()
    assert await proxy.metric("requests_total") == 1
    assert [await scrape(), await scrape()] == [[b"0.0"], [b"1.0"]]


async def test_a_key_named_like_the_playground_cannot_be_revoked_without_a_token(start_proxy):
    assert (await (await start_proxy()).admin("/admin/teams/search/keys/playground", "DELETE")).status == 403


async def test_a_call_that_waits_is_refused_when_its_team_is_removed(start_proxy, provider):
    proxy, go = await start_proxy(team={"budgets": [{"tokens": 1500, "per": "day"}]}), asyncio.Event()
    provider.then(reply(chat_reply(), after=go))
    calls = asyncio.gather(*(proxy.post(HELLO | {"max_tokens": 1000}) for _ in range(2)))
    await proxy.reaches(1, "calls_waiting")
    config = proxy.handle.gateway.setup.config
    await proxy.handle.reload(lambda: config.model_copy(update={"teams": {"other": config.teams["search"]}}))
    go.set()
    assert sorted(got.status for got in await calls) == [200, 401]


async def test_a_top_up_is_taken_back_and_each_change_is_recorded(start_proxy, caplog):
    caplog.set_level(logging.INFO, "tokenweir")
    budget = {"usd": 5, "per": "day", "each": "user", "name": "per/user", "overrides": {"big": 50}}
    proxy, team = await start_proxy(admin=ADMIN, team={"budgets": [budget]}), "/admin/teams/search"

    async def top_up(amount, reason):
        asked = {"budget": "per/user", "member": "ann", "amount": amount, "reason": reason}
        return await answer(proxy, f"{team}/top-ups", "POST", json=asked)

    assert (await top_up("10000", "launch"))["limit"] == "10005"
    assert (await top_up("-9990", "a typo"))["limit"] == "15"
    assert "No more can be taken back" in (await top_up("-10.01", "too much"))["error"]["message"]
    changes = (await answer(proxy, f"{team}/top-ups"))["top_ups"]
    assert [(each["member"], each["amount"], each["reason"]) for each in changes] == [
        ("ann", "-9990", "a typo"),
        ("ann", "10000", "launch"),
    ]
    assert any("'ann'" in line and "a typo" in line for line in caplog.messages)

    for user in ("big", "big", "ann", "bob"):
        await proxy.post(HELLO | {"user": user})
    members = (await answer(proxy, f"{team}/budgets/per%2Fuser/members"))["members"]
    assert [(each["member"], each["limit"]) for each in members] == [
        ("bob", "5"),
        ("ann", "15"),
        ("big", "50"),
    ]
    assert (await answer(proxy, f"{team}/budgets/per/user/members?limit=1"))["members"] == members[:1]
    assert "It has: per/user" in (await answer(proxy, f"{team}/budgets/other/members"))["error"]["message"]


@pytest.mark.parametrize("method", ["PATCH", "DELETE"])
async def test_one_of_two_keys_that_share_a_name_is_ended_by_its_id(start_proxy, method):
    proxy, keys = await start_proxy(admin=ADMIN), "/admin/teams/search/keys"
    old = await answer(proxy, keys, "POST", json={"name": "web", "expires_at": "2099-01-01T00:00:00Z"})
    new = await answer(proxy, keys, "POST", json={"name": "web"})
    await proxy.post(key=old["key"])
    listed = (await answer(proxy, keys))["keys"]
    assert [(each["id"], bool(each["last_used_at"])) for each in listed] == [
        (old["id"], True),
        (new["id"], False),
    ]
    past = {"expires_at": "2020-01-01T00:00:00Z"}
    for key_id, is_done in (("", False), ("0123", False), (old["id"], True)):
        assert (await proxy.admin(f"{keys}/web?id={key_id}", method, TOKEN, json=past)).ok == is_done
    assert [(await proxy.post(key=each["key"])).status for each in (old, new)] == [401, 200]
