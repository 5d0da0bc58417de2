"""Budgets as callers and operators meet them: over HTTP, through a crash, and beside the released version."""

import asyncio
import contextlib
import json
import signal
import sqlite3
import time
from decimal import Decimal

import pytest
from msgspec import structs

from tests.budgets.calls import ALL_TIME, charge, configuration, demand, spend
from tests.budgets.test_long_holds import batch, results
from tests.support import redis_servers
from tests.support.provider import chat_chunk, chat_reply, reply, stream
from tests.support.proxy import HELLO, RELEASED, eventually
from tokenweir.budgets.demand import Caller
from tokenweir.budgets.service import Budgets
from tokenweir.planning.planner import Planner
from tokenweir.store.entries import Renewal

SHORT = HELLO | {"max_tokens": 20}


def error_of(answer):
    return answer.headers.get("x-tokenweir-error")


@pytest.mark.parametrize("header", ["x-claude-code-session-id", "session-id", "x-tokenweir-session"])
async def test_a_session_is_stopped_while_another_goes_on(start_proxy, header):
    proxy = await start_proxy(team={"budgets": [{"usd": "0.001", "per": "total", "each": "session"}]})
    ends = [error_of(await proxy.post(SHORT, headers={header: name})) for name in ("a", "a", "a", "b", "")]
    assert ends == [None, None, "budget_exhausted", None, None]


async def test_a_burst_over_the_request_rate_is_not_parsed_or_counted(start_proxy, monkeypatch):
    proxy, parse, parsed = (
        await start_proxy(team={"rate_limits": {"requests_per_minute": 2}}),
        Planner.parse,
        [],
    )
    monkeypatch.setattr(
        Planner, "parse", lambda *values, **named: parsed.append(1) or parse(*values, **named)
    )
    large = HELLO | {"messages": [{"role": "user", "content": " word" * 2_000}]}
    assert (await proxy.post(large | {"Max_Tokens": 7})).status == 400  # a refused call does not count
    parsed.clear()
    answers = await asyncio.gather(*(proxy.post(large) for _ in range(10)))
    assert sorted(each.status for each in answers) == [200] * 2 + [429] * 8
    assert len(parsed) == 2


async def test_a_stream_that_a_crash_cuts_off_is_charged_at_least_what_it_gave(serve, provider, tmp_path):
    provider.default = stream(*[chat_chunk(" word" * 50), 0.05] * 1_000)  # up to 1,000 tokens a second
    proxy, streamed = await serve(team={"budgets": [{"usd": 1, "per": "total"}]}), 0
    with contextlib.closing(sqlite3.connect(tmp_path / "ledger.db")) as ledger:
        async with proxy.open(HELLO | {"stream": True, "max_tokens": 16_000}) as answer:
            async for line in answer.content:
                streamed += line.count(b" word")
                if (
                    streamed
                    and json.loads(ledger.execute("SELECT record FROM holds").fetchone()[0])[3][5] > 256
                ):
                    break
            proxy.handle.kill()
    config = configuration(f"sqlite:///{tmp_path}/ledger.db", tmp_path / "spool")
    later = Budgets(config, lambda: time.time() + 60)
    await later.start()
    (row,) = await later.balances.usage_rows(*ALL_TIME)
    await later.close()
    assert 256 < streamed < row.output_tokens < streamed + 7_000
    assert (row.estimated_requests, row.cost_nano_usd) == (1, 9 * 2_500 + row.output_tokens * 10_000)


async def test_a_proxy_that_loses_charges_logs_them_and_fails(serve, provider, tmp_path):
    (tmp_path / "ledger.db-spool").write_text("a file where the folder should be")
    proxy, go = await serve(), asyncio.Event()
    provider.then(reply(chat_reply(), after=go))
    call = asyncio.create_task(proxy.post())
    await eventually(lambda: provider.received)
    with contextlib.closing(sqlite3.connect(tmp_path / "ledger.db", 30)) as ledger:
        ledger.execute("BEGIN IMMEDIATE")
        go.set()
        assert (await call).status == 200
        proxy.handle.send_signal(signal.SIGTERM)
        assert await asyncio.to_thread(proxy.handle.wait) != 0
    (line,) = [line for line in proxy.log_path.read_text().splitlines() if "Unsaved: " in line]
    assert '"cost_usd":"0.00045"' in line


@pytest.fixture(params=["sqlite", "redis"])
def store_url(request, tmp_path):
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path}/ledger.db"
    else:
        with redis_servers.standalone(tmp_path) as server:
            yield server.url


async def test_the_released_version_shares_a_store_that_has_every_new_kind_of_data(
    serve, store_url, tmp_path
):
    shared = {"tokens": 10_000, "per": "total"}
    old = await serve(
        store_url=store_url, commit=RELEASED, team={"budgets": [shared], "budget_wait_seconds": 0}
    )
    config = configuration(store_url, tmp_path / "spool", budgets=[shared, shared | {"each": "session"}])
    async with Budgets.for_command(config) as new:
        await spend(new, 10, session="run")
        for amount in (500, -400):
            await new.balances.top_up("team", "search", "tokens-per-total", Decimal(amount), reason="a test")
        new.admission.count_unmetered(Caller("search"), "", "openai")
        new.admission.charge_without_hold(
            Caller("search"), "x", "openai", structs.replace(charge(5), is_priced=False)
        )
        hold = await new.long_holds.reserve(batch(a=5_000, b=5_080), "a batch", time.time() + 999)
        assert error_of(await old.post(SHORT)) == "budget_busy"
        await new.long_holds.settle(hold, results(a=65))
        assert (await old.post(SHORT)).status == 200

        # The released replica charges the lapse of a new one's hold, and the new one takes that back.
        late = await new.admission.reserve(demand(7, 0, session="run"))
        await new.store.submit(
            Renewal(late.reservation.tenant, late.reservation.hold_id, 1, (1, 1, 8, 0, 0, 0, 9), (8, 8))
        )
        new.store.ledger.charges_lapses = False
        assert (await old.budget())["spent"] == "208"
        await late.close()

        budget, usage = await old.budget(), json.loads((await old.admin("/admin/usage")).raw)
        assert (budget["limit"], budget["spent"], usage["total"]["requests"]) == ("10100", "200", 5)
        (totals,) = await new.balances.usage_totals(*ALL_TIME, by=())
        assert (totals.counts[0], *totals.counts[-2:]) == (5, 1, 1)
    assert "ERROR" not in old.log_path.read_text()
