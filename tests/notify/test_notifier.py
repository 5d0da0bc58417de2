"""Warnings on every store, with a clock that the test moves."""

import asyncio
import functools
import logging
from decimal import Decimal

import pytest

from tests.budgets.calls import demand, eventually, refusal, spend
from tests.support.provider import reply
from tokenweir.budgets.migration import copy_ledger
from tokenweir.config.notify import Webhook
from tokenweir.notify import sender
from tokenweir.notify.notifier import SWEEP_SECONDS, Notifier

SOFT = {"tokens": 1000, "per": "day", "enforcement": "soft", "name": "daily"}
HARD = SOFT | {"enforcement": "hard"}
ON_SQLITE = pytest.mark.parametrize("store_url", ["sqlite"], indirect=True)


@pytest.fixture
async def replica(store, receiver):
    """Opens budgets that warn `receiver`. Each of `notify` is an entry, whose `url` is a path there."""
    notifiers = []

    async def open_replica(notify=({},), on=store, **settings):
        budgets = await on.open(**settings)
        webhooks = tuple(
            Webhook(**each | {"url": receiver.url + each.get("url", "/s3cret")}) for each in notify
        )
        budgets.notifier = Notifier(budgets)
        budgets.notifier.reconfigure(on.config(**settings).model_copy(update={"notify": webhooks}))
        notifiers.append(budgets.notifier)
        return budgets

    yield open_replica
    for notifier in notifiers:
        await notifier.close()


def heard(receiver, *fields):
    return [tuple(each.body["data"][field] for field in fields) for each in receiver.received]


async def hears(receiver, expected, *fields):
    """Waits for these warnings, and a few more rounds for any that should not come."""
    await eventually(lambda: len(receiver.received) >= len(expected))
    await asyncio.sleep(0.15)
    assert sorted(heard(receiver, *fields), key=str) == sorted(expected, key=str)


def sample(budgets, name, outcome=None):
    samples = budgets.notifier.samples()
    return sum(s.value for s in samples if s.name == name and dict(s.labels).get("outcome") == outcome)


async def test_each_threshold_comes_once_a_period_across_replicas_and_restarts(replica, receiver, clock):
    replicas = [await replica(budgets=[SOFT]) for _ in range(2)]
    await asyncio.gather(*(spend(replicas[call % 2], 10) for call in range(79)))
    await hears(receiver, [], "percent")
    await asyncio.gather(*(spend(replicas[call % 2], 10) for call in range(21)))
    await hears(receiver, [(80,), (100,)], "percent")

    for budgets in replicas:
        await budgets.notifier.close()
    restarted = await replica(budgets=[SOFT])
    await restarted.balances.top_up("team", "search", "daily", Decimal(1000))
    await spend(restarted, 1000)
    clock.now += 86_400
    await spend(restarted, 850)
    await hears(receiver, [(80,), (100,), (80,)], "percent")
    assert len({each.headers["webhook-id"] for each in receiver.received}) == 3


async def test_a_failure_is_tried_again_under_its_id_with_growing_pauses(replica, receiver, clock, caplog):
    receiver.then(
        reply(b"", 500), reply(b"", 302, {"Location": "/else"}), reply(b"", 429, {"Retry-After": "30"})
    )
    budgets = await replica(budgets=[SOFT])
    await spend(budgets, 800)
    for failures, pause in enumerate((1, 2, 30), 1):
        await eventually(functools.partial(sample, budgets, "webhook_attempts", "failed"), failures)
        if pause == 30:  # another process takes over
            await budgets.notifier.close()
            budgets = await replica(budgets=[SOFT])
        clock.now += pause - 0.5
        await hears(receiver, [(80,)] * failures, "percent")
        assert sample(budgets, "warnings_waiting") == 1
        clock.now += 0.5
    await eventually(lambda: (sample(budgets, "warnings_waiting"), len(receiver.received)), (0, 4))
    assert len({(each.headers["webhook-id"], each.raw, each.path) for each in receiver.received}) == 1
    assert "notify[0]: it answered 500" in caplog.text
    assert "s3cret" not in caplog.text


async def test_a_warning_outlives_the_replica_that_was_sending_it(replica, receiver, clock):
    receiver.then(reply(b"", after=asyncio.Event()))
    doomed = await replica(budgets=[SOFT])
    await spend(doomed, 800)
    await eventually(lambda: len(receiver.received), 1)
    await doomed.notifier._tasks.finish(0)
    await replica(budgets=[SOFT])
    await hears(receiver, [(80,)], "percent")
    clock.now += 15
    await hears(receiver, [(80,), (80,)], "percent")


