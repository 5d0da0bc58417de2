"""From a call to the amounts that are held and charged for it, and from balances to what remains."""

import math

from msgspec import Struct, structs

from tokenweir.budgets.accounts import TeamAccounts, stored_name
from tokenweir.budgets.demand import Charge, Demand, Remaining
from tokenweir.catalog.model import Rates
from tokenweir.store.entries import (
    COLUMNS,
    NO_LIMIT,
    UNPRICED_SUFFIX,
    Account,
    Balance,
    Reservation,
    Settlement,
    amount_of,
)

# Figures come from callers and upstreams. These bounds keep absurd ones within the stores' integers.
_MAX_TOKENS = 10**9
_MAX_ESTIMATE = 2 * 10**13  # Redis keeps 14 digits of the sum of four in a hold's record
MAX_AMOUNT = 10**15


class WorstCase(Struct, frozen=True):
    """The most that a call can cost: a part for its input, and a step for each token of its output cap."""

    input_nano_usd: int
    step_nano_usd: int

    @classmethod
    def of(cls, rates: Rates, input_tokens: int, choices: int = 1) -> "WorstCase":
        input_nano_usd = math.ceil(rates.input_nano_usd * input_tokens) + rates.request_nano_usd
        step_nano_usd = math.ceil(rates.output_nano_usd * choices)
        return cls(min(input_nano_usd, MAX_AMOUNT), min(step_nano_usd, MAX_AMOUNT))

    def nano_usd(self, cap_tokens: int) -> int:
        return self.input_nano_usd + self.step_nano_usd * cap_tokens


def worst_case_of(demand: Demand) -> WorstCase | None:
    """What a hard budget holds for the call; None if its model has no price."""
    rates = demand.highest_rates
    return WorstCase.of(rates, demand.max_input_tokens, demand.choices) if rates else None


def reservation_for(team: TeamAccounts, demand: Demand, hold_id: str, lease_until: float) -> Reservation:
    settings, caller, cap = team.settings, demand.caller, demand.cap
    wanted_cap, most_lowered_cap = min(cap.held_tokens, _MAX_TOKENS), min(cap.possible_tokens, _MAX_TOKENS)
    useful_cap = min(most_lowered_cap, max(1, cap.least_useful_tokens))
    choices = min(demand.choices, _MAX_TOKENS)
    worst = worst_case_of(demand) or WorstCase(0, 0)
    return Reservation(
        team.tenant,
        team.name,
        settings.mode,
        settings.rate_limits.requests_per_minute or 0,
        settings.rate_limits.tokens_per_minute or 0,
        rate_tokens=min(demand.input_tokens, _MAX_TOKENS),
        accounts=team.of_call(caller, demand.model),
        hold_id=hold_id if demand.highest_rates else hold_id + UNPRICED_SUFFIX,
        lease_until=lease_until,
        input_nano_usd=worst.input_nano_usd,
        step_nano_usd=worst.step_nano_usd,
        input_tokens=min(demand.max_input_tokens, MAX_AMOUNT),
        step_tokens=choices,
        wanted_cap=wanted_cap,
        least_cap=useful_cap if settings.lower_output_cap else wanted_cap,
        most_lowered_cap=most_lowered_cap,
        takes_share=cap.tokens is None and settings.lower_output_cap,
        day=team.day,
        row=row_of(team.name, caller.key_name, demand.model, demand.upstream),
        counts=_typical_counts(demand, useful_cap * choices),
    )


def request_count_for(team: TeamAccounts) -> Reservation:
    return Reservation(team.tenant, team.name, "count", team.settings.rate_limits.requests_per_minute or 0)


def counts_of(charge: Charge) -> tuple[int, ...]:
    usage, requests = charge.usage, charge.requests
    counts: tuple[int, ...] = (
        requests,
        requests if charge.estimated else 0,
        usage.uncached_input_tokens,
        usage.cache_read_tokens,
        usage.cache_write_tokens,
        usage.output_tokens,
        charge.cost_nano_usd,
    )
    if not charge.is_priced:
        counts += (requests, 0)
    if min(counts) < 0 or max(counts) > MAX_AMOUNT:
        return tuple(min(max(0, count), MAX_AMOUNT) for count in counts)
    return counts


def estimate_counts(charge: Charge) -> tuple[int, ...]:
    """A charge as the record of a hold keeps it, for its lapse."""
    counts = counts_of(structs.replace(charge, estimated=True))[: len(COLUMNS)]
    return tuple(min(count, _MAX_ESTIMATE) for count in counts)


def settlement_for(call: Reservation, charge: Charge | None) -> Settlement:
    counts = counts_of(charge) if charge else ()
    rate_tokens = amount_of(counts, "tokens") - call.rate_tokens if call.tokens_per_minute else 0
    return Settlement(
        call.tenant,
        call.team,
        call.hold_id,
        call.accounts,
        call.day,
        call.row,
        counts,
        call.tokens_per_minute,
        rate_tokens,
    )


def remaining_in(accounts: tuple[Account, ...], balances: list[Balance]) -> Remaining:
    """Limit minus spend. Holds are left out: most of a hold comes back."""
    least: dict[str, int] = {}
    for account, (spent, _, granted) in zip(accounts, balances, strict=True):
        limit = account.hard_limit
        if limit == NO_LIMIT or NO_LIMIT < account.soft_limit < limit:
            limit = account.soft_limit
        if limit != NO_LIMIT:
            left = limit + granted - spent
            if left <= least.get(account.unit, left):
                least[account.unit] = left if left > 0 else 0
    return Remaining(least.get("usd"), least.get("tokens"))


def row_of(team_name: str, key_name: str, model: str, upstream: str) -> str:
    """The names under which a call is kept in the daily totals."""
    return f"{team_name}\t{stored_name(key_name)}\t{stored_name(model)}\t{stored_name(upstream)}"


def _typical_counts(demand: Demand, output_tokens: int) -> tuple[int, ...]:
    # The output is the least useful cap, so this never exceeds what a hard budget holds.
    input_tokens, output_tokens = min(demand.input_tokens, _MAX_TOKENS), min(output_tokens, _MAX_TOKENS)
    cost_nano_usd = 0
    if rates := demand.plain_rates:
        tokens_nano_usd = rates.input_nano_usd * input_tokens + rates.output_nano_usd * output_tokens
        cost_nano_usd = min(math.ceil(tokens_nano_usd) + rates.request_nano_usd, _MAX_ESTIMATE)
    requests = 1 if input_tokens or cost_nano_usd or not rates else 0  # a hold for nothing stands for no call
    return (requests, requests, input_tokens, 0, 0, output_tokens, cost_nano_usd)
