"""Every statement that changes the history. Each function runs inside its caller's `Database.writing`.

Two rules hold between transactions. The hourly and daily totals sum every charge that was ever stored, less
the lapses that were replaced. The totals by user, session and tag sum the charges that are stored now.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tokenweir.history.database import Database, Parameters
from tokenweir.history.entries import (
    ALL_FIGURES,
    CALL_COLUMNS,
    CALLER_COLUMNS,
    CHARGE_COLUMNS,
    DETAIL_FIGURES,
    ERASED,
    SPENDER_COLUMNS,
    WASTE_FIGURES,
    WASTE_KEYS,
    Entry,
)
from tokenweir.history.waste import add_waste, drop_unused_tool_sets
from tokenweir.jsoncodec import compact


class _Rollup(NamedTuple):
    """How charges are summed into a table of totals."""

    table: str
    keys: Mapping[str, str]  # each column of the table's key, and its value for a charge
    figures: tuple[str, ...]
    source: str = "charges"
    condition: str = "TRUE"
    dependents: tuple[str, ...] = ()  # columns whose values follow from the key


_DAILY_KEYS = {column: column for column in ("day", *SPENDER_COLUMNS)}
_LASTING_ROLLUPS = (
    _Rollup("hourly_totals", {"hour": "hour", **_DAILY_KEYS}, ALL_FIGURES),
    _Rollup("daily_totals", _DAILY_KEYS, ALL_FIGURES),
)
_WASTE_ROLLUP = _Rollup("waste_totals", {key: key for key in WASTE_KEYS}, WASTE_FIGURES, "waste")


def _detail_rollups(database: Database) -> list[_Rollup]:
    return [
        _Rollup(
            "caller_totals",
            {"hour": "hour", "caller": "caller"},
            DETAIL_FIGURES,
            condition="(user_name <> '' OR session <> '' OR tags <> '{}')",
            dependents=("day", *CALLER_COLUMNS),
        ),
        _Rollup(
            "detail_totals",
            {"kind": "'user'", "tag": "''", "name": "user_name", **_DAILY_KEYS},
            DETAIL_FIGURES,
            condition="user_name <> ''",
        ),
        _Rollup(
            "detail_totals",
            {
                "kind": "'session'",
                "tag": "''",
                "name": "session",
                **_DAILY_KEYS,
                "model": "''",
                "upstream": "''",
            },
            DETAIL_FIGURES,
            condition="session <> ''",
        ),
        _Rollup(
            "detail_totals",
            {"kind": "'tag'", "tag": "tag.key", "name": "tag.value", **_DAILY_KEYS},
            DETAIL_FIGURES,
            source=f"charges CROSS JOIN {database.json_members('tags')} AS tag",
            condition="tag.value <> ''",
        ),
    ]


def add_calls(database: Database, entries: Sequence[Entry]) -> None:
    """Stores calls with their charges. One that is there already is skipped, so a retry counts nothing."""
    new = {entry.request_id: entry for entry in entries}
    for (request_id,) in database.execute(
        f"SELECT request_id FROM {database.json_items(':ids')} AS given "
        "CROSS JOIN calls WHERE request_id = given.value",
        {"ids": compact(list(new))},
    ):
        del new[request_id]
    first_id = database.execute("SELECT COALESCE(MAX(id), 0) + 1 FROM calls")[0][0]
    numbered = list(enumerate(new.values(), first_id))
    database.insert("calls", ("id", *CALL_COLUMNS), [(call_id, *entry.call) for call_id, entry in numbered])
    charges = [(call_id, *charge) for call_id, entry in numbered for charge in entry.charges]
    database.insert("charges", ("call_id", *CHARGE_COLUMNS), charges)

    added = {"first": first_id, "last": first_id + len(numbered) - 1}
    is_added = "BETWEEN :first AND :last"
    database.execute(f"INSERT INTO call_terms {_terms_of_calls(database, is_added)}", added)
    for rollup in (*_LASTING_ROLLUPS, *_detail_rollups(database)):
        _add_to_totals(database, rollup, is_added, added)
    if add_waste(database, numbered):
        _add_to_totals(database, _WASTE_ROLLUP, is_added, added)
    _replace_lapses(database, added)


def _replace_lapses(database: Database, added: Parameters) -> None:
    """A hold's settlement voids its lapses, and a withdrawal the earlier ones, whichever is stored first."""
    replaced = database.execute(
        "SELECT CASE WHEN added.is_lapse = 1 THEN added.call_id ELSE other.call_id END "
        "FROM charges AS added CROSS JOIN charges AS other "
        "WHERE added.call_id BETWEEN :first AND :last AND added.hold_id <> '' "
        "AND other.hold_id = added.hold_id AND other.is_lapse = 1 - added.is_lapse "
        "AND CASE WHEN added.is_lapse = 1 THEN added.lapse_at <= other.lapse_at "
        "ELSE other.lapse_at <= added.lapse_at END",
        added,
    )
    if call_ids := [call_id for (call_id,) in replaced]:
        for rollup in _LASTING_ROLLUPS:
            _take_from_totals(database, rollup, call_ids)
        remove_calls(database, call_ids)


