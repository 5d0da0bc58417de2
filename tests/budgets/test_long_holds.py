"""The contract of every store: holds that outlive the process."""

import asyncio

import pytest
from msgspec import structs

from tests.budgets.calls import ALL_TIME, charge, demand, eventually, refusal, settle, spend, standing
from tests.budgets.test_lost_replies import fail_next_batch
from tokenweir.budgets.demand import Caller, Remaining
from tokenweir.budgets.long_holds import LongDemand, LongHold, ModelCharge

DAY = 86_400
ANN = Caller("search", "web", "ann")
SETTINGS = {
    "budgets": [{"tokens": 10_000, "per": "total"}, {"tokens": 6_000, "per": "total", "each": "model"}],
    "budget_wait_seconds": 60,
}


def batch(**max_tokens):
    return [
        LongDemand(
            ANN, model, "openai", 10_000 * tokens, tokens, structs.replace(charge(tokens // 10), requests=3)
        )
        for model, tokens in max_tokens.items()
    ]


def results(**tokens):
    return [
        ModelCharge(model, "openai", structs.replace(charge(used), requests=2))
        for model, used in tokens.items()
    ]


async def totals(budgets):
    rows = await budgets.balances.usage_rows(*ALL_TIME)
    return [
        (row.day.day, row.model, row.requests, row.estimated_requests, row.uncached_input_tokens)
        for row in rows
    ]


async def test_it_outlives_its_process_and_one_of_many_replicas_settles_it(store, clock):
    first = await store.open(**SETTINGS)
    text = (
        await first.long_holds.reserve(batch(big=5_000, small=1_000), "a batch", clock.now + 2 * DAY)
    ).to_text()
    await first.close()
    clock.now += DAY
    replicas = [await store.open(**SETTINGS) for _ in range(3)]
    assert await standing(replicas[0]) == ("0", "6000")

    hold = LongHold.from_text(text)
    answers = await asyncio.gather(
        *(each.long_holds.settle(hold, results(big=70, other=5)) for each in replicas * 2)
    )
    (settlements,) = [answer for answer in answers if answer is not None]
    assert [each.counts[2] for each in settlements if each.counts] == [70, 5]
    assert await standing(replicas[0]) == ("75", "0")
    assert await totals(replicas[0]) == [(10, "big", 2, 0, 70), (10, "other", 2, 0, 5)]
    members = await replicas[0].balances.members("team", "search", "tokens-per-total-each-model")
    assert [(each.member, each.spent, each.held) for each in members] == [("big", 70, 0), ("other", 5, 0)]
    assert await replicas[0].long_holds.remaining(hold) == Remaining(tokens=9_925)


async def test_all_its_models_must_fit_together_or_nothing_is_held(store, clock):
    budgets = await store.open(**SETTINGS)
    for demands, words in [
        (batch(a=5_500, b=5_500), "this batch needs up to 11,000 tokens"),
        (batch(a=100, b=6_001), "for this model"),
    ]:
        for asking in (
            budgets.long_holds.reserve(demands, "a batch", clock.now + DAY),
            budgets.long_holds.preview(demands),
        ):
            refused = await refusal(asking)
            assert (refused.code, words in refused.message) == ("budget_exhausted", True)
    await budgets.long_holds.preview(batch(a=100))
    assert await standing(budgets) == ("0", "0")


async def test_it_does_not_wait_for_calls_in_flight(store, clock):
    budgets = await store.open(**SETTINGS)
    await budgets.admission.reserve(demand(5_000, 0))
    assert (
        await refusal(budgets.long_holds.reserve(batch(a=6_000), "b", clock.now + DAY))
    ).code == "budget_busy"
    assert (
        await refusal(budgets.long_holds.reserve(batch(a=6_001), "b", clock.now + DAY))
    ).code == "budget_exhausted"


@pytest.mark.parametrize(("enforcement", "max_tokens"), [("hard", 950), ("soft", 10_000)])
async def test_a_call_that_it_blocks_hears_its_name_at_once(store, clock, enforcement, max_tokens):
    settings = {
        "budgets": [{"tokens": 1_000, "per": "total", "enforcement": enforcement}],
        "budget_wait_seconds": 60,
    }
    here, there = await store.open(**settings), await store.open(**settings)
    await here.long_holds.reserve(batch(a=10), "batch 'small'", clock.now + DAY)
    hold = await here.long_holds.reserve(batch(a=max_tokens), "a batch on its way", clock.now + 60)
    await here.long_holds.extend(hold, "batch 'batch_abc'", clock.now + DAY)
    clock.now += 3_600
    for asking in (
        there.admission.reserve(demand(100, 0)),
        there.long_holds.reserve(batch(a=100), "", clock.now + DAY),
    ):
        refused = await refusal(asking)
        assert (refused.code, "batch 'batch_abc'" in refused.message) == ("budget_exhausted", True)
    await here.long_holds.settle(hold, [])
    await here.long_holds.extend(hold, "too late", clock.now + DAY)
    assert await spend(there, 100) == Remaining(tokens=900)


async def test_calls_share_what_it_leaves(store, clock):
    budgets = await store.open(**SETTINGS)
    await budgets.long_holds.reserve(batch(a=4_500, b=4_500), "a batch", clock.now + DAY)
    first = await budgets.admission.reserve(demand(100, 4_000))
    assert first.admission.cap.written_tokens == 900
    waiting = asyncio.create_task(budgets.admission.reserve(demand(100, 100)))
    await eventually(lambda: budgets.admission.waiting_calls, 1)
    await settle(first, charge(100))
    await waiting


async def test_it_lapses_into_an_estimate_that_late_results_replace(store, clock):
    budgets = await store.open(**SETTINGS)
    hold = await budgets.long_holds.reserve(batch(a=5_000, b=1_000), "a batch", clock.now + DAY)
    clock.now += 2 * DAY
    assert await totals(budgets) == [(10, "a", 3, 3, 500), (10, "b", 3, 3, 100)]
    assert await budgets.long_holds.settle(hold, results(a=7))
    assert await totals(budgets) == [(10, "a", 2, 0, 7)]
    assert await standing(budgets) == ("7", "0")


@pytest.mark.parametrize("applied", [True, False])
async def test_lost_answers_leave_no_hold_and_one_settler(store, clock, applied):
    ledger = store.ledger()
    budgets, other = await store.open(ledger=ledger, **SETTINGS), await store.open(**SETTINGS)
    fail_next_batch(ledger, applied=applied)
    refused = await refusal(budgets.long_holds.reserve(batch(a=500), "a batch", clock.now + DAY))
    assert refused.code == "store_unavailable"
    await eventually(lambda: standing(budgets), ("0", "0"))

    hold = await budgets.long_holds.reserve(batch(a=500), "a batch", clock.now + DAY)
    fail_next_batch(ledger, applied=applied)
    assert (await refusal(budgets.long_holds.settle(hold, results(a=7)))).code == "store_unavailable"
    await eventually(lambda: budgets.store.is_wholly_up)
    assert await budgets.long_holds.settle(hold, results(a=7))
    for replica in (budgets, other):
        assert await replica.long_holds.settle(hold, results(a=7)) is None
    assert await standing(budgets) == ("7", "0")


async def test_an_observed_team_and_a_tracked_batch_are_never_refused(store, clock):
    budgets = await store.open(mode="observe", **SETTINGS)
    hold = await budgets.long_holds.reserve(batch(a=50_000), "a batch", clock.now + DAY)
    assert (hold.would, budgets.long_holds.needs_cap("search")) == ("budget_exhausted", False)
    tracked = budgets.long_holds.track(ANN)
    assert [bool(await budgets.long_holds.settle(tracked, results(a=9))) for _ in range(2)] == [True, False]
    assert await standing(budgets) == ("9", "5000")
