"""The contract of every store: waiting for holds, leaving, and leases."""

import asyncio
import contextlib
from dataclasses import replace

import pytest

from tests.budgets.calls import (
    ALL_TIME,
    PATIENT,
    charge,
    demand,
    eventually,
    refusal,
    settle,
    spend,
    standing,
)
from tokenweir.store.ledger import StoreError

BUDGET = {"budgets": [{"tokens": 1_000, "per": "day"}], "budget_wait_seconds": 60}
ASLEEP = replace(PATIENT, maintenance_interval_seconds=3_600)  # a replica that renews nothing


async def queue(budgets, call):
    ahead = budgets.admission.waiting_calls
    task = asyncio.create_task(budgets.admission.reserve(call))
    await eventually(lambda: budgets.admission.waiting_calls, ahead + 1)
    return task


async def test_tiny_calls_pass_one_that_must_wait_anyway(store):
    budgets = await store.open(budgets=[{"usd": "0.17", "per": "day"}], budget_wait_seconds=60)
    first = await budgets.admission.reserve(demand(20_000, 0))  # $0.05, which leaves $0.12 free
    large = await queue(budgets, demand(64_000, 0))  # $0.16
    await asyncio.gather(*(spend(budgets, 4) for _ in range(50)))
    holds = await asyncio.gather(*(budgets.admission.reserve(demand(96, 0)) for _ in range(50)))
    assert not large.done()

    # Only the tiny calls' holds are now in the large one's way, so no more may pass.
    await settle(first, None)
    late = await queue(budgets, demand(96, 0))
    await asyncio.gather(*(settle(hold, None) for hold in holds))
    await asyncio.gather(large, late)
    assert await standing(budgets) == ("0.0005", "0.16024")


@pytest.mark.parametrize("reply_seconds", [0, 0.01], ids=["quick store", "calls end while it answers"])
async def test_a_steady_flow_of_small_calls_does_not_starve_a_large_one(store, reply_seconds, monkeypatch):
    budgets = await store.open(**BUDGET)
    apply = budgets.store.ledger.apply

    async def answer_late(batch, now):
        outcomes = await apply(batch, now)
        await asyncio.sleep(reply_seconds)
        return outcomes

    monkeypatch.setattr(budgets.store.ledger, "apply", answer_late)
    first, served = await budgets.admission.reserve(demand(500, 0)), 0
    large = await queue(budgets, demand(1_000, 0))

    async def keep_calling():
        nonlocal served
        while True:
            hold = await budgets.admission.reserve(demand(20, 0))
            await asyncio.sleep(0.002)
            await settle(hold, None)
            served += 1

    callers = [asyncio.create_task(keep_calling()) for _ in range(8)]
    await eventually(lambda: served > 20)
    await settle(first, None)
    await large
    for caller in callers:
        caller.cancel()


async def test_a_call_does_not_pass_one_that_needs_its_room(store):
    budgets = await store.open(**BUDGET)
    first = await budgets.admission.reserve(demand(500, 0))
    large, small = await queue(budgets, demand(950, 0)), await queue(budgets, demand(100, 0))
    await settle(first, None)
    hold = await large
    assert hold.admission.waited_seconds > 0
    assert await standing(budgets) == ("0", "950")
    await settle(hold, charge(10))
    await small
    assert await standing(budgets) == ("10", "100")


async def test_a_queue_holds_up_only_the_budget_that_is_busy(store):
    budgets = await store.open(budgets=[{"tokens": 1_000, "per": "day", "each": "user"}])
    await budgets.admission.reserve(demand(900, 0, user="ann"))
    waiting = await queue(budgets, demand(900, 0, user="ann"))
    assert (await budgets.admission.reserve(demand(900, 0, user="bob"))).admission.waited_seconds == 0
    assert (await refusal(budgets.admission.reserve(demand(2_000, 0, user="ann")))).code == "budget_exhausted"
    waiting.cancel()


async def test_a_waiting_call_sees_what_another_replica_settles(store):
    here, there = await store.open(**BUDGET), await store.open(**BUDGET)
    hold = await there.admission.reserve(demand(900, 0))
    fits, too_large = await queue(here, demand(200, 0)), await queue(here, demand(600, 0))
    await settle(hold, charge(500))
    await fits
    assert (await refusal(too_large)).code == "budget_exhausted"


async def test_waiting_ends_in_busy_and_never_in_exhausted(store):
    budgets = await store.open(**BUDGET | {"budget_wait_seconds": 0.05})
    await budgets.admission.reserve(demand(900, 0))
    for refused in await asyncio.gather(
        *(refusal(budgets.admission.reserve(demand(200, 0))) for _ in range(3))
    ):
        assert (refused.code, refused.retry_after_seconds) == ("budget_busy", 1)
        assert "hold 900 tokens" in refused.message
    assert budgets.admission.waiting_calls == 0


async def test_a_caller_who_leaves_gives_up_its_place(store):
    budgets = await store.open(**BUDGET)
    await budgets.admission.reserve(demand(500, 0))
    large, small = await queue(budgets, demand(950, 0)), await queue(budgets, demand(100, 0))
    large.cancel()
    await small
    assert budgets.admission.waiting_calls == 0
    assert await standing(budgets) == ("0", "600")


