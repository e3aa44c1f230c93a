import asyncio
import io
import random
import tarfile

import apsw
import pytest
import zstandard

from appliance.backups.copying import copy_snapshot
from appliance.backups.restoring import restore
from appliance.model.errors import Conflict, UserError
from tests.backups.test_taking import members_of
from tests.support.instance import SECRET, push, settings_text
from tests.support.load import forwarding


def contents_of(folder):
    return {
        file: file.read_bytes() for file in folder.path.rglob("*") if file.is_file() and file != folder.lock
    }


def repack(file, change):
    members = members_of(file)
    change(members)
    with zstandard.open(file, "wb") as stream, tarfile.open(fileobj=stream, mode="w|") as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


async def test_all_comes_back_and_routes_wait_to_be_resumed(start, back_up, elsewhere, destination):
    hookstead = await start(forwarding(destination))
    await hookstead.post("/pause", route="app")
    token = (await hookstead.post("/tokens", name="t", role="viewer", workspace="default"))["token"]
    request = hookstead.signed(push(1))
    await hookstead.post_hook(*request)
    file = await back_up(hookstead)

    restored = await elsewhere.restore(file)
    await elsewhere.start()

    assert (restored.deliveries, restored.pending_tasks["app"], restored.tokens) == (1, 1, 1)
    assert (restored.paused_routes, restored.set_aside, restored.to_do) == (["app"], None, [])
    assert elsewhere.token == hookstead.token
    assert (await elsewhere.call("GET", "/status", token=token)).status == 200
    assert (await (await elsewhere.post_hook(*request)).json())["duplicate"]
    await elsewhere.post("/resume", route="app")
    assert [one.body for one in await destination.until(1)] == [request[1]]


async def test_a_route_that_was_running_comes_back_paused(start, back_up, elsewhere, destination):
    await elsewhere.restore(await back_up(await start(forwarding(destination))))
    await elsewhere.start()
    await elsewhere.send()
    await elsewhere.idle()
    assert destination.received == []
    assert len(await elsewhere.items("/tasks", route="app", state="queued")) == 1


async def test_secret_files_and_scripts_come_back_but_nothing_is_written_outside(
    start, back_up, elsewhere, tmp_path
):
    hookstead = await start()
    outside = tmp_path / "etc" / "secret"
    outside.parent.mkdir()
    outside.write_text("far away")
    (hookstead.folder.path / "near").write_text(SECRET)
    (hookstead.folder.path / "deploy.sh").touch(mode=0o755)
    await hookstead.reconfigure(f"""
        [sources.github]
        provider = "github"
        secret = [{{ file = "near" }}, {{ file = "{outside}" }}]
        [routes.deploy]
        sources = ["github"]
        command = ["./deploy.sh"]
    """)
    file = await back_up(hookstead)
    outside.unlink()

    restored = await elsewhere.restore(file)

    assert (elsewhere.folder.path / "near").read_text() == SECRET
    assert (elsewhere.folder.path / "deploy.sh").stat().st_mode & 0o777 == 0o700
    assert not outside.exists()
    copy = elsewhere.folder.secrets / "elsewhere" / outside.relative_to("/")
    assert copy.read_text() == "far away"
    assert restored.to_do[0] == f"{outside} is missing or differs; the backup's copy is {copy}"


async def test_what_was_there_is_set_aside_whole(start, back_up, clock):
    hookstead = await start()
    first = await hookstead.send()
    file = await back_up(hookstead)
    await hookstead.send(push(2))
    with pytest.raises(Conflict, match="in use"):
        await asyncio.to_thread(restore, hookstead.folder, file, clock.now())
    await hookstead.restart("[retention]\nfinished = '9d'")
    await hookstead.stop()

    restored = await asyncio.to_thread(restore, hookstead.folder, file, clock.now())
    await hookstead.start()

    assert [one["id"] for one in await hookstead.items("/deliveries")] == [first]
    old = apsw.Connection(f"{restored.set_aside}/hookstead.db")
    assert old.execute("SELECT count(*) FROM deliveries").get == 2
    assert "9d" in (hookstead.folder.path / restored.set_aside / "hookstead.toml").read_text()
    assert "replaced" in [one["kind"] for one in await hookstead.items("/backups")]


async def test_a_bare_database_keeps_the_settings_that_are_there(start, elsewhere, destination, tmp_path):
    hookstead = await start()
    await hookstead.send()
    await copy_snapshot(hookstead.folder.database, tmp_path / "replica.db")
    elsewhere.folder.create()
    elsewhere.folder.settings_file.write_text(settings_text(forwarding(destination)))

    restored = await elsewhere.restore(tmp_path / "replica.db")

    assert (restored.deliveries, restored.paused_routes, restored.files) == (1, ["app"], [])


async def test_no_damage_gets_past_the_check(start, back_up, elsewhere):
    hookstead = await start()
    await hookstead.send()
    file = await back_up(hookstead)
    await elsewhere.restore(file)
    before, whole, chance = contents_of(elsewhere.folder), file.read_bytes(), random.Random(1)
    damaged = [b"", b"hello", *(whole[: chance.randrange(len(whole) - 200)] for _ in range(8))]
    for place in chance.sample(range(10, len(whole)), 12):
        damaged.append(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])

    for content in damaged:
        file.write_bytes(content)
        with pytest.raises(UserError, match="damaged, cut short or not a Hookstead backup"):
            await elsewhere.restore(file)

    assert contents_of(elsewhere.folder) == before


def with_database(change):
    return lambda members: members.update({"hookstead.db": change(members["hookstead.db"])})


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda members: members.update({"data/../../out": b""}), "it holds 'data/../../out'"),
        (lambda members: members.update({"/out": b""}), "it holds '/out'"),
        (lambda members: members.pop("hookstead.db"), "lacks the database"),
        (with_database(lambda db: db[:60] + (999).to_bytes(4) + db[64:]), "from a newer Hookstead"),
        (with_database(lambda db: db[:60] + bytes(4) + db[64:]), "not a Hookstead database"),
        (with_database(lambda db: db[:8192] + bytes(4096) + db[12288:]), "damaged|malformed"),
    ],
)
async def test_a_whole_archive_of_the_wrong_things_is_refused(start, back_up, elsewhere, change, complaint):
    file = await back_up(await start())
    repack(file, change)
    with pytest.raises(UserError, match=complaint):
        await elsewhere.restore(file)
    assert contents_of(elsewhere.folder) == {}
