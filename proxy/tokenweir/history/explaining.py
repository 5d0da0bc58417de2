"""Reads from the history what it takes to explain a change in spend."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from tokenweir.config import Config
from tokenweir.errors import Code, Refusal
from tokenweir.explain.causes import ModelTotals, total_nano_usd
from tokenweir.explain.explanation import (
    MOVERS_OF_EACH_KIND,
    Explanation,
    Mover,
    Periods,
    largest_first,
    main_mover,
)
from tokenweir.history.coverage import Coverage
from tokenweir.history.periods import Period, parse_instant, to_datetime, to_ms
from tokenweir.history.reader import CallFilter, Reader
from tokenweir.prompt import Json
from tokenweir.token_costs import TokenCosts

_BY = ("team", "model", "upstream")
_TOKENS = ("uncached_input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
_FIGURES = ("requests", "cost_nano_usd", *_TOKENS, *TokenCosts._fields)
_MOST_MOVERS = 30
_LENGTHS_MAY_DIFFER_BY = 0.15  # as months do


def parse_periods(texts: Mapping[str, str | None], timezone: str) -> Periods:
    """Reads four optional instants, in the order of `Periods` and by the names that an error is to use."""
    zone = ZoneInfo(timezone)
    instants = [
        to_datetime(to_ms(parse_instant(text, name, zone, is_end=field.endswith("end")))) if text else None
        for field, (name, text) in zip(Periods._fields, texts.items(), strict=True)
    ]
    return Periods.with_defaults(to_datetime(_now_ms()), *instants)


def require_known_team(reader: Reader, config: Config, team: str | None) -> None:
    """Raises Refusal for a mistyped team, which would seem to have spent nothing."""
    if (
        team is not None
        and config.teams
        and team not in config.teams
        and not reader.calls(CallFilter(), 1).calls
    ):
        raise Refusal(
            Code.INVALID_REQUEST, f"No team {team!r} is configured, and the history has no call of it."
        )


def read_explanation(reader: Reader, periods: Periods) -> tuple[Explanation, Coverage]:
    before = Period.between(periods.before_start, periods.before_end)
    after = Period.between(periods.start, periods.end)
    earlier, later = _model_totals(reader, before), _model_totals(reader, after)
    coverage = reader.coverage(Period(min(before.start_ms, after.start_ms), max(before.end_ms, after.end_ms)))
    notes = [*coverage.notes(), *_length_notes(before, after)]

    is_rising = total_nano_usd(later) >= total_nano_usd(earlier)
    changes = reader.changes(before, after, MOVERS_OF_EACH_KIND, is_rising=is_rising)
    cheaper, its_rows = (before, earlier) if is_rising else (after, later)
    if its_rows and cheaper.start_ms < (coverage.calls_from_ms or 0):
        # Calls have expired, so every user would seem to have changed by more than they did.
        changes = [change for change in changes if change.by == "key"]
        notes.append(
            "Only keys are named. For users, tags and sessions, compare periods that have not expired."
        )
    movers = largest_first(Mover(*change) for change in changes)[:_MOST_MOVERS]
    if mover := main_mover(movers):
        earlier, later = _with_mover(reader, before, earlier, mover), _with_mover(reader, after, later, mover)
    return Explanation(periods, earlier, later, movers, notes), coverage


def explanation_json(reader: Reader, periods: Periods) -> Json:
    explanation, coverage = read_explanation(reader, periods)
    answer = explanation.to_json()  # its notes include those of the coverage
    return answer | {name: value for name, value in coverage.to_json().items() if name not in answer}


def _model_totals(reader: Reader, period: Period) -> list[ModelTotals]:
    return [
        ModelTotals(team, model, upstream, calls, (uncached, read, written, output), TokenCosts(*costs), cost)
        for team, model, upstream, calls, cost, uncached, read, written, output, *costs in reader.totals(
            period, _BY, _FIGURES
        )
    ]


def _with_mover(reader: Reader, period: Period, rows: list[ModelTotals], mover: Mover) -> list[ModelTotals]:
    shares = {
        (team, model, upstream): tuple(quantities)
        for team, model, upstream, *quantities in reader.totals_of(
            period, mover.by, mover.name, _BY, (*_TOKENS, "requests")
        )
        if mover.team in (None, team)
    }
    return [row._replace(mover_quantities=shares[row[:3]]) if row[:3] in shares else row for row in rows]


def _length_notes(before: Period, after: Period) -> Iterator[str]:
    now_ms = _now_ms()
    shorter, longer = sorted(max(0, min(end_ms, now_ms) - start_ms) for start_ms, end_ms in (before, after))
    if shorter < longer * (1 - _LENGTHS_MAY_DIFFER_BY):
        yield (
            f"Up to now, one period is only {shorter / longer:.0%} as long as the other, "
            "which shows as a change in calls."
        )


def _now_ms() -> int:
    return to_ms(datetime.now(UTC))
