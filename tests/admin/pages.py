"""What the browser tests share."""

import json

from tests.support.proxy import eventually

HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>\"'&amp;"
LONG = "W" * 150
LOADED = "main:has(h1):not(:has(.loading))"
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


async def until_loaded(page):
    """Waits until the page has its title, and no card is still loading."""
    await page.locator(LOADED).wait_for()


async def assert_fits_a_phone(page):
    for width in (320, 390):
        await page.set_viewport_size({"width": width, "height": 700})
        assert await page.evaluate("document.documentElement.scrollWidth") == width


async def assert_no_markup_got_in(page):
    assert await page.locator("main img, main script").count() == 0


async def go_to(page, view):
    """Opens a view in a tab that has the console, and waits for it."""
    await page.evaluate(
        """view => new Promise(done => {
            addEventListener("hashchange", () => setTimeout(done), {once: true});
            location.hash = view;
        })""",
        view,
    )
    await until_loaded(page)


async def sign_in(page, secret):
    await page.locator("dialog input[type=password]").fill(secret)
    await page.keyboard.press("Enter")


async def table_of(card):
    """The rows of a card's table, each by its headings."""
    headings = await card.locator("th").all_text_contents()
    cells = [text.strip() for text in await card.locator("td").all_text_contents()]
    return [dict(zip(headings, cells[at:], strict=False)) for at in range(0, len(cells), len(headings))]


async def until_stored(proxy, calls):
    """The proxy's calls, newest first, once the history has this many."""

    async def stored():
        found = json.loads((await proxy.admin("/admin/calls?limit=1000")).raw)["calls"]
        return len(found) == calls and found

    return await eventually(stored)
