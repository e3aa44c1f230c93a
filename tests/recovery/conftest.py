import pytest

from tests.recovery.support import HastyClock, hook_url, quiet
from tests.support.github_world import GitHubWorld


@pytest.fixture
def clock():
    return HastyClock()


@pytest.fixture
async def hub(clock):
    async with GitHubWorld(clock) as hub:
        yield hub


@pytest.fixture
def site(hub):
    return hub.add_repository("acme/site")


@pytest.fixture
def connect(start, hub):
    """Starts a Hookstead with the stand-in's credential, as the receiver of its webhooks."""

    async def connect(settings="", app=True):
        hookstead = await quiet(await start(hub.source(app) + settings))
        hub.receiver = hook_url(hookstead)
        return hookstead

    return connect
