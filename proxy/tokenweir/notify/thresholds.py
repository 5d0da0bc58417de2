"""Which thresholds a budget has reached, and which webhooks want to hear of it."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import orjson

from tokenweir.budgets.status import BudgetStatus
from tokenweir.config import Config
from tokenweir.config.notify import Webhook


class Crossing(NamedTuple):
    """A budget, or one member's part of it, that has reached a threshold."""

    status: BudgetStatus
    percent: int
    is_refusing: bool = False  # it has refused a call, perhaps short of its limit


@dataclass(frozen=True, slots=True)
class Subscription:
    """One entry of `notify`, with its teams' organizations."""

    name: str  # its place in the file, which messages and metrics show in place of the address
    id: str  # in the store. Entries with one address share it, so that none is told twice
    webhook: Webhook
    owners: frozenset[tuple[str, str]]  # kind and name; none means all

    def crossings(self, status: BudgetStatus, is_refusing: bool) -> Iterator[Crossing]:
        """Every threshold that the budget is at or past, lowest first."""
        if status.spent <= 0 or (self.owners and (status.owner_kind, status.owner) not in self.owners):
            return
        reached = {percent for percent in self.webhook.at if status.spent * 100 >= status.limit * percent}
        # A hard budget stops short of its limit. Before half is spent, a refusal only tells of a huge call.
        as_full = None
        if is_refusing and status.spent * 2 >= status.limit:
            as_full = max((percent for percent in self.webhook.at if percent <= 100), default=None)
        for percent in sorted(reached | ({as_full} if as_full else set())):
            yield Crossing(status, percent, is_refusing=percent == as_full)

    def delivery_id(self, crossing: Crossing) -> str:
        """What makes a warning the same on every replica. The limit is no part of it, so nor is a top-up."""
        status, budget = crossing.status, crossing.status.budget
        balance = (status.owner_kind, status.owner, budget.label, budget.unit, budget.each, status.member)
        return "msg_" + _digest(self.id, *balance, budget.per, status.span.name, crossing.percent)


def subscriptions_in(config: Config) -> list[Subscription]:
    subscriptions = []
    for index, webhook in enumerate(config.notify):
        owners = {("team", team) for team in webhook.teams}
        owners |= {
            ("organization", name)
            for team in webhook.teams
            if (name := config.organization_of_team.get(team))
        }
        webhook_id = _digest(webhook.url.get_secret_value(), webhook.format)
        subscriptions.append(Subscription(f"notify[{index}]", webhook_id, webhook, frozenset(owners)))
    return subscriptions


def _digest(*parts: object) -> str:
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()[:32]
