"""Takes the records of finished calls to their sinks: the log, the metrics and the console's events."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from tokenweir.config import Config
from tokenweir.config.span_exporter import span_exporter
from tokenweir.errors import Code
from tokenweir.samples import Sample
from tokenweir.telemetry.history import HistorySink
from tokenweir.telemetry.log import RequestLog
from tokenweir.telemetry.metrics import Metrics
from tokenweir.telemetry.record import CallRecord

if TYPE_CHECKING:
    from tokenweir.telemetry.spans import SpanSink

_BATCH_SECONDS = 0.05
_RECENT_EVENTS = 100
_REFUSALS = frozenset(Code)


class Sink(Protocol):
    """Something that takes records. It runs on the event loop, so it hands any I/O to a bounded queue."""

    def write(self, records: list[CallRecord]) -> None: ...


class RecentEvents:
    """The sink that keeps the latest trims and refusals, for the console."""

    def __init__(self) -> None:
        self.records: deque[CallRecord] = deque(maxlen=_RECENT_EVENTS)

    def write(self, records: list[CallRecord]) -> None:
        self.records.extend(
            record
            for record in records
            if record.team and (record.was_trimmed or record.outcome in _REFUSALS)
        )


class Telemetry:
    """All the sinks of a proxy. With several workers, they are in the parent process."""

    def __init__(self, config: Config) -> None:
        self.metrics = Metrics(has_teams=bool(config.teams))
        self.recent_events = RecentEvents()
        self.sinks: list[Sink] = [self.metrics, self.recent_events]
        self.history = HistorySink(config, RequestLog()) if config.history.enabled else None
        self.sinks.append(self.history or RequestLog())
        self._spans: SpanSink | None = None
        self._configure_spans(config)

    async def start(self) -> None:
        """Starts the sinks' background work. A sink that cannot be reached does not delay this."""
        if self.history:
            self.history.writer.start()

    async def close(self) -> None:
        """Gives the sinks a moment to write what they still hold."""
        if self.history:
            await self.history.writer.close()
        if self._spans:
            await self._spans.close()

    def samples(self) -> tuple[Sample, ...]:
        """The series that tell of the sinks themselves."""
        return tuple(sample for sink in (self.history, self._spans) if sink for sample in sink.samples())

    def reconfigure(self, config: Config) -> None:
        self.metrics.has_teams = bool(config.teams)
        if self.history:
            self.history.writer.config = config
        self._configure_spans(config)

    def write(self, records: list[CallRecord]) -> None:
        for sink in self.sinks:
            sink.write(records)

    def _configure_spans(self, config: Config) -> None:
        if self._spans:
            self._spans.config = config
        elif config.telemetry.spans and (exporter := span_exporter()):
            from tokenweir.telemetry.spans import SpanSink  # the SDK is an extra

            self._spans = SpanSink(config, exporter.load()())
            self.sinks.append(self._spans)


class RecordBatcher:
    """Collects records for a moment, which keeps the sinks' work off each call's own path."""

    def __init__(self, write: Callable[[list[CallRecord]], None]) -> None:
        self._write = write
        self._pending: list[CallRecord] = []

    def add(self, record: CallRecord) -> None:
        if not self._pending:
            asyncio.get_running_loop().call_later(_BATCH_SECONDS, self.flush)
        self._pending.append(record)

    def flush(self) -> None:
        if self._pending:
            records, self._pending = self._pending, []
            self._write(records)
