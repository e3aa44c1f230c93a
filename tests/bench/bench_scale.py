"""A million deliveries stored, half of them behind a dead destination."""

import os
import statistics
import time
from functools import partial

from tests.bench.contenders import fetch, serving
from tests.bench.filling import fill
from tests.bench.measuring import RATE, WARM_UP, measure, report_senders_during
from tests.bench.report import figure, median_milliseconds
from tests.bench.traffic import ci_requests
from tests.support.process import Process, free_port

STORED = int(os.environ.get("BENCH_STORED", 1_000_000))
ROUNDS = 5
LONGEST_CHORE_SECONDS = 120
DEAD_ROUTE = f'[routes.app]\nsources = ["github"]\nurl = "http://127.0.0.1:{free_port()}/"\n'


async def run(scratch):
    large = Process(scratch / "large", DEAD_ROUTE)
    await fill(large.folder, STORED, waiting=STORED // 2)
    figure(f"Database with {STORED:,} deliveries", large.folder.database.stat().st_size / 1e6, "MB")
    began = time.perf_counter()
    await large.start()
    figure("From starting to ready", time.perf_counter() - began, "s", under=3)
    await large.stop()
    async with serving(large):
        await _time_reading(large)
    await _compare_with_empty(scratch, large)
    async with serving(large):
        await _time_chores(large)


async def _api(process, path, **body):
    method = "POST" if body else "GET"
    return await fetch(
        f"{process.admin}/api/v1{path}", method, headers=process.authorization, json=body or None
    )


async def _time_reading(process):
    [newest] = (await _api(process, "/deliveries?limit=1"))["items"]
    for path in (
        "/status",
        "/deliveries",
        "/deliveries?limit=1000",
        "/deliveries?resource=*-service-7",
        "/deliveries?status=failed",
        "/deliveries?event=none",
        "/deliveries?q=time+zones",
        f"/deliveries/{newest['id']}",
        "/tasks",
        "/tasks?state=done",
        "/tasks?state=dead",
    ):
        figure(f"GET {path}", await median_milliseconds(partial(_api, process, path)), "ms")
    for words in (["status"], ["deliveries", "list"], ["tasks", "list"], ["check"], ["send"], ["--help"]):
        figure(
            f"hookstead {' '.join(words)}", await median_milliseconds(partial(process.cli, *words), 3), "ms"
        )


async def _compare_with_empty(scratch, large):
    rates = {"empty": [], "large": []}
    for number in range(ROUNDS):
        requests = ci_requests(WARM_UP + 25_000, seed=10 + number)
        for name, process in (("empty", Process(scratch / f"empty{number}", DEAD_ROUTE)), ("large", large)):
            rates[name].append((await measure(serving(process), requests, works=True)).rate)
    on_empty, on_large = (statistics.median(found) for found in rates.values())
    figure("Accepted and applied, empty database", on_empty, "/s")
    figure("Accepted and applied, large database", on_large, "/s")
    figure("    as a share of the empty one's", on_large / on_empty, at_least=0.8)


async def _time_chores(process):
    async def search_everything():
        cursor = ""
        while cursor is not None:
            cursor = (await _api(process, f"/deliveries?q=nowhere+at+all&cursor={cursor}"))["next"]

    async def run_job(name):
        job = await _api(process, f"/schedule/{name}/run", wait=True)
        assert job["error"] is None, job

    async def remove_the_finished():
        process.configure(f'{DEAD_ROUTE}[retention]\nfinished = "2h"')
        await _api(process, "/settings/reload", now=True)
        await run_job("retention")

    chores = {
        "A search of every body": search_everything,
        "A backup": partial(run_job, "backup"),
        "An erasure's search": partial(_api, process, "/erasures", source="github", user_id="987654321"),
        f"Retention of {STORED // 2:,}": remove_the_finished,
    }
    for seed, (name, chore) in enumerate(chores.items(), 20):
        await report_senders_during(
            process, name, chore, ci_requests(RATE * LONGEST_CHORE_SECONDS, seed=seed)
        )
