"""Reads an inline file's image size, duration or number of pages, in bounded time whatever the bytes are."""

import binascii
import itertools
import re
import struct
import zlib
from typing import Protocol

Size = tuple[int, int]  # width and height in pixels

_STANDARD_ALPHABET = bytes.maketrans(b"-_", b"+/")
_LONGEST_WRAPPED_LINE_CHARS = 128

_MAX_JPEG_SEGMENTS = 256
_JPEG_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_HEIF_BRANDS = (b"heic", b"heix", b"mif1", b"avif")
_HEIF_HEADER_BYTES = 16_384

_MAX_BOXES = 64
_HEADER_BYTES = 4096  # a WAV's chunks and a WebM's summary come within this
_OGG_PAGE_BYTES = 65_307  # the largest
_OPUS_SAMPLE_RATE = 48_000
_WEBM_DURATION = re.compile(rb"\x44\x89(?:\x84(.{4})|\x88(.{8}))", re.DOTALL)  # in milliseconds
# By MPEG version: 2.5, reserved, 2 and 1.
_MP3_SAMPLE_RATES = ((11025, 12000, 8000), (0, 0, 0), (22050, 24000, 16000), (44100, 48000, 32000))
_MPEG_1_KILOBITS = (0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 0)
_MPEG_2_KILOBITS = (0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160, 0)

_PAGE = re.compile(rb"/Type\s{0,8}/Page(?![A-Za-z])")
_OBJECT_STREAM = re.compile(rb"/ObjStm.{0,400}?stream\r?\n", re.DOTALL)
_MAX_INFLATION = 10  # of the whole file, by all its object streams together
_MAX_OBJECT_STREAMS = 200
_OBJECT_STREAM_BYTES = 131_072


class File(Protocol):
    """A file of which any part can be read."""

    size_bytes: int

    def read(self, offset: int, size_bytes: int) -> bytes:
        """Fewer bytes, or none, past the end."""


class RawFile:
    """A file's own bytes. Of one that has passed by, they may be only the start."""

    def __init__(self, content: bytes | memoryview, size_bytes: int | None = None) -> None:
        self._content = content
        self.size_bytes = len(content) if size_bytes is None else size_bytes

    def read(self, offset: int, size_bytes: int) -> bytes:
        return bytes(self._content[offset : offset + size_bytes])


