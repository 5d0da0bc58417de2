"""What is asked of a ledger, and what it answers.

Entries go to the Lua scripts as JSON under these field names, and a `Settlement` goes to the spool, so
its fields are a stored format. They have no slots because orjson writes plain dataclasses faster.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from msgspec import Struct

NO_LIMIT = -1

# The figures of a charge, in the order of every `counts`.
COLUMNS = (
    "requests",
    "estimated_requests",
    "uncached_input_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "output_tokens",
    "cost_nano_usd",
)

# The columns of the daily totals. A `counts` has the last two only if one of them is not 0.
TOTAL_COLUMNS = (*COLUMNS, "unpriced_requests", "unmetered_requests")

UNMETERED_COUNTS = (*[0] * len(COLUMNS), 0, 1)

# Ends the id of a hold whose model has no price. The record of a hold has a fixed format, with no room.
UNPRICED_SUFFIX = "-unpriced"

AccountUnit = Literal["usd", "tokens", "calls"]


def all_counts(counts: Sequence[int]) -> tuple[int, ...]:
    """`counts` with a figure for each of `TOTAL_COLUMNS`."""
    return (*counts, *[0] * (len(TOTAL_COLUMNS) - len(counts)))


def amount_of(counts: Sequence[int], unit: AccountUnit) -> int:
    """What a call with these counts adds to the spend of an account."""
    if unit == "usd":
        return counts[6]
    return sum(counts[2:6]) if unit == "tokens" else 0


@dataclass
class Account:
    """One running sum, and the tightest limits on it. An account of calls bounds concurrency."""

    book: str  # owner, `each`, unit and period
    member: str  # the user, key, model or session under `each`
    unit: AccountUnit
    hard_limit: int
    soft_limit: int
    keep_until: int  # when the store may forget the book; 0 for never


@dataclass
class SessionAccount(Account):
    """An account that starts again from zero once no call has asked for it for a while."""

    idle_seconds: int


def account_from_json(fields: dict[str, Any]) -> Account:
    return SessionAccount(**fields) if "idle_seconds" in fields else Account(**fields)


@dataclass
class Reservation:
    """Check every limit, and take a hold if they all allow it."""

    tenant: str
    team: str
    # observe: hold whatever the verdict. preview: change nothing. count: take from the rates, hold nothing.
    mode: Literal["enforce", "observe", "preview", "count"]
    requests_per_minute: int  # 0 for no limit
    tokens_per_minute: int = 0
    rate_tokens: int = 0
    accounts: tuple[Account, ...] = ()
    hold_id: str = ""
    lease_until: float = 0

    # The worst case is the input, plus the cap times what one more token of cap can cost.
    input_nano_usd: int = 0
    input_tokens: int = 0
    step_nano_usd: int = 0
    step_tokens: int = 0
    wanted_cap: int = 0
    least_cap: int = 0
    most_lowered_cap: int = 0
    takes_share: bool = False  # the request has no cap, and may be given one

    # A typical call: what soft budgets hold, and what is charged if the hold lapses.
    day: str = ""
    row: str = ""  # team, key, model and upstream, joined by tabs
    counts: tuple[int, ...] = ()
    kind: Literal["reserve"] = "reserve"


@dataclass
class Settlement:
    """Undo a hold or its lapse, if the store has either, and charge `counts`, if there are any."""

    tenant: str
    team: str
    hold_id: str
    accounts: tuple[Account, ...] = ()
    day: str = ""
    row: str = ""
    counts: tuple[int, ...] = ()
    tokens_per_minute: int = 0
    rate_tokens: int = 0  # beyond those taken at admission; negative gives some back
    kind: Literal["settle"] = "settle"

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Settlement":
        accounts = tuple(map(account_from_json, fields["accounts"]))
        return replace(cls(**fields), accounts=accounts, counts=tuple(fields["counts"]))


@dataclass
class Renewal:
    """Extend the lease of a hold whose call is still running. If it has lapsed, take it again."""

    tenant: str
    hold_id: str
    lease_until: float
    counts: tuple[int, ...] = ()  # if given, what a lapse is charged from now on
    estimates: tuple[int, ...] = ()  # what those counts add to each of the hold's accounts
    name: str = ""  # for a part of a long hold
    kind: Literal["renew"] = "renew"


@dataclass
class LongReservation:
    """Take a hold that outlives the process. It is made of one ordinary hold for each model."""

    tenant: str
    team: str
    name: str  # what the calls that it blocks are told
    checks: tuple[Reservation, ...]  # previews that must all pass: one for each account, of the whole sum
    parts: tuple[Reservation, ...]
    kind: Literal["reserve_long"] = "reserve_long"


@dataclass
class LongSettlement:
    """Apply the settlements of a long hold, unless it has been settled before."""

    tenant: str
    team: str
    hold_id: str
    settler: str  # lets one whose answer was lost ask again, and hear that it was the one
    settlements: tuple[Settlement, ...]
    kind: Literal["settle_long"] = "settle_long"


@dataclass
class Reading:
    """Charge the tenant's lapsed holds, then read balances."""

    tenant: str
    accounts: tuple[Account, ...] = ()
    kind: Literal["read"] = "read"


@dataclass
class RateReading:
    """Read a team's request rate: `wait_seconds` is the time until nothing counts against it."""

    tenant: str
    team: str
    requests_per_minute: int
    kind: Literal["read_rate"] = "read_rate"


@dataclass
class Grant:
    """Change an account's top-ups, unless that takes them below 0, and keep a record of the change."""

    tenant: str
    team: str  # empty for an organization's budget
    account: Account
    amount: int
    owner: str  # the team or organization, as its books begin
    record: str  # unique
    kind: Literal["grant"] = "grant"


Entry = Reservation | Settlement | Renewal | LongReservation | LongSettlement | Reading | RateReading | Grant


@dataclass
class Batch:
    """Entries that a ledger applies in order, and at most once.

    A writer numbers its batches upwards and sends one at a time, and the store remembers the last number
    of each writer. So a batch whose reply was lost can be sent again, and a late copy does nothing.
    """

    writer: str
    number: int
    entries: list[Entry]


class Verdict(StrEnum):
    """Whether an entry was applied, or which kind of limit is in its way."""

    OK = "ok"
    HARD_EXHAUSTED = "hard_exhausted"
    SOFT_EXHAUSTED = "soft_exhausted"
    HARD_BUSY = "hard_busy"
    SOFT_BUSY = "soft_busy"
    REQUEST_RATE = "request_rate"
    TOKEN_RATE = "token_rate"
    CONCURRENCY = "concurrency"
    UNCHANGED = "unchanged"  # of a grant or a long settlement


EXHAUSTED = (Verdict.HARD_EXHAUSTED, Verdict.SOFT_EXHAUSTED)
BUSY = (Verdict.HARD_BUSY, Verdict.SOFT_BUSY)


class Balance(NamedTuple):
    """Where an account stands, in its unit. `granted` is the sum of its top-ups."""

    spent: int
    held: int
    granted: int


class LongHeld(NamedTuple):
    """How much of an account long holds have, and the name of the one that has most."""

    amount: int
    name: str


class LedgerOutcome(Struct):
    """A ledger's answer to one entry."""

    balances: list[Balance]  # one for each account of the entry; before a hold, after a charge
    verdict: Verdict = Verdict.OK
    account_index: int = 0  # the account in the way, or a long reservation's check
    cap: int = 0
    wait_seconds: float = 0  # until a rate limit allows the call
    long_held: LongHeld | None = None  # of the account in the way, unless spend alone has exhausted it
