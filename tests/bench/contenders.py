"""Hookstead and its peers, each started afresh for one measurement.

A contender gives its URL and `counts`: how many deliveries it has stored, and how many it has finished with.
"""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import aiohttp

from tests.support.instance import SECRET
from tests.support.process import Process, free_port

PEERS = Path(__file__).with_name("peers")
EVERYTHING = {"workspace": "default"}


class Contender(NamedTuple):
    url: str
    # None for those that store nothing.
    counts: Callable | None
    process: Process | None = None


def install_peers():
    if missing := [name for name in ("node", "npm", "redis-server", "webhook") if not shutil.which(name)]:
        sys.exit(f"the peers need these programs: {', '.join(missing)}")
    if not (PEERS / "node_modules").exists():
        subprocess.run(["npm", "ci", "--silent"], cwd=PEERS, check=True)


async def fetch(url, method="GET", **options):
    async with aiohttp.request(method, url, raise_for_status=True, **options) as response:
        return json.loads(await response.read())


@asynccontextmanager
async def serving(process, paused=None, route="activity"):
    """Runs a Hookstead, with a route or workspace `paused`. Only the tasks of `route` count as finished."""

    async def counts():
        status = await fetch(f"{process.admin}/api/v1/status", headers=process.authorization)
        routes = [one for one in status["routes"] if one["route"] == route]
        return status["deliveries"], sum(one["done"] + one["ignored"] for one in routes)

    try:
        await process.start()
        if paused:
            await fetch(f"{process.admin}/api/v1/pause", "POST", headers=process.authorization, json=paused)
        yield Contender(process.public, counts, process)
        await process.stop()
    finally:
        await process.kill()


@asynccontextmanager
async def hookstead(scratch, works=False, forward_to=None, paused=None):
    """Default settings. When it forwards, it keeps the CI state as well."""
    settings = f'[routes.app]\nsources = ["github"]\nurl = "{forward_to}"' if forward_to else ""
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        process = Process(Path(folder) / "data", settings)
        route = "app" if forward_to else "activity"
        async with serving(process, paused if works else EVERYTHING, route) as contender:
            yield contender


@asynccontextmanager
async def bullmq(scratch, works=False, forward_to=None):
    port, redis_port = free_port(), free_port()

    async def counts():
        jobs = await fetch(f"http://127.0.0.1:{port}/counts")
        return sum(jobs.values()), jobs["completed"]

    async with AsyncExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir=scratch))
        # No snapshots and no rewriting of the log: both would only slow it down.
        durable = [
            "--appendonly",
            "yes",
            "--appendfsync",
            "always",
            "--save",
            "",
            "--auto-aof-rewrite-percentage",
            0,
        ]
        redis = ["redis-server", "--bind", "127.0.0.1", "--port", redis_port, "--dir", folder, *durable]
        await stack.enter_async_context(_program(redis, redis_port))
        if works:
            await stack.enter_async_context(_program(["node", "worker.js", redis_port, forward_to or ""]))
        await stack.enter_async_context(_program(["node", "receiver.js", port, redis_port, SECRET], port))
        yield Contender(f"http://127.0.0.1:{port}", counts)


@asynccontextmanager
async def plain_aiohttp(scratch, stores=True):
    port = free_port()

    async def counts():
        return await fetch(f"http://127.0.0.1:{port}/counts"), 0

    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        database = [f"{folder}/plain.db"] if stores else []
        async with _program([sys.executable, "plain.py", port, SECRET, *database], port):
            yield Contender(f"http://127.0.0.1:{port}", counts if stores else None)


@asynccontextmanager
async def debian_webhook(scratch):
    signature = {"source": "header", "name": "X-Hub-Signature-256"}
    rule = {"match": {"type": "payload-hmac-sha256", "secret": SECRET, "parameter": signature}}
    hook = {
        "id": "github",
        "execute-command": "/bin/true",
        # Otherwise it answers first, and commands pile up without limit.
        "include-command-output-in-response": True,
        "trigger-rule": rule,
    }
    port, hooks = free_port(), scratch / "hooks.json"
    hooks.write_text(json.dumps([hook]))
    async with _program(["webhook", "-hooks", hooks, "-ip", "127.0.0.1", "-port", port], port):
        yield Contender(f"http://127.0.0.1:{port}", None)


@asynccontextmanager
async def _program(command, port=None):
    process = await asyncio.create_subprocess_exec(
        *map(str, command), cwd=PEERS, stdout=subprocess.DEVNULL, start_new_session=True
    )
    try:
        async with asyncio.timeout(30):
            while port and not await _listens(port):
                await asyncio.sleep(0.05)
        yield
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        await process.wait()


async def _listens(port):
    try:
        _, writer = await asyncio.open_connection("127.0.0.1", port)
    except OSError:
        return False
    writer.close()
    return True
