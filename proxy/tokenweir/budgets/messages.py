"""What a refused caller is told: the limit, the figures and the remedy."""

from tokenweir.budgets.accounts import BudgetGroup, TeamAccounts, stored_name
from tokenweir.budgets.periods import format_instant
from tokenweir.budgets.status import BudgetStatus, status_of
from tokenweir.catalog.advice import price_advice
from tokenweir.config.teams import Budget
from tokenweir.errors import Code, Refusal
from tokenweir.money import format_usd
from tokenweir.store.decision import worst_case
from tokenweir.store.entries import BUSY, EXHAUSTED, LedgerOutcome, Reservation, Verdict

_RETRY_SECONDS = 1
_MAX_RETRY_SECONDS = 60  # the official SDKs ignore a longer `retry-after`
_HOW_TO_NAME = {
    "user": "Send the header x-tokenweir-user",
    "session": "Send the header x-tokenweir-session",
    "key": "Call with one of the team's keys",
    "model": "Name a model",
}


def status_in_the_way(team: TeamAccounts, call: Reservation, outcome: LedgerOutcome) -> BudgetStatus:
    """The budget that a call found exhausted or busy."""
    account, balance = call.accounts[outcome.account_index], outcome.balances[outcome.account_index]
    group = team.group_of_book[account.book]
    enforcement = "soft" if outcome.verdict in (Verdict.SOFT_EXHAUSTED, Verdict.SOFT_BUSY) else "hard"
    budgets = [each for each in group.budgets_of(account.member) if each.enforcement == enforcement]
    return min(
        (status_of(group, each, account.member, balance) for each in budgets), key=lambda each: each.limit
    )


def refusal_for(
    team: TeamAccounts, call: Reservation, outcome: LedgerOutcome, subject: str = "this call"
) -> Refusal:
    if outcome.verdict not in (*EXHAUSTED, *BUSY):
        return rate_limited(team, call, outcome)
    status = status_in_the_way(team, call, outcome)
    unit, long_held = status.budget.unit, outcome.long_held
    facts, remedies = [_state(status)], []
    if long_held:
        amount = format_amount(long_held.amount, unit)
        facts.append(f"open batches hold {amount} more until they end (the largest is {long_held.name})")
    if outcome.verdict in BUSY:
        held = status.held - (long_held.amount if long_held else 0)
        facts.append(f"calls in flight hold {format_amount(held, unit)} more until they end")
        remedy = "Retry shortly" + (
            "; a lower output cap lets more calls run at once." if call.least_cap else "."
        )
        return Refusal(Code.BUDGET_BUSY, f"{_listed(facts)}. {remedy}{_if_unnamed(status)}", _RETRY_SECONDS)
    if outcome.verdict is Verdict.HARD_EXHAUSTED:
        needed = format_amount(worst_case(call, call.accounts[outcome.account_index], call.least_cap), unit)
        output = f" with {call.least_cap:,} tokens of output" if call.least_cap else ""
        fixed = " (lower_output_cap is off)" if call.least_cap and not team.settings.lower_output_cap else ""
        facts.append(f"{subject} needs up to {needed}{output}{fixed}")
        if status.spent < status.limit:
            remedies.append(
                "Send less input or set a lower output cap." if call.least_cap else "Ask for less."
            )
    remedies.append(_more_budget(status))
    return Refusal(Code.BUDGET_EXHAUSTED, f"{_listed(facts)}. {' '.join(remedies)}{_if_unnamed(status)}")


def not_priced(team: TeamAccounts, model: str) -> Refusal:
    if model == "other":  # the ledger's name for none
        return Refusal(
            Code.MODEL_NOT_PRICED,
            f"This call names no model, so it has no price, and team '{team.name}' is under a dollar budget. "
            "Set `model` in the request.",
        )
    return Refusal(
        Code.MODEL_NOT_PRICED,
        f"Model '{stored_name(model)}' has no known price, and team '{team.name}' is under a dollar budget. "
        + price_advice(stored_name(model)),
    )


def not_named(group: BudgetGroup, budget: Budget) -> Refusal:
    return Refusal(
        Code.INVALID_REQUEST,
        f"This call names no {budget.each}, and budget '{budget.label}' of {group.owner_kind} "
        f"'{group.owner}' has `unnamed: refuse`. {_HOW_TO_NAME[budget.each or '']}.",
    )


def team_removed() -> Refusal:
    return Refusal(Code.INVALID_KEY, "This key's team was removed while the call was on its way.")


def still_moving(team: str) -> Refusal:
    message = f"Team '{team}' has just changed organization, and its spend is following. Retry shortly."
    return Refusal(Code.BUDGET_BUSY, message, _RETRY_SECONDS)


def rate_limited(team: TeamAccounts, call: Reservation, outcome: LedgerOutcome) -> Refusal:
    if outcome.verdict is Verdict.CONCURRENCY:
        message = (
            f"Team '{team.name}' has {outcome.balances[0].held:,} calls in flight, and its limit is "
            f"{call.accounts[0].hard_limit:,}. Retry when one ends, or raise rate_limits.concurrent."
        )
        return Refusal(Code.RATE_LIMITED, message, _RETRY_SECONDS)
    if outcome.verdict is Verdict.REQUEST_RATE:
        state, setting = f"{call.requests_per_minute:,} requests a minute", "requests_per_minute"
    else:
        state = f"{call.tokens_per_minute:,} tokens a minute, and this call needs {call.rate_tokens:,}"
        setting = "tokens_per_minute"
    wait_seconds = max(0.1, outcome.wait_seconds)
    message = (
        f"Team '{team.name}' is at its limit of {state}. "
        f"Retry in {wait_seconds:.1f} s, or raise rate_limits.{setting}."
    )
    return Refusal(Code.RATE_LIMITED, message, min(wait_seconds, _MAX_RETRY_SECONDS))


def format_amount(amount: int, unit: str) -> str:
    return f"${format_usd(amount)}" if unit == "usd" else f"{amount:,} tokens"


def _state(status: BudgetStatus) -> str:
    each, unit = status.budget.each, status.budget.unit
    member = f", for this {each}," if each else ""
    if each and not status.member:
        member = f", for all calls that name no {each},"
    return (
        f"Budget '{status.budget.label}' of {status.owner_kind} '{status.owner}'{member} "
        f"has used {format_amount(status.spent, unit)} of {format_amount(status.limit, unit)}"
    )


def _listed(facts: list[str]) -> str:
    return facts[0] if len(facts) == 1 else f"{', '.join(facts[:-1])}, and {facts[-1]}"


def _more_budget(status: BudgetStatus) -> str:
    resets_at = format_instant(status.resets_at)
    reset = f"It resets at {resets_at}" if resets_at else "It never resets"
    if status.budget.each == "session" and status.member and not resets_at:
        reset = "Each session has its own"
    return f"{reset}; an operator can top it up or raise the limit."


def _if_unnamed(status: BudgetStatus) -> str:
    if status.member or not (each := status.budget.each):
        return ""
    return (
        f" This call names no {each}, and all such calls share one balance. {_HOW_TO_NAME[each]}, "
        "or have an operator set `unnamed: exempt` on the budget."
    )
