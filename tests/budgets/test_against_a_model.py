"""Random histories give the same answers from every store as from a plain list of calls."""

import asyncio
import itertools
import math
from dataclasses import dataclass, replace

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.budgets.calls import ALL_TIME, PATIENT, Clock, charge, demand, settle
from tests.budgets.conftest import Store
from tokenweir.budgets.demand import Caller
from tokenweir.budgets.long_holds import LongDemand, ModelCharge
from tokenweir.errors import Refusal

TEAM_LIMIT, SESSION_LIMIT, LEAST_CAP = 20_000, 7_000, 256
USER_LIMITS = {"ann": 9_000, "bob": 12_000}
SETTINGS = {
    "budgets": [
        {"tokens": TEAM_LIMIT, "per": "day"},
        {
            "tokens": USER_LIMITS["ann"],
            "per": "hour",
            "each": "user",
            "overrides": {"bob": USER_LIMITS["bob"]},
        },
        {"tokens": SESSION_LIMIT, "per": "total", "each": "session"},
    ],
    "budget_wait_seconds": 0,
}
USERS, SESSIONS = tuple(USER_LIMITS), ("", "one", "two")
BATCH_SECONDS = 40_000


@dataclass(eq=False)
class Call:
    user: str
    session: str
    at: float
    input_tokens: int
    cap: int
    hold: object
    is_batch: bool = False
    spent: int = 0
    is_held: bool = True
    is_settled: bool = False


class Books(RuleBasedStateMachine):
    def __init__(self, run, store, clock):
        super().__init__()
        self.run, self.clock, self.calls = run, clock, []
        timing = replace(PATIENT, maintenance_interval_seconds=3_600)  # no renewals, so holds lapse
        self.replicas = [run(store.open(timing=timing, **SETTINGS)) for _ in range(2)]

    def teardown(self):
        for replica in self.replicas:
            self.run(replica.close())

    def balance(self, period_seconds, user=None, session=None):
        """Spent, held by calls, and held by batches."""
        period = self.clock.now // period_seconds
        calls = [
            call
            for call in self.calls
            if call.at // period_seconds == period
            and user in (None, call.user)
            and session in (None, call.session)
        ]
        held = [
            sum(call.input_tokens + call.cap for call in calls if call.is_held and call.is_batch == is_batch)
            for is_batch in (False, True)
        ]
        return sum(call.spent for call in calls), *held

    def expected(self, user, session, input_tokens, cap):
        budgets = [(TEAM_LIMIT, *self.balance(86_400)), (USER_LIMITS[user], *self.balance(3_600, user))]
        if session:
            budgets.append((SESSION_LIMIT, *self.balance(math.inf, session=session)))
        free = min(limit - spent - held - batches for limit, spent, held, batches in budgets)
        for batches_count_as_spent in (False, True):
            unspent = min(
                limit - spent - batches * batches_count_as_spent for limit, spent, _, batches in budgets
            )
            wanted = max(LEAST_CAP, unspent // 20) if cap is None else cap
            granted = min(wanted, unspent - input_tokens)
            if granted < min(wanted, LEAST_CAP):
                return "budget_exhausted"
            if input_tokens + granted <= free:
                return granted
        return "budget_busy"

    @rule(
        replica=st.integers(0, 1),
        user=st.sampled_from(USERS),
        session=st.sampled_from(SESSIONS),
        input_tokens=st.integers(1, 5_000),
        cap=st.none() | st.integers(0, 8_000),
    )
    def admit(self, replica, user, session, input_tokens, cap):
        expected, budgets = self.expected(user, session, input_tokens, cap), self.replicas[replica]
        try:
            hold = self.run(budgets.admission.reserve(demand(input_tokens, cap, user=user, session=session)))
        except Refusal as refused:
            found = refused.code
        else:
            found = hold.admission.cap.written_tokens or cap
            self.calls.append(Call(user, session, self.clock.now, input_tokens, found, hold))
        assert found == expected

    @rule(user=st.sampled_from(USERS), session=st.sampled_from(SESSIONS), tokens=st.integers(1, 4_000))
    def submit_batch(self, user, session, tokens):
        expected, caller = self.expected(user, session, 2 * tokens, 0), Caller("search", "", user, session)
        halves = [LongDemand(caller, model, "openai", 1, tokens, charge(tokens)) for model in "ab"]
        try:
            hold = self.run(
                self.replicas[0].long_holds.reserve(halves, "a batch", self.clock.now + BATCH_SECONDS)
            )
        except Refusal as refused:
            found = refused.code
        else:
            found = 0
            self.calls.append(Call(user, session, self.clock.now, 2 * tokens, 0, hold, is_batch=True))
        assert found == expected

    @precondition(lambda self: self.calls)
    @rule(index=st.integers(0, 99), output_tokens=st.none() | st.integers(0, 8_000))
    def settle(self, index, output_tokens):
        call = self.calls[index % len(self.calls)]
        billed = None if output_tokens is None else charge(call.input_tokens, min(output_tokens, call.cap))
        if call.is_batch:
            charges = [ModelCharge("a", "openai", billed)] if billed else []
            assert (
                self.run(self.replicas[1].long_holds.settle(call.hold, charges)) is None
            ) == call.is_settled
        else:
            self.run(settle(call.hold, billed))
        if not call.is_settled:
            call.spent = billed.usage.total_tokens if billed else 0
            call.is_held, call.is_settled = False, True

    @precondition(lambda self: self.clock.now < Clock().now + 6 * 86_400)  # no session is idle for a week
    @rule(seconds=st.sampled_from([1, 20, 44, 3_600, 50_000]))
    def let_time_pass(self, seconds):
        self.clock.now += seconds
        for call in self.calls:
            if call.is_held and self.clock.now >= call.at + (
                BATCH_SECONDS if call.is_batch else PATIENT.lease_seconds
            ):
                call.spent, call.is_held = call.input_tokens + min(call.cap, LEAST_CAP), False

    @invariant()
    def the_ledger_agrees(self):
        balances = self.replicas[0].balances
        for user, session in zip(USERS, SESSIONS[1:], strict=True):
            statuses = self.run(balances.own_statuses("team", "search", {"user": user, "session": session}))
            expected = [
                self.balance(86_400),
                self.balance(3_600, user),
                self.balance(math.inf, session=session),
            ]
            found = [(status.spent, status.held) for status in statuses]
            assert found == [(spent, held + batches) for spent, held, batches in expected]
        rows = self.run(balances.usage_rows(*ALL_TIME))
        billed = sum(row.uncached_input_tokens + row.output_tokens for row in rows)
        assert billed == sum(call.spent for call in self.calls)


def test_the_ledger_follows_the_model(store_url, tmp_path, request):
    serials = itertools.count()

    def fresh_books():
        url, clock = store_url, Clock()
        if url.startswith("sqlite"):
            url = f"{url}-{next(serials)}"
        elif "cluster" in url:
            for server in request.getfixturevalue("shared_cluster").servers:
                server.client.flushall()
        elif "fake" not in url:
            request.getfixturevalue("shared_redis").client.flushall()
        return Books(runner.run, Store(url, tmp_path, clock), clock)

    with asyncio.Runner() as runner:
        run_state_machine_as_test(fresh_books, settings=settings(max_examples=15, stateful_step_count=40))
