"""The sink that exports one OpenTelemetry span for each call. It needs the extra `otel`.

A span is made from the finished record, in a thread, so the request's path does no work for it.
"""

import asyncio
import threading
import time
from collections import deque
from importlib.metadata import version

from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.trace import SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from tokenweir.config import Config
from tokenweir.samples import Sample
from tokenweir.telemetry.record import CallRecord
from tokenweir.telemetry.span_attributes import attempt_attributes, call_attributes, is_error, span_name

_MAX_QUEUED_RECORDS = 10_000  # about 20 MB
_BATCH_RECORDS = 512
_BATCH_SECONDS = 0.5
_CLOSE_SECONDS = 1


class SpanSink:
    """Queues records for a thread that exports their spans. What cannot be sent is dropped and counted."""

    def __init__(self, config: Config, exporter: SpanExporter) -> None:
        self.config = config
        self._exporter = exporter
        self._spans = _SpanMaker()
        self._queue = deque[CallRecord]()
        self._overflowed_spans = 0
        self._unsent_spans = 0  # counted by the thread
        self._unanswered_since: float | None = None  # when the first export began that has not succeeded
        self._is_closing = threading.Event()
        self._thread = threading.Thread(target=self._export_queued, name="tokenweir-spans", daemon=True)
        self._thread.start()

    def write(self, records: list[CallRecord]) -> None:
        if not self.config.telemetry.spans:  # a reload has turned them off
            return
        taken = records[: _MAX_QUEUED_RECORDS - len(self._queue)]
        self._queue.extend(taken)
        self._overflowed_spans += len(records) - len(taken)

    def samples(self) -> tuple[Sample, ...]:
        dropped = self._overflowed_spans + self._unsent_spans
        return (Sample("spans_dropped", "Spans that the collector did not take in time.", dropped),)

    async def close(self) -> None:
        """Waits a second at most for the last spans, and not at all for a collector that is down."""
        self._is_closing.set()
        deadline = (self._unanswered_since or time.monotonic()) + _CLOSE_SECONDS
        await asyncio.to_thread(self._thread.join, max(0, deadline - time.monotonic()))

    def _export_queued(self) -> None:
        is_last_round = False
        while not is_last_round:
            is_last_round = self._is_closing.wait(_BATCH_SECONDS)
            while self._queue:
                records = [self._queue.popleft() for _ in range(min(len(self._queue), _BATCH_RECORDS))]
                if not self._export(records) and self._is_closing.is_set():
                    self._queue.clear()
        self._exporter.shutdown()

    def _export(self, records: list[CallRecord]) -> bool:
        if not (spans := self._spans.make(records, self.config)):
            return True
        self._unanswered_since = self._unanswered_since or time.monotonic()
        if self._exporter.export(spans) is not SpanExportResult.SUCCESS:  # the exporter logs why
            self._unsent_spans += len(spans)
            return False
        self._unanswered_since = None
        return True


class _RecordedTraceId(RandomIdGenerator):
    """Gives a new trace the id that its call's record names, so that the log leads to the span."""

    trace_id: str | None = None

    def generate_trace_id(self) -> int:
        return int(self.trace_id, 16) if self.trace_id else super().generate_trace_id()


class _SpanMaker(SpanProcessor):
    """Makes spans through the SDK, which applies the sampler, limits and resource of the OTEL_* variables."""

    def __init__(self) -> None:
        self._ended: list[ReadableSpan] = []
        self._ids = _RecordedTraceId()
        ours = Resource.create({SERVICE_NAME: "tokenweir", SERVICE_VERSION: version("tokenweir")})
        resource = ours.merge(OTELResourceDetector().detect())
        provider = TracerProvider(resource=resource, id_generator=self._ids, shutdown_on_exit=False)
        provider.add_span_processor(self)
        self._tracer = provider.get_tracer("tokenweir")

    def make(self, records: list[CallRecord], config: Config) -> list[ReadableSpan]:
        """The spans of those records that are sampled."""
        self._ended = []
        for record in records:
            self._trace(record, config)
        return self._ended

    def on_end(self, span: ReadableSpan) -> None:
        if span.context and span.context.trace_flags.sampled:
            self._ended.append(span)

    def _trace(self, record: CallRecord, config: Config) -> None:
        headers = {"traceparent": record.traceparent, "tracestate": record.tracestate}
        parent = TraceContextTextMapPropagator().extract(
            {name: text for name, text in headers.items() if text}
        )
        self._ids.trace_id = record.trace_id
        started_ns = _nanoseconds(record.started_at)
        span = self._tracer.start_span(
            span_name(record),
            parent,
            SpanKind.CLIENT,
            call_attributes(record, config.upstreams.get(record.upstream or "")),
            start_time=started_ns,
        )
        for attempt in record.attempts:
            at_ns = started_ns + _nanoseconds(attempt.offset_seconds)
            span.add_event("tokenweir.attempt", attempt_attributes(attempt), at_ns)
        if is_error(record):
            span.set_status(StatusCode.ERROR, record.outcome)
        span.end(started_ns + _nanoseconds(record.duration_seconds))


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 10**9)
