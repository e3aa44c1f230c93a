"""What the demo's routes and alerts post to: services that mostly work."""

import asyncio
import random
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from functools import lru_cache
from itertools import count

from aiohttp import web

from appliance.demo.team import DISPUTE

# A dispute is refused this often, so that it becomes a dead letter and its replay succeeds.
ATTEMPTS = 3


@asynccontextmanager
async def destination() -> AsyncIterator[str]:
    """Gives its host and port."""

    @lru_cache(maxsize=1000)
    def tries_of(delivery: str) -> Iterator[int]:
        return count(1)

    async def answer(request: web.Request) -> web.Response:
        body = await request.read()
        await asyncio.sleep(random.uniform(0.005, 0.08))
        if delivery := request.headers.get("Hookstead-Delivery"):
            number = next(tries_of(delivery))
            if DISPUTE.encode() in body and number <= ATTEMPTS:
                return web.json_response({"error": "no order matches this dispute"}, status=422)
            if number == 1 and random.random() < 0.04:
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
