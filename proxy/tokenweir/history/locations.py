"""From the configuration to the history's database."""

import contextlib
from pathlib import Path

from tokenweir.config import Config
from tokenweir.errors import ConfigError
from tokenweir.history.database import Database, HistoryError, migrate
from tokenweir.history.sqlite import SqliteDatabase
from tokenweir.store.locations import sqlite_path


def history_path(config: Config) -> Path | None:
    """The history's file, or None if it is in PostgreSQL."""
    if config.history.url:
        return sqlite_path(config.history.url.get_secret_value())
    ledger = sqlite_path(config.store.url.get_secret_value()) or Path("tokenweir.db").absolute()
    return ledger.with_name(f"{ledger.stem}-history.db")


def location_of(config: Config) -> str:
    """Where the history is, for messages, so without credentials."""
    return str(history_path(config) or "PostgreSQL")


def is_one_replicas(config: Config) -> bool:
    """Whether other replicas may share the ledger, and keep their calls elsewhere."""
    return config.history.url is None and sqlite_path(config.store.url.get_secret_value()) is None


def check_location(config: Config) -> None:
    """Raises ConfigError for a `history.url` that can never work. It connects to nothing."""
    settings = config.history
    if not (settings.enabled and settings.url):
        return
    if settings.is_postgres:
        from tokenweir.history.postgres import connection_string  # an extra

        try:
            connection_string(settings.url.get_secret_value())
        except HistoryError as error:
            raise ConfigError(f"history.url: {error}.") from None
    elif history_path(config) == sqlite_path(config.store.url.get_secret_value()):
        raise ConfigError("history.url names the ledger's file. Give the history a file of its own.")


def open_database(config: Config, *, creates_file: bool = True) -> Database:
    """Connects and migrates. Raises HistoryError. A file that is not to be created reads as empty."""
    database: Database
    if path := history_path(config):
        is_there = creates_file or _may_exist(path)
        database = SqliteDatabase(path if is_there else None, config.history.max_bytes)
    else:
        from tokenweir.history.postgres import PostgresDatabase  # an extra

        assert config.history.url is not None
        database = PostgresDatabase(config.history.url.get_secret_value())
    with contextlib.ExitStack() as on_error:
        on_error.callback(database.close)
        migrate(database)
        on_error.pop_all()
    return database


def _may_exist(path: Path) -> bool:
    try:
        path.stat()
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return True
