"""The Lua scripts, and the names of the keys that they and the Python side share."""

import hashlib
from dataclasses import dataclass
from importlib.resources import files

from tokenweir.store.entries import UNPRICED_SUFFIX
from tokenweir.store.ledger import CLAIM_SECONDS, MEMORY_SECONDS, NOTICES_PER_CLAIM, SETTLED_MEMORY_SECONDS

# What belongs to no tenant. The braces put these keys on one shard.
META = "tokenweir:{directory}:meta"
MEMBERSHIPS = "tokenweir:{directory}:homes"  # each team with each tenant that it has belonged to
ISSUED_KEYS = "tokenweir:{directory}:keys"
OWNER_PREFIX = "tokenweir:owner:"  # with no braces, so that they spread over all shards

_CONSTANTS = f"""
local CLAIM_SECONDS, NOTICES_PER_CLAIM = {CLAIM_SECONDS}, {NOTICES_PER_CLAIM}
local MEMORY_SECONDS, SETTLED_MEMORY_SECONDS = {MEMORY_SECONDS}, {SETTLED_MEMORY_SECONDS}
local UNPRICED_SUFFIX = '{UNPRICED_SUFFIX}'
"""


def tenant_key(tenant: str, name: str) -> str:
    return f"tokenweir:{{{tenant}}}:{name}"


@dataclass(frozen=True, slots=True)
class Script:
    """A Lua script, and the hash by which Redis knows it."""

    text: str
    sha1: str


def _joined(*names: str) -> Script:
    text = _CONSTANTS + "\n".join(files(__package__).joinpath(f"{name}.lua").read_text() for name in names)
    return Script(text, hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest())


BATCH = _joined("books", "decide", "holds", "batch")
LAPSES = _joined("books", "decide", "holds", "lapses")
ADOPT_HOLD = _joined("books", "decide", "holds", "adopt_hold")
READ_TOTALS = _joined("read_totals")
CARRY = _joined("carry")
KEY = _joined("key")
KEY_USE = _joined("key_use")
OUTBOX = _joined("outbox")
OWNED = _joined("owned")
OPEN_BATCHES = _joined("open_batches")
