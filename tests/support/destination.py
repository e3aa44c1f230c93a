"""A user's service, for routes to forward to."""

import asyncio
import inspect
import json
from dataclasses import dataclass

from aiohttp import web
from multidict import CIMultiDictProxy


@dataclass
class Received:
    headers: CIMultiDictProxy
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Destination:
    def __init__(self):
        self.received = []
        # Given what was received, plain or async; gives a status or a response.
        self.answer = lambda received: 200
        self.port = 0
        self._arrived = asyncio.Event()
        self._runner = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/hook"

    async def start(self):
        server = web.Server(self._handle, auto_decompress=False, access_log=None, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port).start()
        self.port = self._runner.addresses[0][1]
        return self

    async def stop(self):
        if self._runner:
            await self._runner.cleanup()
            self._runner = None

    async def until(self, count, seconds=20):
        async with asyncio.timeout(seconds):
            while len(self.received) < count:
                self._arrived.clear()
                await self._arrived.wait()
        return self.received

    async def _handle(self, request):
        received = Received(request.headers, await request.content.read())
        self.received.append(received)
        self._arrived.set()
        answer = self.answer(received)
        answer = await answer if inspect.isawaitable(answer) else answer
        return web.Response(status=answer) if isinstance(answer, int) else answer
