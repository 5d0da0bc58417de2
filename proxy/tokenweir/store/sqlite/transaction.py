"""Applying one batch of entries, inside the caller's transaction. `redis/batch.lua` is the same in Lua."""

import sqlite3

import orjson

from tokenweir.store.decision import decide, decide_beside_long_holds
from tokenweir.store.entries import (
    BUSY,
    EXHAUSTED,
    Batch,
    Entry,
    Grant,
    LedgerOutcome,
    LongReservation,
    LongSettlement,
    Reservation,
    SessionAccount,
    Settlement,
    Verdict,
    amount_of,
)
from tokenweir.store.sqlite.books import EMPTY, Books
from tokenweir.store.sqlite.holds import Holds

_ADVANCE_WRITER = (
    "INSERT INTO writers VALUES (?, ?, ?) ON CONFLICT DO UPDATE "
    "SET last_batch = excluded.last_batch, seen_at = excluded.seen_at WHERE last_batch < excluded.last_batch"
)


class Transaction:
    """The changes of one batch."""

    def __init__(self, connection: sqlite3.Connection, now: float) -> None:
        self._execute = connection.execute
        self._now = now
        self._books = Books(connection, now)
        self._holds = Holds(connection, self._books, now)

    def apply(self, batch: Batch) -> list[LedgerOutcome] | None:
        if not self._execute(_ADVANCE_WRITER, (batch.writer, batch.number, self._now)).rowcount:
            return None
        outcomes = [self._post(entry) for entry in batch.entries]
        self._books.write()
        return outcomes

    def charge_lapsed_holds(self) -> None:
        self._holds.charge_lapsed()
        self._books.write()

    def _post(self, entry: Entry) -> LedgerOutcome:
        if entry.kind == "reserve":
            return self._reserve(entry)
        if entry.kind == "settle":
            return self._settle(entry)
        if entry.kind == "read":
            return LedgerOutcome(self._books.read(entry.accounts))
        if entry.kind == "read_rate":
            used = self._books.used(entry.team, "requests", entry.requests_per_minute)
            return LedgerOutcome([], wait_seconds=used * 60 / entry.requests_per_minute)
        if entry.kind == "renew":
            self._holds.renew(entry)
            return LedgerOutcome([])
        if entry.kind == "reserve_long":
            return self._reserve_long(entry)
        if entry.kind == "settle_long":
            return self._settle_long(entry)
        return self._grant(entry)

    def _reserve(self, call: Reservation) -> LedgerOutcome:
        books, team = self._books, call.team
        used_requests = call.requests_per_minute and books.used(team, "requests", call.requests_per_minute)
        used_tokens = call.tokens_per_minute and books.used(team, "tokens", call.tokens_per_minute)
        outcome = decide(call, books.read(call.accounts), used_requests, used_tokens)
        if outcome.verdict in BUSY and any(long_held := self._holds.long_held(call.accounts)):
            outcome = decide_beside_long_holds(call, outcome.balances, long_held)
        if call.mode == "preview":
            return outcome
        allowed = outcome.verdict is Verdict.OK
        if allowed and call.requests_per_minute:
            books.set_used(team, "requests", used_requests + 1)
        if allowed and call.tokens_per_minute:
            books.set_used(team, "tokens", used_tokens + call.rate_tokens)
        if call.mode == "observe" or (allowed and call.mode == "enforce"):
            self._holds.take(call, outcome.cap)
        else:  # a session that goes on asking is not idle
            for account, balance in zip(call.accounts, outcome.balances, strict=True):
                if isinstance(account, SessionAccount) and balance != EMPTY:
                    books.add(account.book, account.member, books.keep_until(account))
        return outcome

    def _settle(self, entry: Settlement) -> LedgerOutcome:
        books = self._books
        if self._holds.undo(entry.hold_id) and entry.tokens_per_minute:
            used = books.used(entry.team, "tokens", entry.tokens_per_minute)
            books.set_used(entry.team, "tokens", max(0, used + entry.rate_tokens))
        if entry.counts:
            for account in entry.accounts:
                spent = amount_of(entry.counts, account.unit)
                books.add(account.book, account.member, books.keep_until(account), spent=spent)
            books.add_to_totals(entry.day, entry.row, entry.counts)
        return LedgerOutcome(books.read(entry.accounts))

    def _reserve_long(self, entry: LongReservation) -> LedgerOutcome:
        busy = None
        for index, check in enumerate(entry.checks):
            outcome = self._reserve(check)
            outcome.account_index = index
            if outcome.verdict in EXHAUSTED:
                return outcome
            if outcome.verdict in BUSY:
                busy = busy or outcome
        if busy:
            return busy
        for part in entry.parts:
            self._holds.take(part, 0)
            self._holds.mark_long(entry.tenant, part.hold_id, entry.name)
        return LedgerOutcome([])

    def _settle_long(self, entry: LongSettlement) -> LedgerOutcome:
        query = "SELECT settler FROM long_settlements WHERE id = ?"
        if earlier := self._execute(query, (entry.hold_id,)).fetchone():
            return LedgerOutcome([], Verdict.OK if earlier[0] == entry.settler else Verdict.UNCHANGED)
        values = (entry.hold_id, entry.settler, self._now, orjson.dumps(entry))
        self._execute("INSERT INTO long_settlements VALUES (?, ?, ?, ?)", values)
        for settlement in entry.settlements:
            self._settle(settlement)
            self._holds.unmark_long(settlement.hold_id)
        return LedgerOutcome([])

    def _grant(self, entry: Grant) -> LedgerOutcome:
        books, account = self._books, entry.account
        (before,) = books.read((account,))
        if before.granted + entry.amount < 0:
            return LedgerOutcome([before], Verdict.UNCHANGED)
        books.add(account.book, account.member, books.keep_until(account), granted=entry.amount)
        self._execute("INSERT INTO top_ups VALUES (?, ?)", (entry.owner, entry.record))
        return LedgerOutcome(books.read((account,)))
