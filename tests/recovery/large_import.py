"""An import of 30,000 pull requests and 5,000 runs through a real process, which is killed midway."""

import asyncio
import time
from dataclasses import dataclass, field

from appliance.model.clock import Clock
from tests.recovery.support import DAY
from tests.support.footprint import megabytes
from tests.support.github_world import GitHubWorld
from tests.support.process import Process

PULL_REQUESTS, RUNS = 30_000, 5_000
# GitHub's quota, with its hour cut to seconds.
LIMIT, WINDOW_SECONDS = 5000, 3


@dataclass
class Measured:
    seconds: float = 0
    requests: int = 0
    rate_limited: int = 0
    # Resident megabytes, each second.
    memory: list = field(default_factory=list)
    status: dict = field(default_factory=dict)
    listed: dict = field(default_factory=dict)
    quiet_requests: int = 0


async def large_import(folder):
    async with GitHubWorld(Clock()) as hub:
        await _fill(hub)
        process = Process(folder, hub.source())
        try:
            return await _measure(hub, await process.start())
        finally:
            await process.kill()


async def _fill(hub):
    site, began = hub.add_repository("acme/site"), time.time() - 80 * DAY
    hub.is_sending, hub.limit, hub.window_seconds = False, LIMIT, WINDOW_SECONDS
    for number in range(RUNS):
        at = began + number * 600
        await hub.finish_run(site, await hub.start_run(site, jobs=1, at=at), at=at + 300)
    for number in range(PULL_REQUESTS):
        await hub.open(site, at=began + number * 200)
    hub.interfere = lambda request: hub.secondary_limit(1) if len(hub.calls) % 20_000 == 9_999 else None


async def _measure(hub, process):
    async def call(method, path, **options):
        url = f"{process.admin}/api/v1{path}"
        async with hub.http.request(method, url, headers=process.authorization, **options) as response:
            assert response.status == 200, await response.text()
            return await response.json()

    async def count(path):
        page, total = {"next": ""}, 0
        while page["next"] is not None:
            page = await call("GET", path, params={"limit": 1000, "cursor": page["next"]})
            total += len(page["items"])
        return total

    found, began, was_killed = Measured(), time.monotonic(), False
    await call("POST", "/syncs", json={"since": "90d"})
    while (await call("GET", "/syncs"))["items"][0]["pending"]:
        await asyncio.sleep(1)
        found.memory.append(megabytes(process))
        if len(hub.calls) > 30_000 and not was_killed:
            was_killed = True
            await process.kill()
            await process.start()
    assert was_killed
    found.seconds, found.requests = time.monotonic() - began, len(hub.calls)
    found.rate_limited = sum(one.status == 403 for one in hub.calls)
    await call("POST", "/schedule/members/run", json={"wait": True})
    hub.calls.clear()
    await call("POST", "/schedule/reconcile/run", json={"wait": True})
    found.quiet_requests = sum(one.path.startswith("/repos/") for one in hub.calls)
    found.status = await call("GET", "/status")
    found.listed = {path: await count(f"/{path}") for path in ("runs", "jobs", "pull-requests")}
    return found
