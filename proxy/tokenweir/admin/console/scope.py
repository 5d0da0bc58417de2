"""Whose figures a report may show, and the days that it is for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from typing import NamedTuple, TypeVar
from zoneinfo import ZoneInfo

from tokenweir.admin.inputs import Input
from tokenweir.auth.authenticator import Principal
from tokenweir.budgets.usage_report import is_in_ledger, report_days
from tokenweir.config import Config
from tokenweir.errors import Code, Refusal
from tokenweir.history.periods import Period
from tokenweir.history.reader import Reader
from tokenweir.history.reports import usage_report
from tokenweir.history.service import History
from tokenweir.prompt import Json
from tokenweir.server.gateway import Gateway
from tokenweir.store.ledger import Totals

PERSONAL_DIMENSIONS = frozenset(("user", "session"))

_T = TypeVar("_T")
_MOST_DAYS = 366
_YEARS = range(2000, 3000)


class Days(NamedTuple):
    """A range of days in the configured time zone. Both ends are included."""

    start: date
    end: date

    @classmethod
    def checked(cls, start: date | None, end: date | None, timezone: str) -> "Days":
        """By default, the month so far. Raises Refusal."""
        days = cls(*report_days(start, end, timezone))
        if (days.end - days.start).days >= _MOST_DAYS or any(day.year not in _YEARS for day in days):
            message = f"The console shows up to {_MOST_DAYS} days at once, from the year {_YEARS.start} on."
            raise Refusal(Code.INVALID_REQUEST, message)
        return days

    def each(self) -> list[str]:
        return [
            str(self.start + timedelta(days=offset)) for offset in range((self.end - self.start).days + 1)
        ]


class DaysQuery(Input):
    """The base of a query for a range of days."""

    start: date | None = None
    end: date | None = None


@dataclass(frozen=True, slots=True)
class Scope:
    """What a report reads from: all teams or one. `caller` is None for an operator."""

    gateway: Gateway
    history: History
    team: str | None
    caller: Principal | None = None

    @property
    def config(self) -> Config:
        return self.gateway.setup.config

    @property
    def sees_calls(self) -> bool:
        """Whether users, sessions and single calls may be shown."""
        return self.caller is None or self.caller.reports

    def require_calls(self) -> None:
        if self.caller:
            require_reports(self.caller)

    def require_team(self) -> str:
        if self.team is None:
            raise Refusal(Code.INVALID_REQUEST, "Name a `team`.")
        return self.team

    def days(self, asked: DaysQuery) -> Days:
        return Days.checked(asked.start, asked.end, self.config.timezone)

    def period(self, asked: DaysQuery) -> Period:
        return Period.of_days(*self.days(asked), ZoneInfo(self.config.timezone))

    async def read(self, report: Callable[[Reader], _T]) -> _T:
        return await self.history.read(report, self.team)

    async def totals(self, days: Days, by: Sequence[str]) -> tuple[list[Totals], Json]:
        """The rows that `tokenweir usage` gives, from the same source, and what that source lacks."""
        if PERSONAL_DIMENSIONS.intersection(by):
            self.require_calls()
        if is_in_ledger(by):
            return await self.gateway.budgets.balances.usage_totals(*days, self.team, by), {}
        self.require_team()  # every user of every team would not fit in memory

        def report(reader: Reader) -> tuple[list[Totals], Json]:
            usage = usage_report(reader, *days, by)
            return list(usage.rows), dict(usage.gaps)

        return await self.read(report)


def require_reports(caller: Principal) -> None:
    if not caller.reports:
        raise Refusal(
            Code.ROUTE_NOT_ALLOWED,
            "Users, sessions and single calls are shown only to a key that is marked `reports: true`.",
        )
