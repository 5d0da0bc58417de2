"""The contract of every store: daily totals, and the charges that have no hold or no call."""

import pytest

from tests.budgets.calls import ALL_TIME, charge, demand, eventually, refusal, settle, spend, standing
from tests.budgets.test_holds import ASLEEP
from tokenweir.budgets.demand import Caller, Charge
from tokenweir.store.redis import reports
from tokenweir.usage import Usage

WEB = Caller("search", "web")
TOKENS = {"budgets": [{"tokens": 1_000, "per": "day"}]}


async def test_unpriced_and_unmetered_requests_are_counted(store, clock):
    budgets = await store.open(timing=ASLEEP)
    await settle(await budgets.admission.reserve(demand(rates=None)), Charge(Usage(5), 0, is_priced=False))
    late = await budgets.admission.reserve(demand(rates=None))
    await spend(budgets, 1)
    clock.now += 86_400
    budgets.admission.count_unmetered(WEB, "", "openai")

    async def counted():
        rows = await budgets.balances.usage_rows(*ALL_TIME)
        return [(row.day.day, row.requests, row.unpriced_requests, row.unmetered_requests) for row in rows]

    await eventually(counted, [(10, 3, 2, 0), (11, 0, 0, 1)])
    await settle(late, None)
    assert await counted() == [(10, 2, 1, 0), (11, 0, 0, 1)]


async def test_a_charge_with_no_hold_passes_any_limit(store):
    budgets = await store.open(**TOKENS)
    budgets.admission.charge_without_hold(WEB, "gpt-4o", "openai", charge(1_500))
    assert await standing(budgets) == ("1500", "0")


@pytest.mark.parametrize("fields_per_read", [2, 2_000])
async def test_totals_are_grouped_by_any_dimensions(store, clock, monkeypatch, fields_per_read):
    monkeypatch.setattr(reports, "_FIELDS_PER_READ", fields_per_read)
    budgets = await store.open(teams={"ads": {}}, organizations={"acme": {"teams": ["search", "ads"]}})
    for tokens, team, model in [(1, "search", "b"), (20, "ads", "b"), (300, "ads", "a")]:
        await spend(budgets, tokens, team=team, model=model)
    clock.now += 86_400
    await spend(budgets, 4_000, model="b")

    async def tokens_by(*by, team=None):
        return [
            (*each.names, each.counts[2]) for each in await budgets.balances.usage_totals(*ALL_TIME, team, by)
        ]

    assert await tokens_by() == [(4_321,)]
    assert await tokens_by("model", team="ads") == [("a", 300), ("b", 20)]
    assert await tokens_by("model", "day") == [
        ("a", "2027-03-10", 300),
        ("b", "2027-03-10", 21),
        ("b", "2027-03-11", 4_000),
    ]
    assert (await refusal(tokens_by("user"))).code == "invalid_request"
    assert await budgets.balances.team_names() == ["ads", "search"]


async def test_one_replica_hears_of_a_lapse_and_of_its_withdrawal(store, clock):
    silent, heard = await store.open(timing=ASLEEP, **TOKENS), []
    hold = await silent.admission.reserve(demand(100, 800, key="web"))
    for _ in range(2):
        (await store.open(**TOKENS)).lapses.listener = heard.extend
    clock.now += 60
    await eventually(lambda: len(heard), 1)
    await settle(hold, charge(5))
    await eventually(lambda: len(heard), 2)
    lapse, withdrawal = heard
    assert lapse == (
        hold.settlement.hold_id,
        clock.now,
        "2027-03-10",
        "search\tweb\tgpt-4o\topenai",
        (1, 1, 100, 0, 0, 256, 2_810_000),
        False,
    )
    assert withdrawal == lapse._replace(is_withdrawn=True)


async def test_a_lapse_is_told_again_if_its_listener_fails(store, clock):
    budgets, heard = await store.open(timing=ASLEEP), []
    await budgets.admission.reserve(demand())
    clock.now += 60
    budgets.lapses.listener = lambda lapses: 1 / 0
    with pytest.raises(ZeroDivisionError):
        await budgets.lapses.report()
    budgets.lapses.listener = heard.extend
    for expected in (0, 1, 1):
        await budgets.lapses.report()
        assert len(heard) == expected
        clock.now += 60
