"""The Prometheus series. No caller can create them without bound."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from tokenweir.budgets.status import BudgetStatus
from tokenweir.config import Config
from tokenweir.history.entries import LAPSED
from tokenweir.money import NANO_PER_USD
from tokenweir.samples import Sample
from tokenweir.telemetry.exposition import Counter, Family, Histogram, labels_text
from tokenweir.telemetry.log import dropped_log_lines
from tokenweir.telemetry.record import CallRecord, Forwarding, Spend

OTHER = "other"
_NO_TEAM = "unauthenticated"
MAX_HEADER_TEAMS = 100
_MAX_SCRAPERS = 16

_RATIOS = (0.5, 0.8, 0.9, 0.95, 0.99, 0.999, 1.0, 1.01, 1.05, 1.1, 1.25, 2)
_SHARES = (0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 1)
_SHORT_SECONDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_LONG_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320)


class Load(NamedTuple):
    """What one process is doing now."""

    streams_in_flight: int = 0
    calls_waiting: int = 0
    spooled_charges: int = 0
    store_up: bool = True  # with every shard
    failing_targets: frozenset[tuple[str | None, str | None]] = frozenset()  # by upstream and key of `models`
    dropped_lines: int = 0  # by a worker: its own messages, and records that its parent did not take
    samples: tuple[Sample, ...] = ()
    some_shards_up: bool = False
    is_stalled: bool = False  # a worker that has stopped reporting, so the rest is out of date


class Metrics:
    """The sink that keeps the counters and histograms, and writes them out for a scrape."""

    def __init__(self, has_teams: bool) -> None:
        self.has_teams = has_teams  # otherwise callers name their teams, and so could make many series
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._counters: list[Counter] = []
        self._histograms: list[Histogram] = []
        spender = ("team", "model")

        def counter(name: str, text: str, labels: tuple[str, ...]) -> Counter:
            self._counters.append(Counter(f"tokenweir_{name}", text, labels))
            return self._counters[-1]

        def histogram(
            name: str, text: str, bounds: tuple[float, ...], labels: tuple[str, ...] = ("model",)
        ) -> Histogram:
            self._histograms.append(Histogram(f"tokenweir_{name}", text, labels, bounds))
            return self._histograms[-1]

        self._requests = counter("requests", "Requests, by how they ended.", (*spender, "outcome"))
        self._attempts = counter(
            "upstream_attempts",
            "Requests sent upstream, by how they ended.",
            ("upstream", "model", "outcome"),
        )
        self._would = counter("would", "What observe mode would have done.", ("team", "action"))
        self._tokens = counter("tokens", "Billed tokens; the types are disjoint.", (*spender, "type"))
        self._cost = counter("cost_usd", "Dollars charged.", spender)
        self._savings = counter("cache_savings_usd", "Dollars that cache reads saved.", spender)
        self._misses = counter(
            "cache_miss_usd",
            "Dollars paid again for input that a cache could have served.",
            (*spender, "cause"),
        )
        self._marked = counter("cache_marked_requests", "Requests that the proxy gave cache marks.", spender)
        self._estimates = counter("estimated_charges", "Charges made without a provider's usage.", spender)
        self._unpriced = counter("unpriced_requests", "Billed requests whose price is unknown.", spender)
        self._trims = counter("trimmed_requests", "Requests that were trimmed.", spender)
        self._trimmed = counter("trimmed_tokens", "Tokens that trimming removed.", spender)
        self._parts = counter("prompt_tokens", "Counted tokens, by part of the prompt.", (*spender, "part"))
        self._count_ratio = histogram("count_ratio", "Billed input over counted input.", _RATIOS)
        self._window = histogram("context_utilization_ratio", "Input over the model's window.", _SHARES)
        self._upstream = histogram("upstream_duration_seconds", "The upstream's whole reply.", _LONG_SECONDS)
        self._first_token = histogram(
            "time_to_first_token_seconds", "A stream's first output.", _LONG_SECONDS
        )
        self._overhead = histogram(
            "overhead_seconds", "Time that the proxy adds to a call.", _SHORT_SECONDS, ()
        )
        self._wait = histogram("hold_wait_seconds", "Waits for other calls' holds.", _LONG_SECONDS, ())

        self._header_teams: set[str] = set()
        # How many series of each family have been scraped. New ones always come last.
        self._shown_to_any: dict[str, int] = {}
        self._shown_to: dict[str, dict[str, int]] = {}

    def team_label(self, team: str) -> str:
        if not self.has_teams and team not in self._header_teams:
            if len(self._header_teams) >= MAX_HEADER_TEAMS:
                return OTHER
            self._header_teams.add(team)
        return team

    def write(self, records: list[CallRecord]) -> None:
        for record in records:
            self._observe(record, self.team_label(record.team) if record.team else _NO_TEAM)

    def _observe(self, record: CallRecord, team: str) -> None:
        model, forwarding, spend = record.model_label, record.forwarding, record.spend
        self._requests[team, model, record.outcome] += 1
        for attempt in record.attempts:
            self._attempts[attempt.upstream, model, attempt.outcome] += 1
        if record.would:
            self._would[team, record.would] += 1
        if forwarding and forwarding.trim_reasons:
            self._trims[team, model] += 1
            self._trimmed[team, model] += forwarding.trimmed_tokens
        if forwarding and forwarding.cache_marks:
            self._marked[team, model] += 1
        if miss := record.cache_miss:
            self._misses[team, model, miss.cause] += (miss.nano_usd or 0) / NANO_PER_USD
        if forwarding and forwarding.window_share is not None:
            self._window.observe(forwarding.window_share, model)
        if spend and record.outcome != LAPSED:  # its charge may be taken back, which no counter can follow
            self._observe_spend(spend, team, model)
            if forwarding:
                self._observe_parts(forwarding, team, model)
        self._observe_times(record, model)

    def _observe_times(self, record: CallRecord, model: str) -> None:
        if record.waited_seconds:
            self._wait.observe(record.waited_seconds)
        if record.overhead_seconds is not None:
            self._overhead.observe(record.overhead_seconds)
        if record.upstream_seconds is not None:
            self._upstream.observe(record.upstream_seconds, model)
        if record.first_token_seconds is not None:
            self._first_token.observe(record.first_token_seconds, model)

    def _observe_spend(self, spend: Spend, team: str, model: str) -> None:
        usage = spend.usage
        for kind, tokens in (
            ("uncached_input", usage.uncached_input_tokens),
            ("cache_read", usage.cache_read_tokens),
            ("cache_write", usage.cache_write_tokens),
            ("output", usage.output_tokens),
        ):
            self._tokens[team, model, kind] += max(0, tokens)
        self._cost[team, model] += spend.cost_nano_usd / NANO_PER_USD
        self._savings[team, model] += spend.cache_savings_nano_usd / NANO_PER_USD
        self._estimates[team, model] += spend.estimated
        if spend.count_ratio is not None:
            self._count_ratio.observe(spend.count_ratio, model)
        if not spend.is_priced:
            self._unpriced[team, model] += 1

    def _observe_parts(self, forwarding: Forwarding, team: str, model: str) -> None:
        system, tools, media = forwarding.system_tokens, forwarding.tool_tokens, forwarding.media_tokens
        messages = max(0, forwarding.tokens - system - tools - media)
        for part, tokens in (("system", system), ("tools", tools), ("media", media), ("messages", messages)):
            self._parts[team, model, part] += tokens

    def families(self, scraper: str | None = None) -> Iterator[Family]:
        """Read each one's series before asking for the next.

        `scraper` identifies a Prometheus. Its `increase()` cannot see a series' first value, so it first gets
        each series as zero. Anyone else always gets the current values.
        """
        families = itertools.chain(
            (counter.family() for counter in self._counters),
            map(Family.of, self._registry.collect()),
            (histogram.family() for histogram in self._histograms),
        )
        if scraper is None:
            yield from families
            return
        # A scraper that is new may be an old one at a new address, for which a zero would look like a reset.
        before, shown = self._shown_to.get(scraper, self._shown_to_any), dict[str, int]()

        def with_new_at_zero(family: Family) -> Iterator[tuple[str, float]]:
            known = before.get(family.name, 0)
            for count, (series, value) in enumerate(family.series, start=1):
                shown[family.name] = count
                yield series, value if count <= known else 0

        for family in families:
            is_own = family.name.startswith("tokenweir_")
            yield family._replace(series=with_new_at_zero(family)) if is_own else family
        self._shown_to.pop(scraper, None)
        self._shown_to_any = self._shown_to[scraper] = shown
        if len(self._shown_to) > _MAX_SCRAPERS:
            del self._shown_to[next(iter(self._shown_to))]


def load_gauges(loads: list[Load]) -> Iterator[Metric]:
    """One process's figures, or the sum of all workers'."""
    for name, text, value in (
        ("streams_in_flight", "Streams being relayed.", sum(load.streams_in_flight for load in loads)),
        ("calls_waiting", "Calls waiting for other calls' holds.", sum(load.calls_waiting for load in loads)),
        (
            "spooled_charges",
            "Charges on disk, waiting for the store.",
            max(load.spooled_charges for load in loads),
        ),
        ("store_up", "Whether the store answers.", all(load.store_up for load in loads)),
    ):
        yield GaugeMetricFamily(f"tokenweir_{name}", text, value)
    dropped_lines = dropped_log_lines() + sum(load.dropped_lines for load in loads)
    yield CounterMetricFamily(
        "tokenweir_dropped_log_lines", "Log lines that nobody read in time.", dropped_lines
    )


def sample_families(samples: Iterable[Sample]) -> Iterable[Metric]:
    """The series of these samples, each with its processes' values combined."""
    values: defaultdict[Sample, list[float]] = defaultdict(list)
    for sample in samples:
        values[sample._replace(value=0)].append(sample.value)
    families: dict[str, Metric] = {}
    for series, of_processes in values.items():
        name, is_counter = f"tokenweir_{series.name}", series.kind == "counter"
        family = families.setdefault(name, Metric(name, series.help, "counter" if is_counter else "gauge"))
        combine = min if series.kind == "min" else max if series.kind == "max" else sum
        family.add_sample(name + "_total" * is_counter, dict(series.labels), combine(of_processes))
    return families.values()


