"""Refuses a large request that is over the request rate before it is parsed and counted."""

from tokenweir.budgets.accounts import Accounts
from tokenweir.budgets.amounts import request_count_for
from tokenweir.budgets.messages import rate_limited
from tokenweir.store.connection import StoreConnection
from tokenweir.store.decision import rate_wait_seconds
from tokenweir.store.entries import LedgerOutcome, RateReading, Verdict

# Counting less than this costs about as much as asking the store.
MIN_CHECKED_BYTES = 4 * 1024


class RequestRate:
    """Looks at a team's request rate, and takes nothing from it: a call that is then refused does not count.

    The calls that this process has yet to admit are allowed for, so a burst cannot all get through.
    """

    def __init__(self, store: StoreConnection, accounts: Accounts) -> None:
        self._store = store
        self._accounts = accounts
        self._counting: dict[str, set[object]] = {}  # by team

    async def check(self, call: object, team_name: str) -> None:
        """Raises Refusal if the rate has no room for the call. Otherwise the call needs a `release`."""
        team = self._accounts.of_team(team_name, self._store.clock())
        if team.settings.mode != "enforce" or not (
            per_minute := team.settings.rate_limits.requests_per_minute
        ):
            return
        outcome = await self._store.submit(RateReading(team.tenant, team.name, per_minute))
        if outcome is None:  # its reservation will follow `store.on_failure`
            return
        used = outcome.wait_seconds * per_minute / 60 + len(self._counting.get(team_name, ()))
        if wait_seconds := rate_wait_seconds(round(used, 6), 1, per_minute):
            refused = LedgerOutcome([], Verdict.REQUEST_RATE, wait_seconds=wait_seconds)
            raise rate_limited(team, request_count_for(team), refused)
        self._counting.setdefault(team_name, set()).add(call)

    def release(self, call: object, team_name: str) -> None:
        """Says that the call has its hold, and so is in the store's figure, or has ended."""
        if calls := self._counting.get(team_name):
            calls.discard(call)
            if not calls:
                del self._counting[team_name]
