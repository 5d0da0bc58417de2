"""From `store.url` to a ledger. Nothing here touches the store."""

import os
from pathlib import Path

from tokenweir.errors import ConfigError
from tokenweir.store.ledger import Ledger
from tokenweir.store.spool import Spool
from tokenweir.store.sqlite.ledger import SqliteLedger

_SQLITE_PREFIX = "sqlite:///"


def ledger_at(url: str) -> Ledger:
    if path := sqlite_path(url):
        return SqliteLedger(path)
    if url.lower().startswith("redis"):
        # Imported late: the client takes a fifth of a second to load, and most installs never need it.
        from tokenweir.store.redis.client import connect
        from tokenweir.store.redis.ledger import RedisLedger

        return RedisLedger(connect(url))
    raise ConfigError(
        "store.url must be sqlite:///FILE, or begin with redis://, rediss://, redis+sentinel:// "
        "or redis+cluster://."
    )


def sqlite_path(url: str) -> Path | None:
    if not url.lower().startswith(_SQLITE_PREFIX):
        return None
    name = url[len(_SQLITE_PREFIX) :]
    if name in ("", ":memory:"):
        raise ConfigError("store.url must name a file, such as sqlite:///tokenweir.db.")
    return Path(name).expanduser().absolute()


def spool_for(ledger: Ledger, folder: Path | None) -> Spool:
    """The ledger's spool: in `folder` if that is given, else beside its file or in the working directory."""
    if ledger.is_shared:
        return Spool((folder or Path("tokenweir-spool")).absolute(), ledger.location)
    folder = (folder or Path(f"{ledger.location}-spool")).absolute()
    return Spool(folder, os.path.relpath(ledger.location, folder))  # the two can be moved together
