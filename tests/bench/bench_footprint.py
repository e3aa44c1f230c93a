"""What Hookstead takes of a machine: memory, disk, and the time to start."""

import asyncio
import statistics
import time

from tests.bench.contenders import hookstead, serving
from tests.bench.load import Sink
from tests.bench.measuring import send_for_a_while
from tests.bench.report import figure, median_milliseconds
from tests.bench.traffic import ci_requests
from tests.support.footprint import megabytes
from tests.support.process import Process

IDLE_SECONDS = 6


async def run(scratch):
    requests = ci_requests(40_000)
    process, starts = Process(scratch / "data"), []
    for _ in range(5):
        began = time.perf_counter()
        await process.start()
        starts.append(time.perf_counter() - began)
        await process.stop()
    figure("From starting to ready", statistics.median(starts), "s", under=2)

    async with serving(process) as contender:
        await asyncio.sleep(IDLE_SECONDS)
        figure("Memory when idle, all processes", megabytes(process), "MB", under=90)
        figure(
            "hookstead status", await median_milliseconds(lambda: process.cli("status")) / 1000, "s", under=1
        )
        result, _ = await send_for_a_while(contender, requests, works=True)
    bodies = sum(len(request.partition(b"\r\n\r\n")[2]) for request in requests[: result.accepted])
    stored = process.folder.database.stat().st_size
    figure("Disk per delivery, with its indexes, task and CI state", stored / result.accepted, "B")
    figure("    as a share of the body", stored / bodies, under=0.333)

    async with Sink() as sink, hookstead(scratch, works=True, forward_to=sink.url) as contender:
        await send_for_a_while(contender, requests, works=True)
        peak = megabytes(contender.process, "VmHWM")
        figure("Most memory at full load, keeping CI state and forwarding", peak, "MB", under=200)
