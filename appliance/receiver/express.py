"""The short way through the listener, for the usual request: a small signed POST, one at a time.

It uses aiohttp's parser but none of its tasks, requests and responses, which cost as much as verifying
and packing together. At anything else it hands the connection, with the bytes so far, to aiohttp's handler.
"""

import asyncio
from collections.abc import Callable
from http import HTTPStatus
from typing import TYPE_CHECKING, Any, cast

from aiohttp.helpers import rfc822_formatted_time
from aiohttp.http import HttpProcessingError, HttpRequestParser, HttpVersion11, RawRequestMessage
from aiohttp.streams import StreamReader

from appliance.model.delivery import Refused
from appliance.model.documents import SMALL_BODY_BYTES

if TYPE_CHECKING:
    from appliance.receiver.connections import PublicServer

# Gives False to leave the request to aiohttp. Otherwise it calls `answer` or `hand_over` later.
ExpressHandler = Callable[["ExpressConnection", RawRequestMessage, bytes], bool]

# How long a request may take to arrive whole before it counts as unusual.
PATIENCE_SECONDS = 0.5

_HEAD = b"HTTP/1.1 %d %s\r\nContent-Type: application/json\r\nContent-Length: %d\r\nDate: %s\r\n%s\r\n%s"
_PHRASES = {status.value: status.phrase.encode() for status in HTTPStatus}


class ExpressConnection(asyncio.Protocol):
    __slots__ = (
        "_chunks", "_closes", "_handler", "_parser", "_patience", "_request", "_server", "_size",
        "is_answering", "transport", "was_active",
    )  # fmt: skip

    def __init__(
        self, server: "PublicServer", handler: ExpressHandler, loop: asyncio.AbstractEventLoop
    ) -> None:
        self.transport: asyncio.Transport | None = None
        self.is_answering = False
        self.was_active = True
        self._server = server
        self._handler = handler
        self._parser: HttpRequestParser | None = HttpRequestParser(
            cast(Any, _NEVER_PAUSED), loop, SMALL_BODY_BYTES, auto_decompress=False
        )
        # All that has arrived since the last answer.
        self._chunks: list[bytes] = []
        self._size = 0
        self._request: tuple[RawRequestMessage, StreamReader] | None = None
        self._patience: asyncio.TimerHandle | None = None
        self._closes = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._server.admit(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self.transport = self._parser = self._request = None
        self._stop_waiting()
        self._server.forget(self)

    def pause_writing(self) -> None:
        # A sender that reads no answers.
        if self.transport:
            self.transport.abort()

    def data_received(self, data: bytes) -> None:
        assert self.transport
        self._chunks.append(data)
        self._size += len(data)
        if self.is_answering:
            self.transport.pause_reading()
        elif self._size > SMALL_BODY_BYTES or not self._take(data):
            self.hand_over()

    def _take(self, data: bytes) -> bool:
        """False if the request is not the usual kind."""
        assert self._parser
        try:
            requests, upgraded, _ = self._parser.feed_data(data)
        except HttpProcessingError:
            return False
        if requests:
            if upgraded or self._request or len(requests) > 1 or not _is_usual(requests[0][0]):
                return False
            self._request = requests[0]
        if not self._request or not self._request[1].is_eof():
            self._patience = self._patience or asyncio.get_running_loop().call_later(
                PATIENCE_SECONDS, self.hand_over
            )
            self._server.count(self, len(data))
            return True
        message, content = self._request
        body = content.read_nowait()
        if self._patience:
            self._stop_waiting()
            self._chunks = [b"".join(self._chunks)]
        # More than one request's worth means that the start of another has come too.
        if self._chunks[0].find(b"\r\n\r\n") + 4 + len(body) != self._size:
            return False
        self._request, self._closes = None, message.should_close
        self.is_answering = self._handler(self, message, body)
        return self.is_answering

    def answer(self, status: int, body: bytes) -> None:
        self.is_answering, self.was_active = False, True
        if self.transport:
            closes = self._closes or self._server.is_draining
            last = b"Connection: close\r\n" if closes else b""
            date = rfc822_formatted_time().encode()
            self.transport.write(_HEAD % (status, _PHRASES[status], len(body), date, last, body))
            del self._chunks[0]
            self._size = 0
            if closes:
                self.transport.close()
            elif self._chunks:
                self.hand_over()

    def hand_over(self, refused: Refused | None = None) -> None:
        """From here on aiohttp has the connection. With `refused`, that is its answer to this request."""
        transport, received = self.transport, b"".join(self._chunks)
        if transport and not transport.is_closing():
            self.connection_lost(None)
            successor = self._server.full_connection(refused)
            transport.set_protocol(successor)
            successor.connection_made(transport)
            transport.resume_reading()
            successor.data_received(received)

    def _stop_waiting(self) -> None:
        if self._patience:
            self._patience.cancel()
            self._patience = None


def _is_usual(message: RawRequestMessage) -> bool:
    return (
        message.method == "POST"
        and message.version == HttpVersion11
        and not (message.chunked or "Expect" in message.headers or "Content-Encoding" in message.headers)
    )


class _NeverPaused:
    """What the parser's bodies tell to pause. Nothing here lets one grow large enough."""

    def resume_reading(self, resume_parser: bool = True) -> None:
        pass


_NEVER_PAUSED = _NeverPaused()
