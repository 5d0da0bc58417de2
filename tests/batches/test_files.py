"""Files go by in pieces: they arrive whole, and every item in them is read."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.batches import (
    BATCH_TEAM,
    GEMINI_BATCH,
    ITEM_USD,
    balance,
    batch_of_file,
    charged,
    get,
    item,
    items,
    lines,
    submit,
    upload,
)
from tests.support.provider import reply
from tests.support.proxy import PROVIDER_KEY, TEAM_KEY
from tokenweir.apis.batches.forms import FormSplitter
from tokenweir.errors import Refusal
from tokenweir.server.batches import items as item_reading
from tokenweir.server.batches import uploads

TOKENS = BATCH_TEAM | {"budgets": [{"tokens": 10**9, "per": "month"}]}
SECRET = "the launch is on Tuesday"


@pytest.fixture
def small_blocks(monkeypatch):
    for module in (item_reading, uploads):
        monkeypatch.setattr(module, "BLOCK_BYTES", 1000)


def form_of(*parts):
    each = (b'--b\r\nContent-Disposition: form-data; name="%s"\r\n\r\n%s\r\n' % part for part in parts)
    return b"".join(each) + b"--b--\r\n"


def split(form, cuts=()):
    splitter, edges = FormSplitter('multipart/form-data; boundary="b"'), [0, *sorted(cuts), None]
    pieces = [piece for start, end in itertools.pairwise(edges) for piece in splitter.split(form[start:end])]
    return [*pieces, (None, splitter.take_rest())]


@given(
    st.lists(st.sampled_from([b"\r\n", b"-", b"--b", b"x", b"\r\n--"])).map(b"".join),
    st.sets(st.integers(0, 200)),
)
def test_a_form_splits_the_same_however_it_arrives(content, cuts):
    content = content.replace(b"\r\n--b", b"\r\n--c")
    form = form_of((b"purpose", b"batch"), (b"file", content))
    pieces = split(form, cuts)
    assert b"".join(piece for _, piece in pieces) == form
    assert b"".join(piece for part, piece in pieces if part and part.name == "file") == content


@pytest.mark.parametrize(
    "form", [b"", b"x" * 20_000, form_of((b"file", b"x"))[:-8], form_of(*[(b"a", b"")] * 101)], ids=len
)
def test_a_broken_form_is_refused(form):
    with pytest.raises(Refusal):
        split(form)


async def test_a_large_file_is_counted_in_a_side_process_and_renamed_on_its_way(start_proxy, batches):
    models = {"chat": {"base_model": "gpt-4o", "targets": [{"upstream": "openai", "model": "gpt-4o"}]}}
    proxy = await start_proxy(team=TOKENS, models=models)
    messages = [{"role": "user", "content": " word" * 993}]
    batch = await submit(proxy, "openai", items("openai", 400, model="chat", messages=messages))
    assert batches.last.items == items("openai", 400, messages=messages)
    assert await balance(proxy) == (0, 400 * (1000 + 100))
    batches.end()
    await get(proxy, batch.path)
    assert await charged(proxy) == 400 * 120

    # So are large inline items, and their results.
    batch = await submit(proxy, "gemini", items("gemini", 2000))
    batches.end()
    assert len((await get(proxy, batch.path)).raw) > 512 * 1024
    assert await charged(proxy) == 2400 * 120


async def test_a_form_goes_on_byte_for_byte_with_its_length(start_proxy, provider, small_blocks):
    proxy = await start_proxy(team=BATCH_TEAM)
    provider.default = reply({"id": "file-1"})
    content = b"\xef\xbb\xbf" + lines(items("openai", 900)).replace(b"\n", b"\r\n\n").rstrip()
    form = form_of((b"file", content), (b"purpose", b"batch"))
    await proxy.post(form, "/v1/files", {"Content-Type": "multipart/form-data; boundary=b"})
    assert (provider.last.raw, provider.last.headers["Content-Length"]) == (form, str(len(form)))
    dry_run = await proxy.post(batch_of_file("file-1"), "/v1/batches", {"x-tokenweir-dry-run": "1"})
    assert (json.loads(dry_run.raw)["items"], json.loads(dry_run.raw)["action"]) == (900, "forward")


async def test_a_wrong_purpose_after_a_long_file_leaves_the_provider_nothing(
    start_proxy, batches, small_blocks
):
    proxy = await start_proxy(team=BATCH_TEAM)
    refused = await upload(proxy, b"not a batch\n" * 20_000, purpose="fine-tune")
    assert (refused.headers["x-tokenweir-error"], batches.files) == ("route_not_allowed", {})


async def test_an_endless_item_is_not_kept(start_proxy, batches, small_blocks):
    proxy, content = await start_proxy(team=BATCH_TEAM, limits={"max_body_bytes": 10_000}), b"x" * 2_000_000
    file_id = json.loads((await upload(proxy, content)).raw)["id"]
    assert batches.files[file_id] == content
    assert (await proxy.post(batch_of_file(file_id), "/v1/batches")).status == 413


async def upload_in_chunks(proxies, content, size_bytes):
    """Each chunk goes to the next of `proxies`, with no key, as Google's SDK sends it."""
    start = await proxies[0].post({}, "/upload/v1beta/files", {"X-Goog-Upload-Command": "start"})
    path = start.headers["X-Goog-Upload-URL"].removeprefix(proxies[0].url)
    for proxy, offset in zip(itertools.cycle(proxies), range(0, len(content), size_bytes)):
        command = "upload, finalize" if offset + size_bytes >= len(content) else "upload"
        headers = {"X-Goog-Upload-Command": command, "X-Goog-Upload-Offset": str(offset)}
        last = await proxy.post(content[offset : offset + size_bytes], path, headers, key=None)
    assert (await proxies[0].post(b"", path, headers, key=None)).status == 401
    return {"batch": {"inputConfig": {"fileName": json.loads(last.raw)["file"]["name"]}}}


