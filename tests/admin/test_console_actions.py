"""What an operator changes in the console, and what a team's own console shows, in Chromium."""

import json

from playwright.async_api import expect

from tests.admin.pages import assert_fits_a_phone, go_to, sign_in, until_loaded, until_stored
from tests.support.proxy import HELLO, TEAM_KEY

TOKEN = "an-admin-token-0123456789"
TEAM = "r&d/eu #1"


async def test_top_ups_and_keys_change_only_once_confirmed(start_proxy, visit):
    budgets = [
        {"usd": 5, "per": "month"},
        {"tokens": 100, "per": "total", "each": "user", "enforcement": "soft"},
    ]
    proxy = await start_proxy(
        teams={TEAM: {"keys": [TEAM_KEY], "budgets": budgets}},
        organizations={"acme": {"teams": [TEAM], "budgets": [{"usd": 50, "per": "month"}]}},
        admin={"port": 0, "token": TOKEN},
    )

    async def status_for(key=TEAM_KEY, user="ann"):
        return (
            await proxy.post(HELLO | {"max_tokens": 20}, key=key, headers={"x-tokenweir-user": user})
        ).status

    async def limits():
        (team,) = json.loads((await proxy.admin("/admin/teams", token=TOKEN)).raw)["teams"]
        return team["budgets"][0]["limit"], team["organization"]["budgets"][0]["limit"]

    assert [await status_for(), await status_for() == 200] == [200, False]
    page = await visit(proxy.admin_url, "/#/budgets")
    await sign_in(page, TOKEN)
    dialog = page.get_by_role("dialog")

    async def press(*names):
        for name in names:
            await dialog.get_by_role("button", name=name, exact=True).click()

    async def ask_to_add(balance, amount):
        await balance.get_by_role("button", name="Top up", exact=True).click()
        await dialog.get_by_label("Amount").fill(amount)
        await page.keyboard.press("Enter")

    await ask_to_add(page.get_by_role("region", name="acme"), "2.5")
    await press("Add $2.50", "Close")
    await page.get_by_role("link", name=TEAM).click()
    monthly = page.locator("#budgets .budget").first
    await ask_to_add(monthly, "1,5")
    await expect(dialog.get_by_label("Amount")).to_be_visible()
    await page.keyboard.press("Escape")
    await expect(monthly.get_by_role("button", name="Top up")).to_be_focused()

    await ask_to_add(monthly, "$10,000")
    await expect(dialog).to_contain_text("The limit goes from $5.00 to $10,005.00 until this month ends")
    await page.keyboard.press("Enter")  # goes back
    await dialog.get_by_label("Reason").fill("the launch")
    assert await limits() == ("5", "52.5")
    await press("Continue", "Add $10,000.00", "Close")
    await expect(page.locator(".top-ups")).to_contain_text("+$10,000.00usd-per-month · the launch")
    assert await limits() == ("10005", "52.5")

    await monthly.get_by_role("button", name="Take back").click()
    await dialog.get_by_label("Amount").fill("10001")
    await press("Continue", "Take back $10,001.00")
    await expect(dialog.get_by_role("alert")).to_contain_text("No more can be taken back")
    await dialog.get_by_label("Amount").fill("9990")
    await press("Continue", "Take back $9,990.00", "Close")
    await expect(monthly).to_contain_text("of $15")

    await ask_to_add(page.locator(".balance", has_text="ann"), "1000")
    await press("Add 1,000 tokens", "Close")
    assert await status_for() == 200
    await page.get_by_role("button", name="Top up any user").click()
    await dialog.get_by_label("Name of the user").fill("bob")
    await dialog.get_by_label("Amount").fill("900")
    await press("Continue", "Add 900 tokens", "Close")
    await expect(page.locator(".balance", has_text="bob")).to_contain_text("0 of 1,000 tokens")

    await page.get_by_role("button", name="Issue a key").click()
    await dialog.get_by_label("Name").fill("lead")
    await dialog.get_by_label("Expires").select_option("30")
    await dialog.get_by_role("checkbox").check()
    await press("Continue", "Issue the key")
    key = await dialog.get_by_label("The new key").input_value()
    await assert_fits_a_phone(page)
    await press("Close")
    await expect(page.locator(".key", has_text="lead")).to_contain_text(["Reports"])
    await expect(page.locator(".key", has_text="lead")).to_contain_text("ends")
    assert key not in await page.content()
    await page.get_by_role("button", name="Revoke lead").click()
    await press("Cancel")
    assert await status_for(key) == 200
    await page.get_by_role("button", name="Revoke lead").click()
    await press("Revoke the key", "Close")
    await expect(page.locator(".key")).to_have_count(1)
    assert await status_for(key) == 401

    await page.route("**/top-ups*", lambda route: route.abort())
    await ask_to_add(monthly, "1")
    await press("Add $1.00")
    await expect(dialog.get_by_role("alert")).to_contain_text("The change may have been made")
    await expect(dialog.get_by_role("button")).to_have_text(["Close"])


async def test_a_teams_own_console_shows_what_its_key_may_see(start_proxy, visit):
    lead_key, other_key = "tw-lead-key-0123456789", "tw-other-key-0123456789"
    keys = [{"name": "app", "key": TEAM_KEY}, {"name": "lead", "key": lead_key, "reports": True}]
    budgets = [{"usd": 5, "per": "month", "each": "user"}]
    proxy = await start_proxy(
        teams={"search": {"keys": keys, "budgets": budgets}, "ads": {"keys": [other_key]}}
    )
    await proxy.post(headers={"x-tokenweir-user": "colleague", "x-tokenweir-session": "their-run"})
    await proxy.post(key=other_key, headers={"x-tokenweir-user": "outsider"})
    outsiders, _ = await until_stored(proxy, 2)

    page = await visit(f"{proxy.url}/tokenweir", "#/?team=ads")
    await sign_in(page, TEAM_KEY)
    await until_loaded(page)
    await expect(page.locator("h1")).to_have_text("search")
    await expect(page.locator("#headlines .figure").first).to_have_text("$0.00045")
    await expect(page.locator("#by option")).to_have_text(["Model", "Key"])
    await expect(page.locator(".failed, main button, a[href*=call]")).to_have_count(0)
    assert "colleague" not in await page.content()
    await go_to(page, "/calls")
    await expect(page.locator("#calls")).to_contain_text("reports: true")

    await page.get_by_role("button", name="Sign out").click()
    await sign_in(page, lead_key)
    await expect(page.locator("td.who")).to_have_text(["colleague"])
    await page.locator("#calls td a").first.click()
    await page.get_by_role("link", name="See its session").click()
    await expect(page.locator("#turns tbody tr")).to_have_count(1)
    await page.get_by_role("link", name="search").click()
    await expect(page.locator(".balance")).to_contain_text("colleague$0.00045 of $5")
    await expect(page.locator("main button")).to_have_count(0)
    await go_to(page, f"/call?id={outsiders['request_id']}")
    await expect(page.locator(".failed")).to_contain_text("no such call")
    assert len(await until_stored(proxy, 2)) == await proxy.metric("requests_total")