async def test_cancelling_at_any_moment_leaks_no_hold_and_loses_no_charge(store):
    budgets = await store.open(**BUDGET)
    admitted = 0

    async def call():
        nonlocal admitted
        hold = await budgets.admission.reserve(demand(400, 0))
        admitted += 1
        await settle(hold, charge(1))

    for turns in range(40):
        tasks = [asyncio.create_task(call()) for _ in range(3)]
        for _ in range(turns):
            await asyncio.sleep(0)
        for task in tasks:
            task.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await task
    assert await standing(budgets) == (str(admitted), "0")
    assert budgets.admission.waiting_calls == 0


async def test_a_lapsed_hold_is_charged_an_estimate_until_the_truth_comes(store, clock):
    settings = BUDGET | {"rate_limits": {"concurrent": 1}}
    silent, other = await store.open(timing=ASLEEP, **settings), await store.open(**settings)
    hold = await silent.admission.reserve(demand(100, 800))
    clock.now += 60
    (row,) = await other.balances.usage_rows(*ALL_TIME)
    assert (row.requests, row.estimated_requests, row.output_tokens, row.cost_nano_usd) == (
        1,
        1,
        256,
        2_810_000,
    )
    assert await standing(other) == ("356", "0")
    await settle(await other.admission.reserve(demand()), None)

    await settle(hold, charge(100, 7))
    (row,) = await other.balances.usage_rows(*ALL_TIME)
    assert (row.requests, row.estimated_requests, row.output_tokens, row.cost_nano_usd) == (1, 0, 7, 320_000)
    assert await standing(other) == ("107", "0")


async def test_a_long_call_keeps_its_hold(store, clock):
    ledger, renewals = store.ledger(), []
    apply = ledger.apply

    async def watch(batch, now):
        renewals.extend(entry for entry in batch.entries if entry.kind == "renew")
        return await apply(batch, now)

    ledger.apply = watch
    budgets = await store.open(ledger=ledger, **BUDGET)
    await budgets.admission.reserve(demand(100, 800))
    for round_number in range(1, 5):
        clock.now += 30
        await eventually(lambda: len(renewals), round_number)
        assert await standing(budgets) == ("0", "900")


async def test_a_lapse_is_charged_what_the_last_renewal_foresaw(store, clock):
    settings = {"budgets": [{"tokens": 90_000, "per": "day"}]}
    doomed, survivor = await store.open(timing=ASLEEP, **settings), await store.open(**settings)
    hold, opened_at, ends = await doomed.admission.reserve(demand(100, 16_000)), clock.now, []

    def at_100_tokens_a_second(seconds_ahead):
        ends.append(clock.now - opened_at + seconds_ahead - ASLEEP.maintenance_interval_seconds)
        return charge(100, round(100 * ends[-1]))

    hold.estimate = at_100_tokens_a_second
    for _ in range(60):
        clock.now += 0.5
        await doomed.admission.renew_leases(renews_all=False)
    await doomed.close()
    assert ends == [7.5, 22.5, 37.5]
    assert await standing(survivor) == ("0", "16100")
    clock.now += 60
    assert await standing(survivor) == ("3850", "0")
    (row,) = await survivor.balances.usage_rows(*ALL_TIME)
    assert (row.estimated_requests, row.output_tokens, row.cost_nano_usd) == (1, 3_750, 37_750_000)


async def test_a_late_renewal_takes_a_lapsed_hold_again(store, clock):
    slow, other = await store.open(timing=ASLEEP, **BUDGET), await store.open(**BUDGET)
    await slow.admission.reserve(demand(100, 800))
    clock.now += 60
    assert await standing(other) == ("356", "0")
    await slow.admission.renew_leases(renews_all=False)
    assert await standing(slow) == ("0", "900")
    assert await other.balances.usage_rows(*ALL_TIME) == []


async def test_after_an_outage_no_hold_lapses_before_its_owner_can_renew_it(store, clock):
    owner = await store.open(timing=ASLEEP, **BUDGET)
    other = await store.open(
        timing=replace(PATIENT, outage_grace_seconds=3_600), **BUDGET | {"budget_wait_seconds": 0}
    )
    await owner.admission.reserve(demand(100, 800))
    other.store.mark_down(StoreError("locked"))
    clock.now += 48
    await eventually(lambda: other.store.is_up)
    assert await other.balances.usage_rows(*ALL_TIME) == []
    assert (await refusal(other.admission.reserve(demand(100, 500)))).code == "budget_busy"

    other.store.timing = replace(PATIENT, outage_grace_seconds=0)
    await eventually(lambda: standing(other), ("356", "0"))


async def test_calls_that_are_a_turn_or_two_apart_share_one_write(store, monkeypatch):
    ledger, holds_per_write = store.ledger(), []
    budgets, apply = await store.open(ledger=ledger), ledger.apply

    async def counting(batch, now):
        holds_per_write.append(sum(entry.kind == "reserve" for entry in batch.entries))
        return await apply(batch, now)

    async def reserve_after(turns):
        for _ in range(turns):
            await asyncio.sleep(0)
        return await budgets.admission.reserve(demand())

    monkeypatch.setattr(ledger, "apply", counting)
    await asyncio.gather(*map(reserve_after, range(3)))
    assert max(holds_per_write) == 3
