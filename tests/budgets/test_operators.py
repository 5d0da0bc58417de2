"""The contract of every store: reports, top-ups, daily totals, keys, and teams that change organization."""

import asyncio
import hashlib
import logging
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

from tests.budgets.calls import ALL_TIME, charge, demand, eventually, refusal, settle, spend, standing
from tests.budgets.test_long_holds import batch
from tokenweir.auth.issued_keys import IssuedKeys
from tokenweir.budgets.demand import Caller, Charge, Remaining
from tokenweir.store.ledger import UsageRow
from tokenweir.usage import Usage

DAILY = {"tokens": 1_000, "per": "day"}
PER_USER = {"tokens": 500, "per": "day", "each": "user"}


def in_organization(name):
    organizations = {each: {"budgets": [{"tokens": 9_000, "per": "day"}]} for each in ("acme", "zenith")}
    if name:
        organizations[name]["teams"] = ["search"]
    return {"budgets": [DAILY, PER_USER], "organizations": organizations}


def digest(issued):
    return hashlib.sha256(issued.key.encode()).hexdigest()


async def test_reports_show_the_team_its_organization_and_one_user(store):
    budgets = await store.open(**in_organization("acme"))
    await spend(budgets, 120, user="ann")
    await budgets.admission.reserve(demand(10, 20, user="bob"))
    report = await budgets.balances.team_report("search")
    assert report["budgets"][0] == {
        "name": "tokens-per-day",
        "unit": "tokens",
        "per": "day",
        "enforcement": "hard",
        "each": None,
        "limit": "1000",
        "topped_up": "0",
        "spent": "120",
        "held": "30",
        "resets_at": "2027-03-11T00:00:00Z",
    }
    assert (report["organization"]["name"], report["organization"]["budgets"][0]["spent"]) == ("acme", "120")
    (budget,) = (await budgets.balances.user_report("search", "ann"))["budgets"]
    assert (budget["limit"], budget["spent"], budget["held"]) == ("500", "120", "0")
    assert (await refusal(budgets.balances.team_report("serach"))).code == "invalid_request"


async def test_gauges_are_the_same_on_every_replica_and_after_a_restart(store):
    first = await store.open(**in_organization("acme"))
    await spend(first, 400, user="ann")
    await first.close()
    statuses = await (await store.open(**in_organization("acme"))).balances.budget_statuses()
    assert [(each.owner_kind, each.owner, each.limit, each.spent) for each in statuses] == [
        ("team", "search", 1_000, 400),
        ("organization", "acme", 9_000, 400),
        ("organization", "zenith", 9_000, 0),
    ]
    assert statuses[0].starts_at == datetime(2027, 3, 10, tzinfo=UTC)


async def test_teams_named_by_header_are_kept_apart_and_listed(store):
    budgets = await store.open(teams={}, budgets=[DAILY])
    names = ["a", "a:all", "a}b{", "ü %41", *(f"team-{number}" for number in range(120))]
    for number, name in enumerate(names):
        await spend(budgets, number + 1, team=name)
    other = await store.open(teams={}, budgets=[DAILY])
    assert await other.balances.team_names() == sorted(names)
    spent = {status.owner: status.spent for status in await other.balances.budget_statuses()}
    assert spent == {name: number + 1 for number, name in enumerate(names)}


async def test_a_top_up_lasts_for_its_period(store, clock):
    budgets = await store.open(**in_organization("acme"))
    await spend(budgets, 500, user="ann")
    status = await budgets.balances.top_up("team", "search", "tokens-per-day-each-user", Decimal(50), "ann")
    assert (status.limit, status.spent) == (550, 500)
    assert await spend(budgets, 20, user="ann") == Remaining(tokens=30)
    assert (
        await budgets.balances.top_up("organization", "acme", "tokens-per-day", Decimal(1))
    ).limit == 9_001
    clock.now += 86_400
    assert await spend(budgets, 0, user="ann") == Remaining(tokens=500)


