"""The recordings of media and realtime pass unchanged, and cost what their providers billed."""

import pytest

from bench import media


async def test_every_recording_is_charged_its_bill_or_a_marked_estimate():
    if not (records := media.load()):
        pytest.skip("no recordings")
    results = await media.replay(records)
    assert [each for each in results if each.verdict in ("changed", "wrong")] == []
