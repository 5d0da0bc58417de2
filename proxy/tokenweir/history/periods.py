"""Stretches of time, as people give them and as the tables of totals divide them."""

import re
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from tokenweir.budgets.periods import span_of
from tokenweir.errors import Code, Refusal

HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_LATEST_MS = (datetime(9999, 1, 1, tzinfo=UTC) - _EPOCH) // _MILLISECOND
# An offset's plus sign becomes a space in a URL that was not encoded.
_LOST_PLUS = re.compile(r"(?<=:\d\d)(\.\d+)? (\d\d:\d\d)$")


class Period(NamedTuple):
    """From `start_ms` up to `end_ms`, which is not included, in Unix milliseconds."""

    start_ms: int = 0
    end_ms: int = _LATEST_MS

    @classmethod
    def between(cls, start: datetime, end: datetime) -> "Period":
        return cls(to_ms(start), to_ms(end))

    @classmethod
    def of_days(cls, first: date, last: date, zone: ZoneInfo) -> "Period":
        """Both days are included."""
        return cls.between(datetime.combine(first, time(), zone), _end_of_day(last, zone))

    def whole(self, unit: Literal["hour", "day"], zone: ZoneInfo) -> "Period | None":
        """The whole hours or days that lie within it, if there are any."""
        first, last = (span_at(unit, at_ms, zone) for at_ms in self)
        start_ms = first.start_ms if first.start_ms == self.start_ms else first.end_ms
        return Period(start_ms, last.start_ms) if start_ms < last.start_ms else None

    def without(self, inner: "Period") -> "list[Period]":
        """What is left before and after a period that lies within it."""
        edges = (Period(self.start_ms, inner.start_ms), Period(inner.end_ms, self.end_ms))
        return [edge for edge in edges if edge.start_ms < edge.end_ms]


def span_at(unit: Literal["hour", "day"], at_ms: int, zone: ZoneInfo) -> Period:
    """The local hour or day that an instant falls in."""
    span = span_of(unit, at_ms / 1000, zone)
    return Period(round(span.starts_at * 1000), round(span.ends_at * 1000))


def day_at(at_ms: int, zone: ZoneInfo) -> str:
    return to_datetime(at_ms).astimezone(zone).date().isoformat()


def to_ms(at: datetime) -> int:
    """Rounded down, as a call's time is, and kept within the years that every time zone can express."""
    return min(max(0, (at - _EPOCH) // _MILLISECOND), _LATEST_MS)


def to_datetime(at_ms: int) -> datetime:
    return _EPOCH + at_ms * _MILLISECOND


def format_ms(at_ms: int) -> str:
    return f"{to_datetime(at_ms):%Y-%m-%dT%H:%M:%SZ}"


def parse_period(
    start: str | None, end: str | None, zone: ZoneInfo, names: tuple[str, str] = ("start", "end")
) -> Period:
    """Reads both ends as `parse_instant` does. One that is left out is open."""
    period = Period(
        to_ms(parse_instant(start, names[0], zone)) if start else 0,
        to_ms(parse_instant(end, names[1], zone, is_end=True)) if end else _LATEST_MS,
    )
    if period.start_ms > period.end_ms:
        raise Refusal(Code.INVALID_REQUEST, f"`{names[0]}` is after `{names[1]}`.")
    return period


def parse_instant(text: str, name: str, zone: ZoneInfo, *, is_end: bool = False) -> datetime:
    """Reads an RFC 3339 instant or a date. Raises Refusal, which names the parameter `name`.

    A date stands for the start of that day, or as an end, for the end of it. Without an offset, a time
    is in `zone`.
    """
    text = _LOST_PLUS.sub(r"\1+\2", text.strip().upper())
    try:
        at = datetime.fromisoformat(text)
    except ValueError:
        raise Refusal(
            Code.INVALID_REQUEST,
            f"`{name}` takes a date such as 2027-01-31, or an instant such as 2027-01-31T09:30:00Z.",
        ) from None
    if is_end and len(text) <= len("2027-01-31"):
        return _end_of_day(at.date(), zone)
    return at if at.tzinfo else at.replace(tzinfo=zone)


def _end_of_day(day: date, zone: ZoneInfo) -> datetime:
    return datetime.combine(day if day == date.max else day + timedelta(days=1), time(), zone)
