import hashlib
from decimal import Decimal

import pytest

from tests.budgets.calls import ALL_TIME, demand, eventually, refusal, spend, standing
from tests.budgets.test_holds import ASLEEP
from tests.budgets.test_long_holds import ANN, DAY, SETTINGS, batch, results, totals
from tests.budgets.test_members import SESSIONS, members
from tokenweir.budgets.migration import copy_ledger

BUDGETS = [{"tokens": 1_000, "per": "month"}, {"tokens": 500, "per": "day", "each": "user"}]
ACME = {"acme": {"teams": ["search"], "budgets": [{"usd": 1, "per": "total"}]}}


async def test_everything_arrives_and_a_second_run_adds_only_what_is_new(
    store_at, empty_cluster, tmp_path, clock
):
    path, target = tmp_path / "ledger.db", store_at(empty_cluster.url)
    old = await store_at(f"sqlite:///{path}").open(budgets=BUDGETS, organizations=ACME)
    await spend(old, 100, user="ann")
    await old.balances.top_up("team", "search", "tokens-per-month", Decimal(50))
    digest = hashlib.sha256((await old.issued_keys.issue("search", "web", None)).key.encode()).hexdigest()

    await copy_ledger(path, target.url, target.config(budgets=BUDGETS, organizations=ACME), clock.now)
    new = await target.open(budgets=BUDGETS, organizations=ACME)
    assert await new.balances.team_report("search") == await old.balances.team_report("search")
    assert await new.balances.user_report("search", "ann") == await old.balances.user_report("search", "ann")
    assert await new.balances.usage_rows(*ALL_TIME) == await old.balances.usage_rows(*ALL_TIME)
    assert new.issued_keys.find(digest).name == "web"

    await spend(new, 10)
    await new.issued_keys.revoke("search", "web")
    await spend(old, 1)
    await old.admission.reserve(demand())
    # By now the team has left its organization.
    copied = await copy_ledger(path, target.url, target.config(budgets=BUDGETS), clock.now)
    newest = await target.open(budgets=BUDGETS)
    assert copied.calls_in_flight == 1
    assert await standing(newest) == ("111", "0")
    assert [row.requests for row in await newest.balances.usage_rows(*ALL_TIME)] == [3]
    assert await newest.issued_keys.list() == []


async def test_sessions_top_ups_unknown_costs_and_lapses_arrive(store_at, empty_redis, tmp_path, clock):
    path, target, heard = tmp_path / "ledger.db", store_at(empty_redis.url), []
    old = await store_at(f"sqlite:///{path}").open(timing=ASLEEP, budgets=[SESSIONS])
    await spend(old, 60, session="early")
    clock.now += 3 * DAY
    await old.balances.top_up("team", "search", "runs", Decimal(5), "late", "a long run")
    await old.admission.reserve(demand(9, 0, session="late", rates=None))
    old.admission.count_unmetered(ANN, "", "openai")
    await standing(old)
    clock.now += 60
    for _ in range(2):
        await copy_ledger(path, target.url, target.config(budgets=[SESSIONS]), clock.now)
    new = await target.open(budgets=[SESSIONS])
    new.lapses.listener = heard.extend
    assert await members(new, "runs") == [("early", 60, 100), ("late", 9, 105)]
    assert await new.balances.usage_rows(*ALL_TIME) == await old.balances.usage_rows(*ALL_TIME)
    assert [each.reason for each in await new.balances.top_ups("team", "search")] == ["a long run"]
    await eventually(lambda: [lapse.counts for lapse in heard], [(1, 1, 9, 0, 0, 0, 0, 1, 0)])
    clock.now += 4 * DAY
    assert await members(new, "runs") == [("late", 9, 105)]


@pytest.mark.parametrize(
    "story",
    [
        "copy new copy",
        "old copy new",
        "copy old copy new",
        "copy old new copy",
        "copy new lapse copy",
        "copy lapse copy new copy",
        "lapse copy new copy",
    ],
)
async def test_a_long_hold_is_charged_once_whichever_store_ends_it(
    store_at, empty_redis, tmp_path, clock, story
):
    path, target = tmp_path / "ledger.db", store_at(empty_redis.url)
    stores = {
        "old": await store_at(f"sqlite:///{path}").open(**SETTINGS),
        "new": await target.open(**SETTINGS),
    }
    hold = await stores["old"].long_holds.reserve(batch(a=5_000, b=1_000), "batch 'b1'", clock.now + DAY)
    for number, step in enumerate(story.split()):
        if step == "copy":
            copied = await copy_ledger(path, target.url, target.config(**SETTINGS), clock.now)
            assert copied.calls_in_flight == 0
            if number == 0:
                assert "batch 'b1'" in (await refusal(spend(stores["new"], 5_000))).message
        elif step == "lapse":
            clock.now += 2 * DAY
        else:
            await stores[step].long_holds.settle(hold, results(a=70))
    assert await standing(stores["new"]) == ("70", "0")
    assert await totals(stores["new"]) == [(10, "a", 2, 0, 70)]
