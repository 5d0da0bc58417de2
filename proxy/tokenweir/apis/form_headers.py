"""Reads the headers of a multipart form and of its parts."""

import contextlib
from collections.abc import Iterator
from email.message import Message
from email.parser import BytesHeaderParser
from email.utils import collapse_rfc2231_value
from typing import NamedTuple

from tokenweir.errors import Code, Refusal


class PartHeaders(NamedTuple):
    """What a part's headers say of it."""

    name: str
    is_file: bool


def delimiter_of(content_type: str) -> bytes:
    """What stands before each part. Raises Refusal if the type names no boundary."""
    header = Message()
    header["Content-Type"] = content_type
    with _reading_parameters():
        if not (boundary := header.get_boundary()):
            raise broken_form("its Content-Type names no boundary")
        return f"--{boundary}".encode(errors="surrogateescape")


def read_part_headers(lines: bytes) -> PartHeaders:
    headers = BytesHeaderParser().parsebytes(lines)
    with _reading_parameters():
        name = collapse_rfc2231_value(headers.get_param("name", "", "Content-Disposition"))
        return PartHeaders(
            name, headers.get_filename() is not None or headers.get_content_maintype() != "text"
        )


def broken_form(cause: str) -> Refusal:
    return Refusal(Code.INVALID_REQUEST, f"The form cannot be read: {cause}. Send valid multipart/form-data.")


@contextlib.contextmanager
def _reading_parameters() -> Iterator[None]:
    """The `email` package lets these errors out for a header with odd bytes, charsets or continuations."""
    try:
        yield
    except (ValueError, TypeError):
        raise broken_form("a header has a malformed parameter") from None
