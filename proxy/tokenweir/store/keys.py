"""The issued keys in the store, and the copy of them that each process keeps in memory."""

import math

from tokenweir.store.connection import StoreConnection
from tokenweir.store.ledger import StoredKey

_SAVE_USES_SECONDS = 5


class KeyStore:
    """Reads and writes issued keys. `find` answers from memory, so it costs a call nothing."""

    def __init__(self, store: StoreConnection) -> None:
        self.clock = store.clock
        self._store = store
        self._by_hash: dict[str, StoredKey] = {}
        self._report_keys: set[str] = set()
        self._version: str | None = None
        self._changes = 0
        self._unsaved_uses: dict[str, float] = {}
        self._uses_saved_at = -math.inf

    @property
    def is_loaded(self) -> bool:
        """False until the store first answers. Until then an unknown key may be a good one."""
        return self._version is not None

    def find(self, sha256: str) -> StoredKey | None:
        return self._by_hash.get(sha256)

    def may_read_reports(self, sha256: str) -> bool:
        return sha256 in self._report_keys

    async def refresh(self, version: str) -> None:
        """Reads the keys again if `version`, from `Ledger.check`, has changed."""
        if version == self._version:
            return
        changes = self._changes
        keys = await self._store.ledger.keys()
        report_keys = await self._store.ledger.key_details.report_keys()
        if changes == self._changes:  # else the list may be older than a change made here meanwhile
            self._by_hash, self._version = {key.sha256: key for key in keys}, version
            self._report_keys = report_keys

    def note_use(self, sha256: str) -> None:
        self._unsaved_uses[sha256] = self.clock()

    async def save_uses(self, at_once: bool = False) -> None:
        """Writes when keys were last used, at most every few seconds. Raises Refusal."""
        if self._unsaved_uses and (at_once or self.clock() - self._uses_saved_at >= _SAVE_USES_SECONDS):
            uses = dict(self._unsaved_uses)
            await self._store.query(lambda ledger: ledger.key_details.put_last_uses(uses))
            self._uses_saved_at = self.clock()
            self._unsaved_uses = dict(self._unsaved_uses.items() - uses.items())

    async def read_all(self) -> list[StoredKey]:
        return await self._store.query(lambda ledger: ledger.keys())

    async def read_details(self) -> tuple[dict[str, float], set[str]]:
        """When each key was last used, and which may read reports."""
        unsaved = dict(self._unsaved_uses)  # first, since a save during the read takes them from memory
        last_uses = await self._store.query(lambda ledger: ledger.key_details.last_uses())
        for sha256, at in unsaved.items():
            last_uses[sha256] = max(at, last_uses.get(sha256, at))
        return last_uses, await self._store.query(lambda ledger: ledger.key_details.report_keys())

    async def add(self, key: StoredKey, reports: bool = False) -> None:
        if reports:  # first, since it is the key's arrival that makes replicas read both again
            await self._store.query(lambda ledger: ledger.key_details.allow_reports(key.sha256))
        await self._store.query(lambda ledger: ledger.add_key(key))
        self._changes += 1
        self._by_hash[key.sha256] = key
        if reports:
            self._report_keys.add(key.sha256)

    async def replace(self, key: StoredKey) -> None:
        await self._store.query(lambda ledger: ledger.replace_key(key))
        self._changes += 1
        self._by_hash[key.sha256] = key

    async def remove(self, sha256: str) -> None:
        await self._store.query(lambda ledger: ledger.remove_key(sha256))
        self._changes += 1
        self._by_hash.pop(sha256, None)
        self._unsaved_uses.pop(sha256, None)
        await self._store.query(lambda ledger: ledger.key_details.forget(sha256))
