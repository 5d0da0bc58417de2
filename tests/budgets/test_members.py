"""The contract of every store: budgets with `each`, their overrides, unnamed calls, and sessions."""

from decimal import Decimal

import pytest

from tests.budgets.calls import demand, eventually, refusal, spend
from tokenweir.budgets.demand import Remaining

DAY = 86_400
SESSIONS = {"tokens": 100, "per": "total", "each": "session", "name": "runs"}
USERS = {"tokens": 100, "per": "day", "each": "user", "name": "people"}


async def members(budgets, name, limit=None):
    return [
        (each.member, each.spent, each.limit)
        for each in await budgets.balances.members("team", "search", name, limit)
    ]


async def test_one_session_is_stopped_while_others_and_unnamed_calls_go_on(store):
    budgets = await store.open(budgets=[SESSIONS, {"tokens": 1_000, "per": "day"}])
    await spend(budgets, 100, session="runaway")
    refused = await refusal(spend(budgets, 1, session="runaway"))
    assert (refused.code, "'runs' of team 'search', for this session" in refused.message) == (
        "budget_exhausted",
        True,
    )
    assert await spend(budgets, 30, session="other") == Remaining(tokens=70)
    assert await spend(budgets, 800) == Remaining(tokens=70)
    assert "'tokens-per-day'" in (await refusal(spend(budgets, 71))).message
    assert await members(budgets, "runs") == [("runaway", 100, 100), ("other", 30, 100)]


@pytest.mark.parametrize("per", ["total", "month"])
async def test_a_session_starts_afresh_after_seven_idle_days(store, clock, per):
    budgets = await store.open(budgets=[SESSIONS | {"per": per}])
    for session in ("idle", "refused", "busy"):
        await spend(budgets, 90, session=session)
    await budgets.balances.top_up("team", "search", "runs", Decimal(5), "idle")
    clock.now += 7 * DAY - 1
    await refusal(spend(budgets, 50, session="refused"))
    await spend(budgets, 1, session="busy")
    await budgets.admission.preview(demand(1, 0, session="idle"))
    assert len(await members(budgets, "runs")) == 3
    clock.now += 1
    assert await members(budgets, "runs") == [("busy", 91, 100), ("refused", 90, 100)]
    assert await spend(budgets, 10, session="idle") == Remaining(tokens=90)


async def test_idle_sessions_leave_redis(store_at, empty_redis, clock):
    budgets, redis = await store_at(empty_redis.url).open(budgets=[SESSIONS]), empty_redis.client
    for number in range(25):
        await spend(budgets, 1, session=f"old-{number}")
    clock.now += 8 * DAY
    await spend(budgets, 1, session="new")
    (book,), (idle,) = redis.keys("*:book:*"), redis.keys("*:idle:*")
    assert (redis.hlen(book), redis.zcard(idle)) == (2, 1)
    assert 6 * DAY < redis.ttl(book) <= 7 * DAY >= redis.ttl(idle) > 6 * DAY


async def test_idle_sessions_leave_sqlite(store_at, tmp_path, clock):
    budgets = await store_at(f"sqlite:///{tmp_path}/ledger.db").open(budgets=[SESSIONS])
    await spend(budgets, 1, session="old")
    clock.now += 8 * DAY
    await spend(budgets, 1, session="new")
    await eventually(lambda: budgets.store.ledger.query("SELECT member FROM accounts"), [("new",)])


async def test_sessions_follow_their_team_to_an_organization_and_still_expire(store, clock):
    await spend(await store.open(budgets=[SESSIONS]), 60, session="run")
    clock.now += DAY
    budgets = await store.open(budgets=[SESSIONS], organizations={"acme": {"teams": ["search"]}})
    assert await members(budgets, "runs") == [("run", 60, 100)]
    clock.now += 6 * DAY
    assert await spend(budgets, 1, session="run") == Remaining(tokens=99)
    await store.open(budgets=[SESSIONS], organizations={"acme": {"teams": ["search"]}})
    assert await members(budgets, "runs") == [("run", 1, 100)]


async def test_an_override_is_one_members_limit(store):
    long_name = "u" * 250  # stored as its hash
    budgets = await store.open(budgets=[USERS | {"overrides": {"ann": "1k", "bob": 0, long_name: 200}}])
    assert await spend(budgets, 600, user="ann") == Remaining(tokens=400)
    assert await spend(budgets, 70, user="cy") == Remaining(tokens=30)
    assert await spend(budgets, 0, user=long_name) == Remaining(tokens=200)
    assert "600 tokens of 1,000 tokens" in (await refusal(spend(budgets, 401, user="ann"))).message
    assert "of 0 tokens" in (await refusal(spend(budgets, 1, user="bob"))).message
    assert (await budgets.balances.top_up("team", "search", "people", Decimal(5), "ann")).limit == 1_005
    assert (await budgets.balances.user_report("search", long_name))["budgets"][0]["limit"] == "200"
    assert await members(budgets, "people") == [("cy", 70, 100), ("ann", 600, 1_005)]
    assert await members(budgets, "people", 1) == [("cy", 70, 100)]


async def test_budgets_that_share_their_spend_keep_their_own_overrides_and_exemptions(store):
    strict = USERS | {"overrides": {"ann": 900}, "unnamed": "exempt"}
    budgets = await store.open(budgets=[strict, USERS | {"tokens": 500, "name": "ceiling"}])
    for user, name in [("ann", "'ceiling'"), ("", "'ceiling'"), ("bob", "'people'")]:
        assert name in (await refusal(spend(budgets, 501, user=user))).message
    assert await spend(budgets, 200) == Remaining(tokens=300)
    assert (await members(budgets, "people"), await members(budgets, "ceiling")) == ([], [("", 200, 500)])


async def test_the_fullest_members_of_all_budgets_are_read_together(store):
    organizations = {"acme": {"teams": ["ads"], "budgets": [SESSIONS]}}
    budgets = await store.open(budgets=[USERS], teams={"ads": {}}, organizations=organizations)
    for tokens, team, name in [(5, "search", "ann"), (9, "search", "bob"), (7, "ads", "cy")]:
        await spend(budgets, tokens, team=team, user=name, session=name)
    fullest = await budgets.balances.fullest_members(1)
    assert [(each.owner, each.member, each.spent) for each in fullest] == [
        ("search", "bob", 9),
        ("acme", "cy", 7),
    ]


async def test_unnamed_calls_that_share_a_balance_are_told_so(store):
    budgets = await store.open(budgets=[USERS])
    await spend(budgets, 100)
    message = (await refusal(spend(budgets, 1))).message
    assert "for this user" not in message
    for words in ("names no user", "x-tokenweir-user", "unnamed: exempt"):
        assert words in message


async def test_unnamed_calls_can_be_refused(store):
    refusing = [SESSIONS | {"unnamed": "refuse"}]
    teams = {
        "watched": {"mode": "observe", "budgets": refusing},
        "ads": {"budgets": [refusing[0] | {"enforcement": "observe"}]},
    }
    budgets = await store.open(budgets=refusing, teams=teams)
    refused = await refusal(spend(budgets, 1))
    assert (refused.code, "x-tokenweir-session" in refused.message) == ("invalid_request", True)
    await spend(budgets, 1, session="run")
    assert (await budgets.admission.reserve(demand(team="watched"))).admission.would == "invalid_request"
    assert (await budgets.admission.reserve(demand(team="ads"))).admission.would is None
