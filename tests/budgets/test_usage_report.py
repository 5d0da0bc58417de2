import csv
import io
import json
from datetime import date

import pytest

from tokenweir.budgets.usage_report import UsageReport, csv_pieces, json_pieces, parse_dimensions
from tokenweir.errors import Refusal
from tokenweir.store.ledger import Totals

DAY = date(2027, 3, 10)


def report(*models):
    rows = [Totals((model,), (1, 0, 10, 0, 0, 5, 100_000_001, 0, 2)) for model in models]
    return UsageReport(DAY, DAY, ("model",), iter(rows))


@pytest.mark.parametrize(("count", "cost_usd"), [(0, "0"), (3, "0.300000003"), (200, "20.0000002")])
def test_the_pieces_make_one_object_whose_money_is_exact(count, cost_usd):
    answer = json.loads(b"".join(json_pieces(report(*map(str, range(count))))))
    assert [row["model"] for row in answer["rows"]] == list(map(str, range(count)))
    assert (answer["total"]["cost_usd"], answer["total"]["unmetered_requests"]) == (cost_usd, 2 * count)


def test_the_released_columns_keep_their_places():
    assert b"".join(csv_pieces(report("o3"))).decode().splitlines() == [
        "model,requests,estimated_requests,uncached_input_tokens,cache_read_tokens,cache_write_tokens,"
        "output_tokens,cost_usd,unpriced_requests,unmetered_requests",
        "o3,1,0,10,0,0,5,0.100000001,0,2",
    ]


def test_dimensions_are_read_as_people_type_them():
    assert parse_dimensions(" Team, TAG: Feature ,team,tag:a:b") == ("team", "tag:Feature", "tag:a:b")


@pytest.mark.parametrize("text", ["team,colour", "tag", "tag:", "user:al", "tag:\x00", ""])
def test_an_unknown_dimension_is_refused(text):
    with pytest.raises(Refusal, match="day, team, key, model, upstream"):
        parse_dimensions(text)


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" @a", "' @a"),
        ("-2", "'-2"),
        ("a;+1", "a;'+1"),
        ('a,"b"', 'a,"b"'),
        ("名-前", "名-前"),
    ],
)
def test_names_stay_text_in_a_spreadsheet(name, cell):
    (record,) = csv.DictReader(io.StringIO(b"".join(csv_pieces(report(name))).decode()))
    assert (record["model"], record["cost_usd"]) == (cell, "0.100000001")
