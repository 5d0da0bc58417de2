"""What the history needs of a database, and the migrations that set one up. All of it blocks."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from importlib.resources import files
from string import Template
from typing import Any, Protocol

from tokenweir.history.entries import Row

Parameters = Mapping[str, str | int]

# Columns that several tables share. Past migrations are written with these, so they never change.
_COLUMN_GROUPS = {
    "spender": ("$text", "team key_name model upstream organization"),
    "figures": (
        "BIGINT",
        "requests estimated_requests uncached_input_tokens cache_read_tokens cache_write_tokens "
        "output_tokens cost_nano_usd unpriced_requests unmetered_requests",
    ),
    "token_costs": (
        "BIGINT",
        "uncached_input_nano_usd cache_read_nano_usd cache_write_nano_usd output_nano_usd",
    ),
}


class HistoryError(Exception):
    """The database did not answer, or refused. What was asked of it may or may not have happened."""


class UnstorableEntry(HistoryError):
    """The database will never take one of these values, so trying again is pointless."""


class Database(Protocol):
    """One connection. Statements are the SQL that both databases share, with parameters written `:name`.

    Statements run inside `reading` or `writing`, which raise `HistoryError` in place of the driver's errors.
    """

    schema_words: Mapping[str, str]  # what the migrations leave open

    def json_members(self, text: str) -> str:
        """SQL for the rows of `key` and `value` in an expression that holds a JSON object."""

    def json_member(self, text: str, name: str) -> str:
        """SQL for the value of one member of such an object, which is NULL if it has none of that name."""

    def json_items(self, text: str) -> str:
        """SQL for the rows of `value` in an expression that holds a JSON array."""

    def reading(self) -> AbstractContextManager[None]:
        """A transaction in which all statements see the same data."""

    def writing(self) -> AbstractContextManager[None]:
        """A transaction that no other writer runs beside, whichever process it is in."""

    def execute(self, statement: str, parameters: Parameters | None = None) -> list[tuple[Any, ...]]: ...

    def stream(self, query: str, parameters: Parameters) -> Iterator[tuple[Any, ...]]:
        """Like `execute`, for more rows than should be in memory at once."""

    def insert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None: ...

    def has_table(self, name: str) -> bool: ...

    def wipe_deleted(self) -> bool:
        """Rids the files of deleted rows, outside a transaction. Returns False if it must be tried again."""

    def interrupt(self) -> None:
        """From another thread, ends the running statement if it can."""

    def close(self) -> None: ...


def migrate(database: Database) -> None:
    """Brings the tables up to date. Of several replicas that start together, the first does it."""
    scripts = sorted((files(__package__) / "migrations").iterdir(), key=lambda script: script.name)
    with database.reading():
        if _version(database, len(scripts)) == len(scripts):
            return
    with database.writing():
        database.execute("CREATE TABLE IF NOT EXISTS tokenweir_migrations (version INTEGER PRIMARY KEY)")
        done = _version(database, len(scripts))
        for version, script in enumerate(scripts[done:], done + 1):
            for statement in _statements(script.read_text(), database):
                database.execute(statement)
            database.execute("INSERT INTO tokenweir_migrations VALUES (:version)", {"version": version})


def _statements(script: str, database: Database) -> list[str]:
    groups = {
        word: ", ".join(f"{column} {kind} NOT NULL" for column in columns.split())
        for word, (kind, columns) in _COLUMN_GROUPS.items()
    }
    with_columns = Template(Template(script).safe_substitute(groups))
    return with_columns.substitute(database.schema_words, now=int(time.time() * 1000)).strip().split(";\n")


def _version(database: Database, known: int) -> int:
    if not database.has_table("tokenweir_migrations"):
        return 0
    found: int = database.execute("SELECT COALESCE(MAX(version), 0) FROM tokenweir_migrations")[0][0]
    if found > known:
        raise HistoryError(
            f"it has format {found}, and this version of tokenweir reads format {known}. "
            "Upgrade tokenweir, or set history.url to another database"
        )
    return found
