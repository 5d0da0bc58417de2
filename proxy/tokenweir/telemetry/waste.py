"""The history's rows for what one call wasted."""

import functools
import hashlib
import itertools

from tokenweir.budgets.accounts import stored_name
from tokenweir.history.entries import Row
from tokenweir.jsoncodec import compact
from tokenweir.savings.findings import LOOP, TOOLS
from tokenweir.telemetry.record import CallRecord, ToolSpend

_MAX_TOOLS = 512


def waste_rows(record: CallRecord, at_ms: int) -> tuple[Row, ...]:
    """As `at`, `WASTE_KEYS` and `WASTE_FIGURES`. The call has a cache miss or tools, and so was charged."""
    assert record.spend is not None
    settlement, is_priced = record.settlements[-1], int(record.spend.is_priced)
    team, _, model, _ = settlement.row.split("\t")
    found = []
    if miss := record.cache_miss:
        found.append((miss.cause.value, stored_name(miss.place or ""), "", miss.nano_usd or 0))
    if tools := record.tools:
        if tools.looping is not None:
            found.append((LOOP, stored_name(tools.looping), record.session or "", record.spend.cost_nano_usd))
        if tool_set := tool_set_of(tools):
            called = sum(1 << at for at, name in enumerate(tools.names) if name in tools.called)
            found.append((TOOLS, tool_set[0], f"{called:x}", tools.nano_usd))
    return tuple(
        (at_ms, settlement.day, team, model, kind, place, detail, 1, is_priced, nano_usd)
        for kind, place, detail, nano_usd in found
    )


def tool_set_of(tools: ToolSpend) -> tuple[str, str] | None:
    """The id of a call's set of tools, and their names and tokens in JSON. None if there are too many."""
    return _tool_set(tools.names, tools.ends) if len(tools.names) <= _MAX_TOOLS else None


@functools.lru_cache(maxsize=256)
def _tool_set(names: tuple[str, ...], ends: tuple[int, ...]) -> tuple[str, str]:
    tokens = (end - start for start, end in itertools.pairwise((0, *ends)))
    listed = compact(list(zip(map(stored_name, names), tokens, strict=True)))
    return hashlib.sha256(listed.encode()).hexdigest()[:24], listed
