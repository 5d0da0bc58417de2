"""Where the record of each call is kept, and for how long."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from tokenweir.config.extras import require_extra
from tokenweir.config.values import ByteSize, PositiveQuantity, Section

_SQLITE_URL = re.compile(r"(?i)sqlite:///(?!:memory:$).+")
_POSTGRES_URL = re.compile(r"(?i)postgres(?:ql)?(?:\+\w+)?://")


def _without_days(value: object) -> object:
    return re.sub(r"(?i)\s*d(?:ays?)?\s*$", "", value) if isinstance(value, str) else value


def _database_url(value: object) -> str:
    url = (value.get_secret_value() if isinstance(value, SecretStr) else str(value)).strip()
    if scheme := _POSTGRES_URL.match(url):
        return "postgresql://" + url[scheme.end() :]  # SQLAlchemy's URLs name a driver, which libpq refuses
    if not _SQLITE_URL.fullmatch(url):
        raise ValueError(
            "expected sqlite:///FILE (four slashes for an absolute path) or postgresql://USER@HOST/DATABASE"
        )
    return url


class HistorySettings(Section):
    """The `history` section."""

    enabled: bool = True
    url: Annotated[SecretStr, BeforeValidator(_database_url)] | None = None  # None for a file of its own
    keep_days: Annotated[PositiveQuantity, Field(le=36_500), BeforeValidator(_without_days)] = 30
    max_bytes: ByteSize = 1024**3  # SQLite alone

    @property
    def is_postgres(self) -> bool:
        return self.url is not None and self.url.get_secret_value().startswith("postgresql://")

    @model_validator(mode="after")
    def _has_driver(self) -> "HistorySettings":
        if self.enabled and self.is_postgres:
            require_extra("a postgresql:// url", "postgres", "psycopg")
        return self
