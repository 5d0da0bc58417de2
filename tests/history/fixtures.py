"""A history on each database, and records to fill it with."""

import contextlib
import itertools
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from msgspec import structs

from tests.history.postgres_server import postgres_server
from tokenweir.config import Config
from tokenweir.history.changes import add_calls
from tokenweir.history.locations import open_database
from tokenweir.history.periods import Period
from tokenweir.history.reader import CallFilter
from tokenweir.history.service import reading
from tokenweir.store.entries import Settlement
from tokenweir.telemetry.history import entry_of
from tokenweir.telemetry.record import CallRecord, Spend
from tokenweir.usage import Usage

NOON = datetime(2027, 3, 10, 12, tzinfo=UTC)

_numbers = itertools.count()


@pytest.fixture(scope="session")
def postgres():
    with postgres_server(fsync="off") as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def history_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/history.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def history_config(history_url):
    return Config(history={"url": history_url})


def charged_call(at=NOON, cost=100, usage=None, team="search", key="web", model="gpt-4o", zone=UTC, **fields):
    """The record of a call that was charged `cost` nano-dollars. `fields` are those of `CallRecord`."""
    number, usage = next(_numbers), usage or Usage(10, 0, 0, 5)
    tokens = (usage.uncached_input_tokens, usage.cache_read_tokens, usage.cache_write_tokens)
    settlement = Settlement(
        team,
        team,
        fields.pop("hold_id", f"hold-{number}"),
        day=at.astimezone(zone).date().isoformat(),
        row=f"{team}\t{key}\t{model}\topenai",
        counts=(1, 0, *tokens, usage.output_tokens, cost),
    )
    return structs.replace(
        CallRecord(
            f"{number:032x}",
            at.timestamp(),
            "POST /v1/chat/completions",
            "ok",
            status=200,
            team=team,
            key_name=key,
            model=model,
            upstream="openai",
            spend=Spend(usage, cost, False, 0, None),
            settlements=(settlement,),
        ),
        **fields,
    )


def store(config, *records):
    """Writes records at once, as the writer's thread would."""
    with contextlib.closing(open_database(config)) as database, database.writing():
        add_calls(database, [entry_of(record, ZoneInfo(config.timezone)) for record in records])


def costs(config, by, period=None, team=None):
    with reading(config, team) as reader:
        return {row[:-1]: row[-1] for row in reader.totals(period or Period(), by, ["cost_nano_usd"])}


def listed(config):
    """The request ids of the stored calls, newest first."""
    with reading(config) as reader:
        return [call["request_id"] for call in reader.calls(CallFilter(), 1000).calls]
