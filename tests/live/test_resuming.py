import asyncio
import os
import random
import shutil

import pytest

from appliance.live import hub, journal
from appliance.live.journal import Journal
from appliance.model.units import DAY, KIB
from tests.live.clients import change, commit, connect, numbers, take


async def cursors_of(instance, *changes):
    async with await connect(instance) as client:
        await commit(instance, *changes)
        return [message["cursor"] for message in await take(client, len(changes))]


async def test_a_client_gets_what_it_missed_across_a_restart(start):
    instance = await start()
    seen, _ = await cursors_of(instance, change(1), change(2))
    await commit(instance, change(3))
    await instance.restart()
    await commit(instance, change(4))
    client = await connect(instance, after=seen)
    await commit(instance, change(5))
    assert await numbers(client, 4) == [2, 3, 4, 5]


@pytest.mark.parametrize("seed", range(3))
async def test_reconnecting_at_any_moment_gives_each_change_once_and_in_order(start, monkeypatch, seed):
    monkeypatch.setattr(journal, "PAGE_ROWS", 3)
    monkeypatch.setattr(hub, "RECENT_BATCHES", 4)
    instance, chance, total = await start(), random.Random(seed), 150

    async def write():
        for first in range(0, total, 3):
            await commit(instance, *map(change, range(first, first + 3)))
            if chance.random() < 0.2:
                instance.core.parts[hub.Hub].recheck()

    async def follow():
        seen, cursor = [], "0"
        while len(seen) < total:
            async with await connect(instance, after=cursor) as client:
                messages = await take(client, min(chance.randint(1, 50), total - len(seen)))
            seen += [message["data"]["n"] for message in messages]
            cursor = messages[-1]["cursor"]
        return seen

    _, *followed = await asyncio.gather(write(), follow(), follow(), follow())
    assert followed == [list(range(total))] * 3


async def test_a_cursor_that_is_too_old_is_told_to_reload_but_the_newest_never_is(start, clock):
    instance = await start()
    old, newest = await cursors_of(instance, change(1), change(2))
    clock.advance(DAY + 1)
    await instance.core.parts[Journal].trim()
    behind, up_to_date = await connect(instance, after=old), await connect(instance, after=newest)
    [told] = await take(behind, 1)
    assert (told["type"], told["cursor"]) == ("reload", newest)
    await commit(instance, change(3))
    assert await numbers(behind, 1) == await numbers(up_to_date, 1) == [3]


async def test_a_cursor_from_after_a_restored_backup_is_told_to_reload(start, clock, tmp_path):
    instance = await start()
    [before_backup] = await cursors_of(instance, change(1))
    await instance.stop()
    shutil.copy(instance.folder.database, tmp_path / "backup")
    await instance.start()
    clock.advance(1)
    [undone] = await cursors_of(instance, change(2))
    await instance.stop()
    shutil.copy(tmp_path / "backup", instance.folder.database)
    clock.advance(1)
    await instance.start()
    assert await numbers(await connect(instance, after=undone), 1) == ["reload"]
    await commit(instance, change(3), change(4))
    assert await numbers(await connect(instance, after=undone), 1) == ["reload"]
    assert await numbers(await connect(instance, after=before_backup), 2) == [3, 4]


async def test_the_journal_trims_itself_to_its_size(start, monkeypatch):
    monkeypatch.setattr(journal, "KEPT_BYTES", 40 * KIB)
    monkeypatch.setattr(journal, "TRIM_BYTES", 10 * KIB)
    instance = await start()
    for n in range(50):
        await commit(instance, change(n, noise=os.urandom(4 * KIB)))

    async def is_small():
        [(size,)] = await instance.sql("SELECT sum(length(changes)) FROM journal")
        return 30 * KIB < size < 55 * KIB

    await instance.until(is_small)


async def test_an_erasure_leaves_nothing_to_replay(start):
    instance = await start()
    watching = await connect(instance)
    await commit(instance, change(1))
    await commit(instance, change(2, author="ada"))
    seen, _ = await take(watching, 2)
    await instance.core.store.write(instance.core.parts[hub.Hub].forget)
    assert await instance.sql("SELECT changes FROM journal") == [(None,)]
    assert await numbers(await connect(instance, after=seen["cursor"]), 1) == ["reload"]
