"""The demo and the `insights` command, as a newcomer meets them."""

import asyncio
import json
import os
import re
import signal
from pathlib import Path

import aiohttp

from appliance.config.folder import DataFolder
from tests.support.process import COMMAND, ROOT, run_cli

WORTH_SEEING = ("refusals", "tasks?state=queued&route=search-index")


async def test_the_demo_shows_a_months_work_and_leaves_nothing_behind(tmp_path):
    demo = await asyncio.create_subprocess_exec(
        *COMMAND,
        "demo",
        stdout=asyncio.subprocess.PIPE,
        cwd=ROOT,
        env={**os.environ, "TMPDIR": str(tmp_path)},
    )
    try:
        printed = (await demo.stdout.readuntil(b"The demo is running")).decode()
        link = re.search(r"(http://127\.0\.0\.1:\d+)/sign-in\S+", printed)
        folder = DataFolder.find(Path(re.search(r"HOOKSTEAD_DATA=(\S+)", printed)[1]))
        token = {"Authorization": f"Bearer {folder.admin_token.read_text().strip()}"}
        async with (
            aiohttp.ClientSession(f"{link[1]}/api/v1/", headers=token) as api,
            api.ws_connect("live?type=task,job") as live,
        ):
            while not (dead := (await (await api.get("tasks?state=dead")).json())["items"]):
                await live.receive()
            while not all([(await (await api.get(path)).json())["items"] for path in WORTH_SEEING]):
                await live.receive()
        (_, figures), (status, table) = await asyncio.gather(
            run_cli(folder, "insights", "--json"), run_cli(folder, "insights", "--by", "workflow")
        )
    finally:
        demo.send_signal(signal.SIGINT)
        await demo.wait()

    found = json.loads(figures)
    assert {task["route"] for task in dead} == {"billing"}
    assert sum(point["runs"] is not None for point in found["series"]) >= 20
    assert found["runs"]["failed"] and found["flaky_jobs"] and found["pull_requests"]["merged"]
    assert status == 0 and re.search(r"acme/storefront CI +\d+ +[\d.]+ %", table), table
    assert demo.returncode == 0 and not folder.path.exists()
