import asyncio
import io
import itertools
import json
import os
import shutil
import sys
import tarfile
from pathlib import Path

import apsw
import pytest
import zstandard

from appliance.backups import copying
from appliance.backups.backups import Backups
from appliance.backups.shelf import backups_in
from appliance.model.units import DAY, GIB, MINUTE
from tests.support.instance import push


async def run_job(hookstead):
    return await hookstead.post("/schedule/backup/run", wait=True)


def shelf_of(hookstead):
    return [Path(one.place) for one in backups_in(hookstead.folder.path / "backups")]


def members_of(file):
    content = zstandard.ZstdDecompressor().decompressobj().decompress(file.read_bytes())
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


async def test_a_backup_is_a_private_tar_of_the_database_settings_and_secrets(start):
    hookstead = await start()
    hookstead.folder.secrets.mkdir(exist_ok=True)
    (hookstead.folder.secrets / "unused").write_text("kept all the same")

    assert (await run_job(hookstead))["error"] is None

    [file] = shelf_of(hookstead)
    members = members_of(file)
    assert file.stat().st_mode & 0o777 == 0o600
    assert members["hookstead.toml"] == hookstead.folder.settings_file.read_bytes()
    assert members["data/secrets/unused"] == b"kept all the same"
    assert members["hookstead.db"].startswith(b"SQLite format 3")
    assert json.loads(members["backup.json"])["taken_at"] == "2027-01-01T00:00:00Z"
    assert not list(hookstead.folder.path.rglob(".hookstead-draft*"))


async def test_by_default_one_is_taken_daily(start, clock):
    hookstead = await start()
    for count, wait in enumerate((10 * MINUTE, DAY), 1):
        await hookstead.get("/status")
        clock.advance(wait)
        await hookstead.until(lambda count=count: len(shelf_of(hookstead)) == count)


async def test_rotation_keeps_the_newest_even_after_the_clock_goes_back_and_spares_other_files(start, clock):
    hookstead = await start("[backup]\nkeep = 2")
    for _ in range(3):
        clock.jump_wall_clock(DAY)
        await run_job(hookstead)
    assert [file.name[10:18] for file in shelf_of(hookstead)] == ["20270103", "20270104"]
    own = hookstead.folder.path / "backups" / "hookstead-mine.tar.zst"
    own.touch()

    clock.jump_wall_clock(-10 * DAY)
    await run_job(hookstead)

    assert [file.name[10:18] for file in shelf_of(hookstead)] == ["20261225", "20270104"]
    assert own.exists()


async def test_turned_off_it_writes_nothing(start):
    hookstead = await start("[backup]\nenabled = false")
    assert (await run_job(hookstead))["summary"] == "backups are turned off"
    assert shelf_of(hookstead) == []


async def test_a_failed_shipping_is_tried_again_with_the_same_backup(start, clock, tmp_path):
    far = tmp_path / "far"
    script = "import shutil, sys; shutil.copy(sys.argv[1], sys.argv[2])"
    hookstead = await start(f'[backup]\nship = ["{sys.executable}", "-c", "{script}", "{{file}}", "{far}/b"]')

    failed = await run_job(hookstead)
    assert "the ship command failed (exit status 1)" in failed["error"] and "No such file" in failed["error"]
    far.mkdir()
    clock.jump_wall_clock(10 * MINUTE)
    assert (await run_job(hookstead))["summary"].startswith("shipped")

    [file] = shelf_of(hookstead)
    assert (far / "b").read_bytes() == file.read_bytes()
    assert sorted(one["kind"] for one in await hookstead.items("/backups")) == ["scheduled", "shipped"]


async def test_old_backups_make_room_for_a_new_one_only_if_that_is_enough(start, clock, monkeypatch):
    hookstead = await start()
    for _ in range(3):
        clock.jump_wall_clock(DAY)
        await run_job(hookstead)
    before = shelf_of(hookstead)
    usage = shutil.disk_usage(hookstead.folder.path)._replace(total=100 * GIB)
    mark = 2 * hookstead.core.current.settings.retention.reserve

    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage._replace(free=mark))
    assert "more room in" in (await run_job(hookstead))["error"]
    assert shelf_of(hookstead) == before

    os.truncate(before[0], GIB)
    monkeypatch.setattr(
        shutil, "disk_usage", lambda path: usage._replace(free=mark + GIB * (not before[0].exists()))
    )
    clock.jump_wall_clock(DAY)
    assert (await run_job(hookstead))["error"] is None
    assert shelf_of(hookstead)[:2] == before[1:]


@pytest.mark.parametrize("by_another_process", [False, True])
async def test_a_copy_is_whole_though_commits_fall_between_its_steps(
    start, tmp_path, monkeypatch, by_another_process
):
    hookstead = await start()
    store = hookstead.core.store
    monkeypatch.setattr(copying, "PAGES_PER_STEP", 8)
    submit_chore, other, sent = store.writer.submit_chore, apsw.Connection(str(store.path)), []
    other.set_busy_timeout(5000)

    async def after_a_commit(run):
        sent.append(await hookstead.send(push(len(sent))))
        if by_another_process:
            other.execute("UPDATE inbox SET last_id = last_id + 1")
        return await submit_chore(run)

    monkeypatch.setattr(store.writer, "submit_chore", after_a_commit)
    await copying.copy_in_use(store, tmp_path / "copy.db")
    other.close()

    copy = apsw.Connection(str(tmp_path / "copy.db"))
    assert copy.pragma("integrity_check") == "ok"
    copied = [str(row_id) for (row_id,) in copy.execute("SELECT id FROM deliveries")]
    assert len(sent) > 3 and copied == (sent if by_another_process else sent[:-1])


async def test_a_backup_can_be_cancelled_at_any_step(start, monkeypatch):
    hookstead = await start()
    monkeypatch.setattr(copying, "PAGES_PER_STEP", 16)
    writer = hookstead.core.store.writer
    submit_chore, steps = writer.submit_chore, []

    def cancel_at_the_last(run):
        steps.append(run)
        if len(steps) == last:
            taking.cancel()
        return submit_chore(run)

    monkeypatch.setattr(writer, "submit_chore", cancel_at_the_last)
    for last in itertools.count(1):
        steps.clear()
        taking = asyncio.create_task(hookstead.core.parts[Backups].take_scheduled())
        await asyncio.wait([taking])
        assert not list(hookstead.folder.path.rglob(".hookstead-draft*"))
        if len(steps) < last:
            break
        assert taking.cancelled()
        await hookstead.send(push(last))
    assert last > 3 and taking.result().startswith("wrote")


async def test_only_an_instance_admin_may_download_one(start):
    hookstead = await start()
    token = (await hookstead.post("/tokens", name="t", role="admin", workspace="default"))["token"]
    assert (await hookstead.call("POST", "/backups", token=token)).status == 403
