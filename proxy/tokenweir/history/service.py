"""Runs reports on the history, each in a thread and on a connection of its own."""

import asyncio
import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TypeVar

from tokenweir.config import Config
from tokenweir.errors import Code, Refusal
from tokenweir.history.database import Database, HistoryError
from tokenweir.history.locations import location_of, open_database
from tokenweir.history.reader import Reader
from tokenweir.history.writer import Backlog, Writer

_T = TypeVar("_T")

_REPORTS_AT_ONCE = 4
_DEADLINE_SECONDS = 120


@contextlib.contextmanager
def connected(config: Config) -> Iterator[Database]:
    """The history's database, for a report or a command. Raises Refusal if it is off or unavailable."""
    if not config.history.enabled:
        raise Refusal(Code.INVALID_REQUEST, "This needs the history, which `history.enabled` turns off.")
    try:
        with contextlib.closing(open_database(config, creates_file=False)) as database:
            yield database
    except HistoryError as error:
        message = f"The history in {location_of(config)} is unavailable: {error}."
        raise Refusal(Code.STORE_UNAVAILABLE, message) from error


@contextlib.contextmanager
def reading(config: Config, team: str | None = None) -> Iterator[Reader]:
    """A reader for a command, which may block. Raises Refusal as `connected` does."""
    with connected(config) as database, database.reading():
        yield Reader(database, config, team, Backlog())


class History:
    """The history as a running proxy reads it. Making one opens nothing.

    Given the process's `writer`, answers also tell of the calls that it could not store.
    """

    def __init__(self, config: Callable[[], Config], writer: Writer | None = None) -> None:
        self._config = config
        self._writer = writer
        self._turns = asyncio.Semaphore(_REPORTS_AT_ONCE)

    async def read(self, report: Callable[[Reader], _T], team: str | None = None) -> _T:
        """Calls `report` with a reader of one team or all, which lasts until it returns. Raises Refusal."""
        job = _Job(self._config(), team, self._writer.backlog() if self._writer else Backlog())
        result: Future[_T] = Future()
        try:
            async with asyncio.timeout(_DEADLINE_SECONDS), self._turns:
                _in_background(lambda: job.run(report, result))
                return await asyncio.wrap_future(result)
        except TimeoutError:
            message = f"The history gave no answer in {_DEADLINE_SECONDS} seconds. Ask for a shorter period."
            raise Refusal(Code.STORE_UNAVAILABLE, message) from None
        finally:
            if not result.done():  # nobody waits for it any more
                _in_background(job.interrupt)


class _Job:
    """One report, which another thread can interrupt."""

    def __init__(self, config: Config, team: str | None, backlog: Backlog) -> None:
        self._config = config
        self._team = team
        self._backlog = backlog
        self._database: Database | None = None
        self._lock = threading.Lock()  # a connection must not be closed while it is being interrupted

    def run(self, report: Callable[[Reader], _T], result: Future[_T]) -> None:
        if not result.set_running_or_notify_cancel():
            return
        try:
            with connected(self._config) as database, self._interruptible(database), database.reading():
                answer = report(Reader(database, self._config, self._team, self._backlog))
        except Exception as error:  # noqa: BLE001 - it is raised again in the task that waits
            result.set_exception(error)
        else:
            result.set_result(answer)

    def interrupt(self) -> None:
        with self._lock:
            if self._database:
                self._database.interrupt()

    @contextlib.contextmanager
    def _interruptible(self, database: Database) -> Iterator[None]:
        self._database = database
        try:
            yield
        finally:
            with self._lock:
                self._database = None


def _in_background(work: Callable[[], None]) -> None:
    """Unlike an executor's, this thread cannot keep the process from ending while a database hangs."""
    threading.Thread(target=work, name="tokenweir-report", daemon=True).start()
