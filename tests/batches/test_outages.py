"""While the store is down, no enforced team's batch runs unrecorded."""

import pytest

from tests.support.batches import BATCH_TEAM, get, submit
from tokenweir.server.batches import keeping
from tokenweir.store.ledger import StoreError


async def fail(*_):
    raise StoreError("it is down")


@pytest.mark.parametrize(
    ("team", "status"), [({}, 503), ({"mode": "observe"}, 200), ({"pass_through": ["* /*"]}, 200)]
)
async def test_only_an_enforced_team_is_refused(start_proxy, batches, monkeypatch, team, status):
    proxy = await start_proxy(team=BATCH_TEAM | team)
    store = proxy.handle.gateway.budgets.store
    monkeypatch.setattr(store.ledger, "apply", fail)
    store.mark_down(StoreError("it is down"))
    assert (await submit(proxy, "anthropic")).status == status
    assert len(batches.batches) == (status == 200)
    assert (await get(proxy, "/v1/messages/batches/msgbatch_1", "anthropic")).status == status


async def test_a_batch_that_cannot_be_recorded_is_cancelled(start_proxy, batches, monkeypatch):
    proxy = await start_proxy(team=BATCH_TEAM)
    monkeypatch.setattr(keeping, "_STORE_PAUSE_SECONDS", 0)
    monkeypatch.setattr(proxy.handle.gateway.budgets.store.ledger.batches, "put_open", fail)
    assert (await submit(proxy, "anthropic")).headers["x-tokenweir-error"] == "store_unavailable"
    assert batches.last.state == "cancelled"
