"""libfaketime moves the wall clock of the one process that it is loaded into."""

import time
from datetime import datetime
from pathlib import Path

import pytest

from appliance.config.folder import write_whole
from appliance.model.units import DAY
from tests.support.load import Load, api, forwarding

LIBRARY = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)


@pytest.mark.skipif(not LIBRARY, reason="libfaketime is not installed")
async def test_jumps_both_ways_stall_nothing_and_delete_nothing(launch, destination, tmp_path):
    offset = tmp_path / "offset"
    write_whole(offset, "+0d")
    faked = {
        "LD_PRELOAD": str(LIBRARY),
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
        "NO_FAKE_STAT": "1",
    }
    # So that some tasks are waiting for a retry at every jump.
    destination.answer = lambda received: 503 if len(destination.received) % 25 == 0 else 200
    process = await launch(forwarding(destination), env=faked)

    async def jump_to(days):
        write_whole(offset, f"{days:+}d")
        await load.until_more(100)
        [newest] = (await api(process, "GET", "/deliveries", params={"limit": 1}))["items"]
        ahead = datetime.fromisoformat(newest["received_at"]).timestamp() - time.time()
        assert ahead == pytest.approx(days * DAY, abs=60)
        await destination.until(len(destination.received) + 100)

    async with Load(process, pause=0.03) as load:
        await load.until_more(100)
        await jump_to(400)
        assert (await api(process, "POST", "/schedule/retention/run", json={"wait": True}))["error"] is None
        await jump_to(0)
        await jump_to(-400)
        load.assert_all_answered()
        # The new process finds waits that end 400 days from its now.
        await process.kill()
        await process.start(env=faked)
        await jump_to(-400)
        await jump_to(0)
    await load.assert_stored_once()
    await load.assert_forwarded_in_order(destination)
