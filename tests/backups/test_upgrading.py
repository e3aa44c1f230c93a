import asyncio

import apsw
import pytest

from appliance.backups.restoring import undo_upgrade
from appliance.backups.shelf import backups_in
from appliance.model.errors import UserError
from appliance.store import migrate
from appliance.store.connection import stored_format
from tests.support.instance import push

NEWEST = migrate.newest_format()


@pytest.fixture
def next_version(monkeypatch):
    """Makes this a Hookstead with one more migration."""

    def next_version(script="CREATE TABLE added (one)"):
        scripts = migrate.migrations() | {NEWEST + 1: script}
        monkeypatch.setattr(migrate, "migrations", lambda: scripts)

    return next_version


def kinds_on_shelf(hookstead):
    return [one.kind for one in backups_in(hookstead.folder.path / "backups")]


async def test_a_backup_comes_before_an_upgrade_and_undoes_it(start, next_version, clock):
    hookstead = await start()
    await hookstead.send()
    await hookstead.restart()
    assert kinds_on_shelf(hookstead) == []

    next_version()
    await hookstead.restart()
    await hookstead.stop()

    assert kinds_on_shelf(hookstead) == ["before-upgrade"]
    assert stored_format(hookstead.folder.database) == NEWEST + 1
    assert not await asyncio.to_thread(undo_upgrade, hookstead.folder, clock.now() + 5)
    assert await asyncio.to_thread(undo_upgrade, hookstead.folder, clock.now())
    assert stored_format(hookstead.folder.database) == NEWEST


async def test_an_upgrade_is_not_undone_at_the_cost_of_a_delivery(start, next_version, clock):
    hookstead = await start()
    next_version()
    await hookstead.restart()
    await hookstead.send(push(1))
    await hookstead.stop()
    with pytest.raises(UserError, match="going back would lose them"):
        await asyncio.to_thread(undo_upgrade, hookstead.folder, clock.now())


async def test_a_failing_upgrade_changes_nothing_and_spares_the_daily_backups(start, next_version, clock):
    hookstead = await start()
    await hookstead.post("/schedule/backup/run", wait=True)
    next_version("DROP TABLE pauses; nonsense")
    for _ in range(4):
        clock.jump_wall_clock(1)
        with pytest.raises(UserError, match="nonsense"):
            await hookstead.restart()

    assert kinds_on_shelf(hookstead) == ["scheduled", "before-upgrade", "before-upgrade"]
    assert apsw.Connection(str(hookstead.folder.database)).table_exists("main", "pauses")


async def test_no_upgrade_goes_ahead_without_its_backup(start, next_version):
    hookstead = await start()
    next_version()
    unusable = '[backup]\nfolder = "admin.token/backups"\n'
    with pytest.raises(UserError, match="was not upgraded: cannot use the backup folder"):
        await hookstead.restart(unusable)
    assert stored_format(hookstead.folder.database) == NEWEST
    await hookstead.restart(unusable + "before_upgrade = false")


async def test_a_newer_database_is_refused_untouched(start):
    hookstead = await start()
    await hookstead.stop()
    newer = apsw.Connection(str(hookstead.folder.database))
    newer.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
    newer.pragma("user_version", NEWEST + 1)
    newer.close()
    files = [hookstead.folder.database, hookstead.folder.path / "hookstead.db-wal"]
    before = [file.read_bytes() for file in files]

    with pytest.raises(UserError, match="from a newer Hookstead"):
        await hookstead.start()

    assert [file.read_bytes() for file in files] == before
