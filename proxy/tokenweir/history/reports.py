"""The history's answers as JSON and as usage reports, the same for the command line and the admin API."""

import functools
from collections.abc import Iterator, Sequence
from datetime import date

from tokenweir.budgets.usage_report import UsageReport
from tokenweir.errors import Code, Refusal
from tokenweir.history.coverage import Coverage
from tokenweir.history.periods import Period, format_ms
from tokenweir.history.reader import CallFilter, Reader
from tokenweir.history.totals import is_detail
from tokenweir.prompt import Json
from tokenweir.store.ledger import Totals
from tokenweir.tags import MAX_TAGS

DEFAULT_PAGE_CALLS = 100
MOST_PAGE_CALLS = 1000


def calls_json(reader: Reader, wanted: CallFilter, limit: int, cursor: str | None) -> Json:
    """One page of calls."""
    if not 1 <= limit <= MOST_PAGE_CALLS:
        message = f"`limit` takes a whole number from 1 to {MOST_PAGE_CALLS:,}. Follow `next` for more calls."
        raise Refusal(Code.INVALID_REQUEST, message)
    page = reader.calls(wanted, limit, cursor)
    gaps = reader.coverage(wanted.period)._replace(totals_from_ms=None)
    if page.next or not wanted.period.start_ms:  # nobody asked for the time before the history's start
        gaps = gaps._replace(began_at_ms=None, calls_from_ms=None)
    return {"calls": page.calls, "next": page.next, **gaps.to_json()}


def call_json(reader: Reader, request_id: str) -> Json:
    """One call's record, or an `error` that says why there may be none."""
    gaps = reader.coverage(Period())
    if record := reader.call(request_id.strip()):
        return record | Coverage(gaps.is_one_replicas).to_json()
    message = "The history has no such call. A call shows there within two seconds of its end."
    return {"error": {"code": "not_found", "message": message}, **gaps.to_json()}


def parse_tag_filters(texts: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """Reads each `NAME=VALUE`."""
    tags = tuple((name.strip(), value.strip()) for name, _, value in (text.partition("=") for text in texts))
    if len(tags) > MAX_TAGS or not all(map(all, tags)):
        raise Refusal(
            Code.INVALID_REQUEST, f"Give up to {MAX_TAGS} tags as NAME=VALUE, such as feature=search."
        )
    return tags


def usage_report(reader: Reader, start: date, end: date, by: Sequence[str]) -> UsageReport:
    """Its rows are read from the database as they are asked for, so only while `reader` lasts."""
    period = Period.of_days(start, end, reader.zone)
    gaps = reader.coverage(period)
    if not any(map(is_detail, by)):
        gaps = gaps._replace(calls_from_ms=None)
    return UsageReport(start, end, by, _totals(reader, period, by), gaps.to_json())


def _totals(reader: Reader, period: Period, by: Sequence[str]) -> Iterator[Totals]:
    width, hour = len(by), by.index("hour") if "hour" in by else None
    format_hour = functools.cache(format_ms)
    for row in reader.totals(period, by):
        names = row[:width] if hour is None else (*row[:hour], format_hour(row[hour]), *row[hour + 1 : width])
        yield Totals(names, row[width:])
