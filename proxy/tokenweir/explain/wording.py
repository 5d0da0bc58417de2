"""An explanation as a few sentences and a small table, for a terminal."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import datetime, time, timedelta, tzinfo
from decimal import Decimal
from typing import NamedTuple

from tokenweir.explain.causes import Group, ModelTotals, total_causes, total_nano_usd
from tokenweir.explain.explanation import Explanation, Mover, largest_first
from tokenweir.money import readable_usd

TABLE_HEADINGS = ("by", "name", "before", "after", "change")

_TABLE_ROWS = 8
_ROWS_OF_EACH_KIND = 3
_NOTABLE_SHARE = Decimal("0.05")  # of the largest cause or mover

_Rows = Sequence[ModelTotals]


def _input_tokens(rows: _Rows) -> int:
    return sum(sum(row.tokens[:3]) for row in rows)


def _calls(rows: _Rows) -> int:
    return sum(row.calls for row in rows)


def _ratio(part: int, whole: int) -> Decimal:
    return Decimal(part) / (whole or 1)


def _went(subject: str, figure: Callable[[_Rows], str]) -> Callable[[Group], str]:
    return lambda group: f"{subject} went from {figure(group.before)} to {figure(group.after)}"


def _cache_evidence(group: Group) -> str:
    def share(rows: _Rows, kind: int) -> str:
        return f"{_ratio(sum(row.tokens[kind] for row in rows), _input_tokens(rows)):.0%}"

    reads, writes = ([share(rows, kind) for rows in (group.before, group.after)] for kind in (1, 2))
    evidence = f"cache reads went from {reads[0]} of input to {reads[1]}"
    return evidence if writes[0] == writes[1] else f"{evidence}, and writes from {writes[0]} to {writes[1]}"


def _model_evidence(group: Group) -> str:
    """Names the model that gained the largest share of the calls."""
    before, after = (
        {name: _ratio(calls, _calls(rows)) for name, calls in _calls_by_model(rows, group).items()}
        for rows in (group.before, group.after)
    )
    name = max(after, key=lambda name: after[name] - before.get(name, 0))
    return f"{name} went from {before.get(name, 0):.0%} of calls to {after[name]:.0%}"


def _calls_by_model(rows: _Rows, group: Group) -> Counter[str]:
    """A model is named with its upstream if the group has it on several."""
    places = Counter(
        model for model, _ in {(row.model, row.upstream) for row in (*group.before, *group.after)}
    )
    calls = Counter[str]()
    for row in rows:
        calls[row.model if places[row.model] == 1 else f"{row.model} on {row.upstream}"] += row.calls
    return calls


class _Cause(NamedTuple):
    as_rise: str
    as_fall: str
    evidence: Callable[[Group], str]


_CAUSES = {
    "calls": _Cause("More calls", "Fewer calls", _went("calls", lambda rows: f"{_calls(rows):,}")),
    "model_mix": _Cause("Dearer models", "Cheaper models", _model_evidence),
    "input_size": _Cause(
        "Longer input",
        "Shorter input",
        _went("the input tokens of a call", lambda rows: f"{_ratio(_input_tokens(rows), _calls(rows)):,.0f}"),
    ),
    "cache": _Cause("Fewer cache hits", "More cache hits", _cache_evidence),
    "output_size": _Cause(
        "Longer output",
        "Shorter output",
        _went(
            "the output tokens of a call",
            lambda rows: f"{_ratio(sum(row.tokens[3] for row in rows), _calls(rows)):,.0f}",
        ),
    ),
    "other": _Cause(
        "Higher rates or fees",
        "Lower rates or fees",
        lambda _: "look for a new price, another service tier, or tools such as web search",
    ),
}


def sentences(explanation: Explanation, zone: tzinfo) -> list[str]:
    """What is compared, how spend changed, each notable cause, and who is behind it."""
    periods, change = explanation.periods, explanation.change_nano_usd
    lines = [
        f"This compares {_period(periods.start, periods.end, zone)} "
        f"with {_period(periods.before_start, periods.before_end, zone)} ({zone}).",
        _headline(total_nano_usd(explanation.before), total_nano_usd(explanation.after)),
    ]
    causes = sorted(total_causes(explanation.groups).items(), key=lambda each: -abs(each[1]))
    least = abs(causes[0][1]) * _NOTABLE_SHARE
    if change and not explanation.before:
        lines.append("The earlier period has no calls to compare with, so all of it counts as more calls.")
    else:
        lines += [_cause_sentence(explanation, cause, nano) for cause, nano in causes if abs(nano) > least]
    if change and (movers := telling_movers(explanation)):
        first_of_kinds = {mover.by: mover for mover in reversed(movers)}
        named = [
            f"{_mover_name(mover)} ({readable_usd(mover.change_nano_usd, '+')})"
            for mover in largest_first(first_of_kinds.values())[:2]
        ]
        lines.append(f"Look first at {' and '.join(named)}.")
    return lines


def table_rows(explanation: Explanation) -> list[tuple[str, ...]]:
    return [
        (
            mover.by,
            f"{mover.team}/{mover.name}" if mover.team else mover.name,
            readable_usd(mover.before_nano_usd),
            readable_usd(mover.after_nano_usd),
            readable_usd(mover.change_nano_usd, "+"),
        )
        for mover in telling_movers(explanation)
    ]


def _headline(before: int, after: int) -> str:
    if before == after:
        return f"Spend stayed at {readable_usd(after)}." if after else "Nothing was spent in either period."
    share = f", or {_ratio(abs(after - before), before):,.0%}" if before else ""
    return (
        f"Spend {'rose' if after > before else 'fell'} from {readable_usd(before)} to {readable_usd(after)}, "
        f"by {readable_usd(abs(after - before))}{share}."
    )


def _cause_sentence(explanation: Explanation, cause: str, nano_usd: int) -> str:
    """Its evidence comes from the group that has most of the cause, where a total could hide it."""
    wording = _CAUSES[cause]
    group = max(explanation.groups, key=lambda group: group.causes[cause] * nano_usd)
    effect = f"{wording.as_rise} added" if nano_usd > 0 else f"{wording.as_fall} saved"
    return f"{effect} {readable_usd(abs(nano_usd))}: {_scope(explanation, group)}{wording.evidence(group)}."


def _scope(explanation: Explanation, group: Group) -> str:
    """Such as "in team search, ", or nothing if the group is all there is."""
    rows, everything = (*group.before, *group.after), (*explanation.before, *explanation.after)
    teams = {row.team for row in rows}
    parts = []
    if any(row.team not in teams for row in everything):
        parts.append(f"in team {_dearest(rows, 'team')}")
    if sum(row.team in teams for row in everything) > len(rows):
        parts.append(f"on {_dearest(rows, 'model')}")
    return "".join(f"{part}, " for part in parts)


def _dearest(rows: _Rows, field: str) -> str:
    dearest_first = sorted(rows, key=lambda row: -row.cost_nano_usd)
    names: list[str] = list(dict.fromkeys(getattr(row, field) for row in dearest_first))
    return " and ".join(names) if len(names) <= 2 else f"{names[0]} and {len(names) - 1} more"


def telling_movers(explanation: Explanation) -> list[Mover]:
    """The notable movers, without those that are all of the spend, such as the only key."""
    totals = total_nano_usd(explanation.before), total_nano_usd(explanation.after)
    movers = largest_first(
        mover
        for mover in (*explanation.movers, *explanation.movers_by("team"))
        if (mover.before_nano_usd, mover.after_nano_usd) != totals
    )
    shown, kinds = [], Counter[str]()
    for mover in movers:
        kinds[mover.by] += 1
        is_notable = abs(mover.change_nano_usd) > abs(explanation.change_nano_usd) * _NOTABLE_SHARE
        if is_notable and kinds[mover.by] <= _ROWS_OF_EACH_KIND:
            shown.append(mover)
    return shown[:_TABLE_ROWS]


def _mover_name(mover: Mover) -> str:
    kind, _, tag = mover.by.partition(":")
    if tag:
        return f"tag {tag}={mover.name}"
    return f"{kind} {mover.name} of team {mover.team}" if mover.team else f"{kind} {mover.name}"


def _period(start: datetime, end: datetime, zone: tzinfo) -> str:
    start, end = start.astimezone(zone), end.astimezone(zone)
    if start.time() == end.time() == time():
        last = end.date() - timedelta(days=1)
        return str(last) if last == start.date() else f"{start.date()} to {last}"
    clock = "%H:%M:%S" if end - start < timedelta(hours=1) else "%H:%M"
    return f"{start:%Y-%m-%d {clock}} to {end:{'' if end.date() == start.date() else '%Y-%m-%d '}{clock}}"
