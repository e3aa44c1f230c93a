"""Killing a busy Hookstead again and again."""

import asyncio
import random
import shutil

import apsw

from tests.support.load import Load, forwarding


async def survive_kills(launch, destination, kills):
    process = await launch(forwarding(destination))
    chance = random.Random(kills)
    async with Load(process, pause=0.002) as load:
        for _ in range(kills):
            await load.until_more(chance.randint(1, 60))
            await asyncio.sleep(chance.uniform(0, 0.05))
            await process.kill()
            # Each killed one-file build leaves 40 MB of unpacked files.
            shutil.rmtree(f"{process.folder.path}-scratch")
            await process.start()
    await load.assert_stored_once()
    await load.assert_forwarded_in_order(destination)
    task_ids = {
        (one.headers["X-GitHub-Delivery"], one.headers["Hookstead-Task"]) for one in destination.received
    }
    assert len(task_ids) == len(load.acknowledged), "a task's id changed between its tries"
    assert await process.stop() == 0
    assert apsw.Connection(str(process.folder.database)).pragma("integrity_check") == "ok"
