"""A multipart form is read as a server reads it, whoever wrote it."""

import httpx2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.server.media import FORM, form
from tokenweir.apis.media.forms import read_form, with_field
from tokenweir.errors import Refusal

CONTENT_TYPE = FORM["Content-Type"]
_CONTENTS = st.lists(st.sampled_from([b"\r\n", b"--", b"\r\n--a=b--c", b"\xff", b'name="model"'])).map(
    b"".join
)


def contents(fields):
    return {
        name: value if isinstance(value, str) else [file.read(0, file.size_bytes) for file in value]
        for name, value in fields.items()
    }


@settings(max_examples=30)
@given(st.text(st.characters(codec="utf-8")), st.lists(_CONTENTS, min_size=1, max_size=3))
def test_it_reads_and_renames_what_the_sdks_client_writes(prompt, files):
    def written(model):
        return httpx2.Request(
            "POST",
            "http://127.0.0.1",
            data={"prompt": prompt, "model": model},
            files=[("image[]", ('é"; name="model', each)) for each in files],
            headers={"Content-Type": 'multipart/form-data; boundary="a=b"'},
        ).read()

    content_type = 'Multipart/Form-Data; charset=utf-8; Boundary="a=b"'
    assert contents(read_form(written("one"), content_type)) == {
        "prompt": prompt,
        "model": "one",
        "image[]": files,
    }
    assert with_field(written("one"), content_type, "model", "another") == written("another")


def test_it_reads_unquoted_and_encoded_names():
    body = (
        b"--cut\r\nContent-Type: text/plain; charset=utf-8\r\n"
        b"content-disposition: form-data; name*=utf-8''model\r\n\r\n"
        b"whisper-1\r\n--cut\r\nContent-Disposition: form-data; name=file; filename*=utf-8''a.wav\r\n\r\n"
        b"RIFF\r\n--cut--"
    )
    assert contents(read_form(body, CONTENT_TYPE)) == {"model": "whisper-1", "file": [b"RIFF"]}


def test_a_form_that_is_cut_anywhere_is_refused():
    whole = form(model="whisper-1", file=b"RIFF")
    for size in range(len(whole) - 2):
        with pytest.raises(Refusal, match="cannot be read"):
            read_form(whole[:size], CONTENT_TYPE)


def test_no_field_can_hide_behind_the_closing_boundary():
    with pytest.raises(Refusal, match="goes on after"):
        read_form(form(n=1) + form(n=9), CONTENT_TYPE)


def test_too_many_parts_are_refused():
    with pytest.raises(Refusal, match="more than 1000 parts"):
        read_form(form(*[("keywords[]", "a")] * 1001), CONTENT_TYPE)


def test_a_field_is_added_after_a_preamble_that_has_the_boundarys_letters():
    body = with_field(b"--cutlery\r\n" + form(n=1), CONTENT_TYPE, "model", "other")
    assert read_form(body, CONTENT_TYPE) == {"model": "other", "n": "1"}


@pytest.mark.parametrize(
    ("content_type", "parameters"),
    [
        ("multipart/\udc90һ; boundary=cut", b"name=n"),
        (CONTENT_TYPE, b"name*=a; name*0=b"),
        (CONTENT_TYPE, b"name*=a\0b''n"),
        (CONTENT_TYPE, b"name=n; filename*=idna''%ff"),
    ],
)
def test_a_malformed_parameter_is_refused(content_type, parameters):
    with pytest.raises(Refusal, match="malformed parameter"):
        read_form(form(n=1).replace(b'name="n"', parameters), content_type)
