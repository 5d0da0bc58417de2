"""Sets the bills, the ledger and the history side by side, call by call, and names each difference."""

from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal

from bench.faults.rig import CALLS_BUDGET, TEAM_BUDGET

UNEXPLAINED = "unexplained"


def _nano(usd):
    return int(Decimal(usd) * 10**9)


@dataclass
class Books:
    """What the proxy says of one team. Amounts are nano-dollars."""

    spent: int
    held: int
    daily_total: int
    charges: dict[str, int]  # the ledger's, by call
    history_total: int
    records: dict[str, dict]  # the history's, by call
    lapsed: int  # in the history, under no call's name


async def read_books(client, admin_url, team):
    async def get(path):
        async with client.get(f"{admin_url}/admin/{path}", raise_for_status=True) as reply:
            return await reply.json()

    budget = next(
        each for each in (await get(f"teams/{team}"))["budgets"] if each["name"] == TEAM_BUDGET["name"]
    )
    members = (await get(f"teams/{team}/budgets/{CALLS_BUDGET['name']}/members?limit=10000"))["members"]
    page = await get(query := f"calls?team={team}&limit=1000")
    records = page["calls"]
    while page["next"]:
        page = await get(f"{query}&cursor={page['next']}")
        records += page["calls"]
    return Books(
        _nano(budget["spent"]),
        _nano(budget["held"]),
        _nano((await get(f"usage?by=team&team={team}&start=2000-01-01"))["total"]["cost_usd"]),
        {member["member"]: _nano(member["spent"]) for member in members},
        _nano((await get(f"usage?by=hour&team={team}&start=2000-01-01"))["total"]["cost_usd"]),
        {record["session"]: record for record in records if "session" in record},
        sum(_nano(record["cost_usd"]) for record in records if record["outcome"] == "lapsed"),
    )


@dataclass
class Audit:
    """One fault's figures. `calls` and `excess` are by the cause of a difference from the bill."""

    billed: int = 0
    calls: Counter = field(default_factory=Counter)
    excess: Counter = field(default_factory=Counter)  # the ledger's, over the bill
    problems: list[str] = field(default_factory=list)


def _cause(call, bill, charge, record, killed_replicas):
    """The stated limit by which a call's charge differs from its bill. None if they are the same."""
    if record and _nano(record.get("cost_usd", 0)) != charge:
        return UNEXPLAINED
    if record is None and (bill or charge or call.is_served) and call.replica not in killed_replicas:
        return UNEXPLAINED
    if charge == bill:
        return None
    if record is None:
        return "cut off with its replica" if charge or not call.is_served else UNEXPLAINED
    outcomes = {attempt["outcome"] for attempt in record.get("attempts", ())}
    if record.get("estimated") and outcomes & {"first_byte_timeout", "timeout"}:
        return "timed out"
    if record.get("estimated") and record["outcome"] != "ok":
        return "hung up on" if record["outcome"] == "client_closed" else "broken off"
    if "unreachable" in outcomes and charge < bill:
        return "billed by a target that died before it answered"
    return UNEXPLAINED


def audit(calls, bills, books, killed_replicas):
    found = Audit()
    for call in calls:
        bill, charge, record = (
            bills.get(call.id, 0),
            books.charges.get(call.id, 0),
            books.records.get(call.id),
        )
        found.billed += bill
        if cause := _cause(call, bill, charge, record, killed_replicas):
            found.calls[cause] += 1
            found.excess[cause] += charge - bill
        if cause == UNEXPLAINED:
            found.problems.append(f"{call.id} was billed {bill} and charged {charge}: {record}")
    recorded = sum(books.charges.get(call_id, 0) for call_id in books.records)
    for problem, holds in (
        ("Holds are left", books.held == 0),
        ("The ledger's sums differ", books.spent == books.daily_total == sum(books.charges.values())),
        ("The history's totals differ from its calls", books.history_total == recorded + books.lapsed),
        ("The history has more than the ledger", books.history_total <= books.spent),
        ("The history has less than the ledger", books.history_total >= books.spent or killed_replicas),
    ):
        if not holds:
            found.problems.append(problem)
    return found
