import asyncio
import shutil

import pytest
from msgspec.structs import replace

from appliance.alerts.watch import Watch
from appliance.inbox.disk import NoRoomYet
from appliance.inbox.relief import SHORTEST_REST_SECONDS, Relief
from appliance.model.units import GIB, MIB
from tests.inbox.outcomes import incompressible, left_of, one_of_each, start_fussy


@pytest.fixture
async def hookstead(start, destination):
    return await start_fussy(start, destination)


def leave_free(monkeypatch, free):
    usage = shutil.disk_usage("/")._replace(total=100 * GIB, free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)


def shrink_disk(monkeypatch, hookstead, total):
    """From now on the data folder's files are all that is on a disk of this size."""
    usage = shutil.disk_usage("/")._replace(total=total)

    def left(path):
        files = hookstead.folder.path.glob("hookstead.db*")
        return usage._replace(free=total - sum(file.stat().st_size for file in files))

    monkeypatch.setattr(shutil, "disk_usage", left)


async def waits_for_room(hookstead, body=None):
    """The request, still unanswered after a search for room."""
    disk = hookstead.core.inbox.disk
    awaited = disk.awaited_bytes
    sending = asyncio.create_task(hookstead.post_hook(*hookstead.signed(body)))
    while disk.awaited_bytes == awaited:
        assert not sending.done()
        await hookstead.core.store.write(lambda txn: None)
    await hookstead.clock.someone_waits(SHORTEST_REST_SECONDS)
    return sending


async def test_low_disk_removes_only_finished_deliveries_and_says_so(hookstead, monkeypatch):
    ids = await one_of_each(hookstead)
    relief = hookstead.core.parts[Relief]
    await relief.look()
    assert await left_of(hookstead, ids) == set(ids)

    leave_free(monkeypatch, 200 * MIB)
    await relief.look()

    assert await left_of(hookstead, ids) == {"dead", "waiting"}
    warning = "the disk is running low, with 200 MiB free; 2 finished deliveries were removed early"
    assert {"level": "problem", "message": warning} in (await hookstead.get("/status"))["notices"]
    assert (await hookstead.metrics())["removed_early_total"] == 2
    await hookstead.send()


async def test_low_disk_takes_the_oldest_and_no_more_than_it_needs(hookstead, monkeypatch):
    await hookstead.reconfigure('[retention]\nreserve = "8MiB"')
    ids = {name: await hookstead.send(incompressible(8 * MIB), event="star") for name in ("old", "new")}
    await hookstead.idle()
    leave_free(monkeypatch, 15 * MIB)
    await hookstead.core.parts[Relief].look()
    assert await left_of(hookstead, ids) == {"new"}


async def test_health_returns_with_the_room_though_no_delivery_comes(hookstead, monkeypatch, clock):
    async def health():
        return (await hookstead.http.get(f"{hookstead.urls.public}/healthz")).status

    leave_free(monkeypatch, 100 * MIB)
    sending = await waits_for_room(hookstead)
    assert await health() == 200
    clock.advance(2)
    assert (await sending).status == 503
    assert await health() == 503
    leave_free(monkeypatch, GIB)
    await hookstead.core.parts[Relief].look()
    assert await health() == 200


async def test_low_disk_is_told_to_system_alerts(start, destination, monkeypatch):
    hookstead = await start(
        f'[alerts.ops]\non = ["system"]\nnotify = ["json://127.0.0.1:{destination.port}/"]'
    )
    leave_free(monkeypatch, 200 * MIB)
    await hookstead.core.parts[Relief].look()
    await hookstead.core.parts[Watch].look()
    [told] = await destination.until(1)
    assert "The disk is running low" in told.json["title"]


@pytest.mark.parametrize("body", [None, incompressible(MIB)], ids=["small", "large"])
async def test_a_delivery_waits_for_room_and_is_stored_once_there_is_some(hookstead, monkeypatch, body):
    leave_free(monkeypatch, 100 * MIB)
    sending = await waits_for_room(hookstead, body)
    assert await hookstead.items("/deliveries") == []
    leave_free(monkeypatch, GIB)
    await hookstead.core.parts[Relief].look()
    assert (await sending).status == 202
    assert len(await hookstead.items("/deliveries")) == 1
    assert await hookstead.items("/refusals") == []


