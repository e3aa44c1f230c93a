import pytest

from tests.support.browser import Browser


@pytest.fixture
async def browse():
    opened = []

    def browse(hookstead):
        opened.append(Browser(hookstead))
        return opened[-1]

    yield browse
    for browser in opened:
        await browser.http.close()
