"""What all commands share: the common options, and output that is safe to pipe.

`--help` imports this module, so anything heavy is imported where it is used.
"""

import json
import os
import sys
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from tokenweir.config import Config

DEFAULT_CONFIG_FILE = Path("tokenweir.yaml")
# The sections that two kinds of command use.
LEDGER_SECTIONS = ("store", "timezone", "organizations", "team_defaults", "teams")
MODEL_SECTIONS = ("upstreams", "models", "prices", "limits", "team_defaults")

ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config",
        "-c",
        envvar="TOKENWEIR_CONFIG",
        metavar="FILE",
        help="The configuration file. Default: ./tokenweir.yaml, if there is one.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def config_file(path: Path | None) -> Path | None:
    """The file that `--config` stands for, or None where the defaults apply."""
    if path is None and DEFAULT_CONFIG_FILE.exists():
        return DEFAULT_CONFIG_FILE
    return path


def read_config(path: Path | None, uses: Collection[str] | None = None) -> "Config":
    """The configuration. Given the sections that a command `uses`, only their variables must be set."""
    from tokenweir.config import Config, load_config

    file = config_file(path)
    return Config() if file is None else load_config(file, uses=uses)


def print_json(value: object) -> None:
    """Decimals, dates and paths come out as strings."""
    print(json.dumps(value, indent=2, default=str))


def printable(text: str) -> str:
    """Spell out control characters, so that users' text cannot drive the terminal or break a line."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a ruled table on a terminal; elsewhere plain columns, one line a row."""
    header = [printable(column) for column in columns]
    cells = [["" if cell is None else printable(str(cell)) for cell in row] for row in rows]
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        _print_ruled(header, cells)
    else:
        _print_plain([header, *cells])


def _print_ruled(header: list[str], rows: list[list[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(*(Column(Text(name), overflow="fold") for name in header), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(Text, row))
    Console().print(table)


def _print_plain(rows: list[list[str]]) -> None:
    from rich.cells import cell_len

    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        print("  ".join(padded).rstrip())
