import asyncio
import contextlib
import sqlite3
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
from tokenweir.errors import ConfigError
from tokenweir.store.sqlite import ledger as sqlite_ledger

TOKENS = {"budgets": [{"tokens": 100_000, "per": "day"}]}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ledger.db"


@pytest.fixture
def store(store_at, path):
    return store_at(f"sqlite:///{path}")


@pytest.fixture
def other_program(path):
    with contextlib.closing(sqlite3.connect(path, 30, isolation_level=None)) as connection:
        yield connection


async def test_a_newer_format_is_refused(store, other_program):
    await (await store.open()).close()
    other_program.execute("PRAGMA user_version = 2")
    with pytest.raises(ConfigError, match=r"has format 2.*Upgrade tokenweir"):
        await store.open()


async def test_another_programs_database_is_left_alone(store, other_program):
    other_program.execute("CREATE TABLE recipes (name)")
    with pytest.raises(ConfigError, match="another program's database"):
        await store.open()
    assert other_program.execute("SELECT name FROM sqlite_master").fetchall() == [("recipes",)]


@pytest.mark.parametrize("spoil", [lambda path: path.write_text("notes " * 99), lambda path: path.mkdir()])
async def test_a_path_that_is_no_database_is_named(store, path, spoil):
    spoil(path)
    with pytest.raises(ConfigError, match=r"ledger\.db cannot be opened"):
        await store.open()


async def test_budgets_can_create_the_file_at_the_same_time(store):
    for budgets in await asyncio.gather(*(store.open(**TOKENS) for _ in range(4))):
        await eventually(lambda budgets=budgets: budgets.store.is_up)
        await spend(budgets, 1)
    assert await standing(budgets) == ("4", "0")


async def test_a_short_lock_delays_a_call_and_not_the_event_loop(store, other_program):
    budgets = await store.open(**TOKENS)
    other_program.execute("BEGIN IMMEDIATE")
    call = asyncio.create_task(spend(budgets, 5))
    await asyncio.sleep(0.05)
    assert not call.done()
    other_program.execute("COMMIT")
    assert (await call).tokens == 99_995


async def test_a_long_lock_is_an_outage(store, other_program):
    budgets = await store.open(timing=replace(PATIENT, store_deadline_seconds=1), **TOKENS)
    await eventually(lambda: budgets.store.is_up)
    hold = await budgets.admission.reserve(demand())
    other_program.execute("BEGIN IMMEDIATE")
    await settle(hold, charge(5))
    assert (await refusal(budgets.admission.reserve(demand()))).code == "store_unavailable"
    other_program.execute("COMMIT")
    await eventually(lambda: standing(budgets), ("5", "0"))


async def test_holds_outlast_a_lock_that_is_longer_than_their_lease(store, other_program, clock):
    budgets = await store.open(
        timing=replace(PATIENT, store_deadline_seconds=0.3), budget_wait_seconds=0, **TOKENS
    )
    await eventually(lambda: budgets.store.is_up)
    await budgets.admission.reserve(demand(1_000, 90_000, max_output_tokens=90_000))
    other_program.execute("BEGIN IMMEDIATE")
    clock.now += 20
    await eventually(lambda: budgets.store.is_up, False)
    clock.now += 28
    other_program.execute("COMMIT")
    await eventually(lambda: budgets.store.is_up)
    assert (await refusal(budgets.admission.reserve(demand(50_000, 0)))).code == "budget_busy"
    await eventually(
        lambda: other_program.execute("SELECT lease_until FROM holds").fetchall(), [(clock.now + 45,)]
    )
    assert other_program.execute("SELECT * FROM lapse_notices").fetchall() == []


async def test_the_write_ahead_log_is_restarted_under_steady_writes(store, other_program, monkeypatch):
    monkeypatch.setattr(sqlite_ledger, "_MAX_LOG_PAGES", 10)
    budgets, calls = await store.open(**TOKENS), 0
    while not other_program.execute("SELECT * FROM meta WHERE name = 'log_restarted_at'").fetchall():
        await spend(budgets, 1)
        calls += 1
    assert await standing(budgets) == (str(calls), "0")


async def test_ended_periods_are_forgotten_and_daily_totals_kept(store, clock, other_program):
    budgets = await store.open(budgets=[{"tokens": 9, "per": "hour"}, {"tokens": 9, "per": "total"}])
    await spend(budgets, 1)
    clock.now += 400 * 86_400
    books = [("team:search:all:tokens:total:all",)]
    await eventually(lambda: other_program.execute("SELECT book FROM accounts").fetchall(), books)
    assert len(await budgets.balances.usage_rows(*ALL_TIME)) == 1