async def test_a_top_up_can_be_taken_back_and_each_change_is_recorded(store, clock, caplog):
    caplog.set_level(logging.INFO, "tokenweir")
    budgets = await store.open(**in_organization("acme"))

    async def change(amount, reason=""):
        clock.now += 1
        name = "tokens-per-day-each-user"
        return (await budgets.balances.top_up("team", "search", name, Decimal(amount), "ann", reason)).limit

    assert await change(10_000, "a demo\n on Friday") == 10_500
    assert "for user 'ann' by 10000 tokens. Reason: a demo on Friday" in caplog.text
    budgets = await store.open(**in_organization("zenith"))
    ends = await asyncio.gather(*(change(-9_900, "a typo") for _ in range(2)), return_exceptions=True)
    assert (ends[0], "has top-ups of 100 tokens" in ends[1].message) == (600, True)
    assert await change(-100) == 500
    records = [each.to_json() for each in await budgets.balances.top_ups("team", "search")]
    assert [(each["amount"], each["member"], each["reason"]) for each in records] == [
        ("-100", "ann", ""),
        ("-9900", "ann", "a typo"),
        ("10000", "ann", "a demo on Friday"),
    ]
    assert await budgets.balances.top_ups("organization", "zenith") == []


async def test_the_watcher_hears_of_charges_and_of_real_refusals(store, clock):
    budgets, heard = await store.open(budgets=[DAILY, PER_USER]), []
    budgets.admission.watcher = lambda statuses, exhausted: heard.append(
        ([(each.member, each.spent) for each in statuses], exhausted and exhausted.budget.label)
    )
    await spend(budgets, 400, user="ann")
    too_large = demand(200, 0, user="ann")
    await refusal(budgets.admission.preview(too_large))
    await refusal(budgets.admission.reserve(too_large, is_last_resort=False))
    await refusal(budgets.admission.reserve(too_large))
    await budgets.long_holds.reserve(batch(a=100), "a batch", clock.now + 999)
    await refusal(budgets.admission.reserve(demand(1, 0, user="ann")))
    balances = [("", 400), ("ann", 400)]
    assert heard == [(balances, None), (balances, "tokens-per-day-each-user"), (balances, None)]


async def test_a_wrong_top_up_is_refused(store):
    budgets = await store.open(budgets=[DAILY, PER_USER])
    amounts = ("0", "-1", "0.5", "NaN", "Infinity", "1e30")
    for arguments in [
        ("team", "nobody", "tokens-per-day", Decimal(1)),
        ("organization", "search", "tokens-per-day", Decimal(1)),
        ("team", "search", "usd-per-day", Decimal(1)),
        ("team", "search", "tokens-per-day", Decimal(1), "ann"),
        ("team", "search", "tokens-per-day-each-user", Decimal(1)),
        *(
            ("team", "search", "tokens-per-day", Decimal(1), None, reason)
            for reason in ("\x1b[2J", "x" * 501)
        ),
        *(("team", "search", "tokens-per-day", Decimal(amount)) for amount in amounts),
    ]:
        assert (await refusal(budgets.balances.top_up(*arguments))).code == "invalid_request"


async def test_daily_totals_need_no_budget(store, clock):
    budgets = await store.open(teams={"ads": {}})
    for estimated in (False, True):
        await settle(
            await budgets.admission.reserve(demand(key="web")), Charge(Usage(1, 2, 3, 4), 50, estimated)
        )
    await spend(budgets, 7, team="ads")
    clock.now += 86_400
    await spend(budgets, 9)
    day = date(2027, 3, 10)
    assert await budgets.balances.usage_rows(day, day) == [
        UsageRow(day, "ads", "", "gpt-4o", "openai", 1, 0, 7, 0, 0, 0, 17_500),
        UsageRow(day, "search", "web", "gpt-4o", "openai", 2, 1, 2, 4, 6, 8, 100),
    ]
    assert [row.day.day for row in await budgets.balances.usage_rows(*ALL_TIME, "search")] == [10, 11]
    assert (await refusal(budgets.balances.usage_rows(*ALL_TIME, "serach"))).code == "invalid_request"


async def test_spend_follows_a_team_from_one_organization_to_another_and_back(store):
    budgets = await store.open(**in_organization(None))
    await budgets.balances.top_up("team", "search", "tokens-per-day", Decimal(5))
    for step, organization in enumerate(["acme", "zenith", "acme", None], start=1):
        await spend(budgets, 100, user="ann")
        budgets.reconfigure(store.config(**in_organization(organization)))
        assert (
            await settle(await budgets.admission.reserve(demand(0, 0, user="ann")), None)
        ).tokens == 500 - 100 * step
    statuses = await budgets.balances.budget_statuses()
    assert [(each.limit, each.spent) for each in statuses] == [(1_005, 400), (9_000, 200), (9_000, 100)]
    (row,) = await budgets.balances.usage_rows(*ALL_TIME, "search")
    assert row.requests == 4


