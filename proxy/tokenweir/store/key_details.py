"""What a store keeps about issued keys beside `StoredKey`, whose fields earlier versions insist on."""

from collections.abc import Mapping
from typing import Protocol


class KeyDetails(Protocol):
    """Each key's last use and its right to reports, by its SHA-256. Each method can raise `StoreError`."""

    async def last_uses(self) -> dict[str, float]: ...

    async def put_last_uses(self, used_at: Mapping[str, float]) -> None:
        """Keeps a later use that is already there."""

    async def report_keys(self) -> set[str]: ...

    async def allow_reports(self, sha256: str) -> None: ...

    async def forget(self, sha256: str) -> None: ...
