"""Every store keeps the records of batches alike."""

import asyncio
import time

import pytest

from tokenweir.budgets.migration import copy_ledger
from tokenweir.store.batches import OwnedRow

NOW = time.time()


@pytest.fixture
async def batches(store):
    return (await store.open()).store.ledger.batches


async def test_owned_objects_keep_their_order_and_scope_until_they_expire(batches):
    for age, object_id in ((3, "old"), (2, "brief"), (1, "new")):
        expires_at = NOW + (10 if object_id == "brief" else 1000)
        await batches.put_owned(OwnedRow("mine", object_id, "first", NOW - age, expires_at), NOW)
    await batches.put_owned(OwnedRow("mine", "old", "second", NOW, NOW + 1000), NOW)
    assert await batches.owned_ids("mine", 2, NOW) == ["new", "brief"]
    assert [await batches.owned(scope, "old", NOW) for scope in ("mine", "theirs")] == ["second", None]
    assert await batches.owned("mine", "brief", NOW + 11) is None
    assert await batches.owned_ids("mine", 9, NOW + 11) == ["new", "old"]
    await batches.remove_owned("mine", "new")
    assert await batches.owned_ids("mine", 9, NOW + 11) == ["old"]


async def test_a_due_batch_is_claimed_once_until_its_lease_ends(batches):
    await batches.put_open("due", "record", NOW)
    await batches.put_open("later", "other", NOW + 100)
    claims = await asyncio.gather(*(batches.claim_due(NOW + 1, NOW + 10, 5) for _ in range(4)))
    assert sorted(claims) == [[], [], [], ["record"]]
    assert await batches.claim_due(NOW + 11, NOW + 20, 5) == ["record"]
    await batches.remove_open("due")
    await batches.postpone("due", NOW)
    assert await batches.claim_due(NOW + 50, NOW + 60, 5) == []
    assert (await batches.open("due"), await batches.open("later")) == (None, "other")
    assert await batches.count_open() == 1


async def test_the_records_move_from_sqlite_to_redis(store_at, empty_redis, tmp_path, clock):
    path, target = tmp_path / "ledger.db", store_at(empty_redis.url)
    old = (await store_at(f"sqlite:///{path}").open()).store.ledger.batches
    await old.put_owned(OwnedRow("mine", "file-1", "file", clock.now, clock.now + 1000), clock.now)
    await old.put_open("key", "batch", clock.now)
    await copy_ledger(path, target.url, target.config(), clock.now)
    new = (await target.open()).store.ledger.batches
    assert await new.owned("mine", "file-1", clock.now) == "file"
    assert await new.claim_due(clock.now + 1, clock.now + 9, 5) == ["batch"]
