"""Whether a call may go, and with which output cap. `redis/decide.lua` is the same rule in Lua."""

from tokenweir.store.entries import (
    NO_LIMIT,
    Account,
    Balance,
    LedgerOutcome,
    LongHeld,
    Reservation,
    Verdict,
    amount_of,
)

# A request with no cap gets what one part in this many of the unspent budget buys.
SHARES = 20


def decide(
    call: Reservation, balances: list[Balance], used_requests: float, used_tokens: float
) -> LedgerOutcome:
    """Give the most lasting obstacle first, so that nobody waits for a call that cannot go."""
    cap = call.wanted_cap
    for index, (account, balance) in enumerate(zip(call.accounts, balances, strict=True)):
        if account.soft_limit != NO_LIMIT and balance.spent >= account.soft_limit + balance.granted:
            return LedgerOutcome(balances, Verdict.SOFT_EXHAUSTED, index)
        if account.hard_limit != NO_LIMIT and account.unit != "calls":
            cap = min(cap, _affordable_cap(call, account, balance))
            if cap < call.least_cap:
                return LedgerOutcome(balances, Verdict.HARD_EXHAUSTED, index)
    if cap < call.wanted_cap:
        cap = min(cap, call.most_lowered_cap)

    if used_requests and (wait_seconds := rate_wait_seconds(used_requests, 1, call.requests_per_minute)):
        return LedgerOutcome(balances, Verdict.REQUEST_RATE, 0, cap, wait_seconds)
    if used_tokens and (
        wait_seconds := rate_wait_seconds(used_tokens, call.rate_tokens, call.tokens_per_minute)
    ):
        return LedgerOutcome(balances, Verdict.TOKEN_RATE, 0, cap, wait_seconds)

    for index, (account, balance) in enumerate(zip(call.accounts, balances, strict=True)):
        if verdict := _crowding(call, account, balance, cap):
            return LedgerOutcome(balances, verdict, index, cap)
    return LedgerOutcome(balances, Verdict.OK, 0, cap)


def decide_beside_long_holds(
    call: Reservation, balances: list[Balance], long_held: list[LongHeld | None]
) -> LedgerOutcome:
    """Decide again for a call that found a budget busy, with long holds as spend: none can wait for them."""
    as_if_spent = [
        Balance(spent + long.amount, held - long.amount, granted) if long else Balance(spent, held, granted)
        for (spent, held, granted), long in zip(balances, long_held, strict=True)
    ]
    outcome = decide(call, as_if_spent, 0, 0)  # the rates have allowed it already
    outcome.balances = balances
    if outcome.verdict is not Verdict.OK:
        outcome.long_held = long_held[outcome.account_index]
    return outcome


def worst_case(call: Reservation, account: Account, cap: int) -> int:
    base, step = _costs(call, account)
    return base + step * cap


def hold_amount(call: Reservation, account: Account, cap: int) -> int:
    if account.unit == "calls":
        return 1
    if account.hard_limit != NO_LIMIT and call.mode == "enforce":
        return worst_case(call, account, cap)
    return amount_of(call.counts, account.unit)


def drained(used: float, elapsed_seconds: float, per_minute: int) -> float:
    """What is still counted against a rate limit, which forgets a minute's allowance each minute."""
    return max(0.0, used - max(0.0, elapsed_seconds) * per_minute / 60)


def _costs(call: Reservation, account: Account) -> tuple[int, int]:
    if account.unit == "usd":
        return call.input_nano_usd, call.step_nano_usd
    return call.input_tokens, call.step_tokens


def _affordable_cap(call: Reservation, account: Account, balance: Balance) -> int:
    base, step = _costs(call, account)
    unspent = max(0, account.hard_limit + balance.granted - balance.spent)
    if base > unspent:
        return -1
    if step == 0:
        return call.wanted_cap
    cap = (unspent - base) // step
    if call.takes_share:
        return min(cap, max(call.least_cap, unspent // (SHARES * step)))
    return cap


def rate_wait_seconds(used: float, needed: int, per_minute: int) -> float:
    # A call larger than the whole allowance goes once nothing is used.
    return max(0.0, min(used, used + needed - per_minute)) * 60 / per_minute


def _crowding(call: Reservation, account: Account, balance: Balance, cap: int) -> Verdict | None:
    if account.unit == "calls":
        return Verdict.CONCURRENCY if balance.held >= account.hard_limit else None
    taken = balance.spent + balance.held - balance.granted
    if account.hard_limit != NO_LIMIT and worst_case(call, account, cap) > max(0, account.hard_limit - taken):
        return Verdict.HARD_BUSY
    if account.soft_limit != NO_LIMIT and taken >= account.soft_limit:
        return Verdict.SOFT_BUSY
    return None
