"""Records for the charges that no call ends with: those of holds that nobody closed."""

import hashlib

from tokenweir.budgets.lapses import Lapse
from tokenweir.config import Config
from tokenweir.history.entries import LAPSE_WITHDRAWN, LAPSED
from tokenweir.store.entries import Settlement, all_counts
from tokenweir.telemetry.record import CallRecord, Spend
from tokenweir.usage import Usage


def record_of_lapse(lapse: Lapse, config: Config) -> CallRecord:
    """Its id follows from the notice, so one that is delivered twice is stored once."""
    team, key_name, model, upstream = lapse.row.split("\t")
    outcome = LAPSE_WITHDRAWN if lapse.is_withdrawn else LAPSED
    digest = hashlib.sha256(f"{outcome} {lapse.hold_id} {lapse.at}".encode()).hexdigest()
    counts = () if lapse.is_withdrawn else lapse.counts
    return CallRecord(
        digest[:32],
        lapse.at,
        route="",
        outcome=outcome,
        team=team,
        key_name=key_name,
        organization=config.organization_of_team.get(team),
        tags=config.team(team).labels or None,
        model=model,
        upstream=upstream or None,
        spend=_estimate(counts) if counts else None,
        settlements=(Settlement("", team, lapse.hold_id, day=lapse.day, row=lapse.row, counts=counts),),
    )


def _estimate(counts: tuple[int, ...]) -> Spend:
    _, _, uncached, cache_read, cache_write, output, cost_nano_usd, unpriced, _ = all_counts(counts)
    usage = Usage(uncached, cache_read, cache_write, output)
    return Spend(
        usage,
        cost_nano_usd,
        estimated=True,
        cache_savings_nano_usd=0,
        count_ratio=None,
        is_priced=not unpriced,
    )
