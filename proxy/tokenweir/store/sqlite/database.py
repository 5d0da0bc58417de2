"""Opening the ledger's file, and the chores that keep it small. These block, so they run in a thread."""

import contextlib
import sqlite3
import time
from collections.abc import Callable, Iterator
from importlib.resources import files
from pathlib import Path
from typing import Protocol, TypeVar

from tokenweir.errors import ConfigError
from tokenweir.store.ledger import MEMORY_SECONDS, SETTLED_MEMORY_SECONDS, newer_format

_T = TypeVar("_T")

FORMAT = 1
_APPLICATION_ID = 0x544B5752  # "TKWR"
_BUSY_SECONDS = 5
_ROWS_PER_DELETE = 1000


class InThread(Protocol):
    """Runs work on the ledger's second connection, off the event loop. Raises StoreError."""

    async def __call__(self, work: Callable[[sqlite3.Connection], _T]) -> _T: ...


def open_database(path: Path) -> sqlite3.Connection:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as on_error:
            connection = sqlite3.connect(path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
            on_error.callback(connection.close)
            _prepare(connection, path)
            on_error.pop_all()
    except (OSError, sqlite3.Error) as error:
        if is_busy(error):
            raise
        raise ConfigError(f"The ledger {path} cannot be opened: {error}. Check store.url.") from error
    return connection


def is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


@contextlib.contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    with connection:
        yield


def checkpoint(connection: sqlite3.Connection) -> int:
    """Flush the write-ahead log to disk without blocking writers, and return its length in pages."""
    pages: int = connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()[1]
    return pages


def restart_log(connection: sqlite3.Connection) -> None:
    """With writers paused, empty the log, and make the first write to it, which waits for the disk."""
    with transaction(connection):
        pass  # waits for a write that had already begun
    checkpoint(connection)
    connection.execute("REPLACE INTO meta VALUES ('log_restarted_at', ?)", (str(time.time()),))


def prune(connection: sqlite3.Connection, now: float) -> None:
    query = "SELECT book, member, keep_until FROM accounts WHERE keep_until BETWEEN 1 AND ?"
    # A session that has come back meanwhile has another `keep_until`.
    statement = "DELETE FROM accounts WHERE book = ? AND member = ? AND keep_until = ?"
    _delete_in_steps(connection, statement, connection.execute(query, (now,)).fetchall())
    expired = connection.execute("SELECT key FROM owners WHERE expires_at < ?", (now,))
    _delete_in_steps(connection, "DELETE FROM owners WHERE key = ?", expired.fetchall())
    for table, column, seconds in (
        ("batch_objects", "expires_at", 0),
        ("lapsed_holds", "lapsed_at", MEMORY_SECONDS),
        ("lapse_notices", "due_at", MEMORY_SECONDS),
        ("writers", "seen_at", MEMORY_SECONDS),
        ("rates", "updated_at", MEMORY_SECONDS),
        ("long_settlements", "settled_at", SETTLED_MEMORY_SECONDS),
    ):
        connection.execute(f"DELETE FROM {table} WHERE {column} < ?", (now - seconds,))
    connection.execute(
        "DELETE FROM long_holds WHERE id NOT IN (SELECT id FROM holds UNION ALL SELECT id FROM lapsed_holds)"
    )


def _delete_in_steps(connection: sqlite3.Connection, statement: str, keys: list[tuple[str, ...]]) -> None:
    """Deletes rows that were found beforehand, so that the write lock is never held for long."""
    for start in range(0, len(keys), _ROWS_PER_DELETE):
        with transaction(connection):
            connection.executemany(statement, keys[start : start + _ROWS_PER_DELETE])
        time.sleep(0.005)


def _prepare(connection: sqlite3.Connection, path: Path) -> None:
    if _is_empty(connection):
        with transaction(connection):
            if _is_empty(connection):  # another process may have been quicker
                _create(connection)
    if connection.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise ConfigError(f"{path} is another program's database. Set store.url to a file of its own.")
    if (found := connection.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
        raise newer_format(f"The ledger {path}", found, FORMAT)
    _run_file(connection, "additions.sql")
    # A commit then reaches the operating system at once, and the disk at the next checkpoint.
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = NORMAL")
    connection.execute("PRAGMA wal_autocheckpoint = 0")


def _is_empty(connection: sqlite3.Connection) -> bool:
    return connection.execute("SELECT 1 FROM sqlite_master").fetchone() is None


def _create(connection: sqlite3.Connection) -> None:
    _run_file(connection, "schema.sql")
    _run_file(connection, "additions.sql")
    connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    connection.execute(f"PRAGMA user_version = {FORMAT}")


def _run_file(connection: sqlite3.Connection, name: str) -> None:
    # `executescript` would commit first, and so give up the lock.
    for statement in files(__package__).joinpath(name).read_text().split(";\n"):
        connection.execute(statement)
