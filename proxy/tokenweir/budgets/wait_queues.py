"""Calls that wait for other calls' holds: one queue for each account, first come first served.

Much smaller calls may pass the first one while older holds keep it out anyway. Once only their own holds are
in its way, no more pass, so it is not starved.
"""

import asyncio
import contextlib
import functools
from dataclasses import dataclass, field

from tokenweir.store.connection import Answer
from tokenweir.store.decision import worst_case
from tokenweir.store.entries import Account, LedgerOutcome, Reservation

_Key = tuple[str, str]

# Together, the calls that pass may hold what the first will not need, within these parts of its need.
_LEAST_PASSING_PARTS = 10
_MOST_PASSING_PARTS = 2


@dataclass(slots=True, eq=False)
class Place:
    """One call's place in at most one queue."""

    key: _Key | None = None
    need: int = 0  # in the account's unit
    may_pass: bool = False
    turn: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(slots=True)
class _Queue:
    places: dict[Place, None] = field(default_factory=dict)  # an ordered set
    passed: dict[str, int] = field(default_factory=dict)  # by id, the open holds that passed the first call

    @property
    def first(self) -> Place:
        return next(iter(self.places))

    def forget_passed(self, hold_id: str, _: Answer) -> None:
        self.passed.pop(hold_id, None)

    def let_pass(self, unspent: int, held: int) -> None:
        first, passed = self.first, sum(self.passed.values())
        spare = unspent - first.need
        if held - passed <= spare:
            return
        allowed = min(max(spare, first.need // _LEAST_PASSING_PARTS), first.need // _MOST_PASSING_PARTS)
        room = min(allowed - passed, unspent - held) - sum(
            place.need for place in self.places if place.may_pass
        )
        for place in self.places:
            if place.need <= room and place is not first and not place.may_pass:
                room -= place.need
                place.may_pass = True
                place.turn.set()


class WaitQueues:
    """The queues of all accounts. Only calls that may go ask the store, so a long queue costs no more."""

    def __init__(self, poll_seconds: float) -> None:
        self._poll_seconds = poll_seconds
        self._queues: dict[_Key, _Queue] = {}

    def __len__(self) -> int:
        return sum(len(queue.places) for queue in self._queues.values())

    def first_with_queue(self, accounts: tuple[Account, ...]) -> int | None:
        if self._queues:
            for index, account in enumerate(accounts):
                if (account.book, account.member) in self._queues:
                    return index
        return None

    def join(self, place: Place, call: Reservation, busy: LedgerOutcome) -> None:
        """Puts a call in the queue of the account that is in its way, or leaves it there."""
        account, balance = call.accounts[busy.account_index], busy.balances[busy.account_index]
        key = (account.book, account.member)
        if place.key != key:
            self.leave(place)
            place.key = key
            self._queues.setdefault(key, _Queue()).places[place] = None
        place.need, place.may_pass = worst_case(call, account, busy.cap), False
        long_held = busy.long_held.amount if busy.long_held else 0
        unspent, held = (
            account.hard_limit + balance.granted - balance.spent - long_held,
            balance.held - long_held,
        )
        queue = self._queues[key]
        if place is queue.first or place.need <= unspent - held:
            queue.let_pass(unspent, held)

    def leave(self, place: Place, hold_id: str | None = None) -> None:
        """Takes a call out of its queue. `hold_id` is the hold that it got, if any."""
        if place.key is None:
            return
        queue = self._queues[place.key]
        was_first = place is queue.first
        del queue.places[place]
        if not queue.places:
            del self._queues[place.key]
        elif was_first:
            queue.passed.clear()
            queue.first.turn.set()
        elif hold_id:
            queue.passed[hold_id] = place.need
        place.key = None
        place.turn.clear()

    def wake(self, accounts: tuple[Account, ...], hold_id: str, settled: Answer) -> None:
        """Says that a hold on these accounts has ended, and its settlement is on its way to the store."""
        if self._queues:
            for account in accounts:
                if queue := self._queues.get((account.book, account.member)):
                    # Until then, balances still include it, and it must not pass for an older hold.
                    settled.add_done_callback(functools.partial(queue.forget_passed, hold_id))
                    queue.first.turn.set()

    async def wait_for_turn(self, place: Place, deadline: float) -> bool:
        """Waits until it is worth asking again. False once the loop's clock has passed `deadline`."""
        now = asyncio.get_running_loop().time()
        if now >= deadline:
            return False
        until = min(deadline, now + self._poll_seconds) if self._is_first(place) else deadline
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(until):
                await place.turn.wait()
        place.turn.clear()
        return place.may_pass or self._is_first(place)

    def _is_first(self, place: Place) -> bool:
        return place.key is not None and self._queues[place.key].first is place
