"""The bounded queue in front of the database, and the thread that empties it."""

import asyncio
import itertools
import logging
import secrets
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple
from zoneinfo import ZoneInfo

from tokenweir.config import Config
from tokenweir.history.changes import add_calls, save_losses
from tokenweir.history.database import Database, HistoryError, UnstorableEntry
from tokenweir.history.entries import Entry
from tokenweir.history.locations import location_of, open_database
from tokenweir.history.periods import DAY_MS, HOUR_MS
from tokenweir.history.retention import drop_expired_calls, drop_to_fit
from tokenweir.history.sqlite import SqliteDatabase

log = logging.getLogger(__name__)

_MAX_QUEUED_BYTES = 64 * 1024 * 1024  # about 45,000 calls
_CALLS_PER_BATCH = 2000
_INTERVAL_SECONDS = 1.0
_EXPIRY_INTERVAL_SECONDS = 15
_STUCK_SECONDS = 10
_CLOSING_SECONDS = 5


class Backlog(NamedTuple):
    """What a writer knows and its database does not."""

    stuck_calls: int = 0  # waiting for a database that is down
    lost_calls_by_hour: Mapping[int, int] | None = None
    writer: str = ""


class Writer:
    """Takes entries without ever waiting, and stores them in batches. Those that do not fit are counted."""

    def __init__(
        self,
        config: Config,
        clock: Callable[[], float] = time.time,
        max_queued_bytes: int = _MAX_QUEUED_BYTES,
    ) -> None:
        self.config = config  # a reload replaces it
        self.written_calls = 0
        self._clock = clock
        self._max_queued_bytes = max_queued_bytes
        self._name = secrets.token_hex(8)

        self._lock = threading.Lock()  # for the next three
        self._queue: deque[Entry] = deque()  # an entry leaves it once it is committed
        self._queued_bytes = 0
        self._losses: Counter[int] = Counter()

        self._database: Database | None = None
        self._saved_losses: Counter[int] = Counter()
        self._expires_at = 0.0
        self._has_failed = False
        self._last_round_at = clock()
        self._is_closing = False
        self._wake = threading.Event()
        # A daemon, so that a database that hangs cannot keep the process from ending.
        self._thread = threading.Thread(target=self._run, name="tokenweir-history", daemon=True)

    @property
    def is_up(self) -> bool:
        """False while the database fails, or leaves the thread waiting."""
        return not self._has_failed and self._clock() - self._last_round_at < _STUCK_SECONDS

    @property
    def queued_calls(self) -> int:
        return len(self._queue)

    @property
    def lost_calls(self) -> int:
        with self._lock:
            return self._losses.total()

    def backlog(self) -> Backlog:
        with self._lock:
            return Backlog(0 if self.is_up else len(self._queue), dict(self._losses), self._name)

    def start(self) -> None:
        self._thread.start()

    def add(self, entries: Iterable[Entry]) -> None:
        with self._lock:
            for entry in entries:
                if self._queued_bytes + entry.size_bytes <= self._max_queued_bytes:
                    self._queue.append(entry)
                    self._queued_bytes += entry.size_bytes
                else:
                    self._losses[_hour_of(entry.at_ms)] += 1

    def count_lost(self, calls: int, at_ms: int) -> None:
        """Notes calls that will never be stored."""
        with self._lock:
            self._losses[_hour_of(at_ms)] += calls

    def write_now(self) -> None:
        """Ends the thread's wait for the next batch."""
        self._wake.set()

    async def close(self) -> None:
        """Gives the thread a few seconds to store what is queued."""
        self._is_closing = True
        self.write_now()
        if self._thread.is_alive():
            await asyncio.to_thread(self._thread.join, _CLOSING_SECONDS)
        if unsaved := len(self._queue) + self.lost_calls - self._saved_losses.total():
            log.error("The history lost %d calls that it could not write before the proxy stopped.", unsaved)

    def _run(self) -> None:
        while True:
            self._wake.clear()
            is_last, self._last_round_at = self._is_closing, self._clock()
            try:
                has_more = self._work()
            except Exception as error:  # noqa: BLE001 - were the thread to end, nothing would be stored again
                has_more = False
                self._mark_down(str(error) if isinstance(error, HistoryError) else repr(error))
            if is_last and not (has_more and self._queue):
                return self._disconnect()
            if not has_more:
                self._wake.wait(_INTERVAL_SECONDS)

    def _work(self) -> bool:
        """Stores one batch and does the chores that are due. Returns whether more work is waiting."""
        config = self.config
        database = self._database = self._database or open_database(config)
        with self._lock:
            batch = list(itertools.islice(self._queue, _CALLS_PER_BATCH))
            losses = self._losses.copy()
        if batch:
            self._store(database, batch)
        if losses != self._saved_losses:
            self._save_losses(database, losses)
        has_more = len(batch) == _CALLS_PER_BATCH
        if self._clock() >= self._expires_at:
            if drop_expired_calls(database, int(self._clock() * 1000) - config.history.keep_days * DAY_MS):
                has_more = True
            else:
                self._expires_at = self._clock() + _EXPIRY_INTERVAL_SECONDS
        if isinstance(database, SqliteDatabase):
            has_more |= drop_to_fit(database, config.history.max_bytes, ZoneInfo(config.timezone))
        if self._has_failed:
            self._has_failed = False
            log.info("The history is being written again.")
        return has_more

    def _store(self, database: Database, batch: Sequence[Entry]) -> None:
        """Stores the first entries of the queue, and takes them off it."""
        try:
            with database.writing():
                add_calls(database, batch)
            self.written_calls += len(batch)
        except UnstorableEntry as error:
            if half := len(batch) // 2:  # one bad entry must not take the others with it
                self._store(database, batch[:half])
                self._store(database, batch[half:])
                return
            log.error("The history cannot store the call %s: %s.", batch[0].request_id, error)
            self.count_lost(1, batch[0].at_ms)
        with self._lock:
            self._queued_bytes -= sum(self._queue.popleft().size_bytes for _ in batch)

    def _save_losses(self, database: Database, losses: Counter[int]) -> None:
        new = losses - self._saved_losses
        with database.writing():
            save_losses(database, self._name, {hour: losses[hour] for hour in new})
        self._saved_losses = losses
        log.warning("The history lost %d calls. The ledger has their charges.", new.total())

    def _mark_down(self, cause: str) -> None:
        self._disconnect()
        self._expires_at = 0  # that chore writes, so it shows when the database is back
        if not self._has_failed:
            self._has_failed = True
            log.warning(
                "The history in %s cannot be written: %s. Calls go on, and their records wait in memory.",
                location_of(self.config),
                cause,
            )

    def _disconnect(self) -> None:
        if self._database:
            self._database.close()
            self._database = None


def _hour_of(at_ms: int) -> int:
    return at_ms - at_ms % HOUR_MS
