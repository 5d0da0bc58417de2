"""The records of batches, files and uploads, which every replica shares through the store.

They hold no prompt text and no key. Their fields are a stored format: a new one needs a default.
"""

import hashlib
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from pydantic import TypeAdapter

from tokenweir.apis.batch_routes import Kind
from tokenweir.config import Vendor
from tokenweir.planning.manifest import Manifest
from tokenweir.store.batches import OwnedRow
from tokenweir.store.connection import StoreConnection
from tokenweir.store.owners import FILE_SECONDS

_T = TypeVar("_T")

_UPLOADS = "uploads"
_UPLOAD_SECONDS = 86_400
_MOST_LISTED = 10_000


class Scope(NamedTuple):
    """One team's batches, or its files, in one API."""

    team: str
    vendor: Vendor
    kind: Kind

    @property
    def key(self) -> str:
        return _hashed("\0".join(self))


@dataclass(frozen=True, slots=True)
class Owned:
    """A batch or a file that a team has made."""

    upstream: str
    manifest: Manifest | None = None  # of a file whose items were read
    results_of: str = ""  # the batch whose final results this is, or serves


@dataclass(frozen=True, slots=True)
class Upload:
    """A resumable upload to Gemini that has begun."""

    team: str
    key_name: str
    upstream: str
    path: str  # and query, where the upstream takes its chunks
    query: str
    manifest: Manifest | None  # None once a part of the file has gone by unread
    offset_bytes: int = 0
    partial_line_bytes: int = 0  # at the end of what has been uploaded


@dataclass(frozen=True, slots=True)
class SubmittedModel:
    """A batch's items for one model, from which a charge is estimated if their results cannot be had."""

    name: str  # as requested
    items: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass(frozen=True, slots=True)
class Submitter:
    """What the record of a batch's charge repeats of the call that submitted it."""

    team: str
    route: str
    key_name: str | None = None
    organization: str | None = None
    user: str | None = None
    session: str | None = None
    tags: dict[str, str] | None = None


@dataclass(frozen=True, slots=True)
class OpenBatch:
    """A batch that is still to be charged, with all that any replica needs to do that."""

    submitter: Submitter
    vendor: Vendor
    batch_id: str
    upstream: str
    root: str  # of its paths at the upstream
    query: str  # Azure's `api-version`
    hold: str  # a `LongHold`, as text
    submitted_at: float
    held_until: float
    models: list[SubmittedModel] = field(default_factory=list)

    @property
    def key(self) -> str:
        return _open_key(self.submitter.team, self.vendor, self.batch_id)


class BatchRecords:
    """Reads and writes the records. Each method raises Refusal while the store is down."""

    def __init__(self, store: StoreConnection) -> None:
        self._store, self._query = store, store.query
        self._owned, self._upload, self._open = (
            TypeAdapter(Owned),
            TypeAdapter(Upload),
            TypeAdapter(OpenBatch),
        )

    async def put_owned(
        self, scope: Scope, object_id: str, owned: Owned, expires_at: float | None = None
    ) -> None:
        now, record = self._store.clock(), self._owned.dump_json(owned).decode()
        # A provider's clock may differ from ours, so an expiry that has passed counts as none.
        expires_at = (
            expires_at if expires_at and now < expires_at < now + FILE_SECONDS else now + FILE_SECONDS
        )
        row = OwnedRow(scope.key, object_id, record, now, expires_at)
        await self._query(lambda ledger: ledger.batches.put_owned(row, now))

    async def owned(self, scope: Scope, object_id: str) -> Owned | None:
        record = await self._query(
            lambda ledger: ledger.batches.owned(scope.key, object_id, self._store.clock())
        )
        return _parsed(self._owned, record)

    async def owned_ids(self, scope: Scope) -> list[str]:
        """The newest first."""
        return await self._query(
            lambda ledger: ledger.batches.owned_ids(scope.key, _MOST_LISTED, self._store.clock())
        )

    async def remove_owned(self, scope: Scope, object_id: str) -> None:
        await self._query(lambda ledger: ledger.batches.remove_owned(scope.key, object_id))

    async def put_upload(self, token: str, upload: Upload) -> None:
        now, record = self._store.clock(), self._upload.dump_json(upload).decode()
        row = OwnedRow(_UPLOADS, _hashed(token), record, now, now + _UPLOAD_SECONDS)
        await self._query(lambda ledger: ledger.batches.put_owned(row, now))

    async def upload(self, token: str) -> Upload | None:
        record = await self._query(
            lambda ledger: ledger.batches.owned(_UPLOADS, _hashed(token), self._store.clock())
        )
        return _parsed(self._upload, record)

    async def remove_upload(self, token: str) -> None:
        await self._query(lambda ledger: ledger.batches.remove_owned(_UPLOADS, _hashed(token)))

    async def put_open(self, batch: OpenBatch, due_at: float) -> None:
        record = self._open.dump_json(batch).decode()
        await self._query(lambda ledger: ledger.batches.put_open(batch.key, record, due_at))

    async def open(self, team: str, vendor: Vendor, batch_id: str) -> OpenBatch | None:
        key = _open_key(team, vendor, batch_id)
        return _parsed(self._open, await self._query(lambda ledger: ledger.batches.open(key)))

    async def count_open(self) -> int:
        return await self._query(lambda ledger: ledger.batches.count_open())

    async def claim_due(self, lease_until: float, most: int) -> list[OpenBatch]:
        due = await self._query(
            lambda ledger: ledger.batches.claim_due(self._store.clock(), lease_until, most)
        )
        return list(map(self._open.validate_json, due))

    async def postpone(self, batch: OpenBatch, due_at: float) -> None:
        await self._query(lambda ledger: ledger.batches.postpone(batch.key, due_at))

    async def remove_open(self, batch: OpenBatch) -> None:
        await self._query(lambda ledger: ledger.batches.remove_open(batch.key))


def _parsed(adapter: TypeAdapter[_T], record: str | None) -> _T | None:
    return None if record is None else adapter.validate_json(record)


def _open_key(team: str, vendor: Vendor, batch_id: str) -> str:
    return _hashed(f"{team}\0{vendor}\0{batch_id}")


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
