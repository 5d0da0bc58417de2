"""Reads a multipart form without copying its files, and changes one field without touching the rest."""

import itertools
import re
from collections.abc import Iterator
from email.message import Message
from email.parser import BytesHeaderParser
from email.utils import collapse_rfc2231_value
from typing import NamedTuple

from tokenweir.counting.media.files import RawFile
from tokenweir.errors import Code, Refusal
from tokenweir.prompt import Json

_MOST_PARTS = 1000
_MOST_HEADER_BYTES = 2048
_REST_OF_LINE = re.compile(rb"(--)?[ \t]{0,80}(?:\r?\n|\Z)")
# Servers disagree on which of two such fields wins, so one could be held and the other billed.
_SINGLE_FIELDS = ("model", "n", "size", "quality", "stream")


class _Part(NamedTuple):
    name: str
    is_file: bool
    start: int  # of its content, in the form
    end: int


def is_form(content_type: str) -> bool:
    return content_type.lower().startswith("multipart/")


def read_form(form: bytes, content_type: str) -> Json:
    """The text fields by name, and the files as a list under each name. Raises Refusal for a broken form."""
    fields: Json = {}
    files: dict[str, list[RawFile]] = {}
    for part in _parts(form, content_type):
        content = memoryview(form)[part.start : part.end]
        if part.is_file and part.name not in _SINGLE_FIELDS:
            files.setdefault(part.name, []).append(RawFile(content))
            continue
        text = str(content, "utf-8", "replace")
        if fields.setdefault(part.name, text) != text and part.name in _SINGLE_FIELDS:
            raise Refusal(Code.INVALID_REQUEST, f"The form has the field '{part.name}' twice. Send it once.")
    return fields | files


def with_field(form: bytes, content_type: str, name: str, value: str) -> bytes:
    """The form with this text field set, which is added at the start if it is not there."""
    parts = [part for part in _parts(form, content_type) if part.name == name]
    for part in reversed(parts):
        form = b"".join((memoryview(form)[: part.start], value.encode(), memoryview(form)[part.end :]))
    if parts:
        return form
    delimiter = _delimiter(content_type)
    field = f'\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{value}\r\n'.encode()
    return form.replace(delimiter, delimiter + field + delimiter, 1)


def _delimiter(content_type: str) -> bytes:
    header = Message()
    header["Content-Type"] = content_type
    if not (boundary := header.get_boundary()):
        raise _broken("its Content-Type names no boundary")
    return f"--{boundary}".encode(errors="surrogateescape")


def _parts(form: bytes, content_type: str) -> Iterator[_Part]:
    lines = _delimiter_lines(form, _delimiter(content_type))
    for (_, start, is_closed), (end, _, _) in itertools.pairwise(lines):
        if is_closed:
            raise _broken("it goes on after its closing boundary")
        if (headers_end := form.find(b"\r\n\r\n", start, min(start + _MOST_HEADER_BYTES, end + 2))) < 0:
            raise _broken("a part of it has no headers, or too many")
        headers = BytesHeaderParser().parsebytes(form[start:headers_end])
        name = collapse_rfc2231_value(headers.get_param("name", "", "Content-Disposition"))
        is_file = headers.get_filename() is not None or headers.get_content_maintype() != "text"
        yield _Part(name, is_file, min(headers_end + 4, end), end)


def _delimiter_lines(form: bytes, delimiter: bytes) -> list[tuple[int, int, bool]]:
    """Where each begins and ends, with the line breaks around it, and whether it closes the form."""
    lines: list[tuple[int, int, bool]] = []
    marker = b"\r\n" + delimiter
    at = -2 if form.startswith(delimiter) else form.find(marker)
    for _ in range(_MOST_PARTS + 2):
        if at == -1:
            if not (lines and lines[-1][2]):
                raise _broken("it is cut short, has another boundary, or does not end its lines in CRLF")
            return lines
        if rest := _REST_OF_LINE.match(form, at + len(marker)):  # else content that only begins like one
            lines.append((at, rest.end(), bool(rest[1])))
        at = form.find(marker, at + len(marker))
    raise Refusal(Code.REQUEST_TOO_LARGE, f"The form has more than {_MOST_PARTS} parts. Send fewer.")


def _broken(cause: str) -> Refusal:
    return Refusal(Code.INVALID_REQUEST, f"The form cannot be read: {cause}. Send valid multipart/form-data.")
