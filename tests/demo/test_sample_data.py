"""The demo's story, on the days that are hardest for it."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from tokenweir.budgets.service import Budgets
from tokenweir.config import Config
from tokenweir.demo.company import demo_settings
from tokenweir.demo.sample_data import write_sample_data
from tokenweir.demo.story import STUCK_AGENT
from tokenweir.explain.explanation import Periods
from tokenweir.history.explaining import explanation_json
from tokenweir.history.periods import Period
from tokenweir.history.savings import savings_json
from tokenweir.history.service import reading

NEVER_CALLED = "http://127.0.0.1:9"


@pytest.mark.parametrize("instant", ["2026-03-01T00:00:05Z", "2026-11-01T12:00:05Z", "2026-08-31T23:59:00Z"])
async def test_the_ledger_and_the_history_tell_one_story(tmp_path, instant):
    now = datetime.fromisoformat(instant)
    config = Config.model_validate(demo_settings(NEVER_CALLED, NEVER_CALLED, tmp_path, {}, now.timestamp()))
    records = await write_sample_data(config, now.timestamp())
    zone = ZoneInfo(config.timezone)
    today = now.astimezone(zone).date()
    first = today.replace(day=1)
    last_first = (first - timedelta(days=1)).replace(day=1)

    budgets, by = Budgets(config, clock=now.timestamp), ("day", "team", "model", "upstream")
    await budgets.start()
    try:
        ledger = {
            row.names: row.counts for row in await budgets.balances.usage_totals(last_first, today, None, by)
        }
        statuses = await budgets.balances.budget_statuses()
    finally:
        await budgets.close()
    with reading(config) as reader:
        rows = reader.totals(Period.of_days(last_first, today, zone), by)
        assert {tuple(row[:4]): tuple(row[4:]) for row in rows} == ledger
        savings = savings_json(reader, str(first), str(today), ("start", "end"))
    assert len({day for day, *_ in ledger}) == (today - last_first).days + 1
    assert all(status.spent < status.limit for status in statuses)

    with reading(config, "helpdesk") as reader:
        change = explanation_json(reader, Periods.with_defaults(now.astimezone(UTC), None, None, None, None))
    before, after = Decimal(change["before_usd"]), Decimal(change["usd"])
    assert 1.9 < after / before < 2.2
    assert Decimal(change["causes"]["cache"]) > (after - before) * Decimal("0.9")

    found = [(finding["team"], finding["kind"]) for finding in savings["findings"]]
    assert found[0] == ("helpdesk", "system_changed")
    assert {("code-review", "loop"), ("code-review", "unused_tools"), ("chatbot", "upstream_changed")} < {
        *found
    }
    assert "notes" not in savings

    refused = [record for record in records if record.outcome != "ok"]
    assert {(record.user, record.outcome) for record in refused} == {
        (STUCK_AGENT.user, "budget_exhausted"),
        ("u-417", "budget_exhausted"),
    }
    assert "for this session" in refused[-1].message
    assert sum(len(record.attempts) == 2 for record in records) > 20
