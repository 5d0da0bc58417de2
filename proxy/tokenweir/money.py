"""Money is a whole number of nano-dollars inside the proxy, and a decimal string outside it."""

from decimal import Decimal

NANO_PER_USD = 10**9


def to_nano_usd(usd: Decimal) -> int:
    return round(usd * NANO_PER_USD)


def format_usd(nano_usd: int) -> str:
    """Write an amount with no exponent and no trailing zeros: 12_500_000_000 is "12.5"."""
    whole, fraction = divmod(abs(nano_usd), NANO_PER_USD)
    digits = f"{whole}.{fraction:09d}".rstrip("0").rstrip(".")
    return f"-{digits}" if nano_usd < 0 else digits


def readable_usd(nano_usd: int, plus: str = "") -> str:
    """For a sentence or a table: in cents, or for less than ten cents to two significant digits."""
    usd = Decimal(abs(nano_usd)) / NANO_PER_USD
    places = max(2, 1 - usd.adjusted()) if usd else 2
    return f"{'-' if nano_usd < 0 else plus}${usd:,.{places}f}"
