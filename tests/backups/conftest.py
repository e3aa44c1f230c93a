import asyncio

import pytest

from appliance.backups.restoring import restore
from tests.support.instance import Instance


@pytest.fixture
def back_up(tmp_path):
    """Downloads a backup of a running instance, and gives its file."""

    async def back_up(hookstead):
        response = await hookstead.call("POST", "/backups")
        assert response.status == 200, hookstead.last_body
        file = tmp_path / "backup.tar.zst"
        file.write_bytes(hookstead.last_body)
        return file

    return back_up


@pytest.fixture
async def elsewhere(tmp_path, clock):
    """An instance that has never run, with a `restore` of its own."""
    instance = Instance(tmp_path / "elsewhere", clock)
    instance.restore = lambda file: asyncio.to_thread(restore, instance.folder, file, clock.now())
    yield instance
    await instance.stop()
