"""The demo's story in Chromium. Each page's figures are those of the command line."""

import asyncio
import json
import re
from decimal import ROUND_HALF_UP, Context, Decimal

from playwright.async_api import expect
from typer.testing import CliRunner

from tests.admin.pages import assert_fits_a_phone, go_to, table_of, until_loaded
from tokenweir.cli import app
from tokenweir.demo.company import FAILED_REGION, SPARE_REGION
from tokenweir.demo.servers import running_servers
from tokenweir.demo.story import STUCK_AGENT


def dollars(amount):
    """As a page rounds a sum: to cents, or below ten cents to three digits."""
    amount = abs(Decimal(amount))
    if 0 < amount < Decimal("0.09995"):
        return f"${Context(3, ROUND_HALF_UP).normalize(amount):f}"
    return f"${amount.quantize(Decimal('0.01'), ROUND_HALF_UP):,}"


async def assert_ranked_as(card, heading, rows):
    by = heading.lower().replace(" ", ":")
    rows = sorted(rows, key=lambda row: (-Decimal(row["cost_usd"]), row[by]))
    shown = [(row[heading], row["Spend"]) for row in await table_of(card) if row["Spend"] != "$0.00"]
    assert shown == [(row[by], dollars(row["cost_usd"])) for row in rows[:6]] != []


async def test_the_demos_story_can_be_found_with_the_command_lines_figures(visit):
    async with running_servers({}) as servers:

        async def printed(command):
            arguments = [*command.split(), "--config", str(servers.config_file)]
            result = await asyncio.to_thread(CliRunner().invoke, app, arguments, catch_exceptions=False)
            return result.stdout

        async def cli(command):
            return json.loads(await printed(f"{command} --json"))

        page = await visit(servers.admin_url)
        await until_loaded(page)
        await check_the_overview(page, cli)
        await check_the_broken_cache(page, cli, printed)
        await check_the_failover(page, cli)
        await check_the_stopped_agent(page, cli)
        await check_the_budgets(page, cli)

        await expect(page.locator("body")).to_have_css("background-color", "rgb(245, 247, 248)")
        await page.emulate_media(color_scheme="dark")
        await expect(page.locator("body")).to_have_css("background-color", "rgb(14, 20, 23)")


async def check_the_overview(page, cli):
    teams = await cli("usage --by team")
    figures = page.locator("#headlines .figure")
    await expect(figures.first).to_have_text(dollars(teams["total"]["cost_usd"]))
    await expect(figures.last).to_have_text(f"{teams['total']['requests']:,}")
    await assert_ranked_as(page.locator("#teams"), "Team", teams["rows"])
    await assert_ranked_as(page.locator("#models"), "Model", (await cli("usage --by model"))["rows"])
    findings = (await cli("savings"))["findings"]
    await page.get_by_role("link", name=f"Show all {len(findings)}").click()
    await expect(page.locator("#savings .amount")).to_have_text([dollars(each["usd"]) for each in findings])

    await page.get_by_label("Period").select_option("last-month")
    await expect(page.locator("#headlines")).to_contain_text("Output tokens")
    days = re.search(r"start=(\S+)&end=(\S+)", await figures.first.get_attribute("href"))
    assert days[1].endswith("-01")
    assert days[1][:7] == days[2][:7] < teams["start"][:7]
    last_month = dollars((await cli(f"usage --from {days[1]} --to {days[2]}"))["total"]["cost_usd"])
    await expect(figures.first).to_have_text(last_month)
    await page.go_back()
    await expect(page.locator("#headlines")).to_contain_text(f"Last month came to {last_month}")


async def check_the_broken_cache(page, cli, printed):
    await page.locator("#teams").get_by_role("link", name="helpdesk").click()
    await expect(page.locator("h1")).to_have_text("helpdesk")
    await until_loaded(page)
    headline = await page.locator("#change .lead").inner_text()
    assert headline in " ".join((await printed("explain --team helpdesk")).split())
    lost = dollars((await cli("explain --team helpdesk"))["causes"]["cache"])
    await expect(page.locator(".causes li", has_text="Cache hits")).to_contain_text(f"+{lost}")
    for heading in ("User", "Tag feature"):
        await page.get_by_label("Group by").select_option(label=heading)
        await expect(page.locator("#spend th").first).to_have_text(heading)
        usage = await cli(f"usage --team helpdesk --by {heading.lower().replace(' ', ':')}")
        await assert_ranked_as(page.locator("#spend"), heading, usage["rows"])

    await page.locator(".plot").press("End")
    days = await cli("usage --team helpdesk --by day,tag:feature")
    for row in days["rows"]:
        if row["day"] == days["end"]:
            await expect(page.locator(".reading")).to_contain_text(
                row["tag:feature"] + dollars(row["cost_usd"])
            )

    await page.locator("#savings .amount").first.click()
    await page.locator("#calls td a").first.click()
    (miss,) = (await cli("calls --team helpdesk --waste system_changed --limit 1"))["calls"]
    await expect(page.locator("#story")).to_contain_text(
        f"{miss['cache_miss_tokens']:,} tokens were paid for again, which cost ${miss['cache_miss_usd']}"
    )


async def check_the_failover(page, cli):
    await go_to(page, "/")
    failed = (await cli(f"calls --failed-on {FAILED_REGION} --limit 1000"))["calls"]
    region = page.locator("#upstreams li").first
    await expect(region).to_contain_text(f"{FAILED_REGION}Failing")
    await region.get_by_role("link", name=f"{len(failed)} failed calls").click()
    await page.locator("#calls td a").first.click()
    await expect(page.locator("#headlines .figure").first).to_have_text(f"${failed[0]['cost_usd']}")
    attempts = [(row["Upstream"], row["Outcome"]) for row in await table_of(page.locator("#attempts"))]
    assert attempts == [(FAILED_REGION, "Server error"), (SPARE_REGION, "Served")]


async def check_the_stopped_agent(page, cli):
    await go_to(page, "/")
    await page.get_by_role("link", name="Open the session").click()
    calls = (await cli(f"calls --session {STUCK_AGENT.session} --limit 1000"))["calls"][::-1]
    cost = sum(Decimal(call.get("cost_usd", 0)) for call in calls)
    largest = max(call.get("input_tokens", 0) for call in calls)
    await expect(page.locator("#headlines .figure")).to_contain_text(
        [dollars(cost), str(len(calls)), f"{largest:,}"]
    )
    await expect(page.locator("#ending")).to_contain_text(calls[-1]["message"])
    turns = await table_of(page.locator("#turns"))
    assert [turn["Input"] for turn in turns] == [f"{call['input_tokens']:,}" for call in calls[:25]]
    await assert_fits_a_phone(page)
    for key in ("Home", "ArrowRight", "Enter"):
        await page.locator(".plot").press(key)
    await expect(page.locator(".about")).to_contain_text(calls[1]["request_id"])


async def check_the_budgets(page, cli):
    await go_to(page, "/budgets")
    budgets = (await cli("budgets show"))["budgets"]
    for budget in (budget for budget in budgets if not budget["each"]):
        card = page.get_by_role("region", name=budget.get("team") or budget["organization"], exact=True)
        spent = dollars(budget["spent"]) if budget["unit"] == "usd" else f"{int(budget['spent']):,}"
        await expect(card).to_contain_text(f"{spent} of ")
    await expect(page.locator(".balance .amount")).to_have_count(sum(not each["each"] for each in budgets))
