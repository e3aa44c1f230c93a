"""A load generator and a sink, as cheap as Python allows: they share the machine with what they measure."""

import asyncio
import re
import time
from collections import Counter, deque
from dataclasses import dataclass, field

from yarl import URL

CONNECTIONS = 64
_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


@dataclass
class Result:
    began: float
    ended: float = 0
    statuses: Counter = field(default_factory=Counter)
    # For each request, the time until its answer.
    seconds: list = field(default_factory=list)

    @property
    def accepted(self):
        return sum(count for status, count in self.statuses.items() if 200 <= status < 300)


class _Messages(asyncio.Protocol):
    """Splits a stream into HTTP messages, of which only one is under way at a time."""

    def connection_made(self, transport):
        self.transport, self._buffer = transport, b""

    def data_received(self, data):
        data = self._buffer + data
        head_end = data.find(b"\r\n\r\n")
        length = _LENGTH.search(data, 0, head_end) if head_end >= 0 else None
        if (length and len(data) >= head_end + 4 + int(length[1])) or (
            not length and data.endswith(b"0\r\n\r\n")
        ):
            self._buffer = b""
            self.message_received(data)
        else:
            self._buffer = data


class _Sender(_Messages):
    def __init__(self, load):
        self._load = load
        self.due_at = None

    def send(self, request, due_at):
        self.due_at = due_at
        self.transport.write(request)

    def message_received(self, message):
        self._load.answered(self, int(message[9:12]))

    def connection_lost(self, error):
        if self.due_at is not None:
            self._load.answered(self, 0)


class _Load:
    def __init__(self, port, requests, rate, reuse):
        self._port, self._requests, self._rate, self._reuse = port, requests, rate, reuse
        self._loop = asyncio.get_running_loop()
        self._next = 0
        self._is_held_up = False
        self._idle = deque()
        self._connecting = set()
        self._finished = self._loop.create_future()

    async def run(self, connections, until):
        self._idle += [await self._connect() for _ in range(connections)]
        self.result = Result(time.perf_counter())
        while not self._finished.done():
            if until and until():
                self._requests = self._requests[: self._next]
                self._note_end()
            self._send_due()
            await asyncio.wait([self._finished], timeout=0.001 if self._rate else 0.1)
        await asyncio.gather(*self._connecting)
        for sender in self._idle:
            sender.transport.close()
        return self.result

    async def _connect(self):
        return (await self._loop.create_connection(lambda: _Sender(self), "127.0.0.1", self._port))[1]

    def _send_due(self):
        now = time.perf_counter()
        while self._next < len(self._requests):
            due_at = self.result.began + self._next / self._rate if self._rate else now
            if due_at > now or not self._idle:
                self._is_held_up = due_at <= now
                return
            # A wait for a free connection is the server's doing, and counts. Our own timer's lateness is not.
            self._idle.popleft().send(self._requests[self._next], due_at if self._is_held_up else now)
            self._next += 1

    def answered(self, sender, status):
        self.result.ended = time.perf_counter()
        self.result.seconds.append(self.result.ended - sender.due_at)
        self.result.statuses[status] += 1
        sender.due_at = None
        if self._reuse and status:
            self._idle.append(sender)
            self._send_due()
        else:
            sender.transport.close()
            self._connecting.add(task := self._loop.create_task(self._replace()))
            task.add_done_callback(self._connecting.discard)
        self._note_end()

    async def _replace(self):
        try:
            self._idle.append(await self._connect())
        except OSError as error:
            if not self._finished.done():
                self._finished.set_exception(error)
        self._send_due()

    def _note_end(self):
        if len(self.result.seconds) == len(self._requests) and not self._finished.done():
            self._finished.set_result(None)


async def send_all(url, requests, rate=None, reuse=True, connections=CONNECTIONS, until=None):
    """Send each request once: as fast as answers come, or at a fixed rate. `until` can end it early."""
    load = _Load(URL(url).port, requests, rate, reuse)
    async with asyncio.timeout(300):
        result = await load.run(connections, until)
    if load._finished.exception():
        raise load._finished.exception()
    return result


class _Taker(_Messages):
    def __init__(self, sink):
        self._sink = sink

    def message_received(self, message):
        self.transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
        self._sink.count += 1


class Sink:
    """A destination that answers 200 at once, and counts."""

    count = 0

    async def __aenter__(self):
        self._server = await asyncio.get_running_loop().create_server(lambda: _Taker(self), "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}/hook"
        return self

    async def __aexit__(self, *error):
        self._server.close()
