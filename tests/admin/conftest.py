import contextlib

import pytest
from playwright.async_api import async_playwright, expect

from tests.admin.pages import CHROMIUM_FLAGS
from tests.support.programs import require_program


@pytest.fixture
async def visit():
    """Opens a page, and fails the test on a script error, a breach of policy or a request outside `root`."""
    chromium, problems = require_program("chromium"), []
    expect.set_options(timeout=30_000)

    def note_console(message):
        # Chromium also logs each error status, and some tests ask for those.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            problems.append(message.text)

    async with contextlib.AsyncExitStack() as stack:
        playwright = await stack.enter_async_context(async_playwright())
        browser = await playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)
        stack.push_async_callback(browser.close)

        async def open_page(root, path="/"):
            page = await browser.new_page()
            page.on("console", note_console)
            page.on("pageerror", lambda error: problems.append(str(error)))
            page.on(
                "request", lambda sent: f"{sent.url}/".startswith(f"{root}/") or problems.append(sent.url)
            )
            await page.goto(root + path)
            return page

        yield open_page
    assert problems == []
