"""The console's pages in Chromium, on real calls: what they say, and their empty, slow and failed states."""

import asyncio
import re
import sqlite3

import psutil
import pytest
from aiohttp import web
from playwright.async_api import expect

from tests.admin.pages import (
    HOSTILE,
    LONG,
    assert_fits_a_phone,
    assert_no_markup_got_in,
    go_to,
    sign_in,
    table_of,
    until_loaded,
    until_stored,
)
from tests.support import redis_servers
from tests.support.provider import chat_reply, reply
from tests.support.proxy import HELLO, TEAM_KEY, conversation, eventually, settings_for
from tokenweir.config import Config
from tokenweir.service.app import create_admin_app, create_app
from tokenweir.service.listening import listen

OTHER_KEY = "tw-another-key-0123456789"


async def test_it_says_why_calls_were_refused_or_trimmed_and_who_ran_out(start_proxy, provider, visit):
    budgets = [
        {"name": "each person", "tokens": 100, "per": "month", "each": "user", "enforcement": "soft"},
        {"tokens": 1_250_000, "per": "month"},
    ]
    teams = {
        "search": {"keys": [TEAM_KEY], "max_input_tokens": 500, "budgets": budgets},
        "noisy": {"keys": [OTHER_KEY], "rate_limits": {"requests_per_minute": 1}},
    }
    proxy = await start_proxy(teams=teams, upstream={"silence_timeout_seconds": 1})
    for _ in range(2):
        await proxy.post(HELLO | {"max_tokens": 20}, headers={"x-tokenweir-user": "ann"})
    provider.then(reply(chat_reply(), after=asyncio.Event()))
    await proxy.post(HELLO | {"messages": conversation(30), "max_tokens": 20})
    for _ in range(31):
        await proxy.post(key=OTHER_KEY)
    *_, timed_out, refused, _ = await until_stored(proxy, 34)

    page = await visit(proxy.admin_url)
    await until_loaded(page)
    groups = [(row["What"], row["Team"], row["Calls"]) for row in await table_of(page.locator("#incidents"))]
    assert sorted(groups) == [
        ("Budget spent", "search", "1"),
        ("Rate limited", "noisy", "30"),
        ("Timed out", "search", "1"),
        ("Trimmed", "search", "1"),
    ]

    await page.locator("#incidents").get_by_role("link", name="30", exact=True).click()
    rows = page.locator("#calls tbody tr")
    await expect(rows).to_have_count(25)
    await page.get_by_role("button", name="Older").click()
    await expect(rows).to_have_count(5)
    await page.reload()
    await expect(rows).to_have_count(5)
    await expect(page.get_by_label("Team", exact=True)).to_have_value("noisy")
    await page.get_by_role("button", name="Newer").press("Enter")
    await expect(rows).to_have_count(25)
    await expect(page.locator("#calls")).to_be_focused()
    await page.get_by_role("link", name="Remove the filter Outcome").click()
    await page.get_by_label("Team", exact=True).fill(" search ")
    await page.get_by_label("User", exact=True).fill("ann")
    await page.keyboard.press("Enter")
    await expect(rows).to_have_count(2)
    await page.get_by_label("Outcome", exact=True).select_option("budget_exhausted")
    await expect(rows).to_have_count(1)
    await rows.get_by_role("link").first.click()
    assert "120 tokens of 100 tokens" in refused["message"]
    await expect(page.locator(".story li")).to_have_text([f"Refused: budget spent{refused['message']}"])

    await page.get_by_role("link", name="Calls", exact=True).click()
    await page.get_by_label("Request id").fill(f" {timed_out['request_id']}")
    await page.keyboard.press("Enter")
    await expect(page.locator(".story h3")).to_have_text(["Trimmed", "Timed out"])
    await expect(page.locator(".story p")).to_contain_text(
        [
            f"had {timed_out['received_tokens']:,} tokens, and the team's max_input_tokens is 500",
            f"It was charged ${timed_out['cost_usd']}, by estimate",
        ]
    )

    await go_to(page, "/budgets")
    await page.get_by_role("searchbox").fill("EACH PERSON")
    await expect(page.locator(".owners h2")).to_have_text(["search"])
    await expect(page.locator(".balance.spent", has_text="ann")).to_contain_text("120 of 100 tokens")
    await expect(page.locator(".budget").first).to_contain_text(
        re.compile(r"\d{3} of 1,250,000 tokens.*Resets in .+, on \w+ 1, .*00:00 UTC")
    )
    await expect(page.get_by_role("button", name="Top up")).to_have_count(0)
    await expect(page.locator("main")).to_contain_text("set admin.token")


