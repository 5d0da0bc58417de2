"""The answer to "why did spend change?", and its JSON."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from functools import cached_property
from typing import Literal, NamedTuple

from tokenweir.errors import Code, Refusal
from tokenweir.explain.causes import Group, ModelTotals, split_change, total_causes, total_nano_usd
from tokenweir.money import format_usd
from tokenweir.prompt import Json

MOVERS_OF_EACH_KIND = 5

_DEFAULT_LENGTH = timedelta(days=7)  # so that both periods have the same weekdays
_EARLIEST = datetime(1000, 1, 1, tzinfo=UTC)  # so that no default is out of a date's range
_MOST_TELLING_FIRST = ("user", "tag", "session", "key", "team", "model")


class Periods(NamedTuple):
    """The two periods that are compared. Neither includes its end."""

    start: datetime
    end: datetime
    before_start: datetime
    before_end: datetime

    @classmethod
    def with_defaults(
        cls,
        now: datetime,
        start: datetime | None = None,
        end: datetime | None = None,
        before_start: datetime | None = None,
        before_end: datetime | None = None,
    ) -> "Periods":
        """By default the last seven days, and the equally long time just before. Raises Refusal."""
        end = end or now
        start = start or end - _DEFAULT_LENGTH
        before_end = before_end or start
        before_start = before_start or before_end - min(end - start, before_end - _EARLIEST)
        for name, first, last in (("period", start, end), ("earlier period", before_start, before_end)):
            if first >= last:
                raise Refusal(
                    Code.INVALID_REQUEST,
                    f"The {name} must start before it ends, but it runs from {_instant(first)} to "
                    f"{_instant(last)}.",
                )
        return cls(start, end, before_start, before_end)


class Mover(NamedTuple):
    """What one user, value of a tag, session, key, team or model cost in both periods."""

    by: str  # such as `user` or `tag:feature`
    name: str
    before_nano_usd: int
    after_nano_usd: int
    team: str | None = None  # a key's

    @property
    def change_nano_usd(self) -> int:
        return self.after_nano_usd - self.before_nano_usd

    def to_json(self) -> Json:
        entry = {"by": self.by, "name": self.name, "usd": format_usd(self.change_nano_usd)}
        return entry | {"team": self.team} if self.team else entry


@dataclass(frozen=True)
class Explanation:
    """The change in spend between two periods, its causes, and who is behind it."""

    periods: Periods
    before: Sequence[ModelTotals]
    after: Sequence[ModelTotals]
    movers: Sequence[Mover]  # largest first
    notes: Sequence[str] = ()  # on what the answer lacks

    @cached_property
    def groups(self) -> list[Group]:
        return split_change(self.before, self.after)

    @cached_property
    def change_nano_usd(self) -> int:
        return total_nano_usd(self.after) - total_nano_usd(self.before)

    def movers_by(self, by: Literal["team", "model"]) -> list[Mover]:
        """The teams or the models whose cost moved most, in the direction of the change."""
        before, after = Counter[str](), Counter[str]()
        for costs, rows in ((before, self.before), (after, self.after)):
            for row in rows:
                costs[getattr(row, by)] += row.cost_nano_usd
        moved = after - before if self.change_nano_usd >= 0 else before - after
        return largest_first(Mover(by, name, before[name], after[name]) for name in moved)[
            :MOVERS_OF_EACH_KIND
        ]

    def to_json(self) -> Json:
        return {
            **{name: _instant(at) for name, at in self.periods._asdict().items()},
            "before_usd": format_usd(total_nano_usd(self.before)),
            "usd": format_usd(total_nano_usd(self.after)),
            "before_requests": sum(row.calls for row in self.before),
            "requests": sum(row.calls for row in self.after),
            "causes": {cause: format_usd(nano) for cause, nano in total_causes(self.groups).items()},
            "movers": [mover.to_json() for mover in self.movers],
            "teams": [mover.to_json() for mover in self.movers_by("team")],
            "models": [mover.to_json() for mover in self.movers_by("model")],
            **({"notes": list(self.notes)} if self.notes else {}),
        }


def largest_first(movers: Iterable[Mover]) -> list[Mover]:
    return sorted(
        movers,
        key=lambda mover: (
            -abs(mover.change_nano_usd),
            _MOST_TELLING_FIRST.index(mover.by.partition(":")[0]),
            mover.by,
            mover.name,
        ),
    )


def main_mover(movers: Sequence[Mover]) -> Mover | None:
    """The mover that says most about a change, among those with spend in both periods.

    That is the one that changed by the largest factor, of those that changed at least half as much as any.
    """
    least = max((abs(mover.change_nano_usd) for mover in movers), default=0) // 2
    return max(
        (
            mover
            for mover in movers
            if mover.before_nano_usd and mover.after_nano_usd and abs(mover.change_nano_usd) >= least
        ),
        key=lambda mover: Fraction(abs(mover.change_nano_usd), mover.before_nano_usd + mover.after_nano_usd),
        default=None,
    )


def _instant(at: datetime) -> str:
    return at.isoformat(timespec="milliseconds" if at.microsecond else "seconds").replace("+00:00", "Z")
