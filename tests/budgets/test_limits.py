"""The contract of every store: what budgets and rate limits let through."""

import asyncio
from decimal import Decimal

import pytest

from tests.budgets.calls import ALL_TIME, charge, demand, refusal, settle, spend, standing
from tokenweir.budgets.demand import Charge, Remaining
from tokenweir.catalog.model import Rates
from tokenweir.usage import Usage


def tokens(limit, per="day", **fields):
    return {"tokens": limit, "per": per, **fields}


async def test_a_hold_becomes_the_real_charge_once(store):
    budgets = await store.open(budgets=[{"usd": 1, "per": "month"}, tokens(5_000)])
    hold = await budgets.admission.reserve(demand(100, 1_000))
    assert hold.admission.cap.written_tokens is None
    assert await standing(budgets) == ("0", "0.01025")
    for _ in range(2):
        assert await settle(hold, charge(100, 20)) == Remaining(999_550_000, 4_880)
    assert await standing(budgets) == ("0.00045", "0")
    assert await standing(budgets, index=1) == ("120", "0")


async def test_a_released_hold_costs_nothing(store):
    budgets = await store.open(budgets=[tokens(1_000)])
    await settle(await budgets.admission.reserve(demand()), None)
    assert await standing(budgets) == ("0", "0")
    assert await budgets.balances.usage_rows(*ALL_TIME) == []


async def test_the_hold_is_the_worst_case(store):
    budgets = await store.open(budgets=[{"usd": 1, "per": "day"}])
    dearest = Rates(Decimal("37.5"), Decimal(20_000), request_nano_usd=1_000)
    await budgets.admission.reserve(demand(100, 50, max_input_tokens=107, choices=3, highest_rates=dearest))
    assert await standing(budgets) == ("0", "0.003005013")


async def test_parallel_calls_cannot_share_the_same_dollar(store):
    budgets = await store.open(budgets=[{"usd": 1, "per": "day"}], budget_wait_seconds=0)
    calls = [budgets.admission.reserve(demand(80_000, 10_000)) for _ in range(20)]
    refused = [
        each for each in await asyncio.gather(*calls, return_exceptions=True) if isinstance(each, Exception)
    ]
    assert [each.code for each in refused] == ["budget_busy"] * 17
    assert await standing(budgets) == ("0", "0.9")


async def test_the_cap_is_lowered_to_what_is_left_and_then_the_call_refused(store):
    budgets = await store.open(budgets=[tokens(500)])
    hold = await budgets.admission.reserve(demand(100, 4_000))
    assert hold.admission.cap.written_tokens == 400
    await settle(hold, charge(100, 100))
    refused = await refusal(budgets.admission.reserve(demand(100, 4_000)))
    assert (refused.code, refused.retry_after_seconds) == ("budget_exhausted", None)
    for words in (
        "'tokens-per-day' of team 'search'",
        "200 tokens of 500",
        "356 tokens",
        "2027-03-11T00:00:00Z",
    ):
        assert words in refused.message


async def test_a_team_can_forbid_lowering_the_cap(store):
    budgets = await store.open(budgets=[tokens(20_000)], lower_output_cap=False)
    assert "lower_output_cap" in (await refusal(budgets.admission.reserve(demand(10_000, 16_000)))).message
    assert (await budgets.admission.reserve(demand(100, None))).admission.cap.written_tokens is None
    assert await standing(budgets) == ("0", "16484")


@pytest.mark.parametrize(
    ("usd", "model_maximum", "cap"),
    [
        ("1", 16_384, 5_000),
        ("100", 16_384, None),
        ("0.01", 16_384, 256),
        ("1", None, 5_000),
        ("100", None, None),
    ],
)
async def test_an_uncapped_call_gets_a_twentieth_of_what_is_unspent(store, usd, model_maximum, cap):
    budgets = await store.open(budgets=[{"usd": usd, "per": "day"}])
    assert (
        await budgets.admission.reserve(demand(100, None, max_output_tokens=model_maximum))
    ).admission.cap.written_tokens == cap


async def test_a_written_cap_is_one_that_the_model_takes(store):
    budgets = await store.open(budgets=[tokens(50_000)])
    assert (await budgets.admission.reserve(demand(100, 10**30))).admission.cap.written_tokens == 16_384


async def test_soft_budgets_never_cap_or_wait(store):
    budgets = await store.open(budgets=[tokens(300, enforcement="soft")])
    hold = await budgets.admission.reserve(demand(100, None))
    assert hold.admission.cap.written_tokens is None
    assert await standing(budgets) == ("0", "356")
    assert (await refusal(budgets.admission.reserve(demand()))).code == "budget_busy"
    await settle(hold, charge(100, 900))
    assert (await refusal(budgets.admission.reserve(demand()))).code == "budget_exhausted"


