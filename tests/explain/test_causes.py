from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tokenweir.explain.causes import CAUSES, ModelTotals, split_change, total_causes, total_nano_usd
from tokenweir.token_costs import TokenCosts, estimate_token_costs
from tokenweir.usage import Usage

# Nano-dollars for a token that is uncached, read, written and output.
RATES = {
    "haiku": (1000, 100, 1250, 5000),
    "opus": (5000, 500, 6250, 25000),
    "gpt-4o": (2500, 1250, 2500, 10000),
    "embed": (20, 0, 0, 0),
    "unpriced": (0, 0, 0, 0),
}


def calls(number, model="haiku", *, uncached=1000, read=0, written=0, output=100, fee=0, times=1):
    tokens = tuple(number * each for each in (uncached, read, written, output))
    costs = TokenCosts(*(count * rate * times for count, rate in zip(tokens, RATES[model], strict=True)))
    return ModelTotals("search", model, "up", number, tokens, costs, sum(costs) + number * fee)


def movers(row):
    return row._replace(mover_quantities=(*row.tokens, row.calls))


def images(number, model, usd):
    return ModelTotals(
        "search", model, "up", number, (0,) * 4, TokenCosts(), number * int(Decimal(usd) * 10**9)
    )


def dollars(before, after):
    """The causes that are not zero."""
    causes = total_causes(split_change(before, after))
    return {cause: str(Decimal(nano) / 10**9) for cause, nano in causes.items() if nano}


