"""The history in a SQLite file."""

import contextlib
import itertools
import shutil
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from tokenweir.history.database import HistoryError, Parameters, UnstorableEntry
from tokenweir.history.entries import Row

_APPLICATION_ID = 0x544B5748  # "TKWH"
_BUSY_SECONDS = 5
_PAGE_BYTES = 4096
_CACHE_KIB = 8192
_MOST_LOG_BYTES = 16 * 1024 * 1024
_ROWS_PER_INSERT = (128, 16, 1)


class Size(NamedTuple):
    """How large the file is, and how much of it is in use. Both include the room for its write-ahead log."""

    file_bytes: int
    used_bytes: int


class SqliteDatabase:
    """A `Database` in a file, or without a path, an empty one in memory."""

    schema_words: Mapping[str, str] = MappingProxyType(
        # An index ends in the row's id without being told.
        {"id": "INTEGER", "text": "TEXT", "clustered": "WITHOUT ROWID", "then_id": ""}
    )

    def __init__(self, path: Path | None, max_bytes: int) -> None:
        self._path = path
        self._log_bytes = min(max_bytes // 8, _MOST_LOG_BYTES)
        with _own_errors(), contextlib.ExitStack() as on_error:
            if path:
                path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(path or ":memory:", _BUSY_SECONDS, isolation_level=None)
            on_error.callback(self.close)
            self._prepare()
            on_error.pop_all()

    def _prepare(self) -> None:
        ((application_id, is_empty),) = self.execute(
            "SELECT application_id, NOT EXISTS (SELECT 1 FROM sqlite_master) FROM pragma_application_id"
        )
        if is_empty:
            self.execute("PRAGMA auto_vacuum = INCREMENTAL")
            self.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        elif application_id != _APPLICATION_ID:
            raise HistoryError("it is another database. Set history.url to a file of its own")
        for setting in (
            "journal_mode = WAL",
            "synchronous = NORMAL",
            "secure_delete = FAST",  # some builds would write every freed page again
            f"cache_size = -{_CACHE_KIB}",
            f"wal_autocheckpoint = {self._log_bytes // _PAGE_BYTES // 2 + 1}",
            f"journal_size_limit = {self._log_bytes}",
        ):
            self.execute(f"PRAGMA {setting}")

    def json_members(self, text: str) -> str:
        return f"json_each({text})"

    json_items = json_members

    def json_member(self, text: str, name: str) -> str:
        """A JSON path would be quicker, but cannot spell a name with a quote in it."""
        return f"(SELECT value FROM json_each({text}) WHERE key = {name})"

    def reading(self) -> contextlib.AbstractContextManager[None]:
        return self._transaction("BEGIN")

    def writing(self) -> contextlib.AbstractContextManager[None]:
        return self._transaction("BEGIN IMMEDIATE")

    @contextlib.contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        with _own_errors(), self._connection:
            self.execute(begin)
            yield

    def execute(self, statement: str, parameters: Parameters | None = None) -> list[tuple[Any, ...]]:
        return self._connection.execute(statement, parameters or {}).fetchall()

    def stream(self, query: str, parameters: Parameters) -> Iterator[tuple[Any, ...]]:
        return self._connection.execute(query, parameters)

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        """`executemany` would give up the interpreter lock for each row, and wait to get it back.

        So a statement takes many rows. It comes in a few sizes, each of which is compiled once.
        """
        one_row, done = f"({', '.join('?' * len(columns))})", 0
        for size in _ROWS_PER_INSERT:
            # OR FAIL spares SQLite a journal for each statement. An error undoes the whole transaction.
            statement = (
                f"INSERT OR FAIL INTO {table} ({', '.join(columns)}) VALUES {', '.join([one_row] * size)}"
            )
            while len(rows) - done >= size:
                values = list(itertools.chain.from_iterable(rows[done : done + size]))
                self._connection.execute(statement, values)
                done += size

    def has_table(self, name: str) -> bool:
        return bool(self.execute("SELECT 1 FROM sqlite_master WHERE name = :name", {"name": name}))

    def size(self) -> Size:
        with _own_errors():
            ((pages, free_pages),) = self.execute("SELECT * FROM pragma_page_count, pragma_freelist_count")
        file_bytes = pages * _PAGE_BYTES + self._log_bytes
        return Size(file_bytes, file_bytes - free_pages * _PAGE_BYTES)

    def shrink_to(self, file_bytes: int) -> None:
        """Gives free pages back to the disk. It does not wait for a report that still reads the log."""
        pages = max(1, (self.size().file_bytes - file_bytes) // _PAGE_BYTES + 1)
        with _own_errors():
            self._connection.executescript(
                f"PRAGMA incremental_vacuum({pages}); PRAGMA busy_timeout = 0; "
                f"PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}"
            )

    def wipe_deleted(self) -> bool:
        """Rewrites the file, since pages that were rearranged keep old copies of rows in their gaps."""
        if self._path is None:
            return True
        with _own_errors():
            # It takes a copy and a log of the file's size, on what may be the ledger's disk.
            has_room = shutil.disk_usage(self._path.parent).free > 3 * self.size().used_bytes
            if has_room:
                self.execute("VACUUM")
            ((is_busy, _, _),) = self.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return has_room and not is_busy

    def interrupt(self) -> None:
        self._connection.interrupt()

    def close(self) -> None:
        self._connection.close()


@contextlib.contextmanager
def _own_errors() -> Iterator[None]:
    try:
        yield
    except (sqlite3.IntegrityError, sqlite3.DataError, OverflowError, UnicodeEncodeError) as error:
        raise UnstorableEntry(type(error).__name__) from error
    except sqlite3.Error as error:
        raise HistoryError(str(error)) from error
    except OSError as error:
        raise HistoryError(error.strerror) from error
