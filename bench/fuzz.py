"""Fuzzes the parsers of streams, AWS's frames, forms and media headers. Needs `pip install atheris`.

python -m bench.fuzz PARSER [libFuzzer's options, such as -max_total_time=60 -seed=1]

A parser may refuse its input, but must raise nothing else. A failing input is saved as `crash-…`.
"""

import base64
import contextlib
import io
import struct
import sys
import tempfile
import zlib
from pathlib import Path

import atheris
from PIL import Image

with atheris.instrument_imports(include=["tokenweir.apis", "tokenweir.counting.media", "email"]):
    from tokenweir.apis import APIS
    from tokenweir.apis.batches.forms import FormSplitter
    from tokenweir.apis.media.forms import read_form, with_field
    from tokenweir.apis.meter import ReplyMeter
    from tokenweir.counting.media.files import RawFile, duration_seconds
    from tokenweir.counting.media.tokens import media_tokens

from bench import recordings
from tests.apis.test_replies import STREAMS
from tests.counting.media.test_files import FILES
from tests.server.media import FORM, form
from tests.support.clouds import chunk_frame, converse_frames, frame
from tokenweir.config import Config
from tokenweir.errors import Refusal
from tokenweir.planning.planner import Planner
from tokenweir.prompt import Media

_MOST_BYTES = 4096
_API_NAMES = list(APIS)
_CATALOG = Planner(Config()).catalog
_MODELS = [
    _CATALOG.model(name)
    for name in ("gpt-4o", "gpt-5-mini", "gpt-5.5", "claude-opus-4-7", "gemini-2.0-flash", "gemini-3-pro")
]


def _metered(api, body, chunk_bytes):
    meter = ReplyMeter(APIS[api].reply(), len, 2 * _MOST_BYTES)
    meter.begin({}, is_stream=True)
    passed = b"".join(meter.feed(body[at : at + chunk_bytes]) for at in range(0, len(body), chunk_bytes))
    passed += meter.end()
    meter.reply.end()
    if usage := meter.reply.usage:
        assert min(usage.input_tokens, usage.cache_read_tokens, usage.output_tokens) >= 0
    return passed, usage, meter.visible_output_tokens(), bool(meter.damage)


def streams(data):
    """The first two bytes choose the API and the size of the chunks, which must change nothing."""
    api, chunk_bytes, body = _API_NAMES[data[0] % len(_API_NAMES)], data[1] + 1, data[2:]
    whole = _metered(api, body, _MOST_BYTES)
    assert _metered(api, body, chunk_bytes) == whole
    assert body.startswith(whole[0]) if whole[-1] else whole[0] == body


def frames(data):
    """Gives the input right checksums, or the fuzzer would never get past them."""
    lengths = struct.pack(">II", 16 + len(data) - 1, min(data[0], len(data) - 1))
    start = lengths + struct.pack(">I", zlib.crc32(lengths)) + data[1:]
    body = start + struct.pack(">I", zlib.crc32(start))
    for api in ("bedrock_converse", "bedrock_invoke"):
        passed, *_, is_damaged = _metered(api, body, 7)
        assert (passed, is_damaged) == (body, False)


def forms(data):
    """The first line is the Content-Type. A form that can be read can have its model set."""
    line, _, body = data.partition(b"\n")
    content_type = line.decode(errors="surrogateescape")
    try:
        before = read_form(body, content_type)
    except Refusal:
        return
    after = read_form(with_field(body, content_type, "model", "other"), content_type)
    assert (after["model"], after.keys()) == ("other", before.keys() | {"model"})


def uploads(data):
    """A batch's form, which is split as it arrives. Its pieces add up to it."""
    line, _, body = data.partition(b"\n")
    with contextlib.suppress(Refusal):
        splitter = FormSplitter(line.decode(errors="surrogateescape"))
        pieces = [piece for at in range(0, len(body), 7) for _, piece in splitter.split(body[at : at + 7])]
        assert b"".join(pieces) + splitter.take_rest() == body


def media(data):
    assert 0 <= duration_seconds(RawFile(data)) < float("inf")
    text, model = base64.b64encode(data).decode(), _MODELS[len(data) % len(_MODELS)]
    for kind in ("image", "audio", "video", "document"):
        assert min(media_tokens(Media(kind, text, "application/pdf"), model)) >= 0


def _stream_samples():
    recorded = [(each["api"], each["response_body"].encode()) for each in recordings.load()]
    return [bytes([_API_NAMES.index(api), 9]) + body for api, body in (*STREAMS, *recorded) if api in APIS]


def _frame_samples():
    usage = {"type": "message_start", "message": {"usage": {"input_tokens": 9}}}
    error = frame({"message": "Slow down"}, "throttlingException", "exception")
    return [each[7:8] + each[12:-4] for each in (*converse_frames("Hi"), chunk_frame(usage), error)]


def _form_samples():
    body = form(model="whisper-1", file=b"RIFF", prompt="Hé")
    encoded_name = body.replace(b'name="prompt"', b"name*0*=utf-8''pro; name*1=mpt")
    return [FORM["Content-Type"].encode() + b"\n" + each for each in (body, encoded_name, form(n=1))]


def _media_samples():
    for kind in ("PNG", "JPEG", "GIF", "WEBP", "AVIF", "PDF"):
        Image.new("RGB", (40, 30)).save(file := io.BytesIO(), kind)
        yield file.getvalue()
    yield from (file[:300] for file in FILES.values())
    yield from (b"fLaC" + bytes(range(40)), b"\0\0\0\x10ftypisom\0\0\0\0\0\0\0\x30mvhd" + bytes(range(40)))


PARSERS = {
    "streams": (streams, _stream_samples),
    "frames": (frames, _frame_samples),
    "forms": (forms, _form_samples),
    "uploads": (uploads, _form_samples),
    "media": (media, _media_samples),
}


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in PARSERS:
        sys.exit(f"{__doc__}\nPARSER is one of {', '.join(PARSERS)}.")
    parse, samples = PARSERS[sys.argv[1]]
    with tempfile.TemporaryDirectory() as corpus:
        for number, sample in enumerate(samples()):
            if len(sample) <= _MOST_BYTES:
                Path(corpus, str(number)).write_bytes(sample)
        options = [sys.argv[0], corpus, f"-max_len={_MOST_BYTES}", "-timeout=2", *sys.argv[2:]]
        atheris.Setup(options, lambda data: len(data) > 2 and parse(data))
        atheris.Fuzz()


if __name__ == "__main__":
    main()