def remove_calls(database: Database, call_ids: Sequence[int]) -> None:
    """Deletes calls, and their share of the totals by user, session and tag. The other totals stay."""
    _remove_details(database, call_ids)
    is_chosen, chosen = _among(database, call_ids)
    database.execute(f"DELETE FROM charges WHERE call_id {is_chosen}", chosen)
    database.execute(f"DELETE FROM calls WHERE id {is_chosen}", chosen)


def erase_calls(database: Database, call_ids: Sequence[int]) -> None:
    """Leaves of calls only their unnamed charges, so that a part of an hour still adds up to the ledger."""
    _remove_details(database, call_ids)
    is_chosen, chosen = _among(database, call_ids)
    unnamed = "caller = 0, user_name = '', session = '', tags = '{}'"
    database.execute(f"UPDATE charges SET {unnamed} WHERE call_id {is_chosen}", chosen)
    emptied = f"outcome = '{ERASED}', terms = '[]', record = ''"
    database.execute(f"UPDATE calls SET {emptied} WHERE id {is_chosen}", chosen)


def _remove_details(database: Database, call_ids: Sequence[int]) -> None:
    for rollup in (*_detail_rollups(database), _WASTE_ROLLUP):
        _take_from_totals(database, rollup, call_ids)
    is_chosen, chosen = _among(database, call_ids)
    terms = _terms_of_calls(database, is_chosen)
    database.execute(f"DELETE FROM call_terms WHERE (term, at, call_id, team) IN ({terms})", chosen)
    database.execute(f"DELETE FROM waste WHERE call_id {is_chosen}", chosen)
    drop_unused_tool_sets(database)


def save_losses(database: Database, writer: str, calls_by_hour: Mapping[int, int]) -> None:
    """Notes how many calls a writer has lost in all, so that saying it twice changes nothing."""
    for hour, calls in calls_by_hour.items():
        database.execute(
            "INSERT INTO losses VALUES (:hour, :writer, :calls) "
            "ON CONFLICT (hour, writer) DO UPDATE SET calls = excluded.calls",
            {"hour": hour, "writer": writer, "calls": calls},
        )


def _among(database: Database, call_ids: Sequence[int]) -> tuple[str, Parameters]:
    """The end of a condition that a call's id is one of these, and its parameters."""
    condition = f"IN (SELECT CAST(value AS BIGINT) FROM {database.json_items(':ids')})"
    return condition, {"ids": compact(call_ids)}


def _terms_of_calls(database: Database, is_chosen: str) -> str:
    return (
        "SELECT term.value, at, calls.id, team "
        f"FROM calls CROSS JOIN {database.json_items('terms')} AS term WHERE calls.id {is_chosen}"
    )


def _charges_in(rollup: _Rollup, is_chosen: str) -> str:
    return f"{rollup.source} WHERE call_id {is_chosen} AND charges > 0 AND {rollup.condition}"


def _add_to_totals(
    database: Database, rollup: _Rollup, is_chosen: str, parameters: Parameters, sign: str = "+"
) -> None:
    keys, values = ", ".join(rollup.keys), (*rollup.keys.values(), *rollup.dependents)
    sums = ", ".join(f"{sign}SUM({figure})" for figure in rollup.figures)
    groups = ", ".join(value for value in values if not value.startswith("'"))
    raised = ", ".join(f"{figure} = totals.{figure} + excluded.{figure}" for figure in rollup.figures)
    database.execute(
        f"INSERT INTO {rollup.table} AS totals ({keys}, {', '.join((*rollup.dependents, *rollup.figures))}) "
        f"SELECT {', '.join(values)}, {sums} FROM {_charges_in(rollup, is_chosen)} GROUP BY {groups} "
        f"ON CONFLICT ({keys}) DO UPDATE SET {raised}",
        parameters,
    )


def _take_from_totals(database: Database, rollup: _Rollup, call_ids: Sequence[int]) -> None:
    is_chosen, chosen = _among(database, call_ids)
    _add_to_totals(database, rollup, is_chosen, chosen, sign="-")
    database.execute(
        f"DELETE FROM {rollup.table} WHERE charges = 0 AND ({', '.join(rollup.keys)}) "
        f"IN (SELECT {', '.join(rollup.keys.values())} FROM {_charges_in(rollup, is_chosen)})",
        chosen,
    )
