"""One measurement of one contender."""

import asyncio
import os
import time
from typing import NamedTuple

from tests.bench.load import send_all
from tests.bench.report import figure, percentile

# Enough for V8 to have compiled its hot paths.
WARM_UP = 2000
SECONDS = 4
# What senders offer while a chore runs.
RATE = 500


class Measured(NamedTuple):
    rate: float
    p99_milliseconds: float


async def measure(starting, requests, works=False, **load):
    """Send for a few seconds. With `works`, time runs until the backlog is empty."""
    os.sync()
    async with starting as contender:
        await send_for_a_while(contender, requests[:WARM_UP], works)
        result, ended = await send_for_a_while(contender, requests[WARM_UP:], works, **load)
    return Measured(result.accepted / (ended - result.began), percentile(result.seconds, 0.99) * 1000)


async def send_for_a_while(contender, requests, works, **load):
    stored_before, finished_before = await contender.counts() if contender.counts else (0, 0)
    deadline = time.perf_counter() + SECONDS
    result = await send_all(contender.url, requests, until=lambda: time.perf_counter() > deadline, **load)
    assert result.accepted == len(result.seconds), f"some were not accepted: {result.statuses}"
    if not contender.counts:
        return result, result.ended
    async with asyncio.timeout(300):
        while True:
            stored, finished = await contender.counts()
            assert stored - stored_before == result.accepted, "some accepted deliveries are not stored"
            if not works or finished - finished_before >= result.accepted:
                return result, time.perf_counter() if works else result.ended
            await asyncio.sleep(0.02)


async def report_senders_during(process, name, chore, requests):
    async def timed():
        began = time.perf_counter()
        await chore()
        return time.perf_counter() - began

    working = asyncio.create_task(timed())
    result = await send_all(process.public, requests, rate=RATE, until=working.done)
    assert result.accepted == len(result.seconds), result.statuses
    figure(f"{name}, beside {RATE} deliveries a second", await working, "s")
    figure("    the senders' p99", percentile(result.seconds, 0.99) * 1000, "ms", under=100)
    figure("    their slowest answer", max(result.seconds) * 1000, "ms")