async def test_budgets_that_differ_only_in_limit_share_their_spend(store):
    alert = tokens(10, enforcement="observe", name="alert")
    budgets = await store.open(budgets=[alert, tokens(1_000, name="ceiling")])
    assert await spend(budgets, 600) == Remaining(tokens=400)
    assert [await standing(budgets, index=index) for index in (0, 1)] == [("600", "0")] * 2
    assert "'ceiling'" in (await refusal(spend(budgets, 600))).message


@pytest.mark.parametrize("each", ["user", "key", "model", "session"])
async def test_each_member_has_its_own_budget(store, each):
    budgets = await store.open(budgets=[tokens(100, each=each, unnamed="share")])
    for member in ("ann", "", "a\tb", "\ud800", "x" * 5_000, "名前"):
        await spend(budgets, 100, **{each: member})
        words = f"for this {each}" if member else f"names no {each}"
        assert words in (await refusal(spend(budgets, 1, **{each: member}))).message


async def test_all_limits_are_decided_in_one_step(store):
    budgets = await store.open(
        budgets=[tokens(10_000), tokens(10_000, each="key"), tokens(10_000, each="model")],
        rate_limits={"requests_per_minute": 1},
        teams={"ads": {}},
        organizations={"acme": {"teams": ["search", "ads"], "budgets": [tokens(1_000)]}},
    )
    await spend(budgets, 900, team="ads")
    assert "organization 'acme'" in (await refusal(budgets.admission.reserve(demand(200, 0)))).message
    assert await standing(budgets) == ("0", "0")
    assert await spend(budgets, 100) == Remaining(tokens=0)


async def test_an_unpriced_model_is_refused_only_under_an_enforced_dollar_budget(store):
    watched = {"budgets": [{"usd": 1, "per": "day", "enforcement": "observe"}, tokens(1_000)]}
    budgets = await store.open(budgets=[{"usd": 1, "per": "day"}], teams={"ads": watched})
    refused = await refusal(budgets.admission.reserve(demand(rates=None)))
    assert refused.code == "model_not_priced"
    assert "usd_per_million_tokens" in refused.message
    assert (await budgets.admission.reserve(demand(rates=None, team="ads"))).remaining == Remaining(
        tokens=1_000
    )


async def test_a_free_model_passes_a_spent_dollar_budget(store):
    budgets = await store.open(budgets=[{"usd": 0, "per": "day"}])
    assert (
        await budgets.admission.reserve(demand(cap=None, rates=Rates(Decimal(0), Decimal(0))))
    ).admission.cap.written_tokens is None
    assert (await refusal(budgets.admission.reserve(demand()))).code == "budget_exhausted"


async def test_the_first_call_after_local_midnight_passes(store, clock):
    clock.set("2027-03-14T23:59:58-04:00")  # the end of a day of 23 hours
    budgets = await store.open(budgets=[tokens(100)], timezone="America/New_York")
    await spend(budgets, 100)
    clock.now += 1
    assert "2027-03-15T04:00:00Z" in (await refusal(spend(budgets, 1))).message
    clock.now += 1
    assert await spend(budgets, 1) == Remaining(tokens=99)


async def test_a_call_belongs_to_the_period_of_its_hold(store, clock):
    clock.set("2027-03-10T23:59:59Z")
    budgets = await store.open(budgets=[tokens(1_000), tokens(1_000, "month")])
    hold = await budgets.admission.reserve(demand())
    clock.now += 2
    await settle(hold, charge(150))
    assert [await standing(budgets, index=index) for index in (0, 1)] == [("0", "0"), ("150", "0")]
    assert [str(row.day) for row in await budgets.balances.usage_rows(*ALL_TIME)] == ["2027-03-10"]


async def test_editing_and_reordering_budgets_keeps_the_spend(store):
    budgets = await store.open(budgets=[tokens(1_000), {"usd": 1, "per": "total"}])
    await spend(budgets, 400)
    edited = [{"usd": 2, "per": "total"}, tokens(500, name="renamed", enforcement="soft")]
    budgets.reconfigure(store.config(budgets=edited, timezone="Europe/Paris"))
    assert await spend(budgets, 0) == Remaining(1_999_000_000, 100)


async def test_the_request_rate_refills_evenly_and_counts_free_routes(store, clock):
    budgets = await store.open(rate_limits={"requests_per_minute": 2})
    await spend(budgets, 1)
    await budgets.admission.count_request("search")
    for call in (budgets.admission.reserve(demand()), budgets.admission.count_request("search")):
        refused = await refusal(call)
        assert (refused.code, refused.retry_after_seconds) == ("rate_limited", 30)
    clock.now += 30
    await spend(budgets, 1)
    assert "requests_per_minute" in (await refusal(spend(budgets, 1))).message