async def test_what_old_replicas_spend_during_a_move_follows_too(store, clock):
    old = await store.open(**in_organization("acme"))
    await spend(old, 100)
    in_flight = await old.admission.reserve(demand())
    new = await store.open(**in_organization("zenith"))
    assert (await standing(new))[0] == "100"
    await spend(new, 10)
    await settle(in_flight, charge(1))
    clock.now += 5
    for replica in (new, old):
        await eventually(lambda replica=replica: standing(replica), ("111", "0"))


def owner(key):
    return key and Caller(key.team, key.name)


async def test_a_key_works_on_every_replica_until_it_is_revoked(store, caplog):
    caplog.set_level(logging.INFO, "tokenweir")
    here, there = await store.open(), await store.open()
    issued = await here.issued_keys.issue("search", "web", None)
    assert owner(here.issued_keys.find(digest(issued))) == Caller("search", "web")
    await eventually(lambda: owner(there.issued_keys.find(digest(issued))), Caller("search", "web"))
    (listed,) = await there.issued_keys.list()
    assert "key" not in listed.to_json()
    await there.issued_keys.revoke("search", "web")
    assert there.issued_keys.find(digest(issued)) is None
    await eventually(lambda: here.issued_keys.find(digest(issued)), None)
    assert "Revoked key 'web'" in caplog.text
    assert issued.key not in caplog.text + repr(issued)


async def test_a_key_is_rotated_by_expiring_it_and_issuing_its_name_again(store, clock):
    keys = (await store.open()).issued_keys
    old = await keys.issue("search", "web", None)
    assert "already has" in (await refusal(keys.issue("search", "web", None))).message
    await keys.expire("search", "web", old.created_at + timedelta(hours=1))
    new = await keys.issue("search", "web", None)
    assert owner(keys.find(digest(old))) == owner(keys.find(digest(new))) == Caller("search", "web")
    clock.now += 3_600
    assert (keys.find(digest(old)), owner(keys.find(digest(new)))) == (None, Caller("search", "web"))
    assert sorted(key.expired for key in await keys.list("search")) == [False, True]


async def test_a_keys_use_is_listed_though_it_is_saved_while_the_list_is_read(store, clock, monkeypatch):
    ledger = store.ledger()
    budgets = await store.open(ledger=ledger)
    keys, read_last_uses = budgets.issued_keys, ledger.key_details.last_uses

    async def read_and_be_overtaken():
        stored = await read_last_uses()
        await budgets.keys.save_uses(at_once=True)
        return stored

    monkeypatch.setattr(ledger.key_details, "last_uses", read_and_be_overtaken)
    keys.use(digest(await keys.issue("search", "web")))
    assert [key.last_used_at.timestamp() for key in await keys.list()] == [clock()]


async def test_a_keys_last_use_is_the_latest_whichever_replica_saves_first(store, clock):
    here, there = await store.open(), await store.open()
    sha256 = digest(await here.issued_keys.issue("search", "web"))
    await eventually(lambda: owner(there.issued_keys.find(sha256)), Caller("search", "web"))
    here.issued_keys.use(sha256)
    await here.keys.save_uses(at_once=True)  # so its next save is not yet due
    for replica in (here, there):
        clock.now += 1
        replica.issued_keys.use(sha256)
    for replica in (there, here):
        await replica.keys.save_uses(at_once=True)
        assert [key.last_used_at.timestamp() for key in await here.issued_keys.list()] == [clock()]


async def test_keys_need_a_configured_team_and_a_sound_name(store):
    budgets = await store.open(teams={"ads": {}})
    keys = budgets.issued_keys
    for call in (
        keys.issue("nobody", "web", None),
        keys.issue("search", "two words", None),
        keys.issue("search", "web", datetime(2020, 1, 1, tzinfo=UTC)),
        keys.revoke("search", "web"),
        keys.list("nobody"),
    ):
        assert (await refusal(call)).code == "invalid_request"
    issued = await keys.issue("ads", "web", None)
    assert IssuedKeys(budgets.keys, store.config()).find(digest(issued)) is None
