"""Kills, freezes and restarts each part in turn, and compares the bills, the ledger and the history.

Each fault has a team of its own. The run fails on a difference that the docs do not state as a limit.
"""

import argparse
import asyncio
import contextlib
import functools
import os
import tempfile
from collections import Counter
from pathlib import Path

import aiohttp

from bench.faults.audit import audit, read_books
from bench.faults.rig import frozen, kill, started, stop
from bench.faults.target import read_bills
from bench.faults.traffic import Traffic
from tests.support.proxy import eventually
from tokenweir.store.timing import Timing

_BEFORE_SECONDS, _DOWN_SECONDS, _AFTER_SECONDS = 3, 2, 2
_FROZEN_SECONDS = 6
_PAST_A_LEASE_SECONDS = Timing().lease_seconds + 3
_RECORDS_SECONDS = 3  # by when the history has a call or a lapse


async def _ended(end, servers):
    for server in servers:
        await asyncio.to_thread(end, server)
        await asyncio.sleep(_DOWN_SECONDS)
    for server in reversed(servers):
        await asyncio.to_thread(server.start)


async def _frozen(seconds, servers):
    with contextlib.ExitStack() as stack:
        for server in servers:
            stack.enter_context(frozen(server))
        await asyncio.sleep(seconds)


_WAYS = {
    "killed": functools.partial(_ended, kill),
    "frozen": functools.partial(_frozen, _FROZEN_SECONDS),
    "restarted": functools.partial(_ended, stop),
    "frozen-past-a-lease": functools.partial(_frozen, _PAST_A_LEASE_SECONDS),
}
_PARTS = {
    "replica": lambda rig: [rig.replicas[0]],
    "redis": lambda rig: [rig.redis],
    "postgres": lambda rig: [rig.postgres],
    "target": lambda rig: [rig.targets[0]],
    "all": lambda rig: [rig.targets[0], rig.postgres, rig.redis, rig.replicas[0]],
}
FAULTS = {
    "none": None,
    **{f"{part}-{way}": (part, way) for part in _PARTS for way in ("killed", "frozen", "restarted")},
    **{f"{part}-frozen-past-a-lease": (part, "frozen-past-a-lease") for part in ("replica", "redis")},
}


async def _run_fault(rig, traffic, name):
    """Returns the replicas that lost what they had in memory."""
    part, way = FAULTS[name] or (None, None)
    servers = _PARTS[part](rig) if part else []
    async with traffic.of_team(name):
        await asyncio.sleep(_BEFORE_SECONDS)
        await _WAYS[way](servers) if way else await asyncio.sleep(_DOWN_SECONDS)
        await asyncio.sleep(_AFTER_SECONDS)
    await asyncio.sleep(_RECORDS_SECONDS)  # so that the next fault finds none of this team's records queued
    loses_records = way == "killed" or (part, way) == ("all", "restarted")  # the latter without its history
    return [server for server in servers if loses_records and server in rig.replicas]


def _usd(nano_usd, sign=""):
    return f"{nano_usd / 1e9:{sign}.6f}"


def _report(rows):
    """Prints the figures, and returns the problems."""
    print("| Fault | Calls | Served | Billed, $ | Ledger, $ | History, $ | Calls not charged as billed |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | --- |")
    counts, excess, problems = Counter(), Counter(), []
    for name, calls, books, found in rows:
        amounts = " | ".join(map(_usd, (found.billed, books.spent, books.history_total)))
        causes = ", ".join(f"{count} {cause}" for cause, count in found.calls.most_common())
        print(f"| {name} | {len(calls)} | {sum(call.is_served for call in calls)} | {amounts} | {causes} |")
        counts.update(found.calls)
        excess.update(found.excess)
        problems += [f"{name}: {problem}" for problem in found.problems]
    print("\n| Cause | Calls | Ledger minus bill, $ |\n| --- | ---: | ---: |")
    for cause, count in counts.most_common():
        print(f"| {cause} | {count} | {_usd(excess[cause], '+')} |")
    return problems


async def run(folder, names, seed):
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, force_close=True)) as client:

        async def all_books():
            return [await read_books(client, rig.admin_url, name) for name in names]

        async def holds_have_ended():
            await asyncio.sleep(_RECORDS_SECONDS)
            return not any(books.held for books in await all_books())

        with started(folder, names) as rig:
            traffic, killed = Traffic(client, rig.replicas, seed), {}
            for name in names:
                print(f"{name}…", flush=True)
                killed[name] = await _run_fault(rig, traffic, name)
            with contextlib.suppress(TimeoutError):  # the audit then tells of the holds
                await eventually(holds_have_ended, _PAST_A_LEASE_SECONDS + 15)
            await asyncio.sleep(_RECORDS_SECONDS)
            bills, rows = read_bills(rig.bill_paths), []
            for name, books in zip(names, await all_books(), strict=True):
                calls = [call for call in traffic.calls if call.team == name]
                rows.append((name, calls, books, audit(calls, bills, books, killed[name])))
    return _report(rows)


def main():
    parser = argparse.ArgumentParser("python -m bench.faults", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=FAULTS, default=list(FAULTS), metavar="FAULT")
    parser.add_argument("--seed", type=int, default=0, help="of the traffic")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="a new folder for the logs and bills")
    arguments = parser.parse_args()
    os.environ["HF_HUB_OFFLINE"] = "1"
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.keep or Path(temporary) / "run").absolute()
        folder.mkdir()
        problems = asyncio.run(run(folder, arguments.only, arguments.seed))
    if problems:
        raise SystemExit("\n".join(problems))
    print("\nEvery difference is a stated limit.")


if __name__ == "__main__":
    main()
