"""From a request being sent to its messages being received, with many clients on the live stream."""

import asyncio
import json
import re
import struct
import time
from array import array
from bisect import bisect_left

from yarl import URL

from tests.bench.contenders import serving
from tests.bench.load import send_all
from tests.bench.report import figure, percentile
from tests.bench.traffic import ci_requests
from tests.support.footprint import processor_seconds
from tests.support.process import Process

RATE = 200
# Over before the server's first ping, which these clients would not answer.
SECONDS = 15


class Listener(asyncio.Protocol):
    """Notes only when how many bytes had come. All get the same ones, so one keeps them to be read later."""

    def __init__(self, process, keeps_bytes):
        self.upgraded = asyncio.get_running_loop().create_future()
        self.kept = bytearray() if keeps_bytes else None
        self.times, self.totals, self.total = array("d"), array("q"), 0
        self._request = (
            "GET /api/v1/live HTTP/1.1\r\nHost: 127.0.0.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
            f"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n"
            f"Authorization: {process.authorization['Authorization']}\r\n\r\n"
        )

    def connection_made(self, transport):
        self.transport = transport
        transport.write(self._request.encode())

    def data_received(self, data):
        if not self.upgraded.done():
            self.upgraded.set_result(data)
            return
        self.total += len(data)
        self.times.append(time.perf_counter())
        self.totals.append(self.total)
        if self.kept is not None:
            self.kept += data

    def had_at(self, total):
        return self.times[bisect_left(self.totals, total)]


def messages_in(stream):
    """Each with the number of bytes up to its end."""
    end = 0
    while end < len(stream):
        start, length = end + 2, stream[end + 1]
        if length == 126:
            start, (length,) = start + 2, struct.unpack_from("!H", stream, start)
        end = start + length
        yield json.loads(stream[start:end]), end


async def listen(process, count):
    loop, port, listeners = asyncio.get_running_loop(), URL(process.admin).port, []
    for _ in range(count):
        _, listener = await loop.create_connection(
            lambda: Listener(process, not listeners), "127.0.0.1", port
        )
        assert (await listener.upgraded).startswith(b"HTTP/1.1 101")
        listeners.append(listener)
    return listeners


async def measure(folder, clients, target):
    requests = ci_requests(RATE * SECONDS)
    places = {re.search(rb"X-GitHub-Delivery: (\S+)", one)[1].decode(): n for n, one in enumerate(requests)}
    process = Process(folder)
    async with serving(process) as server:
        listeners = await listen(process, clients)
        busy_before = processor_seconds(process)
        result = await send_all(server.url, requests, rate=RATE)
        async with asyncio.timeout(5):
            while (await server.counts())[1] < len(requests) or len({one.total for one in listeners}) > 1:
                await asyncio.sleep(0.1)
        await asyncio.sleep(0.1)
        busy = processor_seconds(process) - busy_before
        for listener in listeners:
            listener.transport.close()

    sent_at, ends = {}, {"its delivery": {}, "its run or job": {}}
    for message, end in messages_in(listeners[0].kept):
        data = message["data"]
        if message["type"] == "delivery":
            sent_at[data["id"]] = result.began + places[data["provider_id"]] / RATE
            ends["its delivery"][data["id"]] = end
        elif message["type"] == "task":
            # It follows the change of state that the task made, in the same commit.
            ends["its run or job"][data["delivery_id"]] = end
    for name, found in ends.items():
        assert len(found) == len(requests)
        took = [(one.had_at(end) - sent_at[id]) * 1000 for id, end in found.items() for one in listeners]
        figure(
            f"{clients:,} clients, {RATE} a second: request to {name}, median", percentile(took, 0.5), "ms"
        )
        figure(
            f"{clients:,} clients, {RATE} a second: request to {name}, p99",
            percentile(took, 0.99),
            "ms",
            under=target,
        )
    figure(f"{clients:,} clients, {RATE} a second: the server's use of one core", busy / SECONDS * 100, "%")


async def run(scratch):
    await measure(scratch / "usual", 200, target=25)
    await measure(scratch / "many", 2000, target=None)