async def test_calls_that_are_still_being_counted_use_up_an_early_look_at_the_rate(store, clock):
    budgets = await store.open(rate_limits={"requests_per_minute": 3})
    await spend(budgets, 1)
    early = budgets.request_rate
    ends = await asyncio.gather(*(early.check(call, "search") for call in range(4)), return_exceptions=True)
    assert [end and (end.code, end.retry_after_seconds) for end in ends] == [None] * 2 + [
        ("rate_limited", 20)
    ] * 2
    for call in range(4):
        early.release(call, "search")
    await early.check("another", "search")
    for _ in range(2):  # the looks took nothing
        await spend(budgets, 1)


async def test_a_hold_within_a_connection_takes_no_request_and_no_place(store):
    budgets = await store.open(budgets=[tokens(300)], rate_limits={"requests_per_minute": 1, "concurrent": 1})
    connection = await budgets.admission.reserve(demand(0, 0))
    await budgets.admission.reserve(demand(), within=connection)
    assert (
        await refusal(budgets.admission.reserve(demand(), within=connection, may_wait=False))
    ).code == "budget_busy"


async def test_the_token_rate_takes_input_first_and_output_later(store):
    budgets = await store.open(rate_limits={"tokens_per_minute": 600})
    await settle(await budgets.admission.reserve(demand(600)), None)
    hold = await budgets.admission.reserve(demand(400))
    assert (await refusal(budgets.admission.reserve(demand(300)))).retry_after_seconds == 10
    await settle(hold, charge(400, 100))
    assert (await refusal(budgets.admission.reserve(demand(300)))).retry_after_seconds == 20


async def test_a_call_larger_than_a_minute_goes_when_the_bucket_is_full(store, clock):
    budgets = await store.open(rate_limits={"tokens_per_minute": 600})
    await spend(budgets, 1_800)
    clock.now += 119
    assert (await refusal(spend(budgets, 1))).code == "rate_limited"
    clock.now += 61
    await spend(budgets, 1_800)


async def test_concurrency_is_shared_by_replicas(store):
    first, second = [await store.open(rate_limits={"concurrent": 2}, budgets=[tokens(999)]) for _ in range(2)]
    hold = await first.admission.reserve(demand())
    await second.admission.reserve(demand())
    assert "2 calls in flight" in (await refusal(second.admission.reserve(demand()))).message
    await settle(hold, charge())
    assert (await second.admission.reserve(demand())).remaining == Remaining(tokens=899)


async def test_an_observed_team_is_metered_and_told_what_would_happen(store):
    limits = [tokens(1_000), {"usd": 1, "per": "day"}]
    budgets = await store.open(mode="observe", budgets=limits, rate_limits={"requests_per_minute": 2})
    would = []
    for call in (demand(), demand(cap=4_000), demand(), demand(5_000), demand(rates=None)):
        hold = await budgets.admission.reserve(call)
        await settle(hold, charge(100))
        would.append((hold.admission.would, hold.admission.cap.written_tokens))
    await budgets.admission.count_request("search")
    codes = [None, "lower_output_cap", "rate_limited", "budget_exhausted", "model_not_priced"]
    assert would == [(code, None) for code in codes]
    assert await standing(budgets) == ("500", "0")


async def test_a_preview_changes_nothing(store):
    budgets = await store.open(budgets=[tokens(500)], rate_limits={"requests_per_minute": 1})
    for _ in range(2):
        assert (await budgets.admission.preview(demand(100, 4_000))).cap.written_tokens == 400
    assert (await refusal(budgets.admission.preview(demand(600)))).code == "budget_exhausted"
    assert await standing(budgets) == ("0", "0")


async def test_large_amounts_stay_exact_to_the_nano_dollar(store):
    budgets = await store.open(budgets=[{"usd": 50_000_000, "per": "total"}])
    for _ in range(11):
        await settle(await budgets.admission.reserve(demand()), Charge(Usage(), 999_999_999_999_999))
    assert await standing(budgets) == ("10999999.999999989", "0")


async def test_absurd_figures_do_not_break_the_store(store):
    budgets = await store.open(
        budgets=[tokens(10, enforcement="observe")], rate_limits={"tokens_per_minute": 1}
    )
    hold = await budgets.admission.reserve(demand(10**25, 10**25, choices=10**25))
    await settle(hold, Charge(Usage(-5, output_tokens=10**30), 10**30))
    assert await standing(budgets) == (str(10**15), "0")
