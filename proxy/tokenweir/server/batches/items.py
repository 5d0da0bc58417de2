"""Reads a batch's items for a call, as they arrive, in a thread or a side process."""

import functools
from collections.abc import Callable
from typing import TypeVar

from tokenweir.errors import Code, Refusal
from tokenweir.planning.batch_items import ItemSource, add_unread_item, read_lines
from tokenweir.planning.manifest import Manifest
from tokenweir.planning.planner import Planner
from tokenweir.server.call import Call

_T = TypeVar("_T")

BLOCK_BYTES = 512 * 1024  # of a file, read at once
_THREAD_BYTES = 256 * 1024  # many small items hold the interpreter lock, so more than this goes to a process


def source_of(call: Call, model_name: str = "") -> ItemSource:
    return ItemSource(
        call.vendor,
        call.principal.team,
        call.route.is_azure,
        model_name,
        call.principal.settings.hidden_input_allowance_tokens,
        resting=frozenset(call.gateway.health.failing),
    )


async def off_loop(call: Call, size_bytes: int, work: Callable[[Planner], _T]) -> _T:
    """Runs work on this much text. It is pickled if the text is long."""
    planner, offload, team = call.setup.planner, call.gateway.offload, call.principal.team
    if size_bytes <= _THREAD_BYTES:
        return await offload.in_thread(team, functools.partial(work, planner))
    return await offload.with_process(team, lambda process: process.run_with_planner(planner, work))


class FileReader:
    """Reads a file of items into a manifest. It keeps one block at most, or one line if that is longer."""

    def __init__(self, call: Call, source: ItemSource, manifest: Manifest) -> None:
        self.manifest = manifest
        self.has_renamed = False
        self._call = call
        self._source = source
        self._pending = bytearray()
        self._skipped_bytes = 0  # of a line whose start another process has read

    @property
    def partial_line(self) -> bytes | None:
        """What has come of the last line, after `flush`. None if its start is not here."""
        return None if self._skipped_bytes else bytes(self._pending)

    @property
    def partial_line_bytes(self) -> int:
        return self._skipped_bytes + len(self._pending)

    def resume(self, partial_line: bytes | None, size_bytes: int) -> None:
        """Goes on in the middle of a line, of which the start may be known by its size alone."""
        self._pending += partial_line or b""
        self._skipped_bytes = 0 if partial_line else size_bytes

    async def feed(self, chunk: bytes) -> bytes:
        """Takes the file's next bytes. Returns those that have been read, as the upstream is to get them."""
        if self._is_stopped:
            return self._take(len(self._pending)) + chunk
        if self._skipped_bytes:
            return await self._skip_line(chunk)
        self._pending += chunk
        if len(self._pending) < BLOCK_BYTES:
            return b""
        call = self._call
        await call.gateway.reply_memory.reserve(call, call.principal.team, len(self._pending), call.limits)
        if b"\n" in chunk:
            return await self.flush()
        if len(self._pending) > call.limits.max_body_bytes:
            self.manifest.groups.clear()
            self.manifest.fault = (
                Code.REQUEST_TOO_LARGE,
                (
                    f"An item of the batch is over {call.limits.max_body_bytes} bytes. "
                    "Shorten it, or ask the operator to raise limits.max_body_bytes."
                ),
            )
        return b""

    async def flush(self) -> bytes:
        """Reads all the whole lines."""
        return await self._read(self._take(self._pending.rfind(b"\n") + 1))

    async def end(self) -> bytes:
        """Reads the rest, since the file ends here."""
        if self._skipped_bytes:
            await self._skip_line(b"\n")
        return await self._read(self._take(len(self._pending)))

    @property
    def _is_stopped(self) -> bool:
        """Whether there is nothing to learn from the rest, as from a file that is no batch's at all."""
        return self.manifest.fault is not None and not self.manifest.groups

    async def _skip_line(self, chunk: bytes) -> bytes:
        end, newline, rest = chunk.partition(b"\n")
        self._skipped_bytes += len(end)
        if not newline:
            return chunk
        size_bytes, self._skipped_bytes = self._skipped_bytes, 0
        try:
            add_unread_item(self.manifest, size_bytes)
        except Refusal as refusal:
            self.manifest.note_fault(refusal)
        return end + newline + await self.feed(rest)

    async def _read(self, lines: bytes) -> bytes:
        if not lines or self._is_stopped:
            return lines
        is_first = not self.manifest.items
        # The upload has begun with its old length, unless the first block was renamed.
        source = self._source if is_first or self.has_renamed else self._source._replace(may_rename=False)
        work = functools.partial(read_lines, source, self.manifest, lines)
        self.manifest, renamed, _ = await off_loop(self._call, len(lines), work)
        self._call.gateway.reply_memory.release(self._call, self._source.team_name)
        self.has_renamed |= renamed is not None
        return renamed or lines

    def _take(self, size_bytes: int) -> bytes:
        taken = bytes(memoryview(self._pending)[:size_bytes])
        del self._pending[:size_bytes]
        return taken
