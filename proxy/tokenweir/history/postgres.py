"""The history in PostgreSQL, which replicas share. Importing this needs the `postgres` extra."""

import contextlib
import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from tokenweir.history.database import HistoryError, Parameters, UnstorableEntry
from tokenweir.history.entries import Row

_WRITERS_LOCK = 0x544B5748  # "TKWH"
_ROWS_PER_FETCH = 500
_PARAMETER = re.compile(r"(?<![\w:']):([a-z_]\w*)")
# A URL can override each of these. With them, a server that vanishes is noticed within half a minute.
_CONNECTION_DEFAULTS = {
    "application_name": "tokenweir",
    "client_encoding": "utf8",
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "tcp_user_timeout": 30_000,
}
# Settings last for one transaction, so that a pooler such as PgBouncer can stand in between.
_READING = """
    SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY;
    SET LOCAL statement_timeout = '120s'; SET LOCAL jit = off;
    SET LOCAL work_mem = '64MB'; SET LOCAL cursor_tuple_fraction = 1"""
# A writer names its rows by key, but a young table's statistics would have it scanned whole.
# A replica that freezes while it holds the lock is cut off.
_WRITING = f"""
    SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
    SET LOCAL statement_timeout = '120s'; SET LOCAL jit = off; SET LOCAL enable_seqscan = off;
    SET LOCAL idle_in_transaction_session_timeout = '15s';
    SELECT pg_advisory_xact_lock({_WRITERS_LOCK})"""


class PostgresDatabase:
    """A `Database` on a PostgreSQL server."""

    schema_words: Mapping[str, str] = MappingProxyType(
        # Text is compared by its bytes, which is quick, and sorts as SQLite does.
        {"id": "BIGINT", "text": 'TEXT COLLATE "C"', "clustered": "", "then_id": ", id"}
    )

    def __init__(self, url: str) -> None:
        self._cursor_numbers = itertools.count()
        with _own_errors():
            self._connection = psycopg.connect(
                connection_string(url), autocommit=True, prepare_threshold=None
            )

    def json_members(self, text: str) -> str:
        return f"json_each_text(CAST({text} AS JSON))"

    def json_member(self, text: str, name: str) -> str:
        return f"CAST({text} AS JSON) ->> CAST({name} AS TEXT)"

    def json_items(self, text: str) -> str:
        return f"json_array_elements_text(CAST({text} AS JSON))"

    def reading(self) -> contextlib.AbstractContextManager[None]:
        return self._transaction(_READING)

    def writing(self) -> contextlib.AbstractContextManager[None]:
        return self._transaction(_WRITING)

    @contextlib.contextmanager
    def _transaction(self, settings: str) -> Iterator[None]:
        with _own_errors(), self._connection.transaction():
            self._connection.execute(settings)
            yield

    def execute(self, statement: str, parameters: Parameters | None = None) -> list[tuple[Any, ...]]:
        cursor = self._connection.execute(_for_psycopg(statement), parameters or {})
        return cursor.fetchall() if cursor.rownumber is not None else []

    def stream(self, query: str, parameters: Parameters) -> Iterator[tuple[Any, ...]]:
        with self._connection.cursor(f"rows_{next(self._cursor_numbers)}") as cursor:
            cursor.itersize = _ROWS_PER_FETCH
            yield from cursor.execute(_for_psycopg(query), parameters)

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        with self._connection.cursor().copy(f"COPY {table} ({', '.join(columns)}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def has_table(self, name: str) -> bool:
        query = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = :name"
        return bool(self.execute(query, {"name": name}))

    def wipe_deleted(self) -> bool:
        """This is left to the server's autovacuum."""
        return True

    def interrupt(self) -> None:
        with contextlib.suppress(psycopg.Error):
            self._connection.cancel_safe(timeout=2)

    def close(self) -> None:
        self._connection.close()


def connection_string(url: str) -> str:
    """The URL with our defaults. Raises HistoryError, which does not quote it, if libpq cannot read it."""
    try:
        settings: dict[str, Any] = _CONNECTION_DEFAULTS | conninfo_to_dict(url)
    except (psycopg.ProgrammingError, UnicodeError):
        settings = {}
    if not settings or "@" in settings.get("host", "") or re.search(r"[^\d,]", settings.get("port", "")):
        raise HistoryError(
            "the URL cannot be read. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE with libpq's "
            "parameters alone, and percent-encode any @, / or % in the password"
        )
    return make_conninfo(**settings)


@functools.lru_cache(maxsize=128)
def _for_psycopg(statement: str) -> str:
    return _PARAMETER.sub(r"%(\1)s", statement)


@contextlib.contextmanager
def _own_errors() -> Iterator[None]:
    try:
        yield
    except (
        psycopg.DataError,
        psycopg.IntegrityError,
        psycopg.errors.ProgramLimitExceeded,
        UnicodeEncodeError,
    ) as error:
        raise UnstorableEntry(type(error).__name__) from error  # its message would quote the value
    except psycopg.Error as error:
        raise HistoryError(str(error).partition("\n")[0]) from error
