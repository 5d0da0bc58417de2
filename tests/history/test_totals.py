import random
from collections import Counter
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest
from msgspec import structs

from tests.history.fixtures import NOON, charged_call, costs, listed, store
from tokenweir.budgets.lapses import Lapse
from tokenweir.config import Config
from tokenweir.history.periods import Period
from tokenweir.history.reader import Change
from tokenweir.history.service import reading
from tokenweir.store.entries import Settlement
from tokenweir.telemetry.lapses import record_of_lapse

GROUPINGS = (
    *(
        "team",
        "hour",
        "day,model",
        "organization,key",
        "user",
        "session,day,key",
        "session,model",
        "team,tag:feature",
    ),
    *("user,session", "hour,user", "tag:feature,tag:a'\"%s.$", "model,user,tag:feature"),
)


def random_call(pick, zone):
    tags = {name: value for name in ("feature", "a'\"%s.$") if (value := pick.choice(["", "x", "名 \\"]))}
    return charged_call(
        NOON + timedelta(milliseconds=pick.randrange(6 * 86_400_000)),
        pick.randrange(10**12),
        team=pick.choice(["search", "ads"]),
        key=pick.choice(["", "web"]),
        model=pick.choice(["gpt-4o", "o3"]),
        zone=zone,
        organization=pick.choice([None, "acme"]),
        user=pick.choice([None, "Zoë", "al", "Bo"]),
        session=pick.choice([None, "s-1", "s-2"]),
        tags=tags,
    )


def name_of(record, dimension, zone):
    at = (NOON + timedelta(seconds=record.started_at - NOON.timestamp())).astimezone(zone)
    if dimension == "hour":
        return int(at.replace(minute=0, second=0, microsecond=0).timestamp() * 1000)
    if dimension == "day":
        return at.date().isoformat()
    if dimension.startswith("tag:"):
        return record.tags.get(dimension[4:], "")
    return getattr(record, {"key": "key_name"}.get(dimension, dimension)) or ""


# New York's clocks go forward within these days, and Kathmandu's hours begin at a quarter past.
@pytest.mark.parametrize("timezone", ["America/New_York", "Asia/Kathmandu"])
def test_any_grouping_between_any_instants_equals_the_sum_of_its_calls(history_url, timezone):
    config, zone = Config(history={"url": history_url}, timezone=timezone), ZoneInfo(timezone)
    pick = random.Random(1)
    records = [random_call(pick, zone) for _ in range(600)]
    store(config, *records[:300])
    store(config, *records[300:])
    instants = sorted(round(record.started_at * 1000) for record in records)
    for grouping in GROUPINGS:
        by = grouping.split(",")
        for length in (2, 40, 450):
            first, team = pick.randrange(600 - length), pick.choice([None, "ads"])
            period, expected = Period(instants[first], instants[first + length]), Counter()
            for record in records:
                is_within = period.start_ms <= round(record.started_at * 1000) < period.end_ms
                if is_within and team in (None, record.team):
                    expected[tuple(name_of(record, each, zone) for each in by)] += record.spend.cost_nano_usd
            assert list(costs(config, by, period, team).items()) == sorted(expected.items()), grouping


def test_changes_name_who_rose_and_who_fell(history_config):
    later = NOON + timedelta(days=3)
    store(
        history_config,
        charged_call(cost=50, user="al", tags={"feature": "chat"}),
        charged_call(NOON + timedelta(days=1), cost=7, user="bo"),
        charged_call(later, cost=10, user="al", tags={"feature": "chat"}),
        charged_call(later, cost=1, user="cy", tags={"env": "prod"}),
        charged_call(later + timedelta(days=1), cost=300, user="bo", session="s", tags={"feature": "label"}),
        charged_call(later, cost=9000, team="ads", user="di"),
    )
    before, after = Period.between(NOON, later), Period.between(later, later + timedelta(days=3))
    with reading(history_config, "search") as reader:
        assert reader.changes(before, after, 1) == [
            Change("user", "bo", 7, 300),
            Change("session", "s", 0, 300),
            Change("tag:feature", "label", 0, 300),
            Change("tag:env", "prod", 0, 1),
            Change("key", "web", 57, 311, "search"),
        ]
        fell = [Change("user", "al", 50, 10), Change("tag:feature", "chat", 50, 10)]
        assert reader.changes(before, after, 5, is_rising=False) == fell


def test_a_batch_that_is_sent_again_counts_once(history_config):
    first, second = charged_call(user="al"), charged_call(user="al")
    store(history_config, first, first)
    store(history_config, first, second)
    store(history_config, first, second)
    assert costs(history_config, ["user"]) == {("al",): 200}


@pytest.mark.parametrize("batches", ["L S", "S L", "LS", "L S L", "L F", "F L"])
def test_a_settlement_replaces_its_holds_lapse_in_any_order(history_config, batches):
    settled = charged_call(cost=30, hold_id="h", user="al")
    records = {
        "L": charged_call(cost=500, hold_id="h", outcome="lapsed", model="o3"),
        "S": settled,
        "F": structs.replace(
            settled, settlements=(Settlement("search", "search", "h"),)
        ),  # released, for free
    }
    store(history_config, charged_call(cost=1, hold_id="other", outcome="lapsed"))
    for batch in batches.split():
        store(history_config, *(records[letter] for letter in batch))
    expected = {("gpt-4o", ""): 1} | ({("gpt-4o", "al"): 30} if "S" in batches else {})
    assert costs(history_config, ["model", "user"]) == expected
    assert list(costs(history_config, ["hour"]).values()) == [sum(expected.values())]
    with reading(history_config) as reader:
        assert reader.call(records["L"].request_id) is None


@pytest.mark.parametrize("order", ["012", "210", "021", "1020"])
def test_a_hold_can_lapse_again_after_a_withdrawal(history_config, order):
    def notice(hours, cost, is_withdrawn):
        at, row = (NOON + timedelta(hours=hours)).timestamp(), "search\tweb\tgpt-4o\topenai"
        lapse = Lapse("h", at, "2027-03-10", row, (1, 1, 10, 0, 0, 5, cost), is_withdrawn)
        return record_of_lapse(lapse, history_config)

    notices = [notice(13, 500, False), notice(14, 500, True), notice(15, 800, False)]
    for number in order:
        store(history_config, notices[int(number)])
    assert costs(history_config, ["day"]) == {("2027-03-10",): 800}
    assert listed(history_config) == [notices[2].request_id]