def availability_gauge(config: Config, loads: list[Load]) -> Metric:
    """Whether each target answers, as far as every worker knows."""
    gauge = GaugeMetricFamily(
        "tokenweir_upstream_available",
        "Whether a target's last attempt succeeded.",
        labels=("upstream", "model"),
    )
    for key, entry in config.models.items():
        for upstream in dict.fromkeys(target.upstream for target in entry.targets):
            gauge.add_metric(
                (upstream, key), all((upstream, key) not in load.failing_targets for load in loads)
            )
    return gauge


def budget_gauges(statuses: Sequence[BudgetStatus]) -> Iterator[Family]:
    """Read from the ledger, so every replica reports the same: aggregate them with `max`, never `sum`."""
    for name, text, figure in (
        ("limit", "A budget's limit, with its top-ups.", "limit"),
        ("spent", "Spent in the current period.", "spent"),
        ("held", "Held for calls in flight.", "held"),
        ("start_timestamp_seconds", "When the period began.", "starts_at"),
        ("reset_timestamp_seconds", "When the period ends.", "resets_at"),
    ):
        name = f"tokenweir_budget_{name}"
        yield Family(name, "gauge", text, _budget_series(name, figure, statuses))


def _budget_series(name: str, figure: str, statuses: Sequence[BudgetStatus]) -> Iterator[tuple[str, float]]:
    for status in statuses:
        budget, value = status.budget, getattr(status, figure)
        labels = {
            status.owner_kind: status.owner,
            "unit": budget.unit,
            "per": budget.per,
            "budget": budget.label,
        }
        if isinstance(value, datetime):
            yield name + labels_text(labels), value.timestamp()
        elif value is not None:
            yield name + labels_text(labels), value / (NANO_PER_USD if budget.unit == "usd" else 1)
