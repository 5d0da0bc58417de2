"""What a store keeps of batches: which team owns each batch and file, and which are still to be charged."""

from typing import NamedTuple, Protocol


class OwnedRow(NamedTuple):
    """One batch, file or upload. The store does not read its record."""

    scope: str  # whose it is, and of which kind
    object_id: str
    record: str
    created_at: float
    expires_at: float


class BatchStore(Protocol):
    """Every coroutine can raise `StoreError`. Deadlines are the caller's job."""

    async def put_owned(self, row: OwnedRow, now: float) -> None:
        """Replaces any row of that id, which keeps its place in the scope's order."""

    async def owned(self, scope: str, object_id: str, now: float) -> str | None: ...

    async def owned_ids(self, scope: str, most: int, now: float) -> list[str]:
        """The newest first."""

    async def remove_owned(self, scope: str, object_id: str) -> None: ...

    async def put_open(self, key: str, record: str, due_at: float) -> None:
        """Keeps a batch that is still to be charged, and the time when it is next to be checked."""

    async def open(self, key: str) -> str | None: ...

    async def count_open(self) -> int: ...

    async def claim_due(self, now: float, lease_until: float, most: int) -> list[str]:
        """The records of the open batches that are due. No other replica gets them until `lease_until`."""

    async def postpone(self, key: str, due_at: float) -> None:
        """Does nothing if the batch is no longer open."""

    async def remove_open(self, key: str) -> None: ...