async def test_geminis_chunks_may_end_inside_an_item(start_proxy, batches):
    proxy, some = await start_proxy(team=TOKENS), items("gemini", 10)
    assert (await proxy.post(await upload_in_chunks([proxy], lines(some), 100), GEMINI_BATCH)).status == 200
    assert batches.last.items == some
    _, held = await balance(proxy)
    await submit(proxy, "gemini", some)
    assert await balance(proxy) == (0, 2 * held)
    uncapped = await upload_in_chunks([proxy], lines([*some, item("gemini", generationConfig=None)]), 100)
    assert b"Item 11 of the batch has no output cap" in (await proxy.post(uncapped, GEMINI_BATCH)).raw


async def test_an_item_that_is_split_between_replicas_is_held_at_the_most(start_proxy, batches):
    proxies, content = [await start_proxy(team=TOKENS) for _ in range(2)], lines(items("gemini", 3))
    batch = await upload_in_chunks(proxies, content, len(content) // 2 + 1)
    assert (await proxies[1].post(batch, GEMINI_BATCH)).status == 200
    assert 65_535 + 200 < (await balance(proxies[0]))[1] < 65_536 + 500


async def test_geminis_plain_upload_is_read_too(start_proxy, batches):
    proxy = await start_proxy(team=BATCH_TEAM)
    uploaded = await proxy.post(lines(items("gemini")), "/upload/v1beta/files?uploadType=media")
    name = json.loads(uploaded.raw)["file"]["name"]
    batch = await proxy.post({"batch": {"input_config": {"file_name": name}}}, GEMINI_BATCH)
    batches.end()
    await get(proxy, f"/v1beta/{json.loads(batch.raw)['name']}")
    assert await charged(proxy) == 2 * ITEM_USD["gemini"]


async def test_no_prompt_and_no_key_is_stored(start_proxy, batches, tmp_path):
    proxy = await start_proxy(team=BATCH_TEAM)
    messages = [{"role": "user", "content": SECRET}]
    for vendor in ("openai", "anthropic"):
        assert (await submit(proxy, vendor, items(vendor, messages=messages))).status == 200
    await upload_in_chunks([proxy], lines(items("gemini", contents=[{"parts": [{"text": SECRET * 9}]}])), 200)
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir() if path.is_file())
    assert b"msgbatch_" in stored
    assert not any(text.encode() in stored for text in (SECRET, TEAM_KEY, PROVIDER_KEY))
