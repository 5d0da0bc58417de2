"""The duration of an uploaded file, on which a transcription's hold and estimate rest."""

import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.server.media import wav
from tokenweir.counting.media.files import RawFile, duration_seconds

WEBM = b"\x1a\x45\xdf\xa3"


def ogg_page(samples, content):
    return b"OggS\0\0" + struct.pack("<q", samples) + bytes(14) + content


FILES = {
    "wav": wav(12),
    "wav with a chunk before its format": wav(12).replace(b"WAVE", b"WAVEJUNK\2\0\0\0\0\0"),
    "wav that overstates its byte rate": wav(12)[:28] + struct.pack("<I", 10**9) + wav(12)[32:],
    "opus": ogg_page(0, b"OpusHead") + bytes(70_000) + ogg_page(12 * 48_000, b""),
    "vorbis": ogg_page(0, b"\1vorbis\0\0\0\0\1" + struct.pack("<I", 8000)) + ogg_page(12 * 8000, b""),
    "webm": WEBM + bytes(200) + b"\x44\x89\x88" + struct.pack(">d", 12_000),
    "mp3 of a constant rate": b"\xff\xfb\x14\x00" + bytes(32) + b"Info" + struct.pack(">II", 1, 500),
}


@pytest.mark.parametrize("name", FILES)
def test_the_duration_comes_from_the_header(name):
    assert duration_seconds(RawFile(FILES[name])) == 12


def test_an_ogg_files_start_does_not_tell_it():
    assert duration_seconds(RawFile(FILES["vorbis"], size_bytes=20_000)) == 0


@given(st.sampled_from(list(FILES.values())), st.integers(0, 220), st.binary(max_size=60))
def test_a_damaged_file_has_a_duration_or_none(file, kept_bytes, junk):
    assert 0 <= duration_seconds(RawFile(file[:kept_bytes] + junk)) < float("inf")
