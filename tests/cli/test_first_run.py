"""A newcomer's first minutes. With $HOOKSTEAD_BINARY set, this is the smoke test of the executable."""

import json
import signal

import pytest

from appliance import __version__
from appliance.config.starter import write_starter_settings
from tests.support.process import Process


@pytest.fixture
async def hookstead(tmp_path):
    process = Process(tmp_path / "data")
    write_starter_settings(process.folder)
    file = process.folder.settings_file
    text = file.read_text().replace("0.0.0.0:8080", process.public.removeprefix("http://"))
    file.write_text(text.replace("127.0.0.1:8081", process.admin.removeprefix("http://")))
    yield await process.start()
    await process.kill()


async def test_from_the_starter_settings_to_a_forwarded_delivery(hookstead, destination):
    assert await hookstead.cli("--version") == (0, f"hookstead {__version__}\n")
    with hookstead.folder.settings_file.open("a") as file:
        file.write(f'[routes.app]\nsources = ["github"]\nurl = "{destination.url}"\n')
    hookstead.signal(signal.SIGHUP)
    await hookstead.until_logged("settings reloaded")

    _, printed = await hookstead.cli("send")
    [received] = await destination.until(1)
    delivery_id = received.headers["Hookstead-Delivery"]
    assert f"Stored as delivery {delivery_id}" in printed
    assert "on app: done" in (await hookstead.cli("deliveries", "show", delivery_id))[1]
    assert json.loads((await hookstead.cli("status", "--json"))[1])["deliveries"] == 1

    status, printed = await hookstead.cli("serve")
    assert (status, "in use by another Hookstead" in printed) == (1, True)
    assert await hookstead.stop() == 0
    assert (hookstead.folder.secrets / "github").read_text().strip() not in str(hookstead.log)
    assert hookstead.folder.path.stat().st_mode & 0o077 == 0
