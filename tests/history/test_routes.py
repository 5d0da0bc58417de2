import csv
import io
import json
from dataclasses import replace
from datetime import timedelta
from decimal import Decimal

import pytest

from tests.budgets.calls import demand
from tests.history.fixtures import NOON, charged_call, store
from tests.support.programs import free_port
from tests.support.proxy import CALL_USD, HELLO, eventually
from tests.support.redis_servers import standalone
from tokenweir.budgets.service import Budgets

MARCH = "start=2027-03-01&end=2027-03-31"


async def get(proxy, path, status=200):
    reply = await proxy.admin(f"/admin/{path}")
    assert reply.status == status, reply.raw
    return json.loads(reply.raw)


async def stored(proxy, count):
    """The first page of calls, once it has this many."""

    async def page():
        proxy.handle.telemetry.history.writer.write_now()
        answer = await get(proxy, "calls")
        return len(answer["calls"]) == count and answer

    return await eventually(page)


@pytest.fixture
async def proxy(start_proxy, history_url):
    return await start_proxy(history={"url": history_url, "keep_days": 36_500})


async def test_a_call_is_stored_as_its_log_line_and_adds_up_to_the_ledger(proxy, caplog):
    caplog.set_level("INFO", "tokenweir.requests")
    headers = {"x-tokenweir-user": "Zoë", "x-tokenweir-session": "s", "x-tokenweir-tags": "feature==1+1"}
    reply = await proxy.post({**HELLO, "model": "gpt-4o-2024-08-06"}, headers=headers)
    await proxy.post({**HELLO, "model": "no-such-model", "user": "a\x00\ud800"})
    await proxy.post(key="wrong")
    answer = await stored(proxy, 3)
    lines = [json.loads(each.message) for each in caplog.records if each.name == "tokenweir.requests"]
    assert answer == {"calls": lines[::-1], "next": None}
    assert await get(proxy, f"calls/{reply.headers['x-tokenweir-request-id']}") == lines[0]
    assert (await get(proxy, "calls/none", 404))["error"]["code"] == "not_found"

    ledger = await get(proxy, "usage?by=model")
    assert Decimal(ledger["total"]["cost_usd"]) == CALL_USD
    assert ledger["total"]["unpriced_requests"] == 1
    for by in ("hour", "organization", "user", "session", "tag:feature", "user,session"):
        assert (await get(proxy, f"usage?by={by}"))["total"] == ledger["total"]
    for model in (ledger["rows"][0]["model"], "gpt-4o-2024-08-06"):
        assert (await get(proxy, f"calls?model={model}"))["calls"] == lines[:1]

    file = await proxy.admin("/admin/usage?by=tag:feature,%20USER&format=csv")
    assert file.content_type == "text/csv"
    rows = list(csv.DictReader(io.StringIO(file.raw.decode())))
    assert [rows[1][name] for name in ("tag:feature", "user", "cost_usd")] == ["'=1+1", "Zoë", "0.00045"]
    assert await proxy.metric("history_written_records_total") == 3


