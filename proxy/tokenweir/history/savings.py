"""The answer of `savings`, the same for the command and the routes."""

from datetime import UTC, datetime

from tokenweir.history.periods import Period, format_ms, parse_period, to_datetime
from tokenweir.history.reader import Reader
from tokenweir.prompt import Json
from tokenweir.savings.findings import findings_in


def savings_json(
    reader: Reader, start: str | None, end: str | None, names: tuple[str, str] = ("start", "end")
) -> Json:
    """The findings between two instants, which errors call by `names`. The default is this month."""
    period = parse_period(start, end, reader.zone, names)
    today = datetime.now(UTC).astimezone(reader.zone).date()
    if not start:
        last_day = to_datetime(period.end_ms - 1).astimezone(reader.zone).date() if end else today
        period = period._replace(
            start_ms=Period.of_days(last_day.replace(day=1), last_day, reader.zone).start_ms
        )
    if not end:
        period = period._replace(
            end_ms=max(period.start_ms, Period.of_days(today, today, reader.zone).end_ms)
        )
    findings = [finding.to_json() for finding in findings_in(reader.waste(period))]
    answer = {"start": format_ms(period.start_ms), "end": format_ms(period.end_ms), "findings": findings}
    return answer | reader.coverage(period).to_json()
