"""Records that earlier versions stored must still be read. A sample here never changes."""

from pydantic import TypeAdapter

from tokenweir.catalog import Surcharges
from tokenweir.server.batches.records import OpenBatch, Owned, Scope, SubmittedModel
from tokenweir.usage import BATCH

FILE = """{"upstream": "openai", "results_of": "", "manifest": {
    "upstream": "openai", "items": 2, "other_models": [], "longest_input": [9, 1], "largest_cap": [100, 1],
    "first_uncapped": 0, "first_with_hidden_input": 0, "fault": ["invalid_request", "Item 2 is broken."],
    "groups": [{"model_name": "gpt-4o", "surcharges": [[["processing", "batch"]], "1h", true, false, true],
        "items": 1, "input_tokens": 9, "max_input_tokens": 9, "longest_input_tokens": 9, "capped_answers": 1,
        "cap_tokens": 100, "uncapped_answers": 0, "typical_output_tokens": 100, "images": 0,
        "input_image_tokens": 0}]}}"""
OPEN_BATCH = """{"vendor": "openai", "batch_id": "batch_1", "upstream": "azure", "root": "/openai",
    "query": "api-version=2024-10-21", "hold": "{}", "submitted_at": 1.5, "held_until": 172801.5,
    "submitter": {"team": "search", "route": "POST /openai/batches", "key_name": "web", "organization": null,
        "user": "u-1", "session": null, "tags": {"job": "nightly"}},
    "models": [{"name": "gpt-4o", "items": 2, "input_tokens": 18, "output_tokens": 200}]}"""


def test_a_stored_file_is_found_and_read():
    assert Scope("search", "openai", "file").key == "9bfa9fe1875a59814000a6610b17b50d"
    (group,) = TypeAdapter(Owned).validate_json(FILE).manifest.groups
    assert group.surcharges == Surcharges((BATCH,), cache_write="1h", audio_input=True, server_tools=True)
    assert (group.max_input_tokens, group.cap_tokens) == (9, 100)


def test_a_stored_batch_is_found_and_read():
    batch = TypeAdapter(OpenBatch).validate_json(OPEN_BATCH)
    assert batch.key == "7e33a9342308c66a4d9592e202fc9a44"
    assert (batch.submitter.tags, batch.models) == (
        {"job": "nightly"},
        [SubmittedModel("gpt-4o", 2, 18, 200)],
    )
