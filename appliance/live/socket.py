"""One client's WebSocket: checking its rights, catching it up, then handing it to the hub."""

import asyncio
from collections.abc import Awaitable, Callable

from aiohttp import WSCloseCode, web

from appliance.access.caller import Caller
from appliance.live.hub import Client, Hub
from appliance.live.messages import Interest, Message, frame
from appliance.model.errors import Conflict, StoreUnavailable, UserError
from appliance.model.units import KIB

MAX_CLIENTS = 2000
MAX_CLIENTS_PER_CALLER = 250
# Under the 30 s after which some proxies close a quiet connection.
CHECK_EVERY_SECONDS = 25
STALLED_SECONDS = 30
CLOSING_SECONDS = 1

_CLOSING_WORDS = {
    WSCloseCode.GOING_AWAY: b"the server is stopping",
    WSCloseCode.POLICY_VIOLATION: b"access has ended",
    WSCloseCode.TRY_AGAIN_LATER: b"the database cannot be read",
}


class LiveSocket:
    def __init__(
        self, hub: Hub, request: web.Request, current_interest: Callable[[], Awaitable[Interest]], marks: bool
    ) -> None:
        self._hub = hub
        self._request = request
        self._current_interest = current_interest
        self._marks = marks
        # Without compression, since that would make each client's bytes its own.
        self._socket = web.WebSocketResponse(
            compress=False, heartbeat=CHECK_EVERY_SECONDS, max_msg_size=4 * KIB, timeout=CLOSING_SECONDS
        )

    async def serve(self, caller: Caller, after: int | None) -> web.WebSocketResponse:
        hub, socket, transport = self._hub, self._socket, self._request.transport
        if transport is None or not socket.can_prepare(self._request):
            raise UserError("this URL is a WebSocket; try `hookstead tail`")
        self._check_room(caller)
        client = Client(caller.name, transport, hub.head if after is None else after)
        hub.clients.add(client)
        try:
            await socket.prepare(self._request)
            await self._converse(client)
        finally:
            hub.leave(client)
            hub.clients.remove(client)
            if transport.get_write_buffer_size():
                transport.abort()
        return socket

    def _check_room(self, caller: Caller) -> None:
        clients = self._hub.clients
        if len(clients) >= MAX_CLIENTS:
            raise Conflict(f"the live stream already has {MAX_CLIENTS:,} clients")
        own = sum(client.name == caller.name for client in clients)
        if own >= MAX_CLIENTS_PER_CALLER and not caller.is_instance_admin:
            raise Conflict(f"{caller.name} already has {MAX_CLIENTS_PER_CALLER} live connections")

    async def _converse(self, client: Client) -> None:
        feeding, reading = both = asyncio.create_task(self._feed(client)), asyncio.create_task(self._read())
        try:
            await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
        finally:
            feeding.cancel()
            # While anything reads, aiohttp hangs up without waiting for the client to answer its close.
            reading.cancel()
        await asyncio.wait(both)
        if not feeding.cancelled() and (code := feeding.result()):
            await self._socket.close(code=code, message=_CLOSING_WORDS[code], drain=False)

    async def _read(self) -> None:
        # Clients have nothing to say, but reading is what answers their pings and their close.
        async for _ in self._socket:
            pass

    async def _feed(self, client: Client) -> WSCloseCode | None:
        """Gives the code to close with, unless the connection is gone."""
        try:
            while not self._hub.is_closing:
                await self._feed_until_doubted(client)
        except StoreUnavailable:
            return WSCloseCode.TRY_AGAIN_LATER
        except UserError:
            return WSCloseCode.POLICY_VIOLATION
        except TimeoutError:
            client.drop()
            return None
        except ConnectionError:
            return None
        return WSCloseCode.GOING_AWAY

    async def _feed_until_doubted(self, client: Client) -> None:
        hub = self._hub
        client.doubted.clear()
        interest = await self._current_interest()
        while client.cursor != hub.head and not client.doubted.is_set():
            await self._send_some_missed(client, interest)
        if client.doubted.is_set():
            return
        if self._marks:
            client.send(frame(Message(str(hub.head), "mark", None, {})))
        hub.join(client, interest)
        try:
            await hub.clock.wait(client.doubted, CHECK_EVERY_SECONDS)
        finally:
            hub.leave(client)

    async def _send_some_missed(self, client: Client, interest: Interest) -> None:
        async with asyncio.timeout(STALLED_SECONDS):
            await self._request.writer.drain()
        missed = await self._hub.missed(client.cursor)
        if client.doubted.is_set():
            return
        if missed:
            client.send(interest.frames(missed, after=client.cursor))
            client.cursor = missed[-1].last
        else:
            client.cursor = self._hub.head
            reason = "the changes after that cursor are no longer kept"
            client.send(frame(Message(str(client.cursor), "reload", None, {"reason": reason})))
