"""Why spend changed, what could be saved, and what prompts are made of."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from pydantic import Field

from tokenweir.admin.console.scope import PERSONAL_DIMENSIONS, DaysQuery, Scope
from tokenweir.admin.inputs import Input, validated
from tokenweir.explain.wording import sentences, telling_movers
from tokenweir.history.explaining import parse_periods, read_explanation
from tokenweir.history.reader import CallFilter, Reader
from tokenweir.prompt import Json
from tokenweir.savings.findings import LOOP, findings_in

_PROMPTS_SAMPLED = 1000  # the history keeps no sums of a prompt's parts


class _ChangeQuery(Input):
    start: str | None = None
    end: str | None = None
    before_start: str | None = None
    before_end: str | None = None


class _SavingsQuery(DaysQuery):
    size: int = Field(10, ge=1, le=100)


async def change(scope: Scope, query: Mapping[str, str]) -> Json:
    """What `tokenweir explain --json` gives, with the sentences and the movers that it prints."""
    periods = parse_periods(validated(_ChangeQuery, query).model_dump(), scope.config.timezone)

    def report(reader: Reader) -> Json:
        explanation, _ = read_explanation(reader, periods)
        if not scope.sees_calls:
            movers = [mover for mover in explanation.movers if mover.by not in PERSONAL_DIMENSIONS]
            explanation = replace(explanation, movers=movers)
        printed = {
            "sentences": sentences(explanation, reader.zone),
            "movers": [mover.to_json() for mover in telling_movers(explanation)],
        }
        return explanation.to_json() | printed

    return await scope.read(report)


async def savings(scope: Scope, query: Mapping[str, str]) -> Json:
    """The first findings of `tokenweir savings`."""
    asked = validated(_SavingsQuery, query)
    period = scope.period(asked)

    def report(reader: Reader) -> Json:
        waste = reader.waste(period)
        if not scope.sees_calls:  # a loop's detail is its session
            waste = (row._replace(detail="") if row.kind == LOOP else row for row in waste)
        found = findings_in(waste)
        shown = [finding.to_json() for finding in found[: asked.size]]
        return {"findings": shown, "found": len(found), **reader.coverage(period).to_json()}

    return await scope.read(report)


async def prompts(scope: Scope, query: Mapping[str, str]) -> Json:
    """The counted tokens of each part of a prompt, summed over the latest calls that were served."""
    wanted = CallFilter(scope.period(validated(DaysQuery, query)), outcome="ok")

    def report(reader: Reader) -> Json:
        page, tokens = reader.calls(wanted, _PROMPTS_SAMPLED), Counter[str]()
        breakdowns = [call["breakdown"] for call in page.calls if "breakdown" in call]
        for breakdown in breakdowns:
            tokens.update(breakdown)
        return {"calls": len(breakdowns), "is_sample": page.next is not None, "tokens": tokens}

    return await scope.read(report)