@ON_SQLITE
async def test_a_webhook_that_never_recovers_is_given_up(replica, receiver, clock, monkeypatch, caplog):
    monkeypatch.setattr(sender, "MAX_ATTEMPTS", 1)
    budgets = await replica(budgets=[SOFT])
    await receiver.stop()
    await spend(budgets, 800)
    await eventually(lambda: sample(budgets, "webhook_attempts", "abandoned"), 1)
    await eventually(lambda: sample(budgets, "warnings_waiting"), 0)
    assert [record.levelno for record in caplog.records if "cannot be reached" in record.message] == [
        logging.ERROR
    ]
    assert receiver.url.removeprefix("http://") not in caplog.text


@ON_SQLITE
async def test_a_hard_budgets_first_refusal_counts_as_100_once_half_is_spent(replica, receiver):
    budgets = await replica([{}, {"url": "/early", "at": [40, 90]}], budgets=[HARD])
    await spend(budgets, 390)
    await refusal(budgets.admission.reserve(demand(5000, 0)))
    await spend(budgets, 110)
    await refusal(budgets.admission.preview(demand(5000, 0)))
    await hears(receiver, [(40, "500")], "percent", "spent")
    for _ in range(2):
        await refusal(budgets.admission.reserve(demand(501, 0)))
    await hears(receiver, [(40, "500"), (90, "500"), (100, "500")], "percent", "spent")


@ON_SQLITE
async def test_members_and_organizations_are_warned_of_where_their_teams_are_listed(replica, receiver):
    per_user = SOFT | {"each": "user", "overrides": {"big": 10_000}}
    budgets = await replica(
        [{"at": 80, "teams": ["search"]}],
        budgets=[per_user],
        teams={"ads": {"budgets": [SOFT]}, "lone": {}},
        organizations={
            "acme": {"teams": ["search", "ads"], "budgets": [SOFT | {"tokens": 4000}]},
            "other": {"teams": ["lone"], "budgets": [SOFT]},
        },
    )
    for team, user in (("search", "ann"), ("search", "bob"), ("search", "big"), ("ads", ""), ("lone", "")):
        await spend(budgets, 900, team=team, user=user)
    expected = [
        ("search", None, "ann", "1000"),
        ("search", None, "bob", "1000"),
        (None, "acme", None, "4000"),
    ]
    await hears(receiver, expected, "team", "organization", "member", "limit")


@ON_SQLITE
async def test_one_call_can_pass_several_thresholds_and_a_stuck_webhook_delays_no_other(replica, receiver):
    released = asyncio.Event()
    receiver.default = lambda request, got: reply(b"", after=released if got.path == "/stuck" else 0)(
        request, got
    )
    budgets = await replica([{"url": "/stuck"}, {"at": [150, 50, 100]}, {"at": 50}], budgets=[SOFT])
    await spend(budgets, 1500)
    await eventually(
        lambda: [each.body["data"]["percent"] for each in receiver.received if each.path != "/stuck"],
        [50, 100, 150],
    )
    released.set()


@ON_SQLITE
async def test_spend_that_no_call_here_saw_is_found(replica, receiver, store, clock):
    await replica(budgets=[SOFT])
    await spend(await store.open(budgets=[SOFT]), 900)
    clock.now += SWEEP_SECONDS
    await hears(receiver, [(80, "900")], "percent", "spent")


@ON_SQLITE
async def test_names_stay_text_in_slack(replica, receiver):
    budgets = await replica([{"format": "slack"}], budgets=[{"usd": 1, "per": "day", "each": "user"}])
    await spend(budgets, 330_000, user="<!channel> *a* & <https://x.example|b>")
    await eventually(lambda: len(receiver.received), 1)
    assert receiver.last.body["mrkdwn"] is False
    assert receiver.last.body["text"] == (
        "Budget 'usd-per-day-each-user' of team 'search', for user "
        "'&lt;!channel&gt; *a* &amp; &lt;https://x.example|b&gt;', has reached 80%: $0.825 of $1 spent. "
        "It resets at 2027-03-11T00:00:00Z."
    )


@ON_SQLITE
async def test_a_move_to_redis_repeats_no_warning(
    replica, receiver, store, store_at, empty_redis, tmp_path, clock
):
    before = await replica(budgets=[SOFT])
    await spend(before, 800)
    await eventually(lambda: sample(before, "webhook_attempts", "delivered"), 1)
    await before.notifier.close()
    await copy_ledger(tmp_path / "ledger.db", empty_redis.url, store.config(budgets=[SOFT]), clock())
    await spend(await replica(on=store_at(empty_redis.url), budgets=[SOFT]), 200)
    await hears(receiver, [(80,), (100,)], "percent")
    assert all(empty_redis.client.ttl(key) > 0 for key in empty_redis.client.keys("*webhook*"))
