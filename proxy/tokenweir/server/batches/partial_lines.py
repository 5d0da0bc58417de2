"""The ends of uploads' latest chunks, each of which is the start of a line that the next chunk completes."""

import time

_MOST_BYTES = 64 * 1024 * 1024
_KEEP_SECONDS = 600


class PartialLines:
    """They are prompt text, so they stay in this process's memory, and only for a while."""

    def __init__(self) -> None:
        self._lines: dict[str, tuple[float, bytes]] = {}  # the oldest first

    def keep(self, key: str, line: bytes) -> None:
        self._lines[key] = (time.monotonic(), line)
        self.forget_oldest()

    def take(self, key: str) -> bytes | None:
        return self._lines.pop(key)[1] if key in self._lines else None

    def forget_oldest(self) -> None:
        """Drops those that are too old, or do not fit."""
        total_bytes = sum(len(line) for _, line in self._lines.values())
        for key, (kept_at, line) in list(self._lines.items()):
            if total_bytes > _MOST_BYTES or time.monotonic() - kept_at > _KEEP_SECONDS:
                total_bytes -= len(line)
                del self._lines[key]