async def test_once_one_has_waited_in_vain_the_next_are_refused_at_once(hookstead, monkeypatch, clock):
    leave_free(monkeypatch, 100 * MIB)
    first = await waits_for_room(hookstead)
    clock.advance(2)
    for response in (await first, await hookstead.post_hook(*hookstead.signed())):
        assert (response.status, await response.json()) == (503, {"message": "the disk is nearly full"})
    assert await hookstead.items("/deliveries") == []


async def test_room_is_made_for_a_body_larger_than_the_reserve(hookstead, monkeypatch, clock):
    await hookstead.reconfigure('[retention]\nreserve = "2MiB"')
    ids = {"old": await hookstead.send(incompressible(8 * MIB), event="star")}
    await hookstead.idle()
    shrink_disk(monkeypatch, hookstead, 32 * MIB)
    clock.advance(2)
    assert await hookstead.core.parts[Relief].look()
    assert await left_of(hookstead, ids) == {"old"}

    ids["new"] = await hookstead.send(incompressible(8 * MIB), event="star")
    assert await left_of(hookstead, ids) == {"new"}


async def test_a_body_that_does_not_fit_keeps_out_none_that_share_its_commit(hookstead, monkeypatch, clock):
    inbox = hookstead.core.inbox
    small = await inbox.delivery(int(await hookstead.send()))
    large = replace(small, provider_id="large", body=incompressible(MIB))
    leave_free(monkeypatch, 129 * MIB + (await hookstead.core.store.read(inbox.disk.measure)).owed)
    clock.advance(2)
    refused, stored = await asyncio.gather(
        inbox.accept_small(large),
        inbox.accept_small(replace(small, provider_id="small")),
        return_exceptions=True,
    )
    assert isinstance(refused, NoRoomYet)
    assert not stored.duplicate


async def test_what_is_still_in_the_log_counts_against_the_disk(hookstead):
    async def owed():
        return (await hookstead.core.store.read(hookstead.core.inbox.disk.measure)).owed

    await hookstead.send(incompressible(4 * MIB), event="star")
    await hookstead.idle()
    assert 4 * MIB < await owed() < 6 * MIB
    await hookstead.core.store.writer.checkpoint()
    assert await owed() == 0


@pytest.mark.parametrize("body", [None, incompressible(MIB)], ids=["small", "large"])
async def test_a_delivery_does_not_pass_one_that_waits(hookstead, monkeypatch, body):
    leave_free(monkeypatch, 100 * MIB)
    first = await waits_for_room(hookstead, body)
    leave_free(monkeypatch, GIB)
    second = await waits_for_room(hookstead, body)
    await hookstead.core.parts[Relief].look()
    assert [(await sending).status for sending in (first, second)] == [202, 202]


async def test_a_small_delivery_passes_a_large_one_that_waits(hookstead, monkeypatch, clock):
    leave_free(monkeypatch, 132 * MIB)
    large = await waits_for_room(hookstead, incompressible(8 * MIB))
    await hookstead.send()
    clock.advance(2)
    assert (await large).status == 503


async def test_the_log_is_kept_to_a_tenth_of_a_small_disk(start, monkeypatch):
    usage = shutil.disk_usage("/")._replace(total=40 * MIB, free=40 * MIB)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    hookstead = await start()
    await hookstead.post("/pause", route="activity")
    await hookstead.send(incompressible(8 * MIB))
    await hookstead.core.store.writer.cut_back_log()
    assert hookstead.core.store.file_sizes()[1] <= 4 * MIB


async def test_after_removing_much_it_looks_for_more_before_it_rests_or_drops_a_backup(
    hookstead, monkeypatch
):
    relief, asked = hookstead.core.parts[Relief], []
    relief.last_resorts.append(lambda: asked.append("to drop something"))
    for _ in range(2):
        await hookstead.send(incompressible(8 * MIB), event="star")
    await hookstead.idle()
    leave_free(monkeypatch, 150 * MIB)
    monkeypatch.setattr(hookstead.core.inbox.disk, "ran_low", looks_again := asyncio.Event())

    assert await relief.look()
    assert looks_again.is_set() and not asked
    assert not await relief.look()
    assert asked
