"""The history's rows of what calls wasted, and the sums that `savings` reads."""

from collections.abc import Iterator, Sequence
from zoneinfo import ZoneInfo

import orjson

from tokenweir.history.database import Database
from tokenweir.history.entries import WASTE_FIGURES, WASTE_KEYS, Entry
from tokenweir.history.periods import Period, day_at
from tokenweir.savings.findings import TOOLS, OfferedTool, Waste


def add_waste(database: Database, numbered: Sequence[tuple[int, Entry]]) -> bool:
    """Stores the rows of these new calls. Returns whether there were any."""
    rows = [(call_id, *row) for call_id, entry in numbered for row in entry.waste]
    database.insert("waste", ("call_id", "at", *WASTE_KEYS, *WASTE_FIGURES), rows)
    tool_sets = {entry.tool_set: entry.at_ms for _, entry in numbered if entry.tool_set}
    for (set_id, tools), at_ms in tool_sets.items():
        database.execute(
            "INSERT INTO tool_sets VALUES (:id, :at, :tools) ON CONFLICT (id) "
            "DO UPDATE SET last_at = excluded.last_at WHERE tool_sets.last_at < excluded.last_at",
            {"id": set_id, "at": at_ms, "tools": tools},
        )
    return bool(rows)


def drop_unused_tool_sets(database: Database) -> None:
    """Drops the sets that were last offered before the oldest row. That is all of them if no row is left."""
    oldest = "COALESCE((SELECT MIN(at) FROM waste), :never)"
    database.execute(f"DELETE FROM tool_sets WHERE last_at < {oldest}", {"never": Period().end_ms})


def read_waste(database: Database, zone: ZoneInfo, team: str | None, period: Period) -> Iterator[Waste]:
    """A period's sums, in the order of their teams. Whole days come from the totals, the rest from calls."""
    parameters: dict[str, str | int] = {} if team is None else {"team": team}
    scope = "" if team is None else " AND team = :team"
    names = ", ".join(WASTE_KEYS[1:])
    columns = f"{names}, {', '.join(WASTE_FIGURES)}"
    parts = []
    if days := period.whole("day", zone):
        parameters |= {"first": day_at(days.start_ms, zone), "last": day_at(days.end_ms - 1, zone)}
        parts.append(f"SELECT {columns} FROM waste_totals WHERE day BETWEEN :first AND :last{scope}")
    for number, edge in enumerate(period.without(days) if days else [period]):
        parameters |= {f"start_{number}": edge.start_ms, f"end_{number}": edge.end_ms}
        parts.append(f"SELECT {columns} FROM waste WHERE at >= :start_{number} AND at < :end_{number}{scope}")
    sums = ", ".join(f"CAST(SUM({figure}) AS BIGINT) AS {figure}" for figure in WASTE_FIGURES)
    grouped = f"SELECT {names}, {sums} FROM ({' UNION ALL '.join(parts)}) AS parts GROUP BY {names}"
    for *waste, tools in database.stream(
        f"SELECT {columns}, tools FROM ({grouped}) AS sums "
        f"LEFT JOIN tool_sets ON kind = '{TOOLS}' AND id = place ORDER BY team",
        parameters,
    ):
        yield Waste(*waste)._replace(tools=[OfferedTool(*tool) for tool in orjson.loads(tools or "[]")])