async def test_hostile_and_long_names_stay_text_and_every_page_fits_a_phone(start_proxy, visit):
    budgets = [{"usd": 1, "per": "day", "name": HOSTILE}, {"tokens": 9000, "per": "day", "each": "user"}]
    teams = {
        HOSTILE: {"keys": [TEAM_KEY], "models": ["gpt-4o"], "budgets": budgets},
        LONG: {"keys": [OTHER_KEY]},
    }
    proxy = await start_proxy(teams=teams, organizations={HOSTILE + LONG[:50]: {"teams": [HOSTILE]}})
    named = {
        "x-tokenweir-user": HOSTILE,
        "x-tokenweir-session": HOSTILE + LONG[:60],
        "x-tokenweir-tags": LONG,
    }
    await proxy.post(HELLO | {"model": HOSTILE + LONG}, key=OTHER_KEY)
    await proxy.post(HELLO | {"model": HOSTILE})
    await proxy.post(HELLO | {"max_tokens": 100}, headers=named)
    await until_stored(proxy, 3)

    page = await visit(proxy.admin_url)
    await expect(page.locator("#headlines")).to_contain_text("1 with no price")
    await expect(page.locator("#models .amount")).to_have_text(["$0.00045", "unpriced"])
    for link, title in (
        (page.get_by_role("link", name="Overview"), "Overview"),
        (page.get_by_role("link", name="All budgets"), "Budgets"),
        (page.get_by_role("link", name="Teams", exact=True), "Teams"),
        (page.get_by_role("link", name=HOSTILE), HOSTILE),
        (page.get_by_role("link", name="See its calls"), "Calls"),
        (page.locator("#calls td a").first, "Call"),
        (page.get_by_role("link", name="See its session"), HOSTILE + LONG[:60]),
    ):
        await link.click()
        await expect(page.locator("h1")).to_have_text(title)
        await until_loaded(page)
        await expect(page.locator("main")).to_contain_text(HOSTILE)
        await expect(page.locator(".failed")).to_have_count(0)
        await assert_no_markup_got_in(page)
        await assert_fits_a_phone(page)


async def test_teams_are_ranked_and_a_slow_route_never_shows_another_views_figures(start_proxy, visit):
    proxy = await start_proxy(teams={f"team-{n:02}": {} for n in range(59)} | {"zulu": {"keys": [TEAM_KEY]}})
    await proxy.post()
    await until_stored(proxy, 1)
    page = await visit(proxy.admin_url, "/#/teams")
    names = page.locator("td.name")
    await expect(names).to_have_text(["zulu", *(f"team-{n:02}" for n in range(24))])
    await page.get_by_role("button", name="Next").click()
    await expect(names.first).to_have_text("team-24")
    await page.get_by_role("searchbox").fill("nobody")
    await expect(page.locator(".empty")).to_contain_text("No name has “nobody” in it")
    await page.get_by_role("searchbox").fill("ZU")
    await page.get_by_role("link", name="zulu").click()
    spend = page.locator("#headlines .figure").first
    await expect(spend).to_have_text("$0.00045")

    held = asyncio.Queue()
    await page.route("**/console/summary?*", held.put_nowait)
    await page.get_by_label("Period").select_option("last-month")
    await expect(page.locator("#headlines")).to_have_text("Loading…")
    await page.evaluate("location.hash = '/team?team=team-07&period=7d'")
    await expect(page.locator("h1")).to_have_text("team-07")
    await expect(page.locator("#headlines")).to_have_text("Loading…")
    await page.unroute_all(behavior="ignoreErrors")
    await page.reload()
    await expect(spend).to_have_text("$0.00")
    await expect(page.get_by_label("Period")).to_have_value("7d")


