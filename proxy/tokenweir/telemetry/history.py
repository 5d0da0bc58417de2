"""The sink that turns records into the history's entries."""

import functools
import hashlib
from datetime import date
from zoneinfo import ZoneInfo

from tokenweir.budgets.accounts import stored_name
from tokenweir.budgets.usage_report import TAG_PREFIX
from tokenweir.config import Config
from tokenweir.history.entries import ALL_FIGURES, LAPSE_WITHDRAWN, LAPSED, TRIMMED, Entry, Row, term
from tokenweir.history.periods import Period, span_at
from tokenweir.history.writer import Writer
from tokenweir.jsoncodec import compact, encode
from tokenweir.samples import Sample
from tokenweir.savings.findings import LOOP
from tokenweir.store.entries import Settlement, all_counts
from tokenweir.telemetry.log import RequestLog
from tokenweir.telemetry.record import CallRecord
from tokenweir.telemetry.waste import tool_set_of, waste_rows
from tokenweir.token_costs import estimate_token_costs
from tokenweir.usage import Usage

# The rest of the row of a hold that was closed with no charge: at a time that no period includes, unnamed.
_NO_CHARGE: Row = (0, -1, -1, *[""] * 8, "{}", *[0] * len(ALL_FIGURES))
_END_OF_TIME_MS = Period().end_ms
_QUARTER_MS = 900_000  # every time zone's hours begin on a quarter of one of UTC's
# How an attempt ends if its upstream is not at fault.
_BLAMELESS = frozenset(("ok", "client_closed", "too_long", "rejected"))
_ENTRY_BYTES = 900  # beside its texts


class HistorySink:
    """Hands each record to the history's writer, which never waits.

    The history stores a call's log line. Making that is a third of its work, so it feeds the `log` too.
    """

    def __init__(self, config: Config, log: RequestLog | None = None) -> None:
        self._log = log
        self.writer = Writer(config)

    def write(self, records: list[CallRecord]) -> None:
        zone = ZoneInfo(self.writer.config.timezone)
        entries = [entry_of(record, zone) for record in records]
        if self._log:
            self._log.write_lines([entry.line for entry in entries])
        self.writer.add(entries)

    def samples(self) -> tuple[Sample, ...]:
        writer = self.writer
        return (
            Sample("history_up", "Whether the history can be written.", writer.is_up, "min"),
            Sample("history_queued_records", "Records waiting for the history.", writer.queued_calls, "sum"),
            Sample("history_written_records", "Records that the history stored.", writer.written_calls),
            Sample("history_lost_records", "Records that the history will never have.", writer.lost_calls),
        )


def entry_of(record: CallRecord, zone: ZoneInfo) -> Entry:
    at_ms = round(record.started_at * 1_000_000) // 1000  # as the log line rounds it
    tags = compact(record.tags) if record.tags else "{}"
    caller = (record.organization or "", record.user or "", record.session or "", tags)
    is_notice = record.outcome in (LAPSED, LAPSE_WITHDRAWN)
    lapse = (int(record.outcome == LAPSED), at_ms if is_notice else _END_OF_TIME_MS)
    models = {stored_name(record.model)} if record.model else set()
    charges: list[Row] = []
    for number, settlement in enumerate(record.settlements):
        hold = (number, settlement.hold_id, *lapse)
        if not settlement.counts:  # it is kept only to void a lapse of its hold
            charges.append((*hold, *_NO_CHARGE))
            continue
        team, key_name, model, upstream = settlement.row.split("\t")
        models.add(model)
        names = (settlement.day, team, key_name, model, upstream, *caller)
        day = _period_of_day(settlement.day, zone)
        charged_at_ms = min(max(at_ms, day.start_ms), day.end_ms - 1)  # the ledger's day decides
        hour_ms = _hour_of_quarter(charged_at_ms // _QUARTER_MS, zone)
        charges.append((*hold, _hash(names), charged_at_ms, hour_ms, *names, *_figures(record, settlement)))
    line, terms = compact(record.to_json()), compact(_terms(record, models))
    call = (record.request_id, at_ms, stored_name(record.team or ""), record.outcome, terms, line)
    size_bytes = _ENTRY_BYTES + len(line) + 2 * len(terms)
    if not (record.cache_miss or record.tools):
        return Entry(record.request_id, at_ms, line, call, tuple(charges), size_bytes)
    waste, tool_set = waste_rows(record, at_ms), tool_set_of(record.tools) if record.tools else None
    size_bytes += len(tool_set[1]) if tool_set else 0
    return Entry(record.request_id, at_ms, line, call, tuple(charges), size_bytes, waste, tool_set)


def _terms(record: CallRecord, models: set[str]) -> list[str]:
    terms = [term("model", model) for model in models]
    if record.key_name and record.spend:
        terms.append(term("key", stored_name(record.key_name)))
    if record.user:
        terms.append(term("user", record.user))
    if record.session:
        terms.append(term("session", record.session))
    if record.outcome != "ok":
        terms.append(term("outcome", record.outcome))
    if record.was_trimmed:
        terms.append(TRIMMED)
    terms += {term("failed_on", each.upstream) for each in record.attempts if each.outcome not in _BLAMELESS}
    if record.cache_miss:
        terms.append(term("waste", record.cache_miss.cause))
    if record.tools and record.tools.looping is not None:
        terms.append(term("waste", LOOP))
    if record.tags:
        terms += {term(TAG_PREFIX + name, value) for name, value in record.tags.items()}
    return terms


def _hash(names: tuple[str, ...]) -> int:
    return int.from_bytes(hashlib.blake2b(encode(names), digest_size=8).digest(), signed=True)


def _figures(record: CallRecord, settlement: Settlement) -> tuple[int, ...]:
    counts, spend = settlement.counts, record.spend
    token_costs = spend.token_costs if spend and spend.cost_nano_usd == counts[6] else None
    if token_costs is None:
        token_costs = estimate_token_costs(Usage(counts[2], counts[3], counts[4], counts[5]), counts[6])
    return (1, *all_counts(counts), *token_costs)


@functools.lru_cache(maxsize=64)
def _period_of_day(day: str, zone: ZoneInfo) -> Period:
    return Period.of_days(date.fromisoformat(day), date.fromisoformat(day), zone)


@functools.lru_cache(maxsize=64)
def _hour_of_quarter(quarter: int, zone: ZoneInfo) -> int:
    return span_at("hour", quarter * _QUARTER_MS, zone).start_ms
