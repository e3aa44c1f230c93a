import pytest

from tests.codeindex.conftest import hub, model, no_child  # noqa: F401
from tests.console.world import populate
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


@pytest.fixture
async def world(start, hub, model, destination, no_child):  # noqa: F811
    return await populate(start, hub, model, destination)
