"""How long each page of the console takes to load in Chromium, with 2,000 teams and a million calls."""

import argparse
import asyncio
import json
import random
import statistics
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
from msgspec import structs
from playwright.async_api import async_playwright

from bench.history_traffic import DAYS, Traffic, fill
from tests.admin.pages import CHROMIUM_FLAGS, LOADED, go_to
from tests.support.programs import free_port, require_program, running
from tokenweir.budgets.demand import Caller, Charge
from tokenweir.budgets.service import Budgets
from tokenweir.config import Config
from tokenweir.conversations.diagnosis import CacheMiss, Cause
from tokenweir.history.periods import Period
from tokenweir.history.reader import CallFilter
from tokenweir.history.service import reading
from tokenweir.store.timing import Timing
from tokenweir.usage import Usage

TEAMS = 2000
USERS = 40_000
_MISSED_SHARE = 0.05
_FAILED_OVER_SHARE = 0.01
_CHARGES_PER_BATCH = 2000
_KEY = "tw-key-of-the-largest-team"
# Playwright's own waiting looks only twice a second.
_UNTIL_LOADED = f"""async () => {{
    while (!document.querySelector("{LOADED}")) await new Promise(done => setTimeout(done, 10));
    return performance.now();
}}"""
_FOLLOW_LINK = """address => new Promise(done => {
    const clickedMs = performance.now();
    addEventListener("hashchange", () => setTimeout(() => done(clickedMs)), {once: true});
    location.hash = new URL(address).hash || "/";
})"""


class _WastefulTraffic(Traffic):
    """Some of its calls miss the cache or fail over, so that every card has something to read."""

    def __init__(self):
        super().__init__(TEAMS, USERS)
        self._chance = random.Random(1)

    def record(self, at):
        record = super().record(at)
        if record.spend and self._chance.random() < _MISSED_SHARE:
            miss = CacheMiss(self._chance.choice((Cause.EXPIRED, Cause.SYSTEM_CHANGED)), "", 9000)
            record = structs.replace(record, cache_miss=structs.replace(miss, nano_usd=20_000_000))
        if record.spend and self._chance.random() < _FAILED_OVER_SHARE:
            failed = structs.replace(
                record.attempts[0], upstream="spare", outcome="server_error", cost_nano_usd=None
            )
            record = structs.replace(record, attempts=(failed, *record.attempts))
        return record


def _settings(folder):
    """Every team has a monthly budget, and one for each of its users. No upstream is ever called."""
    upstream = {"api": "openai", "base_url": f"http://127.0.0.1:{free_port()}/v1", "discover_window": False}
    teams = {f"team-{number}": {} for number in range(TEAMS)}
    teams["team-0"] = {"keys": [{"name": "lead", "key": _KEY, "reports": True}]}
    return {
        "store": {"url": f"sqlite:///{folder}/ledger.db"},
        "history": {"url": f"sqlite:///{folder}/history.db", "keep_days": 365, "max_bytes": "100GB"},
        "upstreams": {"openai": upstream, "spare": upstream},
        "team_defaults": {
            "budgets": [{"usd": 500, "per": "month"}, {"usd": 2, "per": "month", "each": "user"}]
        },
        "teams": teams,
    }


async def _fill_ledger(config):
    """Charges each user's daily totals in the history, and again for the month before."""
    with reading(config) as reader:
        totals = list(reader.totals(Period(), ("day", "team", "key", "model", "user"), ("cost_nano_usd",)))
    now = 0.0
    budgets = Budgets(config, clock=lambda: now, timing=Timing(store_deadline_seconds=600))
    await budgets.start()
    for earlier in (timedelta(days=DAYS), timedelta()):
        for number, (day, team, key, model, user, nano_usd) in enumerate(totals):
            now = (datetime.fromisoformat(day).replace(tzinfo=UTC) - earlier).timestamp()
            charge = Charge(Usage(2000, 15_000, 0, 400), nano_usd)
            budgets.admission.charge_without_hold(Caller(team, key, user), model, "openai", charge)
            if number % _CHARGES_PER_BATCH == 0:
                await budgets.balances.team_report(team)  # waits for what came before
    await budgets.close()


def _addresses(config, admin_url, proxy_url):
    with reading(config, "team-0") as reader:
        (call,) = reader.calls(CallFilter(outcome="ok"), 1).calls
    pages = {
        "Overview": "",
        "Teams": "teams",
        "Budgets": "budgets",
        "The largest team": "team?team=team-0",
        "The same, by user": "team?team=team-0&by=user",
        "A small team": "team?team=team-500",
        "Calls": "calls",
        "Calls, filtered": "calls?team=team-3&outcome=rate_limited",
        "One call": f"call?id={call['request_id']}",
        "A session": f"session?team=team-0&session={call['session']}",
    }
    addresses = {name: f"{admin_url}/#/{page}" for name, page in pages.items()}
    return addresses | {"The largest team's own console": f"{proxy_url}/tokenweir/"}


async def _load(browser, address, proxy):
    """Milliseconds until every card is shown: on a first visit, and then when a link leads back to the page.

    Also the proxy's CPU for the first.
    """
    page = await browser.new_page()  # with a process and a cache of its own
    await page.add_init_script(f"sessionStorage.setItem('tokenweir-token /tokenweir/', '{_KEY}')")
    cpu_before = sum(proxy.cpu_times()[:2])
    await page.goto(address, wait_until="commit")
    first_ms = await page.evaluate(_UNTIL_LOADED)
    cpu_ms = 1000 * (sum(proxy.cpu_times()[:2]) - cpu_before)
    if failures := await page.locator(".failed").all_inner_texts():
        raise RuntimeError(f"{address} shows {failures}")
    await go_to(page, "/nowhere")
    clicked_ms = await page.evaluate(_FOLLOW_LINK, address)
    again_ms = await page.evaluate(_UNTIL_LOADED) - clicked_ms
    await page.close()
    return first_ms, again_ms, cpu_ms


async def _measure(folder, calls, repeats):
    settings, port, admin_port = _settings(folder), free_port(), free_port()
    config, file = Config.model_validate(settings), folder / "console.yaml"
    if fill(config, calls, _WastefulTraffic()):
        await _fill_ledger(config)
    file.write_text(json.dumps(settings))
    command = [sys.executable, "-m", "tokenweir", "serve", "-c", file, "--port", port]
    admin_url = f"http://127.0.0.1:{admin_port}"
    addresses = _addresses(config, admin_url, f"http://127.0.0.1:{port}")
    with running([*command, "--admin-port", admin_port], f"{admin_url}/readyz", folder / "log") as process:
        async with async_playwright() as playwright:
            chromium = require_program("chromium")
            browser = await playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
            print(f"{'Median, ms':<32}{'first visit':>12}{'by a link':>12}{'proxy CPU':>12}")
            for name, address in addresses.items():
                runs = [await _load(browser, address, psutil.Process(process.pid)) for _ in range(repeats)]
                medians = map(statistics.median, zip(*runs, strict=True))
                print(f"{name:<32}" + "".join(f"{each:>12.0f}" for each in medians), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--folder", type=Path, help="Keeps the databases, and uses those that are there.")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = (asked.folder or Path(temporary)).resolve()
        folder.mkdir(exist_ok=True)
        asyncio.run(_measure(folder, asked.calls, asked.repeats))


if __name__ == "__main__":
    main()
