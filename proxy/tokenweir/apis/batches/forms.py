"""Splits a multipart body into its parts as it arrives, so that an upload is never held whole."""

from collections.abc import Iterator
from typing import NamedTuple

from tokenweir.apis.form_headers import delimiter_of, read_part_headers
from tokenweir.errors import Code, Refusal

_LONGEST_HEADERS_BYTES = 16 * 1024
_MOST_PARTS = 100


class Part(NamedTuple):
    """One part of a form."""

    position: int
    name: str


class FormSplitter:
    """Cuts a form into pieces that add up to the bytes that came in. Each is framing, or of one part."""

    def __init__(self, content_type: str) -> None:
        """Raises Refusal unless that is the type of a multipart body."""
        self._opening = delimiter_of(content_type)
        self._delimiter = b"\r\n" + self._opening
        self._pending = b""
        self._part: Part | None = None
        self._parts = 0

    def split(self, chunk: bytes) -> Iterator[tuple[Part | None, bytes]]:
        """The pieces that `chunk` completes, each with its part, or with None if it is framing."""
        self._pending += chunk
        while True:
            if self._part:
                end = self._pending.find(self._delimiter)
                yield self._part, self._take(end if end >= 0 else -len(self._delimiter))
                if end < 0:
                    return
                self._part = None
            elif headers := self._take_headers():
                yield None, headers
            else:
                return

    def take_rest(self) -> bytes:
        """The closing delimiter. Raises Refusal if the form has none."""
        if self._part or not self._pending.startswith(self._delimiter + b"--"):
            raise Refusal(Code.INVALID_REQUEST, "The form lacks its closing boundary. Send it again.")
        return self._take(len(self._pending))

    def _take_headers(self) -> bytes:
        """A delimiter and the headers after it, once they are all here. Their part is then the current."""
        start = self._pending.find(self._opening)
        after = start + len(self._opening)
        end = self._pending.find(b"\r\n\r\n", after) if start >= 0 else -1
        if end < 0 or self._pending.startswith(b"--", after):
            if len(self._pending) > _LONGEST_HEADERS_BYTES:
                raise Refusal(Code.INVALID_REQUEST, "The form does not match the boundary in its type.")
            return b""
        if self._parts == _MOST_PARTS or end > _LONGEST_HEADERS_BYTES:
            raise Refusal(Code.INVALID_REQUEST, "The form has too many fields or headers for an upload.")
        self._part = Part(self._parts, read_part_headers(self._pending[after:end].lstrip()).name)
        self._parts += 1
        return self._take(end + len(b"\r\n\r\n"))

    def _take(self, end: int) -> bytes:
        taken, self._pending = self._pending[:end], self._pending[end:]
        return taken
