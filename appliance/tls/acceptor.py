"""Accepting HTTPS connections.

The event loop's own TLS server hides a connection until its handshake is over, so stalled handshakes
would escape the receiver's limits, and a shutdown could not wait for the healthy ones.
"""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress

MAX_HANDSHAKES = 512
HANDSHAKE_SECONDS = 10
# How long to stop accepting when descriptors or memory have run out.
REST_SECONDS = 0.1


class Acceptor:
    def __init__(
        self,
        listener: socket.socket,
        protocol: Callable[[], asyncio.Protocol],
        context: Callable[[], ssl.SSLContext | None],
    ) -> None:
        self._listener = listener
        self._protocol = protocol
        self._context = context
        # Oldest first.
        self._handshakes: dict[asyncio.Task[None], None] = {}
        self._loop = asyncio.get_running_loop()
        self._resuming: asyncio.TimerHandle | None = None
        listener.setblocking(False)
        self._resume()

    def close(self) -> None:
        """Stop accepting. Handshakes that have begun go on."""
        if self._resuming:
            self._resuming.cancel()
        self._loop.remove_reader(self._listener.fileno())

    async def finish_handshakes(self, seconds: float) -> None:
        if self._handshakes:
            await asyncio.wait(self._handshakes, timeout=seconds)
        for handshake in self._handshakes:
            handshake.cancel()

    def _resume(self) -> None:
        self._loop.add_reader(self._listener.fileno(), self._accept)

    def _accept(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except (BlockingIOError, ConnectionAbortedError):
            return
        except OSError:
            self.close()
            self._resuming = self._loop.call_later(REST_SECONDS, self._resume)
            return
        if (context := self._context()) is None:
            connection.close()
            return
        if len(self._handshakes) >= MAX_HANDSHAKES:
            oldest = next(iter(self._handshakes))
            del self._handshakes[oldest]
            oldest.cancel()
        handshake = self._loop.create_task(self._shake_hands(connection, context))
        handshake.add_done_callback(lambda done: self._handshakes.pop(done, None))
        self._handshakes[handshake] = None

    async def _shake_hands(self, connection: socket.socket, context: ssl.SSLContext) -> None:
        # Failed handshakes from the open internet are no news.
        with suppress(OSError):
            await self._loop.connect_accepted_socket(
                self._protocol, connection, ssl=context, ssl_handshake_timeout=HANDSHAKE_SECONDS
            )
