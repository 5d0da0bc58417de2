"""Where one budget stands for one member, as reports, gauges and warnings show it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from tokenweir.budgets.accounts import BudgetGroup, OwnerKind
from tokenweir.budgets.periods import Span, format_instant, to_datetime
from tokenweir.config.teams import Budget
from tokenweir.money import format_usd
from tokenweir.store.entries import Balance


@dataclass(slots=True)
class BudgetStatus:
    """Where one budget stands, in nano-dollars or tokens."""

    owner_kind: OwnerKind
    owner: str
    budget: Budget
    member: str  # as stored; empty without `each`, and for the calls that name none
    limit: int  # with the member's override, and top-ups
    spent: int
    held: int
    topped_up: int
    span: Span
    keep_until: int  # when the store may forget the period; 0 for never

    @property
    def starts_at(self) -> datetime | None:
        return to_datetime(self.span.starts_at)

    @property
    def resets_at(self) -> datetime | None:
        return to_datetime(self.span.ends_at)

    @property
    def spent_share(self) -> float:
        return self.spent / self.limit if self.limit else math.inf

    def to_json(self) -> dict[str, Any]:
        write = format_usd if self.budget.unit == "usd" else str
        return {
            "name": self.budget.label,
            "unit": self.budget.unit,
            "per": self.budget.per,
            "enforcement": self.budget.enforcement,
            "each": self.budget.each,
            "limit": write(self.limit),
            "topped_up": write(self.topped_up),
            "spent": write(self.spent),
            "held": write(self.held),
            "resets_at": format_instant(self.resets_at),
        }

    def to_member_json(self) -> dict[str, Any]:
        return {"member": self.member if self.budget.each else None, **self.to_json()}


# Hears of a call's budgets after each charge; and at each `budget_exhausted`, also which one was in the way.
Watcher = Callable[[list[BudgetStatus], BudgetStatus | None], None]


def status_of(group: BudgetGroup, budget: Budget, member: str, balance: Balance) -> BudgetStatus:
    limit = group.limit_of(budget, member) + balance.granted
    return BudgetStatus(
        group.owner_kind, group.owner, budget, member, limit, *balance, group.span, group.account.keep_until
    )


def statuses_of(
    groups: Iterable[BudgetGroup], members: Iterable[str], balances: Iterable[Balance]
) -> list[BudgetStatus]:
    return [
        status_of(group, budget, member, balance)
        for group, member, balance in zip(groups, members, balances, strict=True)
        for budget in group.budgets
    ]
