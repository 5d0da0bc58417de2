"""What a store must do. SQLite and Redis both pass one suite of tests for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, NamedTuple, Protocol

from tokenweir.errors import ConfigError
from tokenweir.store.batches import BatchStore
from tokenweir.store.entries import Account, Balance, Batch, LedgerOutcome
from tokenweir.store.key_details import KeyDetails
from tokenweir.store.outbox import Outbox

if TYPE_CHECKING:
    from tokenweir.store.timing import Timing

# How long a store remembers a writer's last batch and a lapsed hold, and so how late a charge may come.
MEMORY_SECONDS = 30 * 86_400
# How long it remembers that a long hold was settled: longer than any provider keeps a batch's results.
SETTLED_MEMORY_SECONDS = 90 * 86_400

# A notice of a lapse that was claimed and not forgotten is handed out again after this long.
CLAIM_SECONDS = 30
NOTICES_PER_CLAIM = 200

DIMENSIONS = ("day", "team", "key", "model", "upstream")


class StoreError(Exception):
    """The store did not answer, or refused. What was asked of it may or may not have happened."""


class ShardDown(StoreError):
    """The store was not asked, since the shard that would answer is known to be down."""


def newer_format(what: str, found: object, known: int) -> ConfigError:
    return ConfigError(
        f"{what} has format {found}, and this version of tokenweir reads format {known}. "
        "Upgrade tokenweir, or use another store."
    )


@dataclass(frozen=True, slots=True)
class StoredKey:
    """An issued key, of which the store has only the hash. Its fields are a stored format."""

    sha256: str
    team: str
    name: str
    created_at: float
    expires_at: float | None


@dataclass(frozen=True, slots=True)
class UsageRow:
    """One day's totals. The figures are in the order of `entries.TOTAL_COLUMNS`."""

    day: date
    team: str
    key: str
    model: str
    upstream: str
    requests: int
    estimated_requests: int
    uncached_input_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    output_tokens: int
    cost_nano_usd: int
    unpriced_requests: int = 0
    unmetered_requests: int = 0

    @classmethod
    def of(cls, totals: "Totals") -> "UsageRow":
        """From a group of all the `DIMENSIONS`."""
        day, team, key, model, upstream = totals.names
        return cls(date.fromisoformat(day), team, key, model, upstream, *totals.counts)


class Totals(NamedTuple):
    """The daily totals of one group, added up."""

    names: tuple[str, ...]  # one for each dimension that was grouped by; a day is ISO text
    counts: tuple[int, ...]  # one for each of `entries.TOTAL_COLUMNS`


class UsageQuery(NamedTuple):
    """Which daily totals to read, both dates included, and by which `DIMENSIONS` to group them."""

    start: date
    end: date
    team: str | None = None
    by: tuple[str, ...] = DIMENSIONS


class LapseNotice(NamedTuple):
    """Says that a lapsed hold was charged, or that this was undone."""

    tenant: str  # empty where the store does not keep notices by tenant
    text: str  # JSON: [time, 1 if charged or -1 if undone, hold id, day, row, counts]


class OwnerRow(NamedTuple):
    """Where one stored response or file was made."""

    key: str
    owner: str
    expires_at: float


class Tenants(Protocol):
    """Which tenant each team belongs to. A tenant, an organization or a lone team, is kept on one shard."""

    def tenant_of_team(self, team: str) -> str: ...

    def own_accounts(self, team: str, now: float) -> list[Account]:
        """The accounts of the team's own budgets, which follow it to another tenant."""


class Shards(Protocol):
    """The parts of a store that fail apart from each other. A tenant is on one of them."""

    down: set[str]

    def of_tenant(self, tenant: str) -> str: ...

    def mark_down(self, shard: str, error: Exception) -> None: ...


class Ledger(Protocol):
    """A store of balances, holds, daily totals, issued keys, and the owners of stored objects.

    Every coroutine but `close` can raise `StoreError`. Deadlines are the caller's job.
    """

    is_shared: bool
    location: str  # for messages, so without credentials
    charges_lapses: bool  # False around an outage, so that the owners of holds can renew them first

    @property
    def shards(self) -> Shards | None:
        """None for a store that fails as a whole."""

    @property
    def key_details(self) -> KeyDetails: ...

    @property
    def outbox(self) -> Outbox: ...

    @property
    def batches(self) -> BatchStore: ...

    async def check_shards(self, timing: "Timing") -> None:
        """Find out which shards are down, within deadlines of its own. Raise `StoreError` if all are."""

    async def check(self) -> str:
        """Reach the store, and raise `ConfigError` if its format is newer.

        Returns a text that changes whenever the issued keys do.
        """

    async def warnings(self) -> list[str]:
        """How the store's own settings could lose spend."""

    async def adopt(self, tenants: Tenants, now: float) -> None:
        """Make each team's spend visible to the tenant that the team now belongs to."""

    async def maintain(self, tenants: Tenants, now: float) -> None:
        """Do the store's periodic chores."""

    async def apply(self, batch: Batch, now: float) -> list[LedgerOutcome] | None:
        """Apply each entry atomically. Returns None if the batch had been applied before."""

    async def usage(self, query: UsageQuery, now: float) -> list[Totals]:
        """The groups that have any totals, sorted by name, after charging lapsed holds."""

    async def members(self, accounts: Sequence[tuple[str, Account]], now: float) -> list[dict[str, Balance]]:
        """The balance of every member in each account's book. An account is given with its tenant."""

    async def top_ups(self, owner: str, tenant: str, team: str) -> list[str]:
        """The records of an owner's grants, in no order. The arguments are those of a `Grant`."""

    async def claim_lapses(self, now: float) -> list[LapseNotice]:
        """Charge lapsed holds, and take the notices that no other process has. It may decline to look."""

    async def forget_lapses(self, notices: Sequence[LapseNotice]) -> None: ...

    async def teams(self) -> list[str]: ...

    async def keys(self) -> list[StoredKey]: ...

    async def add_key(self, key: StoredKey) -> None: ...

    async def replace_key(self, key: StoredKey) -> None:
        """Do nothing if the key is gone, so that a revoked key stays revoked."""

    async def remove_key(self, sha256: str) -> None: ...

    async def put_owners(self, rows: Sequence[OwnerRow], now: float) -> None: ...

    async def owners(self, keys: Sequence[str], now: float) -> list[str | None]: ...

    async def close(self) -> None: ...
