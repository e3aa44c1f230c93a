"""What the demo's routes and alerts post to: services that mostly work."""

import asyncio
import random
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache

from aiohttp import web

from appliance.demo.team import DISPUTE


@asynccontextmanager
async def destination() -> AsyncIterator[str]:
    """Gives its host and port."""

    @lru_cache(maxsize=1000)
    def tasks_of(dispute: str) -> list[str]:
        return []

    async def answer(request: web.Request) -> web.Response:
        body, header = await request.read(), request.headers.get
        await asyncio.sleep(random.uniform(0.005, 0.08))
        if request.match_info["service"] == "search-index":
            # It never works, so that there is a held lane to look at.
            return web.json_response({"error": "the index is locked for a migration"}, status=500)
        if DISPUTE.encode() in body:
            # Its first task becomes a dead letter. A replay is a new task, and succeeds.
            tasks = tasks_of(header("Hookstead-Delivery"))
            if not tasks:
                tasks.append(header("Hookstead-Task", ""))
            if header("Hookstead-Task") in tasks:
                return web.json_response({"error": "no order matches this dispute"}, status=422)
        elif header("Hookstead-Attempt") == "1" and random.random() < 0.03:
            return web.json_response({"error": "deadlock detected"}, status=500)
        return web.json_response({"ok": True})

    app = web.Application()
    app.router.add_post("/{service}", answer)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        yield f"127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
