import contextlib
from datetime import timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from msgspec import structs

from tests.history.fixtures import NOON, charged_call, costs, listed, store
from tokenweir.config import Config
from tokenweir.history.locations import open_database
from tokenweir.history.periods import Period, to_ms
from tokenweir.history.retention import drop_expired_calls, drop_to_fit, erase_user
from tokenweir.history.service import connected, reading

TABLES_THAT_EXPIRE = ("calls", "call_terms", "charges", "caller_totals", "detail_totals")


def stored_text(config):
    with connected(config) as database, database.reading():
        return str([database.execute(f"SELECT * FROM {table}") for table in TABLES_THAT_EXPIRE])


def files_of(config):
    path = Path(config.history.url.get_secret_value().removeprefix("sqlite:///"))
    return list(path.parent.glob(f"{path.name}*"))


def test_users_sessions_and_tags_expire_with_their_calls_and_other_totals_stay(history_config):
    old = charged_call(NOON + timedelta(minutes=10), 5, user="gone", session="gone", tags={"gone": "x"})
    kept = charged_call(NOON + timedelta(hours=2), 70, user="al", session="s", tags={"feature": "x"})
    store(history_config, structs.replace(old, organization="acme"), kept)
    with connected(history_config) as database:
        drop_expired_calls(database, to_ms(NOON + timedelta(hours=1)))
    assert listed(history_config) == [kept.request_id]
    assert "gone" not in stored_text(history_config)
    assert costs(history_config, ["user"]) == {("",): 5, ("al",): 70}
    assert costs(history_config, ["organization"]) == {("",): 70, ("acme",): 5}
    # The start lies among the expired calls, so it moves to the nearest hour.
    period = Period.between(NOON + timedelta(minutes=5), NOON + timedelta(hours=3))
    assert costs(history_config, ["team"], period) == {("search",): 75}
    with reading(history_config) as reader:
        assert "Calls before 2027-03-10T12:10:00Z have expired" in str(reader.coverage(period).notes())
        assert reader.coverage(Period(to_ms(NOON + timedelta(hours=1)))).calls_from_ms is None


def test_erasing_a_user_leaves_no_trace_but_their_spend(history_config):
    traces = {"user": "secret-name", "session": "secret-session", "tags": {"mail": "secret@example.com"}}
    others = [charged_call(cost=1, user=f"u-{number}", tags={"mail": "none"}) for number in range(300)]
    theirs = [charged_call(NOON + timedelta(hours=number), 1000, **traces) for number in range(400)]
    refused = charged_call(outcome="rate_limited", settlements=(), spend=None, **traces)
    with contextlib.closing(open_database(history_config)):  # as a running proxy has it open
        for number in range(10):
            store(history_config, *others[number::10], *theirs[number::10])
        store(history_config, refused, charged_call(cost=7, team="ads", **traces))
        with connected(history_config) as database:
            assert erase_user(database, "secret-name", "search") == 401
            assert costs(history_config, ["user"])[("secret-name",)] == 7
            assert erase_user(database, "secret-name", None) == 1
            assert database.wipe_deleted()
        store(history_config, theirs[0])  # a retry brings nothing back
        assert "secret" not in stored_text(history_config)
        if not history_config.history.is_postgres:
            assert not any(b"secret" in file.read_bytes() for file in files_of(history_config))
    assert costs(history_config, ["tag:mail"]) == {("",): 400_007, ("none",): 300}
    assert costs(history_config, ["team"], Period(to_ms(NOON), to_ms(NOON) + 1), "search") == {
        ("search",): 1300
    }
    assert len(listed(history_config)) == 300
    with reading(history_config) as reader:
        assert reader.call(refused.request_id) is None


def fill_within(config, batches):
    with contextlib.closing(open_database(config)) as database:
        for batch in batches:
            store(config, *batch)
            while drop_to_fit(database, config.history.max_bytes, ZoneInfo("UTC")):
                pass
            yield sum(file.stat().st_size for file in files_of(config) if not file.name.endswith("-shm"))


@pytest.fixture
def small(tmp_path):
    return Config(history={"url": f"sqlite:///{tmp_path}/history.db", "max_bytes": "512KB"})


def test_past_max_bytes_the_oldest_calls_go(small):
    records = [charged_call(NOON + timedelta(seconds=n), session=f"s-{n}") for n in range(3000)]
    sizes = list(fill_within(small, [records[first : first + 300] for first in range(0, 3000, 300)]))
    assert max(sizes[1:]) <= 512 * 1024
    kept = listed(small)
    assert len(kept) > 200
    assert kept == [record.request_id for record in reversed(records[-len(kept) :])]
    assert costs(small, ["team"]) == {("search",): 300_000}
    assert len(costs(small, ["session"])) == len(kept) + 1


def test_totals_cannot_outgrow_max_bytes_either(small):
    days = [
        [charged_call(NOON + timedelta(days=day), team=f"team-{n}") for n in range(300)] for day in range(12)
    ]
    assert max(list(fill_within(small, days))[1:]) <= 512 * 1024
    assert listed(small)[0] == days[-1][-1].request_id
    by_day = costs(small, ["day"])
    assert list(by_day)[-1] == ("2027-03-21",)
    assert set(by_day.values()) == {30_000}
    with reading(small) as reader:
        assert "to stay within history.max_bytes" in reader.coverage(Period()).notes()[-1]
