"""Watches a media reply go by, which may be audio or plain text as well as JSON."""

from collections.abc import Mapping

from tokenweir.apis.media.base import MediaReply
from tokenweir.apis.meter import ReplyMeter

_DOCUMENT_STARTS = (b"{", b"data:", b"event:", b":")


class MediaMeter(ReplyMeter):
    """Reads documents as any meter does, and hands all other bytes to the reply unparsed."""

    reply: MediaReply

    def __init__(self, reply: MediaReply, max_event_bytes: int) -> None:
        super().__init__(reply, len, max_event_bytes)
        self._is_raw: bool | None = None  # until the headers or the first bytes tell

    def begin(self, headers: Mapping[str, str], is_stream: bool) -> None:
        super().begin(headers, is_stream)
        if headers.get("Content-Type", "").startswith("audio/"):
            self._is_raw = True

    def read_whole(self, body: bytes) -> None:
        if not self._takes_raw(body):
            super().read_whole(body)

    def feed(self, chunk: bytes) -> bytes:
        return chunk if self._takes_raw(chunk) else super().feed(chunk)

    def _takes_raw(self, chunk: bytes) -> bool:
        if self._is_raw is None and (start := chunk[:64].lstrip()):
            self._is_raw = not any(each.startswith(start[: len(each)]) for each in _DOCUMENT_STARTS)
        if self._is_raw:
            self.reply.read_bytes(chunk)
        return bool(self._is_raw)
