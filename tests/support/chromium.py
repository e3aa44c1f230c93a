"""The Chromium on PATH, driven by Playwright."""

import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright

PROGRAM = shutil.which("chromium") or shutil.which("chromium-browser")
# It must call nobody but the Hookstead under test.
_QUIET = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


@asynccontextmanager
async def tab(**options):
    """A page whose `errors` gathers whatever its console complains of. It agrees to every question."""
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=PROGRAM, args=_QUIET.split())
        page = await browser.new_page(**options)
        page.errors = []
        page.on(
            "console", lambda said: said.type == "error" and page.errors.append(f"{page.url}: {said.text}")
        )
        page.on("pageerror", lambda error: page.errors.append(f"{page.url}: {error}"))
        page.on("dialog", lambda dialog: dialog.accept())
        try:
            yield page
        finally:
            await browser.close()
