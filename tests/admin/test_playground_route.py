"""The playground's route, without a browser."""

import json
import logging
import threading
from decimal import Decimal

import pytest
from typer.testing import CliRunner

from tests.support.proxy import GEMINI_HELLO, HELLO, conversation
from tokenweir.admin.playground import MOST_CHARACTERS
from tokenweir.cli import app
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


async def test_a_request_is_previewed_on_the_model_that_it_names_with_the_cap_that_its_budget_allows(
    start_proxy,
):
    proxy = await start_proxy(team={"budgets": [{"usd": "0.1", "per": "day"}]})
    body = HELLO | {"model": "gpt-4", "max_tokens": 4000}
    dry_run = json.loads((await proxy.post(body, headers={"x-tokenweir-dry-run": "true"})).raw)
    _, answer = await examine(
        proxy, text=json.dumps(body), team="search", with_named_model=True, with_request=True
    )
    named, chosen = answer["models"]
    assert (named["model"], chosen["model"]) == ("gpt-4", "gpt-4o")
    assert named["plan"] | {"request": json.loads(named["request"])} == dry_run
    assert (named["requested_cap"], named["cap_source"]) == (4000, "budget")
    assert named["plan"]["output_cap"] < 1667  # ten cents of gpt-4's output


async def test_a_limit_can_be_tried_without_a_team_and_observe_mode_is_shown(start_proxy):
    proxy = await start_proxy(team={"mode": "observe", "budgets": [{"usd": "0.0001", "per": "day"}]})
    text = json.dumps({"messages": conversation(30)})
    _, answer = await examine(proxy, text=text, max_input_tokens=500)
    assert answer["models"][0]["plan"]["forwarded_input_tokens"] <= 500
    _, answer = await examine(proxy, text=text, max_input_tokens=500, overflow="reject")
    assert answer["models"][0]["plan"]["reason"] == "context_length_exceeded"
    _, answer = await examine(proxy, text=text, team="search")
    assert (answer["mode"], answer["models"][0]["would"]) == ("observe", "budget_exhausted")


async def test_a_name_gets_its_own_tokenizers_count_or_the_cause(start_proxy, tmp_path):
    proxy = await start_proxy(models={"broken": {"tokenizer": str(tmp_path)}})
    text, smol = "Το ποτάμι ανέβηκε δύο μέτρα.", "hf:HuggingFaceTB/SmolLM2-135M-Instruct"
    names = ["cl100k_base", smol, "hf:nobody/nothing", "/etc", "claud-sonet-4-5", "broken"]
    _, answer = await examine(proxy, text=text, models=names)
    shipped, cached, absent, folder, mistyped, broken = answer["models"]
    for result in (shipped, cached):
        counted = CliRunner().invoke(app, ["count", "--model", result["model"], "--json"], input=text)
        assert result["tokens"] == json.loads(counted.stdout)["tokens"]
        assert (result["estimated"], result["problem"], result["plan"]["input_limit"]) == (False, None, None)
    assert "downloads none" in absent["problem"]
    assert "reads no folder" in folder["problem"]
    assert "Did you mean claude-sonnet-4-5?" in mistyped["problem"]
    assert "tokenizer.json" in broken["problem"]


@pytest.mark.parametrize(
    ("paste", "told", "reading"),
    [
        ({"id": 7, "prompt": "Hi", "answer": "Hello"}, None, "text"),
        ({"id": 7, "prompt": "Hi", "answer": "Hello"}, "request", "request"),
        ({"model": "gpt-3.5-turbo-instruct", "prompt": "Hi"}, None, "request"),
        (HELLO["messages"], None, "messages"),
        (HELLO["messages"], "text", "text"),
        ([{"city": "Lyon"}], None, "text"),
    ],
)
async def test_it_says_how_it_read_a_paste_and_reads_it_as_told(start_proxy, paste, told, reading):
    proxy = await start_proxy()
    _, answer = await examine(
        proxy, text="\ufeff" + json.dumps(paste, indent=2).replace("\n", "\r\n"), read_as=told
    )
    assert answer["read_as"] == reading
    assert bool(answer["note"]) == (told is None and reading == "text")


async def test_a_request_with_an_image_is_an_estimate(start_proxy):
    proxy = await start_proxy()
    image = {"type": "image_url", "image_url": {"url": "https://example.com/weir.png"}}
    _, answer = await examine(proxy, text=json.dumps([{"role": "user", "content": [image]}]))
    assert answer["models"][0]["estimated"]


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
