"""How fast each destination works off a backlog, and what `latest` costs behind a long one."""

import asyncio
import json
import shutil
import subprocess
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

from tests.bench.load import Sink, send_all
from tests.bench.report import figure
from tests.bench.traffic import ci_requests, github_headers, on_the_wire
from tests.support.footprint import processor_seconds
from tests.support.instance import push
from tests.support.listener import listening
from tests.support.load import api
from tests.support.nats_server import NatsServer
from tests.support.process import Process

TASKS = 15_000
COMMANDS = 1500
WAITING = 100_000
ROUTE = '[routes.app]\nsources = ["github"]\n'


async def run(scratch):
    requests = ci_requests(TASKS)
    async with Sink() as sink:
        url = f'{ROUTE}url = "{sink.url}"\n'
        for name, settings, some in (
            ("url", url, requests),
            ("url, with a signature of its own", f'{url}secret = "whsec_{"AAAA" * 8}"', requests),
            ("command, one at a time", f'{ROUTE}command = ["true"]', requests[:COMMANDS]),
        ):
            async with backlog(scratch, settings, some) as process:
                await report(name, process, len(some))
        async with (
            backlog(scratch, f"{ROUTE}pull = true", requests) as process,
            listening(process.folder, "app", "--to", sink.url, stdout=subprocess.DEVNULL),
        ):
            await report("pull, through one `listen`", process, TASKS)
        await nats(scratch, requests)
        await latest(scratch, url)


async def nats(scratch, requests):
    if not shutil.which("nats-server"):
        return print("nats: skipped, since nats-server is not installed")
    server = await NatsServer(scratch / "nats").start()
    try:
        await server.add_stream()
        async with backlog(scratch, server.route(), requests) as process:
            return await report("nats", process, len(requests))
    finally:
        await server.kill()


async def latest(scratch, url):
    async with backlog(scratch, f"{url}latest = true", pushes(lambda number: "main")) as process:
        seconds, _ = await work_off(process, WAITING)
        figure(f"latest: {WAITING:,} pushes to one branch, until the newest has run", seconds, "s")
    async with backlog(scratch, f"{url}latest = true", pushes(str)) as process:
        await report(f"latest: one lane of {WAITING:,} different branches", process, 3000)


def pushes(branch):
    bodies = (json.dumps(push(ref=f"refs/heads/{branch(number)}")).encode() for number in range(WAITING))
    return [on_the_wire(github_headers("push", body), body) for body in bodies]


@asynccontextmanager
async def backlog(scratch, settings, requests):
    """A server with these requests waiting on its paused route, and nothing else to do."""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        process = await Process(Path(folder) / "data", settings).start()
        try:
            for route in ("app", "activity"):
                await api(process, "POST", "/pause", json={"route": route})
            assert (await send_all(process.public, requests)).accepted == len(requests)
            yield process
        finally:
            await process.kill()


async def work_off(process, count):
    """The seconds until this many tasks have ended, and the server's processor time for each."""
    began, used = time.perf_counter(), processor_seconds(process)
    await api(process, "POST", "/resume", json={"route": "app"})
    async with asyncio.timeout(120):
        while True:
            [route] = [
                one for one in (await api(process, "GET", "/status"))["routes"] if one["route"] == "app"
            ]
            if (ended := route["done"] + route["ignored"]) >= count:
                seconds = time.perf_counter() - began
                return seconds * count / ended, (processor_seconds(process) - used) / ended
            await asyncio.sleep(0.05)


async def report(name, process, count):
    seconds, processor_each = await work_off(process, count)
    figure(name, count / seconds, "/s")
    figure("    the server's processor time for each", processor_each * 1e6, "µs")
