"""Reads a multipart form without copying its files, and changes one field without touching the rest."""

from collections.abc import Iterator
from email.message import Message
from email.parser import BytesHeaderParser
from typing import NamedTuple

from tokenweir.counting.media.files import RawFile
from tokenweir.errors import Code, Refusal
from tokenweir.prompt import Json

_MOST_PARTS = 1000
_MOST_HEADER_BYTES = 2048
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
    delimiter = _delimiter(content_type)
    if (at := form.find(delimiter)) < 0:
        raise _broken("the boundary of its Content-Type is not in it")
    for _ in range(_MOST_PARTS + 1):
        at += len(delimiter)
        if form.startswith(b"--", at):
            return
        headers_end = form.find(b"\r\n\r\n", at, at + _MOST_HEADER_BYTES)
        end = form.find(b"\r\n" + delimiter, headers_end + 2)
        if headers_end < 0 or end < 0:
            raise _broken("a part of it is cut short, or its lines do not end in CRLF")
        headers = BytesHeaderParser().parsebytes(form[at:headers_end].lstrip())
        name = str(headers.get_param("name", "", "Content-Disposition"))
        is_file = headers.get_filename() is not None or headers.get_content_maintype() != "text"
        yield _Part(name, is_file, min(headers_end + 4, end), end)
        at = end + 2
    raise Refusal(Code.REQUEST_TOO_LARGE, f"The form has more than {_MOST_PARTS} parts. Send fewer.")


def _broken(cause: str) -> Refusal:
    return Refusal(Code.INVALID_REQUEST, f"The form cannot be read: {cause}. Send valid multipart/form-data.")
