"""`hookstead listen` as a process of its own."""

import asyncio
import os
import signal
from contextlib import asynccontextmanager

from tests.support.process import COMMAND, ROOT


@asynccontextmanager
async def listening(folder, *arguments, env=None, stdout=asyncio.subprocess.PIPE):
    process = await asyncio.create_subprocess_exec(
        *COMMAND,
        "listen",
        *arguments,
        stdout=stdout,
        stderr=asyncio.subprocess.STDOUT,
        cwd=ROOT,
        env={**os.environ, "HOOKSTEAD_DATA": str(folder.path), **(env or {})},
        start_new_session=True,
    )
    try:
        yield process
    finally:
        await kill(process)


async def kill(process):
    """The whole group, since a one-file build is two processes."""
    if process.returncode is None:
        os.killpg(process.pid, signal.SIGKILL)
    await process.communicate()


async def until_printed(process, words):
    seen = []
    async with asyncio.timeout(30):
        async for line in process.stdout:
            seen.append(line.decode())
            if words in seen[-1]:
                return seen[-1]
    raise AssertionError(f"it ended before printing {words!r}: {seen}")
