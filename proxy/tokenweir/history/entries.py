"""What the history stores of a call, as plain values that are ready for either database."""

from msgspec import Struct

from tokenweir.store.entries import TOTAL_COLUMNS
from tokenweir.token_costs import TokenCosts

# The outcomes of a hold that nobody closed, and of the ledger's taking its charge back.
LAPSED = "lapsed"
LAPSE_WITHDRAWN = "lapse_withdrawn"
ERASED = "erased"  # stands in for the outcome of a call whose user was erased
TRIMMED = "trimmed=true"  # the term of a call that was trimmed

# What is summed, in the order of the tables. `charges` counts the rows that went into a sum.
FIGURES = TOTAL_COLUMNS
DETAIL_FIGURES = ("charges", *FIGURES)
ALL_FIGURES = (*DETAIL_FIGURES, *TokenCosts._fields)

# What every table of totals can be grouped by, beside time.
SPENDER_COLUMNS = ("team", "key_name", "model", "upstream", "organization")
CALLER_COLUMNS = (*SPENDER_COLUMNS, "user_name", "session", "tags")

CALL_COLUMNS = ("request_id", "at", "team", "outcome", "terms", "record")
CHARGE_COLUMNS = (
    *("number", "hold_id", "is_lapse", "lapse_at", "caller", "at", "hour", "day"),
    *CALLER_COLUMNS,
    *ALL_FIGURES,
)

WASTE_KEYS = ("day", "team", "model", "kind", "place", "detail")
WASTE_FIGURES = ("charges", "priced", "nano_usd")

Row = tuple[str | int, ...]


class Entry(Struct, frozen=True):
    """One call on its way to the database."""

    request_id: str
    at_ms: int
    line: str  # of the log
    call: Row  # as `CALL_COLUMNS`
    charges: tuple[Row, ...]  # as `CHARGE_COLUMNS`
    size_bytes: int  # about what it takes in memory
    waste: tuple[Row, ...] = ()  # as `at`, `WASTE_KEYS` and `WASTE_FIGURES`
    tool_set: tuple[str, str] | None = None  # its id, and its tools in JSON


def term(dimension: str, name: str) -> str:
    """What a call is indexed under, for a dimension such as `user` or `tag:feature`."""
    return f"{dimension}={name}"
