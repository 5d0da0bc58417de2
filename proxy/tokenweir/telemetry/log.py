"""The request log, and a log handler that never makes the proxy wait for whoever reads its output."""

import logging
import os
import queue
import threading
from collections.abc import Callable, Iterable

from tokenweir.jsoncodec import compact
from tokenweir.telemetry.record import CallRecord

REQUEST_LOGGER = "tokenweir.requests"

_MAX_QUEUED_LINES = 10_000  # about 5 MB
_FLUSH_SECONDS = 1


class RequestLog:
    """The sink that writes one JSON line for each call."""

    def __init__(self) -> None:
        self._logger = logging.getLogger(REQUEST_LOGGER)

    def write(self, records: list[CallRecord]) -> None:
        self.write_lines(compact(record.to_json()) for record in records)

    def write_lines(self, lines: Iterable[str]) -> None:
        logger = self._logger
        if not logger.isEnabledFor(logging.INFO):
            return
        write: Callable[[str], None] = logger.info
        match logger.handlers:
            case [BackgroundHandler() as handler] if not logger.propagate:
                write = handler.put  # as `serve` sets it up; a LogRecord would cost more than the line
        for line in lines:
            write(line)


class BackgroundHandler(logging.Handler):
    """Writes to a file descriptor from a thread. Lines that find its queue full are dropped and counted."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor
        self._queue = queue.SimpleQueue[str | threading.Event]()  # an event is set when its turn comes
        self._overflowed_lines = 0
        self._unwritten_lines = 0  # counted by the thread
        threading.Thread(target=self._write_queued, name="tokenweir-log", daemon=True).start()

    @property
    def dropped_lines(self) -> int:
        return self._overflowed_lines + self._unwritten_lines

    def emit(self, record: logging.LogRecord) -> None:
        self.put(self.format(record))

    def put(self, line: str) -> None:
        if self._queue.qsize() < _MAX_QUEUED_LINES:
            self._queue.put(line + "\n")
        else:
            self._overflowed_lines += 1

    def flush(self) -> None:
        """Waits a moment for the queued lines. `logging` calls this as the process ends."""
        self._queue.put(written := threading.Event())
        written.wait(_FLUSH_SECONDS)

    def _write_queued(self) -> None:
        while True:
            taken = [self._queue.get()]
            taken += [self._queue.get() for _ in range(self._queue.qsize())]
            self._write("".join(each for each in taken if isinstance(each, str)).encode(errors="replace"))
            for each in taken:
                if isinstance(each, threading.Event):
                    each.set()

    def _write(self, lines: bytes) -> None:
        try:
            while lines:
                lines = lines[os.write(self._descriptor, lines) :]
        except OSError:  # a closed pipe, or a full disk
            self._unwritten_lines += lines.count(b"\n")


def dropped_log_lines() -> int:
    """How many lines this process has dropped, from the request log and from its own messages."""
    handlers = (*logging.getLogger(REQUEST_LOGGER).handlers, *logging.getLogger().handlers)
    return sum(handler.dropped_lines for handler in handlers if isinstance(handler, BackgroundHandler))