CASES = {
    "nothing changed": ([calls(10)], [calls(10)], {}),
    "no calls at all": ([], [], {}),
    "an empty earlier period": ([], [calls(1000), calls(100, "opus")], {"calls": "2.25"}),
    "more of the same": (
        [calls(1000), calls(100, "opus")],
        [calls(3000), calls(300, "opus")],
        {"calls": "4.5"},
    ),
    "more calls to the dear model alone": (
        [calls(1000), calls(100, "opus")],
        [calls(1000), calls(500, "opus")],
        {"calls": "3"},
    ),
    "more calls from the feature with the long prompts": (
        [calls(1000), movers(calls(100, uncached=10_000))],
        [calls(1000), movers(calls(5100, uncached=10_000))],
        {"calls": "52.5"},
    ),
    "fifty times the calls to a model that was a large part of the bill": (
        [calls(100), calls(20, "opus")],
        [calls(100), calls(1020, "opus")],
        {"calls": "7.5"},
    ),
    "a model that was never used": ([calls(1000)], [calls(1000, "opus")], {"model_mix": "6"}),
    "new calls, to a new model": (
        [calls(1000)],
        [calls(1000), calls(1000, "opus")],
        {"calls": "1.5", "model_mix": "6"},
    ),
    "new calls, to a model that had been tried once": (
        [calls(999), calls(1, "opus")],
        [calls(999), calls(1001, "opus")],
        {"calls": "1.506", "model_mix": "5.994"},
    ),
    "the feature with the long prompts changes model": (
        [calls(600), calls(200, uncached=10_000), calls(200, "opus")],
        [calls(600), calls(200, "opus", uncached=10_000), calls(200, "opus")],
        {"model_mix": "8.4"},
    ),
    "the only uncached feature changes model": (
        [calls(800, uncached=100, read=9000), calls(200, uncached=9100)],
        [calls(800, uncached=100, read=9000), calls(200, "opus", uncached=9100)],
        {"model_mix": "7.68"},
    ),
    "the same hits, on a model with a smaller discount for them": (
        [calls(1000, read=9000)],
        [calls(1000, "gpt-4o", read=9000)],
        {"model_mix": "12.35"},
    ),
    "a dearer model, which also writes more": (
        [calls(1000)],
        [calls(1000, "opus", output=300)],
        {"model_mix": "10", "output_size": "1"},
    ),
    "a model that had no price": ([calls(1000, "unpriced")], [calls(1000)], {"model_mix": "1.5"}),
    "longer input at the same hit rate": (
        [calls(1000, read=9000)],
        [calls(1000, uncached=2000, read=18_000)],
        {"input_size": "1.9"},
    ),
    "new text after the same cached prefix": (
        [calls(1000, read=9000)],
        [calls(1000, uncached=21_000, read=9000)],
        {"input_size": "20"},
    ),
    "no more hits": ([calls(1000, read=9000)], [calls(1000, uncached=10_000)], {"cache": "8.1"}),
    "a broken cache pays the premium for writes": (
        [calls(1000, read=9000)],
        [calls(1000, written=9000)],
        {"cache": "10.35"},
    ),
    "a prompt grows as its cache breaks": (
        [calls(1000, read=9000)],
        [calls(1000, uncached=15_000)],
        {"input_size": "5", "cache": "8.1"},
    ),
    "a dearer model, without the cache": (
        [calls(1000, uncached=0, read=10_000, output=0)],
        [calls(1000, "opus", uncached=10_000, output=0)],
        {"model_mix": "22", "cache": "27"},
    ),
    "longer output": ([calls(1000)], [calls(1000, output=900)], {"output_size": "4"}),
    "a higher price": ([calls(1000)], [calls(1000, times=2)], {"other": "1.5"}),
    "a search in each call": ([calls(1000)], [calls(1000, fee=10**7)], {"other": "10"}),
    "fewer embeddings are not traded for more chats": (
        [calls(1000), calls(50_000, "embed", output=0)],
        [calls(3000), calls(48_000, "embed", output=0)],
        {"calls": "2.96"},
    ),
    "more images": (
        [calls(1000), images(10, "sketch", "0.04")],
        [calls(1000), images(60, "sketch", "0.04")],
        {"calls": "2"},
    ),
    "dearer images": ([images(50, "sketch", "0.04")], [images(50, "paint", "0.2")], {"model_mix": "8"}),
    "one team's fall is not traded for another's rise": (
        [calls(2000), calls(100, "opus")._replace(team="legal")],
        [calls(1000), calls(1100, "opus")._replace(team="legal")],
        {"calls": "6"},
    ),
    "a team with a new name": (
        [calls(1000, read=9000)],
        [calls(1000, uncached=10_000)._replace(team="find")],
        {"cache": "8.1"},
    ),
    "a new team": (
        [calls(1000)],
        [calls(1000), calls(100, "opus")._replace(team="legal")],
        {"calls": "0.75"},
    ),
    "a charge without a call": ([], [images(1, "x", "3")._replace(calls=0)], {"other": "3"}),
}


@pytest.mark.parametrize(("before", "after", "expected"), CASES.values(), ids=CASES)
def test_a_change_goes_to_its_cause_and_a_fall_mirrors_a_rise(before, after, expected):
    assert dollars(before, after) == expected
    assert dollars(after, before) == {cause: f"-{usd}" for cause, usd in expected.items()}


counts = st.sampled_from([0, 0, 1, 7, 1000, 10**9])
rows = st.lists(
    st.builds(
        calls,
        counts,
        st.sampled_from(list(RATES)),
        uncached=counts,
        read=counts,
        written=counts,
        output=counts,
        fee=st.sampled_from([0, -1, 10**7]),
        times=st.integers(1, 3),
    )
    .filter(lambda row: row.cost_nano_usd < 10**18)
    .flatmap(lambda row: st.sampled_from([row, movers(row)])),
    max_size=5,
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(rows, rows)
def test_the_causes_add_up_to_the_change(before, after):
    causes = total_causes(split_change(before, after))
    assert tuple(causes) == CAUSES
    assert sum(causes.values()) == total_nano_usd(after) - total_nano_usd(before)


def test_a_charge_without_rates_is_divided_by_the_usual_ratios():
    assert estimate_token_costs(Usage(1000, 9000, 400, 100), 2900) == (1000, 900, 500, 500)
    assert estimate_token_costs(Usage(), 2900) == (0, 0, 0, 0)
