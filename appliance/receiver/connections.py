"""Limits on what senders can hold before they have proved who they are.

At a limit the oldest connection goes, not the newest: a real sender is done in moments,
so those that have lingered longest are the least likely to be one.
"""

import asyncio
import logging
import resource
from collections.abc import Awaitable, Callable

from aiohttp import web

from appliance.model.delivery import Refused
from appliance.model.units import KIB, MIB
from appliance.receiver.express import ExpressConnection, ExpressHandler

MAX_CONNECTIONS = 4096
UNVERIFIED_BYTES = 64 * MIB
# Longer than proxies keep an idle connection, so that it is they who close it.
IDLE_SECONDS = 130
_LOOK_SECONDS = 0.02
_LAST_CALL_LOOKS = 12

# Malformed requests from the open internet are no news.
_UNHEARD = logging.Logger("unheard", logging.CRITICAL)

AnyConnection = web.RequestHandler | ExpressConnection


class Connection(web.RequestHandler):
    __slots__ = ("_server", "is_counted", "on_lost", "refused")

    def __init__(self, server: "PublicServer", refused: Refused | None) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            logger=_UNHEARD,
            # The signature covers the bytes as sent.
            auto_decompress=False,
            keepalive_timeout=IDLE_SECONDS,
            read_bufsize=128 * KIB,
            tcp_keepalive=False,
        )
        self._server = server
        self.is_counted = True
        self.on_lost: asyncio.Event | None = None
        # The answer to its first request, if that is already known.
        self.refused = refused

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        if self.on_lost:
            self.on_lost.set()

    def data_received(self, data: bytes) -> None:
        if self.is_counted:
            self._server.count(self, len(data))
        super().data_received(data)


class PublicServer(web.Server):
    def __init__(
        self,
        handler: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]],
        express: ExpressHandler | None = None,
    ) -> None:
        super().__init__(handler)
        # Half of the descriptors stay free for the database, destinations and commands.
        self.max_connections = min(MAX_CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)
        self.is_draining = False
        self._express = express
        # Each is ordered oldest first.
        self._strangers: dict[AnyConnection, None] = {}
        self._proven: dict[AnyConnection, None] = {}
        self._unverified: dict[AnyConnection, int] = {}
        self._unverified_bytes = 0
        self._sweep = self._loop.call_later(IDLE_SECONDS, self._close_idle)

    def __call__(self) -> asyncio.Protocol:  # type: ignore[override]
        return ExpressConnection(self, self._express, self._loop) if self._express else self.full_connection()

    def full_connection(self, refused: Refused | None = None) -> Connection:
        return Connection(self, refused)

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self.admit(handler)

    def connection_lost(self, handler: web.RequestHandler, exc: BaseException | None = None) -> None:
        super().connection_lost(handler, exc)
        self.forget(handler)

    def admit(self, connection: AnyConnection) -> None:
        if len(self._strangers) + len(self._proven) >= self.max_connections:
            # Newcomers keep a share, or idle old friends could shut them out.
            crowd = self._strangers if len(self._strangers) * 4 >= self.max_connections else self._proven
            self._evict(next(iter(crowd)))
        self._strangers[connection] = None

    def count(self, connection: AnyConnection, size: int) -> None:
        self._unverified[connection] = self._unverified.get(connection, 0) + size
        self._unverified_bytes += size
        while self._unverified_bytes > UNVERIFIED_BYTES:
            self._evict(next(iter(self._unverified)))

    def uncount(self, connection: AnyConnection) -> None:
        self._unverified_bytes -= self._unverified.pop(connection, 0)

    def vouch_for(self, connection: AnyConnection) -> None:
        """The connection has carried a verified request."""
        self.forget(connection)
        if connection.transport:
            self._proven[connection] = None

    def forget(self, connection: AnyConnection) -> None:
        self._strangers.pop(connection, None)
        self._proven.pop(connection, None)
        if self._unverified:
            self.uncount(connection)

    async def drain(self, seconds: float) -> None:
        """Once accepting has stopped, hear out the requests that are on their way."""
        self.is_draining = True
        self._sweep.cancel()
        for look in range(round(seconds / _LOOK_SECONDS)):
            is_busy = (
                self._strangers or self._unverified or any(one.is_answering for one in self._express_ones())
            )
            # A kept-alive connection gets a moment to send one more request, whose answer then closes it.
            if not (is_busy or (self._proven and look < _LAST_CALL_LOOKS)):
                break
            await asyncio.sleep(_LOOK_SECONDS)
        for connection in self._express_ones():
            self._evict(connection)
        self.pre_shutdown()
        await self.shutdown(seconds)

    def _express_ones(self) -> list[ExpressConnection]:
        return [one for one in (*self._strangers, *self._proven) if isinstance(one, ExpressConnection)]

    def _close_idle(self) -> None:
        for connection in self._express_ones():
            if not (connection.was_active or connection.is_answering):
                self._evict(connection)
            connection.was_active = False
        self._sweep = self._loop.call_later(IDLE_SECONDS, self._close_idle)

    def _evict(self, connection: AnyConnection) -> None:
        self.forget(connection)
        if connection.transport:
            connection.transport.abort()
