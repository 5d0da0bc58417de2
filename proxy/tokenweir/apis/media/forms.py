"""Reads a multipart form without copying its files, and changes one field without touching the rest."""

import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from tokenweir.apis.form_headers import broken_form, delimiter_of, read_part_headers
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
    delimiter = delimiter_of(content_type)
    at = _delimiter_lines(form, delimiter)[0][0] + len(b"\r\n")  # a preamble can have the same letters
    field = f'\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{value}\r\n'.encode()
    return b"".join((memoryview(form)[:at], delimiter, field, memoryview(form)[at:]))


def _parts(form: bytes, content_type: str) -> Iterator[_Part]:
    lines = _delimiter_lines(form, delimiter_of(content_type))
    for (_, start, is_closed), (end, _, _) in itertools.pairwise(lines):
        if is_closed:
            raise broken_form("it goes on after its closing boundary")
        if (headers_end := form.find(b"\r\n\r\n", start, min(start + _MOST_HEADER_BYTES, end + 2))) < 0:
            raise broken_form("a part of it has no headers, or too many")
        yield _Part(*read_part_headers(form[start:headers_end]), min(headers_end + 4, end), end)


def _delimiter_lines(form: bytes, delimiter: bytes) -> list[tuple[int, int, bool]]:
    """Where each begins and ends, with the line breaks around it, and whether it closes the form."""
    lines: list[tuple[int, int, bool]] = []
    marker = b"\r\n" + delimiter
    at = -2 if form.startswith(delimiter) else form.find(marker)
    for _ in range(_MOST_PARTS + 2):
        if at == -1:
            if not (lines and lines[-1][2]):
                raise broken_form("it is cut short, has another boundary, or does not end its lines in CRLF")
            return lines
        if rest := _REST_OF_LINE.match(form, at + len(marker)):  # else content that only begins like one
            lines.append((at, rest.end(), bool(rest[1])))
        at = form.find(marker, at + len(marker))
    raise Refusal(Code.REQUEST_TOO_LARGE, f"The form has more than {_MOST_PARTS} parts. Send fewer.")
