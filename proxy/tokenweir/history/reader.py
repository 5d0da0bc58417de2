"""The query layer: everything that reports may ask of the history, for one team or for all."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

import orjson

from tokenweir.budgets.accounts import stored_name
from tokenweir.budgets.usage_report import TAG_PREFIX
from tokenweir.config import Config
from tokenweir.errors import Code, Refusal
from tokenweir.history.activity import TermCount, count_terms, read_tag_names
from tokenweir.history.coverage import Coverage
from tokenweir.history.database import Database, Parameters
from tokenweir.history.entries import ERASED, FIGURES, LAPSE_WITHDRAWN, TRIMMED, term
from tokenweir.history.locations import is_one_replicas
from tokenweir.history.periods import HOUR_MS, Period, span_at
from tokenweir.history.totals import TotalsQuery
from tokenweir.history.waste import read_waste
from tokenweir.history.writer import Backlog
from tokenweir.prompt import Json
from tokenweir.savings.findings import Waste

_IS_SHOWN = f"outcome NOT IN ('{ERASED}', '{LAPSE_WITHDRAWN}')"
_CALLS_SAMPLED = 2000
_CURSOR = re.compile(r"(\d{1,15})-(\d{1,18})", re.ASCII)


class CallFilter(NamedTuple):
    """What the listed calls must all have."""

    period: Period = Period()
    user: str | None = None
    session: str | None = None
    model: str | None = None  # as requested, or as usage reports name it
    outcome: str | None = None
    tags: tuple[tuple[str, str], ...] = ()
    waste: str | None = None  # the cause of a cache miss, or `loop`
    trimmed: bool = False
    failed_on: str | None = None  # an upstream that failed one of its attempts
    key: str | None = None  # the name of the key that was charged

    def terms(self) -> list[str]:
        wanted = (
            ("session", self.session),
            ("user", self.user),
            ("waste", self.waste),
            ("failed_on", self.failed_on),
            ("key", self.key),
            ("outcome", None if self.outcome == "ok" else self.outcome),
            *((TAG_PREFIX + stored_name(name), value) for name, value in self.tags),
            ("model", self.model),
        )
        terms = [term(dimension, stored_name(name)) for dimension, name in wanted if name is not None]
        return [*terms, TRIMMED] if self.trimmed else terms


class Page(NamedTuple):
    """Calls as their log lines, newest first, and the cursor of the following page if there is one."""

    calls: list[Json]
    next: str | None


class Change(NamedTuple):
    """What one user, session, key or value of a tag cost in two periods."""

    by: str  # such as `user` or `tag:feature`
    name: str
    before_nano_usd: int
    after_nano_usd: int
    team: str | None = None  # a key's


class Reader:
    """One consistent view of the history. Given a team, no method shows anything of another."""

    def __init__(self, database: Database, config: Config, team: str | None, backlog: Backlog) -> None:
        self._database = database
        self._config = config
        self.zone = ZoneInfo(config.timezone)
        self._team = None if team is None else stored_name(team)
        self._backlog = backlog
        ((self._began_at_ms, self._calls_from_ms, self._totals_from_ms),) = database.execute(
            "SELECT began_at, calls_from, totals_from FROM extent"
        )

    def calls(self, wanted: CallFilter, limit: int, cursor: str | None = None) -> Page:
        """Raises Refusal for a cursor that no page gave."""
        parameters: dict[str, str | int] = {"start": wanted.period.start_ms, "limit": limit + 1}
        parameters["end"], parameters["end_id"] = min((wanted.period.end_ms, 0), _position(cursor))
        terms = {f"term_{number}": each for number, each in enumerate(wanted.terms())}
        parameters |= terms | {"team": self._team or ""}
        # One index is read in order, and each call that it has is looked up in the others.
        if rarest := self._rarest(list(terms), parameters):
            first, call_id, source = "first", "first.call_id", "call_terms AS first CROSS JOIN calls"
            conditions = [f"first.term = :{rarest} AND calls.id = first.call_id"]
        else:
            first, call_id, source, conditions = "calls", "calls.id", "calls", []
        conditions.append(f"{first}.at >= :start AND ({first}.at, {call_id}) < (:end, :end_id)")
        if self._team is not None:
            conditions.append(f"{first}.team = :team")
        conditions += [
            f"EXISTS (SELECT 1 FROM call_terms WHERE term = :{name} "
            f"AND at = {first}.at AND call_id = {call_id})"
            for name in terms
            if name != rarest
        ]
        # Calls that went well are too common to be worth a term.
        conditions.append("outcome = 'ok'" if wanted.outcome == "ok" else _IS_SHOWN)
        rows = self._database.execute(
            f"SELECT calls.at, calls.id, record FROM {source} WHERE {' AND '.join(conditions)} "
            f"ORDER BY {first}.at DESC, {call_id} DESC LIMIT :limit",
            parameters,
        )
        following = "{}-{}".format(*rows[limit - 1]) if len(rows) > limit else None
        return Page([orjson.loads(record) for _, _, record in rows[:limit]], following)

    def _rarest(self, terms: list[str], parameters: Parameters) -> str | None:
        """The name of the term that the fewest calls have, or None if the team has fewer still."""
        indexes: dict[str | None, str] = {name: f"call_terms WHERE term = :{name}" for name in terms}
        if self._team is not None:
            indexes[None] = "calls WHERE team = :team"
        if len(indexes) < 2:
            return next(iter(indexes), None)
        # The rarer something is, the further back its latest calls reach.
        reaches = ", ".join(
            f"COALESCE((SELECT at FROM {index} AND at BETWEEN :start AND :end "
            f"ORDER BY at DESC LIMIT 1 OFFSET {_CALLS_SAMPLED}), 0)"
            for index in indexes.values()
        )
        (instants,) = self._database.execute(f"SELECT {reaches}", parameters)
        return list(indexes)[instants.index(min(instants))]

    def call(self, request_id: str) -> Json | None:
        for team, record in self._database.execute(
            f"SELECT team, record FROM calls WHERE request_id = :id AND {_IS_SHOWN}",
            {"id": stored_name(request_id)},
        ):
            if self._team in (None, team):
                line: Json = orjson.loads(record)
                return line
        return None

    def totals(
        self, period: Period, by: Sequence[str], figures: Sequence[str] = FIGURES
    ) -> Iterator[tuple[Any, ...]]:
        """Rows of the names in `by` and then the figures, sorted by name. An hour is its first instant.

        `figures` may have those of `TokenCosts`, unless `by` has a user, a session or a tag.
        """
        query = TotalsQuery(self._database, self.zone, self._team)
        return self._database.stream(query.sums(self._known_part(period), by, figures), query.parameters)

    def totals_of(
        self, period: Period, dimension: str, name: str, by: Sequence[str], figures: Sequence[str]
    ) -> list[tuple[Any, ...]]:
        """As `totals`, in no order, for one key, user, session or value of a tag."""
        query = TotalsQuery(self._database, self.zone, self._team)
        statement = query.sums_of(self._known_part(period), dimension, name, by, figures)
        return self._database.execute(statement, query.parameters)

    def changes(self, before: Period, after: Period, most: int, *, is_rising: bool = True) -> list[Change]:
        """The users, sessions, keys and values of each tag whose cost rose or fell most, `most` of each."""
        before, after, changes = self._known_part(before), self._known_part(after), []
        for kind in ("user", "session", "tag", "key"):
            query = TotalsQuery(self._database, self.zone, self._team)
            statement = query.changes(before, after, kind, most, is_rising)
            for qualifier, name, earlier, later in self._database.execute(statement, query.parameters):
                by = TAG_PREFIX + qualifier if kind == "tag" else kind
                changes.append(Change(by, name, earlier, later, qualifier if kind == "key" else None))
        return changes

    def waste(self, period: Period) -> Iterator[Waste]:
        """The sums of what the calls that are still kept have wasted, in the order of their teams."""
        return read_waste(self._database, self.zone, self._team, period)

    def term_counts(self, period: Period, terms: Sequence[str]) -> list[TermCount]:
        """How many calls of each team have each of these terms."""
        return count_terms(self._database, self._team, period, terms)

    def tag_names(self, period: Period) -> list[str]:
        return read_tag_names(self._database, self.zone, self._team, period)

    def coverage(self, period: Period) -> Coverage:
        """What the history lacks of a period."""
        saved = self._database.execute(
            "SELECT COALESCE(SUM(calls), 0) FROM losses "
            "WHERE hour > :start AND hour < :end AND writer <> :own",
            {"start": period.start_ms - HOUR_MS, "end": period.end_ms, "own": self._backlog.writer},
        )
        own = (self._backlog.lost_calls_by_hour or {}).items()
        lost_calls = sum(calls for hour, calls in own if period.start_ms - HOUR_MS < hour < period.end_ms)
        began_at_ms, calls_from_ms, totals_from_ms = (
            at_ms if at_ms > period.start_ms else None
            for at_ms in (self._began_at_ms, self._calls_from_ms, self._totals_from_ms)
        )
        return Coverage(
            is_one_replicas(self._config),
            int(saved[0][0]) + lost_calls,
            self._backlog.stuck_calls,
            began_at_ms,
            calls_from_ms,
            totals_from_ms,
        )

    def _known_part(self, period: Period) -> Period:
        """Where the calls have expired, only whole hours are known, so an end moves to the nearest one."""
        start_ms, end_ms = (
            span_at("hour", at_ms + HOUR_MS // 2, self.zone).start_ms
            if at_ms < self._calls_from_ms
            else at_ms
            for at_ms in period
        )
        return Period(start_ms, end_ms)


def _position(cursor: str | None) -> tuple[int, int]:
    """The time and id of the last call that was shown."""
    if cursor is None:
        return Period().end_ms, 0
    if not (found := _CURSOR.fullmatch(cursor)):
        raise Refusal(Code.INVALID_REQUEST, "`cursor` takes the `next` of an earlier page.")
    return int(found[1]), int(found[2])
