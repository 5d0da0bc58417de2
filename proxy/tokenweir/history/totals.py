"""The SQL that sums charges over a period, from the coarsest tables that can answer.

Whole days come from daily totals, whole hours from hourly ones, and what is left from the charges.
"""

from collections.abc import Iterator, Sequence
from typing import Literal
from zoneinfo import ZoneInfo

from tokenweir.budgets.usage_report import TAG_PREFIX
from tokenweir.history.database import Database
from tokenweir.history.periods import Period, day_at

_LASTING_COLUMNS = {
    **{name: name for name in ("hour", "day", "team", "model", "upstream", "organization")},
    "key": "key_name",
}
_DETAIL_COLUMNS = {"user": "user_name", "session": "session"}

_Unit = Literal["day", "hour"]
_LASTING_TABLES = {"day": "daily_totals", "hour": "hourly_totals", None: "charges"}
_CALLER_TABLES = {"hour": "caller_totals", None: "charges"}


def is_detail(dimension: str) -> bool:
    """Whether a dimension's totals expire with the calls."""
    return dimension not in _LASTING_COLUMNS


class TotalsQuery:
    """Builds one statement and collects its parameters. No caller's text becomes part of the SQL."""

    def __init__(self, database: Database, zone: ZoneInfo, team: str | None) -> None:
        self.parameters: dict[str, str | int] = {}
        self._database = database
        self._zone = zone
        self._scope = "" if team is None else f" AND team = {self._bind(team)}"

    def sums(self, period: Period, by: Sequence[str], figures: Sequence[str]) -> str:
        """Rows of names and figures, sorted by name.

        What is not known under any user, session or tag is summed under empty names. So every grouping
        has the same total, also after calls have expired or been erased.
        """
        names = [f"name_{number}" for number in range(len(by))]
        lasting = {name: each for name, each in zip(names, by, strict=True) if not is_detail(each)}
        summed = ("charges", *figures)
        everything = self._lasting_rows(period, lasting, summed)
        ordered = f"ORDER BY {', '.join(names)}" if names else ""
        if len(lasting) == len(by):
            grouped = _grouped(everything, names, summed)
            return (
                f"SELECT {', '.join((*names, *figures))} FROM ({grouped}) AS sums WHERE charges > 0 {ordered}"
            )

        named = _grouped(self._detail_rows(period, dict(zip(names, by, strict=True)), summed), names, summed)
        negated = ", ".join((*lasting, *(f"-{figure}" for figure in summed)))
        rest = _grouped(f"{everything} UNION ALL SELECT {negated} FROM named", list(lasting), summed)
        blanks = (name if name in lasting else "''" for name in names)
        return (
            f"WITH named AS ({named}) SELECT {', '.join((*names, *figures))} FROM named UNION ALL "
            f"SELECT {', '.join((*blanks, *figures))} FROM ({rest}) AS rest WHERE charges > 0 {ordered}"
        )

    def sums_of(
        self, period: Period, dimension: str, name: str, by: Sequence[str], figures: Sequence[str]
    ) -> str:
        """Rows of names and figures for one key, user, session or value of a tag."""
        names = {f"name_{number}": each for number, each in enumerate(by)}
        rows_of = self._detail_rows if is_detail(dimension) else self._lasting_rows
        rows = rows_of(period, {"chosen": dimension, **names}, figures)
        return _grouped(
            f"SELECT * FROM ({rows}) AS named WHERE chosen = {self._bind(name)}", list(names), figures
        )

    def changes(self, before: Period, after: Period, kind: str, most: int, is_rising: bool) -> str:
        """Rows of a qualifier, a name and its cost in both periods, for the names that changed most.

        `kind` is `key`, `user`, `session` or `tag`. The qualifier is a key's team or a tag's name.
        """
        earlier, later = self._costs(before, kind), self._costs(after, kind)
        rows = (
            f"SELECT qualifier, name, cost_nano_usd AS earlier, 0 AS later FROM ({earlier}) AS a "
            f"UNION ALL SELECT qualifier, name, 0, cost_nano_usd FROM ({later}) AS b"
        )
        # The name comes first, since SQLite sorts fastest where the first column decides.
        grouped = _grouped(rows, ("name", "qualifier"), ("earlier", "later"))
        change = "later - earlier" if is_rising else "earlier - later"
        moved, order = f"({grouped}) AS sums WHERE name <> '' AND {change} > 0", f"{change} DESC, name"
        if kind == "tag":
            place = f"ROW_NUMBER() OVER (PARTITION BY qualifier ORDER BY {order}) AS place"
            moved = f"(SELECT *, {place} FROM {moved}) AS ranked WHERE place <= {most:d}"
            most *= 20  # callers can make up any number of tags
        return (
            f"SELECT qualifier, name, earlier, later FROM {moved} ORDER BY {order}, qualifier LIMIT {most:d}"
        )

    def _costs(self, period: Period, kind: str) -> str:
        if kind == "key":
            return self._lasting_rows(period, {"qualifier": "team", "name": "key"}, ("cost_nano_usd",))
        selects = []
        for unit, condition in self._parts(period, _detail_units([kind])):
            if unit == "day":
                columns = "tag AS qualifier, name"
                source = f"detail_totals WHERE kind = {self._bind(kind)} AND {condition}"
            elif kind == "tag":  # callers repeat their tags, so they are summed before they are parsed
                columns = "tag.key AS qualifier, tag.value AS name"
                rows = f"SELECT tags, cost_nano_usd FROM {_CALLER_TABLES[unit]} WHERE {condition}"
                sums = _grouped(rows, ("tags",), ("cost_nano_usd",))
                source = f"({sums}) AS sums CROSS JOIN {self._database.json_members('tags')} AS tag"
            else:
                columns = f"'' AS qualifier, {_DETAIL_COLUMNS[kind]} AS name"
                source = f"{_CALLER_TABLES[unit]} WHERE {condition}"
            selects.append(f"SELECT {columns}, cost_nano_usd FROM {source}")
        return " UNION ALL ".join(selects)

    def _lasting_rows(self, period: Period, by: dict[str, str], figures: Sequence[str]) -> str:
        columns = ", ".join((*(f"{_LASTING_COLUMNS[each]} AS {name}" for name, each in by.items()), *figures))
        units: Sequence[_Unit] = ("hour",) if "hour" in by.values() else ("day", "hour")
        return " UNION ALL ".join(
            f"SELECT {columns} FROM {_LASTING_TABLES[unit]} WHERE {condition}"
            for unit, condition in self._parts(period, units)
        )

    def _detail_rows(self, period: Period, by: dict[str, str], figures: Sequence[str]) -> str:
        """The rows that have a name under at least one of the user, the session and the tags in `by`."""
        details = {name: each for name, each in by.items() if is_detail(each)}
        selects = []
        for unit, condition in self._parts(period, _detail_units(list(by.values()))):
            if unit == "day":
                kind, _, tag = next(iter(details.values())).partition(":")
                values = [_LASTING_COLUMNS.get(each, "name") for each in by.values()]
                source = f"detail_totals WHERE kind = {self._bind(kind)} AND tag = {self._bind(tag)}"
            else:
                values = [self._of_charge(each) for each in by.values()]
                source = f"{_CALLER_TABLES[unit]} WHERE charges > 0"
            columns = (f"{value} AS {name}" for value, name in zip(values, by, strict=True))
            selects.append(f"SELECT {', '.join((*columns, *figures))} FROM {source} AND {condition}")
        is_named = " OR ".join(f"{name} <> ''" for name in details)
        return f"SELECT * FROM ({' UNION ALL '.join(selects)}) AS details WHERE {is_named}"

    def _of_charge(self, dimension: str) -> str:
        if not dimension.startswith(TAG_PREFIX):
            return _LASTING_COLUMNS.get(dimension) or _DETAIL_COLUMNS[dimension]
        tag = self._bind(dimension.removeprefix(TAG_PREFIX))
        return f"COALESCE({self._database.json_member('tags', tag)}, '')"

    def _parts(self, period: Period, units: Sequence[_Unit]) -> Iterator[tuple[_Unit | None, str]]:
        """Cuts a period into whole units and what is left, each with the condition that picks its rows."""
        if not units:
            yield None, self._within("at", period)
        elif whole := period.whole(units[0], self._zone):
            yield units[0], self._within(units[0], whole)
            for edge in period.without(whole):
                yield from self._parts(edge, units[1:])
        else:
            yield from self._parts(period, units[1:])

    def _within(self, column: str, period: Period) -> str:
        start, end = (self._bind(day_at(at_ms, self._zone) if column == "day" else at_ms) for at_ms in period)
        return f"{column} >= {start} AND {column} < {end}{self._scope}"

    def _bind(self, value: str | int) -> str:
        name = f"value_{len(self.parameters)}"
        self.parameters[name] = value
        return f":{name}"


def _detail_units(by: Sequence[str]) -> Sequence[_Unit]:
    """Days are summed for users, for sessions and for each tag, but not for two of these together."""
    lacking = {"hour", "model", "upstream"} if "session" in by else {"hour"}
    has_days = sum(map(is_detail, by)) == 1 and lacking.isdisjoint(by)
    return ("day", "hour") if has_days else ("hour",)


def _grouped(rows: str, names: Sequence[str], figures: Sequence[str]) -> str:
    sums = (f"CAST(SUM({figure}) AS BIGINT) AS {figure}" for figure in figures)
    groups = f" GROUP BY {', '.join(names)}" if names else ""
    return f"SELECT {', '.join((*names, *sums))} FROM ({rows}) AS parts{groups}"