async def test_it_asks_for_the_token_once_and_works_under_a_prefix(provider, visit, tmp_path):
    token = "an-admin-token-0123456789"
    settings = settings_for(
        provider.url, f"sqlite:///{tmp_path}/ledger.db", admin={"token": token}, history={"enabled": False}
    )
    proxy, parent = create_app(Config.model_validate(settings)), web.Application()
    parent.add_subapp("/llm", proxy)
    parent.add_subapp("/ops/weir", create_admin_app(proxy))
    server = await listen(parent, "127.0.0.1", 0, "a port")
    try:
        page = await visit(f"http://127.0.0.1:{server.addresses[0][1]}/ops/weir", path="")
        await sign_in(page, "wrong-ключ")
        await expect(page.get_by_role("dialog")).to_contain_text("That token was not accepted.")
        await sign_in(page, token)
        await page.locator("#teams").get_by_role("link", name="search").click()
        await expect(page.locator("#keys li")).to_have_count(1)
        await until_loaded(page)
        await expect(page.locator(".failed")).to_have_count(0)  # the history is off, and its cards with it

        await page.get_by_role("link", name="Playground").click()
        await page.get_by_role("link", name="Overview").click()
        await expect(page.locator("#upstreams li")).to_have_count(3)
        assert await page.evaluate("[localStorage.length, document.cookie, location.search]") == [0, "", ""]
        await page.get_by_role("button", name="Sign out").click()
        await expect(page.get_by_label("Admin token")).to_be_visible()
    finally:
        await server.cleanup()


async def test_it_says_when_it_is_empty_and_when_the_store_is_down(start_proxy, visit, tmp_path):
    proxy = await start_proxy(teams={})
    page = await visit(proxy.admin_url)
    for view, words in {
        "/teams": "No teams yet",
        "/budgets": "No teams yet",
        "/team?team=new": "No prompts in this period",
        "/team": "This team cannot be shown",
        "/calls": "No calls yet",
        "/calls?user=ann": "No call matches",
        "/calls?start=soon": "`start` takes a date",
        "/call?id=0123": "The history has no such call",
        "/session?session=run": "No call has this session",
        "/constructor": "The console has no such page",
        "/": "No spend in this period",
    }.items():
        await go_to(page, view)
        await expect(page.locator("main")).to_contain_text(words)
        await expect(page.locator(".failed", has_not_text=words)).to_have_count(0)

    async def store_is_down():
        await proxy.post(headers={"x-tokenweir-team": "search"})
        return not proxy.handle.gateway.budgets.store.is_up

    lock = sqlite3.connect(tmp_path / "ledger.db", isolation_level=None, check_same_thread=False)
    try:
        await asyncio.to_thread(lock.execute, "BEGIN IMMEDIATE")
        await eventually(store_is_down)
        await page.reload()
        await expect(page.locator("#outage")).to_contain_text("The store is down. Calls are refused")
        await expect(page.locator("#budgets")).to_contain_text("could not be loaded")
    finally:
        lock.close()
    await expect(page.locator("#health")).to_have_text("Serving")
    await expect(page.locator(".failed")).to_have_count(0)


@pytest.fixture
def redis(tmp_path):
    with redis_servers.standalone(tmp_path) as server:
        yield server


async def test_it_says_when_the_proxy_is_frozen_or_drains(redis, serve, provider, visit):
    proxy = await serve("--workers", "2", store_url=redis.url, listen={"drain_seconds": 60})
    page = await visit(proxy.admin_url, "/#/teams")
    health = page.locator("#health")
    await expect(health).to_have_text("Serving")
    parent = psutil.Process(proxy.handle.pid)
    worker = next(child for child in parent.children() if "workers" in " ".join(child.cmdline()))
    for process, label in ((worker, "Worker stalled"), (parent, "Not connected")):
        process.suspend()
        try:
            await expect(health).to_have_text(label, timeout=15_000)
        finally:
            process.resume()
    await expect(health).to_have_text("Serving")

    provider.then(reply(chat_reply(), after=(may_answer := asyncio.Event())))
    in_flight = asyncio.create_task(proxy.post())
    await eventually(lambda: provider.received)
    proxy.handle.terminate()
    await expect(health).to_have_text("Shutting down", timeout=15_000)
    may_answer.set()
    assert (await in_flight).status == 200
