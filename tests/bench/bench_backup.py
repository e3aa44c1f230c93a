"""What a backup of a large database, and an erasure's search of it, cost the senders."""

import asyncio
import os
import time

from tests.bench.filling import fill
from tests.bench.load import Sink, send_all
from tests.bench.report import figure, percentile
from tests.bench.traffic import ci_requests
from tests.support.load import api, forwarding
from tests.support.process import Process

STORED = int(os.environ.get("BENCH_STORED", 1_000_000))
RATE = 500
LONGEST_SECONDS = 60


async def run(scratch):
    async with Sink() as sink:
        process = Process(scratch / "data", forwarding(sink))
        await fill(process.folder, STORED)
        requests = ci_requests(RATE * LONGEST_SECONDS * 2)
        os.sync()
        await process.start()
        try:
            figure(f"database with {STORED:,} deliveries", process.folder.database.stat().st_size / 1e6, "MB")
            job = await _under_load(process, "backup", "/schedule/backup/run", {"wait": True}, requests[::2])
            assert job["error"] is None, job
            figure("backup: size", sum(file.stat().st_size for file in scratch.rglob("*.zst")) / 1e6, "MB")
            nobody = {"source": "github", "user_id": "987654321"}
            await _under_load(
                process, "erasure of one who is in no delivery", "/erasures", nobody, requests[1::2]
            )
        finally:
            await process.kill()


async def _under_load(process, name, path, body, requests):
    began, ended, log_sizes = time.perf_counter(), [], []
    working = asyncio.create_task(api(process, "POST", path, json=body))
    working.add_done_callback(lambda _: ended.append(time.perf_counter()))
    log = process.folder.path / "hookstead.db-wal"

    def is_over():
        log_sizes.append(log.stat().st_size)
        return working.done()

    result = await send_all(process.public, requests, rate=RATE, until=is_over)
    answer = await working
    assert result.accepted == len(result.seconds), result.statuses
    figure(f"{name}: duration", ended[0] - began, "s")
    figure(
        f"{name}: senders' p99 at {RATE} a second", percentile(result.seconds, 0.99) * 1000, "ms", under=100
    )
    figure(f"{name}: slowest answer", max(result.seconds) * 1000, "ms")
    figure(f"{name}: largest log", max(log_sizes) / 1e6, "MB")
    return answer
