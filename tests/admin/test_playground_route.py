"""The playground's route, without a browser."""

import json
import logging
import threading
from decimal import Decimal

from tests.support.proxy import GEMINI_HELLO, HELLO, conversation
from tokenweir.admin.playground import MOST_CHARACTERS
from tokenweir.planning.planner import Planner


async def examine(proxy, **members):
    reply = await proxy.admin(
        "/admin/playground", "POST", json={"text": "Hi", "models": ["gpt-4o"]} | members
    )
    return reply.status, json.loads(reply.raw)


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