class Base64File:
    """A file in base64, of which only the bytes asked for are decoded."""

    def __init__(self, base64: str) -> None:
        first_line = base64[:_LONGEST_WRAPPED_LINE_CHARS]
        if "\n" in first_line or "\r" in first_line:
            base64 = base64.replace("\n", "").replace("\r", "")
        self._base64 = base64
        self.size_bytes = len(base64) * 3 // 4

    def read(self, offset: int, size_bytes: int) -> bytes:
        """Fewer bytes, or none, past the end or where the text is not base64."""
        group, skipped_bytes = divmod(offset, 3)
        text = self._base64[group * 4 : (offset + size_bytes + 2) // 3 * 4]
        digits = text.encode("ascii", "ignore").translate(_STANDARD_ALPHABET)
        try:
            decoded = binascii.a2b_base64(digits + b"==")  # the padding may have been left off
        except binascii.Error:
            return b""
        return decoded[skipped_bytes : skipped_bytes + size_bytes]


def image_size(data: File) -> Size | None:
    """An image's size, or None. The format is told from the bytes, as MIME types are often wrong."""
    head = data.read(0, 30)
    if head.startswith(b"\x89PNG\r\n\x1a\n"):
        size = _big_endian(head[16:20]), _big_endian(head[20:24])
    elif head.startswith(b"\xff\xd8"):
        size = _jpeg_size(data)
    elif head.startswith((b"GIF87a", b"GIF89a")):
        size = _little_endian(head[6:8]), _little_endian(head[8:10])
    elif head.startswith(b"RIFF") and head[8:12] == b"WEBP":
        size = _webp_size(head)
    elif head[4:8] == b"ftyp" and head[8:12] in _HEIF_BRANDS:
        size = _heif_size(data)
    else:
        return None
    return size if all(size) else None


def _jpeg_size(data: File) -> Size:
    """Hops over segments, as EXIF data may hold a thumbnail with a frame header of its own."""
    offset = 2
    for _ in range(_MAX_JPEG_SEGMENTS):
        segment = data.read(offset, 9)
        if len(segment) < 9 or segment[0] != 0xFF:
            break
        if segment[1] in _JPEG_FRAME_MARKERS:
            return _big_endian(segment[7:9]), _big_endian(segment[5:7])
        offset += 1 if segment[1] == 0xFF else 2 + _big_endian(segment[2:4])
    return 0, 0


def _webp_size(head: bytes) -> Size:
    match head[12:16]:
        case b"VP8 ":
            return _little_endian(head[26:28]) & 0x3FFF, _little_endian(head[28:30]) & 0x3FFF
        case b"VP8L":
            bits = _little_endian(head[21:25])
            return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
        case b"VP8X":
            return _little_endian(head[24:27]) + 1, _little_endian(head[27:30]) + 1
    return 0, 0


def _heif_size(data: File) -> Size:
    """Tiles and thumbnails have extents too; the picture's are the largest."""
    boxes = data.read(0, _HEIF_HEADER_BYTES).split(b"ispe")[1:]
    sizes = [(_big_endian(box[4:8]), _big_endian(box[8:12])) for box in boxes]
    return max(sizes, key=lambda size: size[0] * size[1], default=(0, 0))


def duration_seconds(data: File) -> float:
    """The duration that a WAV, FLAC, MP4, Ogg, WebM or MP3 header states; zero if it states none."""
    head = data.read(0, 32)
    if is_wav(data):
        return _wav_seconds(data)
    if head.startswith(b"OggS"):
        return _ogg_seconds(data)
    if head.startswith(b"\x1a\x45\xdf\xa3"):
        return _webm_seconds(data)
    if head.startswith(b"fLaC"):
        return _ratio(_big_endian(head[21:26]) & (2**36 - 1), _big_endian(head[18:21]) >> 4)
    if head[4:8] == b"ftyp":
        return _mp4_seconds(data)
    tag_bytes = 0
    if head.startswith(b"ID3"):
        tag_bytes = 10 + sum((byte & 0x7F) << 7 * at for at, byte in enumerate(reversed(head[6:10])))
    return _mp3_seconds(data.read(tag_bytes, 64), data.size_bytes - tag_bytes)


def is_wav(data: File) -> bool:
    head = data.read(0, 12)
    return head.startswith(b"RIFF") and head.endswith(b"WAVE")


def _wav_seconds(data: File) -> float:
    """By the file's size, since a streamed one states no length."""
    head = data.read(0, _HEADER_BYTES)
    fields = head.partition(b"fmt ")[2][4:20]
    if len(fields) < 16:
        return 0
    _, channels, sample_rate, byte_rate, _, sample_bits = struct.unpack("<HHIIHH", fields)
    byte_rate = min(byte_rate, channels * sample_rate * sample_bits // 8 or byte_rate)  # decoders go by these
    return _ratio(max(0, data.size_bytes - head.find(b"data") - 8), byte_rate)


def _ogg_seconds(data: File) -> float:
    """The last page says how many samples have passed."""
    head = data.read(0, 64)
    rate = _OPUS_SAMPLE_RATE if b"OpusHead" in head else _little_endian(head.partition(b"\1vorbis")[2][5:9])
    tail = data.read(max(0, data.size_bytes - _OGG_PAGE_BYTES), _OGG_PAGE_BYTES)
    _, found, page = tail.rpartition(b"OggS\0")
    if not found or len(tail) < min(data.size_bytes, _OGG_PAGE_BYTES):
        return 0
    return _ratio(max(0, int.from_bytes(page[1:9], "little", signed=True)), rate)


def _webm_seconds(data: File) -> float:
    """A browser's recording states none."""
    if (found := _WEBM_DURATION.search(data.read(0, _HEADER_BYTES))) is None:
        return 0
    milliseconds: float = struct.unpack(">f" if found[1] else ">d", found[1] or found[2])[0]
    return milliseconds / 1000 if 0 < milliseconds < 2**53 else 0


def _mp4_seconds(data: File) -> float:
    offset = 0
    for _ in range(_MAX_BOXES):
        box = data.read(offset, 40)
        if box[4:8] == b"mvhd":
            if box[8:9] == b"\1":
                return _ratio(_big_endian(box[32:40]), _big_endian(box[28:32]))
            return _ratio(_big_endian(box[24:28]), _big_endian(box[20:24]))
        box_bytes = _big_endian(box[8:16]) if _big_endian(box[:4]) == 1 else _big_endian(box[:4])
        if not box_bytes:
            break
        offset += 8 if box[4:8] == b"moov" else box_bytes
    return 0


def _mp3_seconds(frame: bytes, size_bytes: int) -> float:
    is_layer_3 = len(frame) >= 4 and _big_endian(frame[:2]) & 0xFFE6 == 0xFFE2
    if not is_layer_3 or frame[2] & 0x0C == 0x0C:  # or a reserved sample rate
        return 0
    version = frame[1] >> 3 & 3
    # An encoder may write a first frame that says how many there are.
    _, _, summary = frame.replace(b"Info", b"Xing").partition(b"Xing")
    if _big_endian(summary[:4]) & 1:
        samples = _big_endian(summary[4:8]) * (1152 if version == 3 else 576)
        return _ratio(samples, _MP3_SAMPLE_RATES[version][frame[2] >> 2 & 3])
    kilobits = (_MPEG_1_KILOBITS if version == 3 else _MPEG_2_KILOBITS)[frame[2] >> 4]
    return _ratio(size_bytes, kilobits * 125)


def _ratio(amount: int, per_second: int) -> float:
    return amount / per_second if per_second else 0


def pdf_pages(data: File) -> int:
    """The number of pages; zero if none can be found."""
    pdf = data.read(0, data.size_bytes)
    pages = len(_PAGE.findall(pdf))
    # Since PDF 1.5 the page objects may be in compressed streams.
    left_bytes = _MAX_INFLATION * len(pdf)
    for stream in itertools.islice(_OBJECT_STREAM.finditer(pdf), _MAX_OBJECT_STREAMS):
        objects = _inflate(pdf[stream.end() : stream.end() + _OBJECT_STREAM_BYTES], left_bytes)
        pages += len(_PAGE.findall(objects))
        if (left_bytes := left_bytes - len(objects)) <= 0:
            break
    return pages


def _inflate(stream: bytes, most_bytes: int) -> bytes:
    try:
        return zlib.decompressobj().decompress(stream, min(most_bytes, _OBJECT_STREAM_BYTES))
    except zlib.error:  # encrypted, or compressed in another way
        return b""


def _big_endian(data: bytes) -> int:
    return int.from_bytes(data, "big")


def _little_endian(data: bytes) -> int:
    return int.from_bytes(data, "little")
