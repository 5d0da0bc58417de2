"""`tokenweir usage`: the chargeback report."""

import contextlib
import dataclasses
import itertools
import json
import sys
from collections.abc import Iterator, Mapping
from datetime import date
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tokenweir.cli.terminal import (
    LEDGER_SECTIONS,
    MODEL_SECTIONS,
    ConfigOption,
    JsonOption,
    print_json,
    print_table,
    printable,
    read_config,
)

if TYPE_CHECKING:
    from tokenweir.budgets.usage_report import UsageReport
    from tokenweir.config import Config

HISTORY_SECTIONS = (*LEDGER_SECTIONS, "history")

_HEADINGS = {
    "requests": "requests",
    "estimated_requests": "estimated",
    "uncached_input_tokens": "input",
    "cache_read_tokens": "cache read",
    "cache_write_tokens": "cache write",
    "output_tokens": "output",
    "cost_usd": "cost (USD)",
}
_HEADINGS_IF_ANY = {"unpriced_requests": "unpriced", "unmetered_requests": "unmetered"}


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter("expected a date such as 2027-01-31") from None


def usage(
    config: ConfigOption = None,
    start: Annotated[
        date | None,
        typer.Option(
            "--from", parser=_day, metavar="DATE", help="The first day. Default: the 1st of the month."
        ),
    ] = None,
    end: Annotated[
        date | None, typer.Option("--to", parser=_day, metavar="DATE", help="The last day. Default: today.")
    ] = None,
    team: Annotated[str | None, typer.Option(help="Only this team.")] = None,
    by: Annotated[
        str,
        typer.Option(
            metavar="NAMES", help="What to group by. Also hour, organization, user, session and tag:NAME."
        ),
    ] = "day,team,key,model,upstream",
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")] = False,
    as_focus: Annotated[bool, typer.Option("--focus", help="Print FOCUS 1.2, for a FinOps tool.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show requests, tokens and cost for a range of days."""
    from tokenweir.budgets.focus import focus_dimensions, focus_pieces
    from tokenweir.budgets.usage_report import csv_pieces, json_pieces, parse_dimensions, report_days
    from tokenweir.catalog.catalog import Catalog

    if as_csv + as_focus + as_json > 1:
        raise typer.BadParameter("choose one of --csv, --focus and --json")
    dimensions = focus_dimensions(parse_dimensions(by)) if as_focus else parse_dimensions(by)
    settings = read_config(config, (*HISTORY_SECTIONS, *MODEL_SECTIONS) if as_focus else HISTORY_SECTIONS)
    with _reading(settings, *report_days(start, end, settings.timezone), team, dimensions) as report:
        if as_csv or as_focus:
            pieces = focus_pieces(report, settings, Catalog(settings)) if as_focus else csv_pieces(report)
            # As bytes, so that neither the locale nor the platform's line ending changes the file.
            sys.stdout.buffer.writelines(pieces)
        elif as_json:
            print_json(json.loads(b"".join(json_pieces(report))))
        elif (answer := json.loads(b"".join(json_pieces(report))))["rows"]:
            _print_report(answer, dimensions)
    print_notes(report.gaps)


def print_notes(answer: Mapping[str, Any]) -> None:
    """Says on standard error what an answer from the history lacks."""
    sys.stdout.flush()
    for note in answer.get("notes", ()):
        print(note, file=sys.stderr)


@contextlib.contextmanager
def _reading(
    config: "Config", start: date, end: date, team: str | None, by: tuple[str, ...]
) -> "Iterator[UsageReport]":
    """The report from the ledger if it has these dimensions, else from the history."""
    import asyncio

    from tokenweir.budgets.service import Budgets
    from tokenweir.budgets.usage_report import UsageReport, is_in_ledger
    from tokenweir.history.locations import location_of
    from tokenweir.history.reports import usage_report
    from tokenweir.history.service import reading

    async def from_ledger() -> tuple[UsageReport, str]:
        async with Budgets.for_command(config) as budgets:
            rows = await budgets.balances.usage_totals(start, end, team, by)
            return UsageReport(start, end, by, rows), budgets.store.ledger.location

    with contextlib.ExitStack() as stack:
        if is_in_ledger(by):
            report, location = asyncio.run(from_ledger())
        else:
            reader = stack.enter_context(reading(config, team))
            report, location = usage_report(reader, start, end, by), location_of(config)
        rows = iter(report.rows)
        if not (first := list(itertools.islice(rows, 1))):
            print(printable(f"No usage from {start} to {end} in {location}."), file=sys.stderr)
        yield dataclasses.replace(report, rows=itertools.chain(first, rows))


def _print_report(answer: dict[str, Any], dimensions: tuple[str, ...]) -> None:
    total = dict.fromkeys(dimensions, "") | {dimensions[0]: "total"} | answer["total"]
    headings = {name: name for name in dimensions} | _HEADINGS
    headings |= {name: heading for name, heading in _HEADINGS_IF_ANY.items() if total[name]}
    lines = ([row[name] for name in headings] for row in map(_with_known_cost, (*answer["rows"], total)))
    cells = [[f"{cell:,}" if isinstance(cell, int) else cell for cell in line] for line in lines]
    print_table(list(headings.values()), cells)


def _with_known_cost(row: dict[str, Any]) -> dict[str, Any]:
    """Requests whose cost is not known were not free."""
    is_unknown = row["cost_usd"] == "0" and any(row[name] for name in _HEADINGS_IF_ANY)
    return row | {"cost_usd": "unknown"} if is_unknown else row
