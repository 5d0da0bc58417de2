"""The record of a top-up, and the rules for its amount."""

import secrets
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

import orjson

from tokenweir.budgets.periods import format_instant, to_datetime
from tokenweir.config.teams import Unit
from tokenweir.errors import Code, Refusal
from tokenweir.money import NANO_PER_USD, format_usd

_MAX_AMOUNT = 10**15
_MAX_REASON_CHARS = 500


@dataclass(frozen=True, slots=True)
class TopUp:
    """One change to a budget's top-ups. Its fields are a stored format."""

    at: float
    budget: str
    member: str | None
    unit: Unit
    amount: int  # nano-dollars or tokens; negative if it takes some back
    reason: str
    id: str = field(default_factory=lambda: secrets.token_hex(8))

    def to_text(self) -> str:
        return orjson.dumps(self).decode()

    @classmethod
    def from_text(cls, text: str) -> "TopUp":
        return cls(**orjson.loads(text))

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "time": format_instant(to_datetime(self.at)),
            "budget": self.budget,
            "member": self.member,
            "unit": self.unit,
            "amount": format_usd(self.amount) if self.unit == "usd" else str(self.amount),
            "reason": self.reason,
        }


def whole_amount(amount: Decimal, unit: Unit) -> int:
    """Dollars or tokens as the store counts them. Raises Refusal for an amount that cannot be a top-up."""
    scale = NANO_PER_USD if unit == "usd" else 1
    most = _MAX_AMOUNT // scale
    if not amount.is_finite() or not 0 < amount.copy_abs() <= most:
        message = f"A top-up adds at most {most:,} {unit}, or if negative takes that back. It cannot be 0."
        raise Refusal(Code.INVALID_REQUEST, message)
    whole = int(amount * scale)
    if not whole or whole != amount * scale:
        message = f"A top-up must be a whole number of {'nano-dollars' if unit == 'usd' else 'tokens'}."
        raise Refusal(Code.INVALID_REQUEST, message)
    return whole


def one_line(reason: str) -> str:
    """A reason as it is kept and logged. Raises Refusal for one that cannot be."""
    reason = " ".join(reason.split())
    if len(reason) > _MAX_REASON_CHARS or not reason.isprintable():
        message = f"A top-up's reason is plain text of up to {_MAX_REASON_CHARS} characters."
        raise Refusal(Code.INVALID_REQUEST, message)
    return reason
