import pytest

from tests.budgets.conftest import (  # noqa: F401
    clock,
    empty_cluster,
    empty_redis,
    shared_cluster,
    shared_redis,
    store,
    store_at,
)
from tests.support.provider import Provider, reply


@pytest.fixture(params=["sqlite", "redis", "cluster"])
def store_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/ledger.db"
    return request.getfixturevalue(f"empty_{request.param}").url


@pytest.fixture
async def receiver():
    started = await Provider().start()
    started.default = reply(b"ok")
    yield started
    await started.stop()
