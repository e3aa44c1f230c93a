"""Twenty minutes of CI traffic with short retention. Whatever is used must level off."""

import asyncio
import os
import statistics
import time
from itertools import islice

from appliance.store.wal import WAL_KEPT_BYTES
from tests.bench.load import Sink, send_all
from tests.bench.traffic import ci_events, github_headers, on_the_wire
from tests.support.footprint import descriptors, megabytes
from tests.support.load import api, forwarding, until_all_done

MINUTES = float(os.environ.get("SOAK_MINUTES", 20))
RATE = 50
ROUND_SECONDS = 5
# How far the last quarter may lie above the second: a share of it, and an amount.
LEEWAY = {"memory MB": (0.05, 3), "descriptors": (0, 5), "log MB": (0.25, 4), "database MB": (0.1, 1)}


async def test_memory_descriptors_log_and_database_level_off(launch):
    async with Sink() as sink:
        process = await launch(f"""{forwarding(sink)}
            [retention]
            finished = "30s"
            ids = "1m"
            activity = "1m"
            [backup]
            every = "2m"
            keep = 2
        """)
        database = process.folder.database
        # Dated a month back, so that none lies in the future and activity forgets them too.
        events = ci_events(repositories=30, since=time.time() - 30 * 86400)
        samples, sent = [], 0
        for _ in range(round(MINUTES * 60 / ROUND_SECONDS)):
            batch = islice(events, RATE * ROUND_SECONDS)
            requests = [on_the_wire(github_headers(kind, body), body) for kind, body in batch]
            result = await send_all(process.public, requests, rate=RATE, connections=8)
            assert result.accepted == len(requests), result.statuses
            sent += len(requests)
            await asyncio.gather(
                *(api(process, "GET", path) for path in ("/status", "/deliveries", "/tasks"))
            )
            sizes = [os.stat(f"{database}{ending}").st_size / 1e6 for ending in ("-wal", "")]  # noqa: PTH116
            samples.append(dict(zip(LEEWAY, (megabytes(process), descriptors(process), *sizes), strict=True)))
        await until_all_done(process)

    assert sink.count == sent
    assert not [line for line in process.log if line.get("level") == "error"]
    size = len(samples) // 4
    quarters = {
        name: [statistics.median(one[name] for one in samples[n * size : (n + 1) * size]) for n in range(4)]
        for name in LEEWAY
    }
    for name, medians in quarters.items():
        print(f"{name}, by quarter:", *(f"{median:.1f}" for median in medians))
    for name, (share, amount) in LEEWAY.items():
        assert quarters[name][3] <= quarters[name][1] * (1 + share) + amount, name
    assert max(one["log MB"] for one in samples) * 1e6 <= 2 * WAL_KEPT_BYTES