async def test_calls_are_filtered_and_paged(proxy, history_config):
    records = [
        charged_call(
            NOON + timedelta(seconds=number // 4),  # pages end amid calls of one instant
            team=("search", "ads")[number % 2],
            model=f"m{number % 3}",
            key=f"k{number % 9}",
            user=f"u{number % 5}",
            session=f"s{number % 7}",
            tags={"env": "prod", "feature": f"f{number % 4}"},
            outcome="rate_limited" if number % 11 == 0 else "ok",
        )
        for number in range(90)
    ]
    store(history_config, *records)
    for query, is_wanted in {
        "user=&tag=": lambda n: True,
        "key=k4": lambda n: n % 9 == 4,
        "team=ads": lambda n: n % 2 == 1,
        "team=nobody&tag=env=prod": lambda n: False,
        "user=u1&model=m2": lambda n: n % 15 == 11,
        "session=s3&team=search": lambda n: n % 14 == 10,
        "outcome=rate_limited": lambda n: n % 11 == 0,
        "outcome=ok&tag=env=prod&tag=feature=f1&team=ads": lambda n: n % 4 == 1 and n % 11,
        "user=u1'%20OR%20''='": lambda n: False,
        "start=2027-03-10T13:00:02+01:00&end=2027-03-10t12:00:05z": lambda n: 8 <= n < 20,
        "start=2027-03-10&end=2027-03-10&user=u0": lambda n: n % 5 == 0,
        "start=0001-01-01&end=9999-12-31&user=u0": lambda n: n % 5 == 0,
    }.items():
        found, cursor = [], ""
        while cursor is not None:
            page = await get(proxy, f"calls?{query}&limit=9&cursor={cursor}")
            found, cursor = found + [call["request_id"] for call in page["calls"]], page["next"]
            assert page["calls"] or not found
        assert found == [records[n].request_id for n in reversed(range(90)) if is_wanted(n)], query


async def test_usage_names_hours_and_survives_a_report_of_many_pieces(proxy, history_config):
    store(history_config, *(charged_call(cost=n, session=f"s-{n:03}") for n in range(250)))
    report = await get(proxy, f"usage?by=hour,session&{MARCH}")
    assert [(row["hour"], row["session"]) for row in report["rows"]] == [
        ("2027-03-10T12:00:00Z", f"s-{n:03}") for n in range(250)
    ]
    assert report["total"]["cost_usd"] == "0.000031125"
    everything = await get(proxy, "usage?by=user&start=0001-01-01&end=9999-12-31")
    assert everything["total"] == report["total"]


async def test_bad_queries_name_the_remedy(start_proxy):
    proxy = await start_proxy()
    for query, remedy in {
        "calls?limit=0": "from 1 to 1,000",
        "calls?limit=99999999999999999999": "from 1 to 1,000",
        "calls?cursor=x": "`next`",
        "calls?tag=feature": "NAME=VALUE",
        "calls?start=yesterday": "2027-01-31T09:30:00Z",
        "calls?start=2027-02-01&end=2027-01-01": "is after",
        "calls?usr=al": "usr",
        "usage?by=tag:": "tag:NAME",
        "usage?by=user&team=serach": "no team",
        "usage?by=user&start=2027-02-01&end=2027-01-01": "after its end",
    }.items():
        assert remedy in (await get(proxy, query, 400))["error"]["message"]


async def test_a_history_that_is_down_stops_neither_a_start_nor_a_call(start_proxy):
    proxy = await start_proxy(history={"url": f"postgresql://127.0.0.1:{free_port()}/history"})
    assert (await proxy.post()).status == 200
    await proxy.reaches(0, "history_up")
    await proxy.reaches(1, "history_queued_records")
    assert (await proxy.admin("/readyz")).status == 200
    assert "PostgreSQL is unavailable" in (await get(proxy, "calls", 503))["error"]["message"]
    assert (await get(proxy, "usage"))["total"]["requests"] == 1


async def test_a_history_that_is_off_makes_no_file(start_proxy, tmp_path):
    proxy = await start_proxy(history={"enabled": False})
    await proxy.post()
    assert "history.enabled" in (await get(proxy, "usage?by=user", 400))["error"]["message"]
    assert not list(tmp_path.glob("*history*"))


async def test_with_redis_and_no_url_every_answer_is_partial(start_proxy, tmp_path):
    with standalone(tmp_path) as server:
        proxy = await start_proxy(store={"url": server.url})
        request_id = (await proxy.post()).headers["x-tokenweir-request-id"]
        answers = [await stored(proxy, 1), await get(proxy, f"calls/{request_id}")]
        answers += [await get(proxy, "calls/none", 404), await get(proxy, "usage?by=user")]
        assert all(answer["partial"] and "history.url" in answer["notes"][0] for answer in answers)
        assert (await proxy.admin("/admin/usage?by=user&format=csv")).headers["x-tokenweir-partial"]
        assert "partial" not in await get(proxy, "usage?by=team")  # the ledger is whole
    assert (tmp_path / "tokenweir-history.db").exists()


async def test_a_lapsed_hold_is_recorded_until_its_call_ends_after_all(start_proxy):
    proxy = await start_proxy()
    gateway = proxy.handle.gateway
    async with Budgets.for_command(gateway.setup.config) as silent:  # it renews nothing
        silent.store.timing = replace(silent.store.timing, lease_seconds=0)
        hold = await silent.admission.reserve(demand(100, 800))
        (lapse,) = (await stored(proxy, 1))["calls"]
        ledger = (await get(proxy, "usage?by=team"))["total"]
        assert (lapse["outcome"], lapse["cost_usd"]) == ("lapsed", ledger["cost_usd"])
        assert (await get(proxy, "usage?by=user"))["total"] == ledger
        await hold.close()
    await stored(proxy, 0)
    assert (await get(proxy, "usage?by=hour"))["rows"] == []
