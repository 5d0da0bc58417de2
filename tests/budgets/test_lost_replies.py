"""The contract of every store: a batch counts once, whenever the store gets it and whatever we hear."""

import asyncio
import json

import pytest

from tests.budgets.calls import ALL_TIME, charge, demand, eventually, refusal, settle, spend, standing
from tokenweir.store.ledger import StoreError

SETTINGS = {
    "budgets": [
        {"tokens": 1_000, "per": "day"},
        {"tokens": 1_000, "per": "day", "each": "user"},
        {"tokens": 1_000, "per": "total", "each": "session", "unnamed": "share"},
    ],
    "organizations": {"acme": {"teams": ["search"], "budgets": [{"tokens": 1_000, "per": "day"}]}},
}


def fail_next_batch(ledger, *, applied):
    apply, lost = ledger.apply, []

    async def failing(batch, now):
        ledger.apply = apply
        lost.append(batch)
        if applied:
            await apply(batch, now)
        raise StoreError("the connection was lost")

    ledger.apply = failing
    return lost


@pytest.mark.parametrize("applied", [True, False])
async def test_charges_count_once_and_refused_calls_hold_nothing(store, clock, applied):
    ledger = store.ledger()
    budgets = await store.open(ledger=ledger, **SETTINGS)
    hold = await budgets.admission.reserve(demand(10, 0))
    lost = fail_next_batch(ledger, applied=applied)
    _, refused = await asyncio.gather(settle(hold, charge(3)), refusal(budgets.admission.reserve(demand())))
    assert refused.code == "store_unavailable"
    await eventually(lambda: standing(budgets), ("3", "0"))

    assert await ledger.apply(lost[0], clock.now) is None  # a copy that was still on its way
    report = await budgets.balances.team_report("search")
    scopes = [*report["budgets"], *report["organization"]["budgets"]]
    assert [(scope["spent"], scope["held"]) for scope in scopes] == [("3", "0")] * 4
    assert [row.requests for row in await budgets.balances.usage_rows(*ALL_TIME)] == [1]


async def test_the_spool_is_made_only_when_it_is_needed(store):
    await spend(await store.open(**SETTINGS), 1)
    assert not store.spool_dir.exists()


async def test_charges_wait_in_memory_when_the_spool_cannot_be_written(store, caplog):
    store.spool_dir.write_text("a file where the folder should be")
    ledger = store.ledger()
    budgets = await store.open(ledger=ledger, **SETTINGS)
    hold = await budgets.admission.reserve(demand())
    fail_next_batch(ledger, applied=False)
    await settle(hold, charge(3))
    await eventually(lambda: standing(budgets), ("3", "0"))
    assert "store.spool_dir" in caplog.text


async def leave_a_charge_unwritten(store, tokens):
    """Closes budgets whose store has stopped taking writes, and returns them."""
    ledger = store.ledger()
    budgets = await store.open(ledger=ledger, **SETTINGS)
    hold = await budgets.admission.reserve(demand(key="web"))

    async def full(batch, now):
        raise StoreError("database or disk is full")

    ledger.apply = full
    await settle(hold, charge(tokens))
    await budgets.close()
    return budgets


async def test_a_spool_belongs_to_its_store(store, store_at, tmp_path, caplog):
    other = store_at(f"sqlite:///{tmp_path}/other.db")
    assert (await leave_a_charge_unwritten(store, 3)).store.lost_charges == 0
    stranger = await other.open(**SETTINGS)
    assert (await standing(stranger), stranger.store.spool.charges) == (("0", "0"), 0)
    assert "has charges for another store" in caplog.text
    assert await standing(await store.open(**SETTINGS)) == ("3", "0")


async def test_a_spool_can_be_given_to_a_store_that_has_moved(store_at, tmp_path):
    old, new = (store_at(f"sqlite:///{tmp_path}/{name}.db") for name in ("old", "new"))
    await leave_a_charge_unwritten(old, 3)
    budgets = await new.open(**SETTINGS)
    (file,) = old.spool_dir.iterdir()
    file.rename(old.spool_dir / "spool.db")
    await eventually(lambda: standing(budgets), ("3", "0"))


async def test_an_unreadable_spool_is_named_once_and_holds_up_no_other(store_at, tmp_path, caplog):
    store = store_at(f"sqlite:///{tmp_path}/ledger.db")
    await leave_a_charge_unwritten(store, 3)
    (store.spool_dir / "spool.db").write_text("notes " * 99)
    budgets = await store.open(**SETTINGS)
    await budgets.store.spool.recount()
    assert (await standing(budgets), budgets.store.spool.charges) == (("3", "0"), 0)
    assert caplog.text.count("spool.db cannot be read") == 1


async def test_charges_that_cannot_be_kept_anywhere_are_logged_at_the_end(store, caplog):
    store.spool_dir.write_text("a file where the folder should be")
    assert (await leave_a_charge_unwritten(store, 3)).store.lost_charges == 1
    unsaved = json.loads(
        next(text for text in caplog.messages if "Unsaved" in text).removeprefix("Unsaved: ")
    )
    assert (unsaved["team"], unsaved["key"], unsaved["requests"], unsaved["cost_usd"]) == (
        "search",
        "web",
        1,
        "0.0000075",
    )


async def test_calls_of_one_turn_share_a_round_trip(store):
    ledger, sizes = store.ledger(), []
    budgets, apply = await store.open(ledger=ledger, budgets=[{"usd": 100, "per": "day"}]), ledger.apply

    async def counting(batch, now):
        sizes.append(len(batch.entries))
        return await apply(batch, now)

    ledger.apply = counting
    holds = await asyncio.gather(*(budgets.admission.reserve(demand(cap=None)) for _ in range(10)))
    await asyncio.gather(*(settle(hold, charge()) for hold in holds))
    assert sizes == [10, 10]
