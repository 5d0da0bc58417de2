"""The console's routes, without a browser."""

import json
import logging
import threading
from datetime import date
from decimal import Decimal

from tests.support.proxy import CALL_USD, GEMINI_HELLO, HELLO, conversation
from tokenweir.admin.playground import MOST_CHARACTERS
from tokenweir.admin.summaries import spend_by_day
from tokenweir.planning.planner import Planner
from tokenweir.store.ledger import Totals

DATA_ROUTES = ("console/status", "console/budgets", "console/spend", "playground")


async def examine(proxy, **members):
    reply = await proxy.admin(
        "/admin/playground", "POST", json={"text": "Hi", "models": ["gpt-4o"]} | members
    )
    return reply.status, json.loads(reply.raw)


async def test_pages_are_open_under_a_strict_policy_and_data_needs_the_token(start_proxy):
    token = "an-admin-token-0123456789"
    proxy = await start_proxy(admin={"port": 0, "token": token})
    for path in ("/", "/playground", "/static/api.js"):
        reply = await proxy.admin(path)
        policy = reply.headers["Content-Security-Policy"]
        assert (reply.status, "default-src 'none'" in policy, "unsafe" in policy) == (200, True, False)
        assert (await proxy.admin(path, headers={"If-None-Match": reply.headers["ETag"]})).status == 304
    for route in DATA_ROUTES:
        assert (await proxy.admin(f"/admin/{route}")).status == 401
        assert (await proxy.admin(f"/admin/{route}", token=token)).status == 200
    assert (await examine(proxy))[0] == 401


async def test_spend_agrees_with_the_ledger_and_bad_queries_are_refused(start_proxy):
    proxy = await start_proxy(team={"budgets": [{"usd": 5, "per": "total"}]})
    await proxy.post()
    await proxy.post()
    spent = await proxy.spent()
    spend = json.loads((await proxy.admin("/admin/console/spend?days=3")).raw)
    assert sum(map(Decimal, spend["total"]["daily_cost_usd"])) == spent == 2 * CALL_USD
    assert json.loads((await proxy.admin("/admin/console/budgets?page=99")).raw)["page"] == 1
    for query in ("spend?days=0", "spend?days=1e9", "spend?days=93", "spend?team=none", "budgets?page=-1"):
        assert (await proxy.admin(f"/admin/console/{query}")).status == 400


def test_models_past_the_dearest_five_share_one_series():
    day = date(2026, 3, 2)
    rows = [Totals((day.isoformat(), f"m{n}"), (1, 0, 1, 0, 0, 1, n * 10**9, 0, 0)) for n in range(1, 9)]
    spend = spend_by_day(rows, date(2026, 3, 1), day)
    assert [series["model"] for series in spend["models"]] == ["m8", "m7", "m6", "m5", "m4", None]
    assert spend["models"][-1]["daily_cost_usd"] == ["0", "6"]
    assert spend["total"]["cost_usd"] == "36"


async def test_the_playground_agrees_with_the_dry_run(start_proxy):
    proxy = await start_proxy(team={"max_input_tokens": 500})
    body = {**HELLO, "messages": conversation(30)}
    dry_run = json.loads((await proxy.post(body, headers={"x-tokenweir-dry-run": "true"})).raw)
    _, answer = await examine(proxy, text=json.dumps(body), team="search")
    (result,) = answer["models"]
    assert result["plan"]["action"] == "trim"
    assert result["plan"].items() <= dry_run.items()
    assert Decimal(result["cost_usd"]) == dry_run["input_tokens"] * Decimal("0.0000025")


async def test_the_playground_takes_odd_texts_and_every_shape_of_request(start_proxy):
    proxy = await start_proxy()
    requests = [
        GEMINI_HELLO,
        {"input": "Hi"},
        {"prompt": [[1, 2]]},
        {"messages": 7},
        {"messages": [None, {}]},
    ]
    texts = ["", "half \ud83d", "<|endoftext|>", "{}", '{"a":' * 5000]
    models = ["gpt-4o", "text-embedding-3-small", "claude-sonnet-4-5", "gemini-2.5-flash", "\ud83d"]
    for kind, text in [*(("request", json.dumps(each)) for each in requests), *(("text", t) for t in texts)]:
        status, answer = await examine(proxy, text=text, models=models)
        assert (status, answer.get("kind")) == (200, kind), text[:50]
        assert [each["split"] is None for each in answer["models"]] == [False, False, True, True, True]


async def test_the_playground_refuses_what_it_cannot_take(start_proxy):
    proxy = await start_proxy()
    wrong = [
        {"text": 1},
        {"models": []},
        {"models": ["a"] * 7},
        {"models": [[]]},
        {"team": "x"},
        {"team": []},
    ]
    for members in wrong:
        assert (await examine(proxy, **members))[0] == 400
    for characters in (MOST_CHARACTERS + 1, 14 * MOST_CHARACTERS):
        status, answer = await examine(proxy, text="a" * characters)
        assert (status, "1,000,000 characters" in answer["error"]["message"]) == (413, True)
    as_a_form_can_send = json.dumps({"text": "Hi", "models": ["gpt-4o"]})
    assert (await proxy.admin("/admin/playground", "POST", data=as_a_form_can_send)).status == 400


async def test_the_playground_works_off_the_loop_and_keeps_nothing(
    start_proxy, provider, caplog, tmp_path, monkeypatch
):
    proxy, threads, plan = await start_proxy(), [], Planner.plan
    monkeypatch.setattr(Planner, "plan", lambda *given: threads.append(threading.get_ident()) or plan(*given))
    with caplog.at_level(logging.DEBUG):
        _, answer = await examine(proxy, text="confidential " * 70_000)
    assert sum(len(piece["ids"]) for piece in answer["models"][0]["split"]["texts"][0]["pieces"]) == 3000
    assert len(threads) == 1
    assert threading.get_ident() not in threads
    assert "confidential" not in caplog.text
    assert not any(b"confidential" in file.read_bytes() for file in tmp_path.glob("ledger.db*"))
    assert not provider.received
