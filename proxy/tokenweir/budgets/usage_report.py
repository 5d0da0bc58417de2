"""The usage report as JSON and CSV, the same for the command line and the admin API.

A report can have a row for each session, so it is written piece by piece as its rows are read.
"""

import csv
import io
import itertools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any
from zoneinfo import ZoneInfo

from tokenweir.errors import Code, Refusal
from tokenweir.jsoncodec import encode
from tokenweir.money import format_usd
from tokenweir.prompt import Json
from tokenweir.store.entries import TOTAL_COLUMNS
from tokenweir.store.ledger import DIMENSIONS, Totals

HISTORY_DIMENSIONS = ("hour", "organization", "user", "session")  # and each tag
TAG_PREFIX = "tag:"
FIGURES = tuple("cost_usd" if column == "cost_nano_usd" else column for column in TOTAL_COLUMNS)

_COST = FIGURES.index("cost_usd")
_MOST_DIMENSIONS = 16
_ROWS_PER_PIECE = 100
_FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass(frozen=True, slots=True)
class UsageReport:
    """Totals for a range of days, both included. Its `rows` can be read once."""

    start: date
    end: date
    by: Sequence[str]
    rows: Iterable[Totals]
    gaps: Mapping[str, Any] = field(default_factory=dict)  # what the history says that it lacks


def parse_dimensions(text: str) -> tuple[str, ...]:
    """Reads what to group by, such as "team,tag:feature". Only a tag's name keeps its case."""
    names = tuple(dict.fromkeys(map(_dimension, text.split(","))))
    if len(names) > _MOST_DIMENSIONS:
        raise Refusal(Code.INVALID_REQUEST, f"Group by at most {_MOST_DIMENSIONS} dimensions.")
    return names


def _dimension(text: str) -> str:
    kind, colon, tag = (part.strip() for part in text.partition(":"))
    if kind.lower() + colon == TAG_PREFIX and tag and tag.isprintable():
        return TAG_PREFIX + tag
    if not colon and kind.lower() in (*DIMENSIONS, *HISTORY_DIMENSIONS):
        return kind.lower()
    known = ", ".join((*DIMENSIONS, *HISTORY_DIMENSIONS))
    raise Refusal(Code.INVALID_REQUEST, f"Group by one or more of {known} and tag:NAME, with commas.")


def is_in_ledger(by: Sequence[str]) -> bool:
    """Whether the ledger can group so. Otherwise the report comes from the history."""
    return set(by) <= set(DIMENSIONS)


def report_days(start: date | None, end: date | None, timezone: str) -> tuple[date, date]:
    """The first and last day of a report, which by default covers the month so far."""
    end = end or datetime.now(ZoneInfo(timezone)).date()
    if start and start > end:
        raise Refusal(Code.INVALID_REQUEST, f"The range starts on {start}, after its end on {end}.")
    return start or end.replace(day=1), end


def figures_json(counts: Sequence[int]) -> Json:
    return dict(zip(FIGURES, _cells(counts), strict=True))


def sum_counts(counts: Iterable[Sequence[int]]) -> tuple[int, ...]:
    return tuple(map(sum, zip([0] * len(FIGURES), *counts, strict=True)))


def json_pieces(report: UsageReport) -> Iterator[bytes]:
    """The pieces of one JSON object."""
    names, total, separator = (*report.by, *FIGURES), sum_counts([]), b""
    yield encode({"start": report.start.isoformat(), "end": report.end.isoformat()})[:-1] + b',"rows":['
    for rows in in_pieces(report.rows):
        objects = [dict(zip(names, (*row.names, *_cells(row.counts)), strict=True)) for row in rows]
        yield separator + encode(objects)[1:-1]
        total, separator = sum_counts([total, *(row.counts for row in rows)]), b","
    yield b"]," + encode({"total": figures_json(total), **report.gaps})[1:]


def csv_pieces(report: UsageReport) -> Iterator[bytes]:
    """The pieces of a CSV file."""
    yield csv_lines([[*map(as_text, report.by), *FIGURES]])
    for rows in in_pieces(report.rows):
        yield csv_lines([*map(as_text, row.names), *_cells(row.counts)] for row in rows)


def in_pieces(rows: Iterable[Totals]) -> Iterator[list[Totals]]:
    """A few rows at a time. Between them, the event loop gets the interpreter lock."""
    remaining = iter(rows)
    while piece := list(itertools.islice(remaining, _ROWS_PER_PIECE)):
        yield piece
        time.sleep(0)


def csv_lines(lines: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(lines)
    return text.getvalue().encode()


def as_text(name: str) -> str:
    """Callers choose these names, and a spreadsheet would run one that looks like a formula."""
    # Where the list separator is a semicolon, a cell begins after each one.
    return ";".join(
        f"'{part}" if part.lstrip(' "').startswith(_FORMULA_STARTS) else part for part in name.split(";")
    )


def _cells(counts: Sequence[int]) -> list[int | str]:
    cells: list[int | str] = list(counts)
    cells[_COST] = format_usd(counts[_COST])
    return cells
