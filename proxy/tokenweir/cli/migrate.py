"""`tokenweir migrate`: copy a SQLite ledger into Redis."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from tokenweir.cli.terminal import LEDGER_SECTIONS, ConfigOption, JsonOption, print_json, read_config


def migrate(
    config: ConfigOption = None,
    source: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="FILE",
            help="The SQLite ledger. Default: store.url if it is one, or ./tokenweir.db.",
        ),
    ] = None,
    target: Annotated[
        str | None, typer.Option("--to", metavar="URL", help="The Redis to add it to. Default: store.url.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Copy spend, daily totals and keys from SQLite into Redis. A second run adds only what is new."""
    import asyncio
    import time
    from dataclasses import asdict

    from tokenweir.budgets.migration import copy_ledger
    from tokenweir.store.locations import sqlite_path

    settings = read_config(config, LEDGER_SECTIONS)
    store_url = settings.store.url.get_secret_value()
    path = sqlite_path(source or store_url) or Path(source or "tokenweir.db").absolute()
    copied = asyncio.run(copy_ledger(path, target or store_url, settings, time.time()))
    if as_json:
        print_json(asdict(copied))
        return
    print(f"Copied {copied.source} to {copied.target}.")
    print(f"Accounts: {copied.accounts:,}. Daily totals: {copied.daily_totals:,}. Keys: {copied.keys:,}.")
    if copied.calls_in_flight:
        print(
            f"Calls in flight on SQLite: {copied.calls_in_flight:,}. Run this again in a minute.",
            file=sys.stderr,
        )
