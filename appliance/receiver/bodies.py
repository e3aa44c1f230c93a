"""Reading a request's body within the limits of size, time and memory."""

import asyncio
from typing import cast

from aiohttp import HttpVersion11, web
from aiohttp.http_exceptions import HttpProcessingError

from appliance.model.clock import Clock
from appliance.model.delivery import Refused
from appliance.model.documents import MAX_BODY_BYTES, SMALL_BODY_BYTES
from appliance.model.units import MIB
from appliance.receiver.connections import Connection, PublicServer

BODY_SECONDS = 30
LARGE_BODIES_BYTES = 64 * MIB
WAIT_FOR_ROOM_SECONDS = 1.5
# How long a large body may take to get up to speed before it must give way.
GRACE_SECONDS = 1.0


class LargeBodies:
    """The memory that all large bodies share, from their 257th KiB until they are answered."""

    def __init__(self, server: PublicServer, clock: Clock) -> None:
        self._server = server
        self._clock = clock
        self._held: dict[int, tuple[web.BaseRequest, int, float]] = {}
        self._waiters: set[asyncio.Event] = set()

    async def reserve(self, request: web.BaseRequest, size: int) -> None:
        self._held.pop(id(request), None)
        deadline = self._clock.steady() + WAIT_FOR_ROOM_SECONDS
        while sum(held for _, held, _ in self._held.values()) + size > LARGE_BODIES_BYTES:
            if (left := deadline - self._clock.steady()) <= 0 or request.transport is None:
                raise Refused("busy", "too many large bodies at once")
            self._end_stragglers()
            # A connection that is dropped must not go on holding its bytes for the rest of the wait.
            freed = cast(Connection, request.protocol).on_lost = asyncio.Event()
            self._waiters.add(freed)
            try:
                await self._clock.wait(freed, min(left, GRACE_SECONDS))
            finally:
                self._waiters.discard(freed)
        self._held[id(request)] = request, size, self._clock.steady()
        cast(Connection, request.protocol).is_counted = False
        self._server.uncount(request.protocol)

    def release(self, request: web.BaseRequest) -> None:
        if id(request) in self._held:
            del self._held[id(request)]
            cast(Connection, request.protocol).is_counted = request.content.is_eof()
            for waiter in self._waiters:
                waiter.set()

    def _end_stragglers(self) -> None:
        """A body that is too slow to finish in time may not keep its room from one that waits."""
        for request, size, since in self._held.values():
            seconds = self._clock.steady() - since
            lags = request.content.total_bytes - SMALL_BODY_BYTES < size * seconds / BODY_SECONDS
            if seconds >= GRACE_SECONDS and lags and not request.content.is_eof():
                _time_out(request)


async def read_body(request: web.BaseRequest, large: LargeBodies, clock: Clock) -> bytes:
    declared = request.content_length
    if declared and declared > MAX_BODY_BYTES:
        raise _too_large()
    if request.version >= HttpVersion11 and request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0
    timer = clock.call_later(BODY_SECONDS, lambda: _time_out(request))
    chunks, size = [], 0
    try:
        while chunk := await request.content.readany():
            chunks.append(chunk)
            if size <= SMALL_BODY_BYTES < size + len(chunk):
                await large.reserve(request, declared or MAX_BODY_BYTES)
            size += len(chunk)
            if size > MAX_BODY_BYTES:
                raise _too_large()
    except (ConnectionError, HttpProcessingError, web.RequestPayloadError):
        raise Refused("malformed", "the body broke off before its end") from None
    finally:
        timer.cancel()
        # A refusal's traceback keeps this frame, and so the chunks, until the next collection.
        body, chunks = b"".join(chunks) if request.content.at_eof() else b"", []
    return body


def _time_out(request: web.BaseRequest) -> None:
    request.content.set_exception(Refused("too_slow", f"the body is too slow to arrive in {BODY_SECONDS} s"))


def _too_large() -> Refused:
    return Refused("too_large", "the body is larger than 25 MiB")
