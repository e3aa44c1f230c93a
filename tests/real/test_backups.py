"""A backup taken under load, and a Litestream replica, each restore whole."""

import asyncio
import shutil

import apsw
import pytest

from tests.support.load import Load, api, eventually, forwarding, stored_ids, until_all_done
from tests.support.process import Process


@pytest.fixture
async def successor(tmp_path):
    process = Process(tmp_path / "successor")
    yield process
    await process.kill()


async def assert_whole(successor, acknowledged, destination):
    """It has all that was acknowledged, and forwards what was pending once it is told to."""
    await successor.start()
    stored = await stored_ids(successor)
    assert set(acknowledged) <= set(stored) and len(stored) == len(set(stored))
    await destination.start()
    assert (await successor.cli("resume", "--route", "app"))[0] == 0
    await until_all_done(successor)
    assert {one.headers["X-GitHub-Delivery"] for one in destination.received} >= set(stored)


async def test_a_backup_taken_under_load(launch, successor, destination, tmp_path):
    process = await launch(forwarding(destination))
    file = tmp_path / "backup.tar.zst"
    async with Load(process, size=40_000) as load:
        await destination.until(500)
        await destination.stop()
        await load.until_more(500)
        before = list(load.acknowledged)
        status, printed = await process.cli("backup", file)
        assert status == 0, printed
    load.assert_all_answered()
    await process.kill()
    # The settings come back too, and with them the ports.
    successor.public, successor.admin = process.public, process.admin

    status, printed = await successor.cli("restore", file)

    assert status == 0 and "hookstead resume --route app" in printed, printed
    assert "must be repeated" in printed and "pending tasks (" in printed
    await assert_whole(successor, before, destination)


async def test_a_backup_of_a_killed_hookstead(launch, successor, destination, tmp_path):
    process = await launch(forwarding(destination))
    await destination.stop()
    async with Load(process) as load:
        await load.until_more(50)
    await process.kill()
    successor.public, successor.admin = process.public, process.admin

    status, printed = await process.cli("backup", process.folder.database)
    assert status == 1 and "is not a backup, so it was not overwritten" in printed
    assert (await process.cli("backup", tmp_path))[0] == 0
    assert (await successor.cli("restore", *tmp_path.glob("*.tar.zst")))[0] == 0

    await assert_whole(successor, load.acknowledged, destination)


@pytest.mark.skipif(not shutil.which("litestream"), reason="litestream is not installed")
async def test_a_litestream_replica(launch, successor, destination, tmp_path):
    process = await launch(forwarding(destination))
    config, replica = tmp_path / "litestream.yml", tmp_path / "replica.db"
    config.write_text(
        f"dbs:\n  - path: {process.folder.database}\n    replica:\n      path: {tmp_path}/far\n"
    )

    async def litestream(command, *arguments):
        return await asyncio.create_subprocess_exec("litestream", command, "-config", config, *arguments)

    async def replica_has_caught_up():
        replica.unlink(missing_ok=True)
        if await (await litestream("restore", "-o", replica, process.folder.database)).wait():
            return False
        db = apsw.Connection(str(replica))
        count = db.execute("SELECT count(*) FROM deliveries").get
        db.close()
        return count == len(load.acknowledged)

    replicating = await litestream("replicate")
    try:
        async with Load(process, size=20_000) as load:
            await destination.until(1000)
            assert (await api(process, "POST", "/schedule/backup/run", json={"wait": True}))["error"] is None
            load.assert_all_answered()
            await process.kill()
            await process.start()
            await destination.stop()
            await load.until_more(1000)
        await eventually(replica_has_caught_up)
    finally:
        replicating.terminate()
        await replicating.wait()
    await process.kill()
    successor.configure(forwarding(destination))

    status, printed = await successor.cli("restore", replica)

    assert status == 0, printed
    await assert_whole(successor, load.acknowledged, destination)
