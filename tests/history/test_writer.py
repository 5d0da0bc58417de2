import asyncio
import contextlib
import sqlite3
import time
from datetime import timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.history.fixtures import NOON, charged_call, costs, listed, store
from tests.support.programs import free_port
from tests.support.proxy import eventually
from tokenweir.config import Config
from tokenweir.errors import Refusal
from tokenweir.history import writer as writing
from tokenweir.history.database import HistoryError
from tokenweir.history.locations import open_database
from tokenweir.history.periods import Period, to_ms
from tokenweir.history.service import History, connected, reading
from tokenweir.history.writer import Writer
from tokenweir.telemetry.history import entry_of


def entries(*records):
    return [entry_of(record, ZoneInfo("UTC")) for record in records]


@contextlib.asynccontextmanager
async def started(config, clock=NOON.timestamp, **options):
    writer = Writer(config, clock, **options)
    writer.start()
    try:
        yield writer
    finally:
        await writer.close()


async def until(writer, condition):
    await eventually(lambda: writer.write_now() or condition())


async def test_what_is_queued_at_the_end_is_stored(history_config):
    async with started(history_config) as writer:
        writer.add(entries(*(charged_call() for _ in range(2500))))
    assert costs(history_config, ["team"]) == {("search",): 250_000}


async def test_a_commit_whose_reply_is_lost_counts_once(history_config, monkeypatch):
    def open_flaky(config):
        database = open_database(config)
        commit = database.writing

        @contextlib.contextmanager
        def losing_the_reply():
            with commit():
                yield
            if lost_replies:
                raise lost_replies.pop()

        database.writing = losing_the_reply
        return database

    lost_replies = [HistoryError("the connection broke")] * 2
    monkeypatch.setattr(writing, "open_database", open_flaky)
    writer = Writer(history_config, NOON.timestamp)
    writer.add(entries(charged_call(user="al")))
    writer.start()
    await until(writer, lambda: writer.written_calls)
    await writer.close()
    assert not lost_replies
    assert costs(history_config, ["user"]) == {("al",): 100}


async def test_an_entry_that_no_database_takes_is_lost_alone(history_config):
    async with started(history_config) as writer:
        writer.add(entries(charged_call(), charged_call(cost=2**63), charged_call(), charged_call()))
    assert (writer.written_calls, writer.lost_calls) == (3, 1)
    assert costs(history_config, ["team"]) == {("search",): 300}


async def test_records_wait_for_an_unwritable_file_and_a_loss_is_shown(tmp_path, caplog):
    (tmp_path / "folder").write_text("a file is in the way")
    config = Config(history={"url": f"sqlite:///{tmp_path}/folder/history.db"})
    offered = entries(*(charged_call() for _ in range(10)))
    async with started(config, max_queued_bytes=7 * offered[0].size_bytes) as writer:
        writer.add(offered)
        await until(writer, lambda: not writer.is_up)
        (tmp_path / "link").symlink_to(tmp_path / "elsewhere")  # no file to read, and no way to make one
        (tmp_path / "link").replace(tmp_path / "folder")  # at once, or the writer might make the folder
        gaps = await History(lambda: config, writer).read(lambda reader: reader.coverage(Period()))
        assert (gaps.lost_calls, gaps.stuck_calls) == (3, 7)
        (tmp_path / "elsewhere").mkdir()
        await until(writer, lambda: writer.is_up and not writer.queued_calls)
        gaps = await History(lambda: config, writer).read(lambda reader: reader.coverage(Period()))
        assert (gaps.lost_calls, gaps.stuck_calls) == (3, 0)
    assert len(listed(config)) == 7
    with reading(config) as reader:  # a command, or another replica
        assert reader.coverage(Period(to_ms(NOON))).to_json() == {
            "partial": True,
            "lost_calls": 3,
            "notes": ["This answer is partial: the history lost 3 calls of this time."],
        }
        assert reader.coverage(Period(to_ms(NOON + timedelta(hours=1)))).to_json() == {}
    assert caplog.text.count("cannot be written") == 1


async def test_calls_expire_after_keep_days(history_url):
    config = Config(history={"url": history_url, "keep_days": "7 days"})
    old, recent = charged_call(NOON - timedelta(days=7, seconds=1)), charged_call(NOON - timedelta(days=6))
    store(config, old, recent)
    async with started(config):
        pass
    assert listed(config) == [recent.request_id]


async def test_replicas_that_start_together_migrate_once_and_lose_nothing(history_config):
    writers = [Writer(history_config, NOON.timestamp) for _ in range(6)]
    for writer in writers:
        writer.add(entries(*(charged_call(user=f"u-{number % 7}") for number in range(100))))
    for writer in writers:
        writer.start()
    for writer in writers:
        await until(writer, lambda writer=writer: not writer.queued_calls)
        await writer.close()
    assert sum(costs(history_config, ["user"]).values()) == 60_000
    with connected(history_config) as database, database.reading():
        assert database.execute("SELECT COUNT(*) FROM extent") == [(1,)]


def test_a_newer_format_is_left_alone(history_config):
    store(history_config)
    with connected(history_config) as database, database.writing():
        database.execute("INSERT INTO tokenweir_migrations VALUES (999)")
    with pytest.raises(Refusal, match=r"has format 999.*Upgrade tokenweir"):
        listed(history_config)


def test_another_programs_file_is_left_alone(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "other.db")) as connection:
        connection.execute("CREATE TABLE notes (text)")
    before = (tmp_path / "other.db").read_bytes()
    with pytest.raises(HistoryError, match="a file of its own"):
        open_database(Config(history={"url": f"sqlite:///{tmp_path}/other.db"}))
    assert (tmp_path / "other.db").read_bytes() == before


@pytest.mark.parametrize("password", ["s3cret", "s3cret%zz"])
def test_no_error_quotes_the_password(password):
    url = f"postgresql://127.0.0.1:{password}@127.0.0.1:{free_port()}/history"
    with pytest.raises(Refusal, match="unavailable") as refused:
        listed(Config(history={"url": url}))
    assert "cret" not in refused.value.message


async def test_a_report_that_nobody_waits_for_is_ended(history_config):
    def endless(reader):
        try:
            began.append(time.monotonic())
            reader._database.execute(
                "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT MAX(i) FROM n"
            )
        finally:
            ended.append(True)

    began, ended = [], []
    report = asyncio.ensure_future(History(lambda: history_config).read(endless))
    await eventually(lambda: began and time.monotonic() - began[0] > 0.2)
    report.cancel()
    await eventually(lambda: ended)
