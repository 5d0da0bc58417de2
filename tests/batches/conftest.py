import pytest

from tests.support.batches import BatchProvider
from tokenweir.server.batches import service


@pytest.fixture
def batches(provider):
    return BatchProvider(provider)


@pytest.fixture(autouse=True)
def no_polling(monkeypatch):
    """So that only what a test sends can charge a batch."""
    monkeypatch.setattr(service, "_SHORTEST_PAUSE_SECONDS", 300)


@pytest.fixture
def polling(no_polling, monkeypatch):
    monkeypatch.setattr(service, "_SHORTEST_PAUSE_SECONDS", 0.02)
    monkeypatch.setattr(service, "_TICK_SECONDS", 0.02)
