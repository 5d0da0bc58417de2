"""Sums a period's waste into findings: one for each team and kind, the dearest first."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from tokenweir.conversations.diagnosis import Cause
from tokenweir.money import format_usd
from tokenweir.prompt import Json
from tokenweir.savings.advice import advice_on_loop, advice_on_miss, advice_on_unused_tools

LOOP = "loop"
TOOLS = "tools"  # the kind of the rows from which unused tools are found
UNUSED_TOOLS = "unused_tools"

_LEAST_OFFERS = 5  # fewer calls do not show that a tool is of no use
_LISTED_PLACES = 5


class OfferedTool(NamedTuple):
    """One definition in a set of tools."""

    name: str
    tokens: int


class Waste(NamedTuple):
    """The calls of one team and model that wasted in the same way."""

    team: str
    model: str
    kind: str
    place: str  # for a loop, its tool
    detail: str  # for a loop, its session. For tools, a bit for each that was called, in hex
    calls: int
    priced_calls: int
    nano_usd: int
    tools: Sequence[OfferedTool] = ()


class Finding(NamedTuple):
    """What one team lost in one way, and what to do about it."""

    kind: str
    team: str
    nano_usd: int | None  # None if none of its calls has a price
    calls: int
    advice: str
    places: Sequence[str]  # the dearest first; for unused tools, all their names
    session: str | None = None  # of the dearest loop

    def to_json(self) -> Json:
        usd = None if self.nano_usd is None else format_usd(self.nano_usd)
        finding = {
            "kind": self.kind,
            "team": self.team,
            "usd": usd,
            "calls": self.calls,
            "advice": self.advice,
        }
        return finding | {"places": self.places} | ({"session": self.session} if self.session else {})


def findings_in(waste: Iterable[Waste]) -> list[Finding]:
    """`waste` comes in the order of its teams."""
    findings: list[Finding] = []
    for _, of_team in itertools.groupby(waste, attrgetter("team")):
        by_kind = defaultdict[str, list[Waste]](list)
        for row in of_team:
            by_kind[row.kind].append(row)
        findings += _unused_tools(by_kind.pop(TOOLS, []))
        findings += map(_finding, by_kind.values())
    return sorted(findings, key=lambda each: (-(each.nano_usd or 0), -each.calls, each.team, each.kind))


def _finding(rows: list[Waste]) -> Finding:
    by_place = defaultdict[str, list[Waste]](list)
    for row in rows:
        by_place[row.place].append(row)
    places = sorted(by_place, key=lambda place: _weight(by_place[place]), reverse=True)
    dearest = max(by_place[places[0]], key=lambda row: _weight([row]))
    nano_usd, calls = _weight(rows)
    if dearest.kind == LOOP:
        advice = advice_on_loop(dearest.place, dearest.detail)
    else:
        advice = advice_on_miss(Cause(dearest.kind), dearest.place, dearest.model)
    is_priced = any(row.priced_calls for row in rows)
    listed = list(filter(None, places))[:_LISTED_PLACES]
    return Finding(
        dearest.kind, dearest.team, nano_usd if is_priced else None, calls, advice, listed, dearest.detail
    )


def _weight(rows: Sequence[Waste]) -> tuple[int, int]:
    return sum(row.nano_usd for row in rows), sum(row.calls for row in rows)


def _unused_tools(rows: list[Waste]) -> Iterator[Finding]:
    """A tool is unused if no call of the team has used it, in whichever set it was offered."""
    offers, used = Counter[str](), set[str]()
    for row in rows:
        offers.update({tool.name: row.calls for tool in row.tools})
        called = int(row.detail, 16)
        used.update(tool.name for at, tool in enumerate(row.tools) if called >> at & 1)
    nano_usd, calls, is_priced = Counter[str](), 0, False
    for row in rows:
        if unused := [
            tool for tool in row.tools if tool.name not in used and offers[tool.name] >= _LEAST_OFFERS
        ]:
            all_tokens = sum(tool.tokens for tool in row.tools) or 1
            nano_usd.update({tool.name: row.nano_usd * tool.tokens // all_tokens for tool in unused})
            calls, is_priced = calls + row.calls, is_priced or bool(row.priced_calls)
    if names := [name for name, _ in nano_usd.most_common()]:
        total = nano_usd.total() if is_priced else None
        yield Finding(UNUSED_TOOLS, rows[0].team, total, calls, advice_on_unused_tools(names), names)
