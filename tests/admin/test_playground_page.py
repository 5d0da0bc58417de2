"""The playground, in Chromium."""

import json

from playwright.async_api import expect

from tests.admin.pages import HOSTILE, LONG, assert_fits_a_phone, assert_no_markup_got_in
from tests.support.proxy import conversation
from tokenweir.counting.tiktoken_vocabulary import load_shipped


async def test_a_text_is_split_and_priced_and_an_estimate_shows_no_split(start_proxy, visit):
    proxy = await start_proxy()
    page = await visit(proxy.admin_url, "/playground")
    await expect(page.locator("#results")).to_contain_text("Nothing to count yet")
    text = f"{HOSTILE} 🦫 {LONG}"
    await page.get_by_role("textbox", name="Text or request body").fill(text)
    await expect(page.locator(".cost")).to_have_count(4)

    ids = load_shipped("o200k_base").encode(text)
    await expect(page.locator(".cost").first).to_contain_text(f"{len(ids)} tokens")
    assert await page.locator(".pieces").text_content() == text
    drawn = await page.locator(".piece").evaluate_all("all => all.map(piece => piece.dataset.ids).join(' ')")
    assert drawn.split() == list(map(str, ids))
    await page.get_by_label("Show ids").check()
    await assert_fits_a_phone(page)

    await page.locator(".cost", has_text="claude-sonnet-4-5").click()
    await expect(page.locator(".cost[aria-pressed=true]")).to_contain_text("Estimated")
    await expect(page.locator("#split")).to_contain_text("This count is an estimate")
    await expect(page.locator(".piece")).to_have_count(0)

    await page.get_by_label("Models", exact=True).fill(HOSTILE + LONG[:100])
    await page.keyboard.press("Enter")
    await page.locator(".cost", has_text="No model of this name is known").click()
    await expect(page.locator("#outcome .heading bdi")).to_have_text(HOSTILE + LONG[:100])
    await assert_no_markup_got_in(page)
    await assert_fits_a_phone(page)


async def test_a_request_shows_what_its_team_would_lose_and_why(start_proxy, visit):
    teams = {HOSTILE: {"max_input_tokens": 500}, "strict": {"max_input_tokens": 500, "overflow": "reject"}}
    proxy = await start_proxy(teams=teams)
    page = await visit(proxy.admin_url, "/playground")
    messages = conversation(30)
    messages[1]["content"] = HOSTILE
    await page.get_by_role("textbox", name="Text or request body").fill(json.dumps({"messages": messages}))
    await expect(page.locator("#outcome")).to_contain_text("Nothing would be dropped.")

    await page.get_by_label("As team").select_option(HOSTILE)
    await expect(page.locator(".runs .tag")).to_have_text(["kept", "oldest turns dropped", "kept"])
    await expect(page.locator(".preview").nth(1)).to_have_text(f"user: {HOSTILE}")
    await assert_no_markup_got_in(page)
    await assert_fits_a_phone(page)

    await page.get_by_label("As team").select_option("strict")
    await expect(page.locator("#outcome")).to_contain_text("It would be refused.")
    await page.get_by_role("textbox", name="Text or request body").fill('{"messages": [')
    await expect(page.locator("#results .banner")).to_contain_text("Counted as plain text")

    await page.get_by_label("As team").select_option("")
    await page.get_by_role("button", name="A long chat").click()
    await expect(page.locator(".cost .tag")).to_have_text(["Trimmed", "Fits", "Trimmed", "Fits", "Fits"])
    await expect(page.locator("#split")).to_contain_text("Only the start is drawn.")

    await page.route("**/admin/**", lambda route: route.abort())
    await page.get_by_role("button", name="Four languages").click()
    await expect(page.locator("#results").get_by_role("alert")).to_contain_text("The proxy does not answer.")


async def test_texts_are_compared_side_by_side_and_the_view_survives_a_reload(start_proxy, visit):
    proxy = await start_proxy()
    page = await visit(proxy.admin_url, "/playground#model=gpt-4o&model=cl100k_base")
    await page.get_by_role("button", name="Four languages").click()
    await page.reload()
    await expect(page.locator(".comparison tbody tr")).to_have_count(4)
    lines = (await page.get_by_role("textbox", name="Text or request body").input_value()).splitlines()
    for model, vocabulary in (("gpt-4o", "o200k_base"), ("cl100k_base", "cl100k_base")):
        counts = [str(len(load_shipped(vocabulary).encode(line))) for line in lines]
        await expect(page.locator(f"td[data-model='{model}'] strong")).to_have_text(counts)
    await assert_fits_a_phone(page)

    await page.get_by_role("textbox", name="Text or request body").fill("A secret")
    await expect(page.locator(".cost .tag")).to_have_text(["Fits", "No known limit"])
    assert "secret" not in page.url


async def test_a_typed_limit_trims_and_the_forwarded_request_can_be_read(start_proxy, visit):
    proxy = await start_proxy()
    page = await visit(proxy.admin_url, "/playground")
    messages = conversation(30)
    await page.get_by_role("textbox", name="Text or request body").fill(json.dumps(messages))
    await expect(page.locator("#reading")).to_contain_text("Read as a list of messages")
    await page.get_by_label("Input limit, in tokens").fill("500")
    await expect(page.locator("#outcome")).to_contain_text("500, as set above")
    await page.get_by_text("The request as it would be forwarded").click()
    forwarded = json.loads(await page.locator(".forwarded pre").text_content())["messages"]
    assert forwarded[-1] == messages[-1]
    assert len(forwarded) < len(messages) / 2

    await page.get_by_label("Read as").select_option("text")
    await expect(page.locator("#reading")).to_contain_text("Read as plain text")
