import pytest

from tests.support.destination import Destination


@pytest.fixture
async def channels():
    """Makes servers that take Apprise's json:// posts. `notify` is the URL for the settings."""
    made = []

    async def make():
        made.append(server := await Destination().start())
        server.notify = f"json://127.0.0.1:{server.port}/s3cret-path"
        return server

    yield make
    for server in made:
        await server.stop()


@pytest.fixture
async def channel(channels):
    return await channels()
