import base64
import os
import shutil

import pytest

from appliance.alerts.watch import Watch
from appliance.inbox.relief import Relief
from appliance.model.task import NewTask, Queue
from appliance.model.units import DAY, GIB, HOUR, MIB
from tests.support.instance import push


@pytest.fixture
async def hookstead(start, destination):
    """Its route finishes a push to main at once, and makes a dead letter of any other."""
    destination.answer = lambda received: 200 if received.json["ref"].endswith("main") else 400
    return await start(f"""
        [backup]
        enabled = false
        [routes.app]
        sources = ["github"]
        events = ["push"]
        url = "{destination.url}"
        max_attempts = 1
    """)


def incompressible(size):
    return b'{"noise":"%s"}' % base64.b64encode(os.urandom(size))


async def one_of_each(hookstead):
    ids = {
        "done": await hookstead.send(),
        "dead": await hookstead.send(push(ref="broken")),
        "unrouted": await hookstead.send(event="star"),
    }
    await hookstead.idle()
    await hookstead.post("/pause", route="app")
    return ids | {"waiting": await hookstead.send()}


async def left_of(hookstead, ids):
    stored = {one["id"] for one in await hookstead.items("/deliveries")}
    return {name for name, delivery_id in ids.items() if delivery_id in stored}


async def after(hookstead, seconds):
    await hookstead.pass_time(seconds)
    assert (await hookstead.post("/schedule/retention/run", wait=True))["error"] is None


async def test_each_kind_is_kept_for_its_own_time(hookstead):
    ids = await one_of_each(hookstead)

    await after(hookstead, 3 * DAY - HOUR)
    assert await left_of(hookstead, ids) == set(ids)
    await after(hookstead, 2 * HOUR)
    assert await left_of(hookstead, ids) == {"dead", "waiting"}
    await after(hookstead, 27 * DAY)
    assert await left_of(hookstead, ids) == {"waiting"}
    [task] = await hookstead.items("/tasks", route="app")
    assert (task["state"], task["reason"]) == ("dead", "it waited more than 30 d")
    await after(hookstead, 31 * DAY)

    for table in ("deliveries", "bodies", "tasks", "attempts", "receipts"):
        assert await hookstead.sql(f"SELECT * FROM {table}") == []
    assert (await hookstead.get("/status"))["deliveries"] == 0


async def test_the_time_counts_from_the_last_tasks_end(hookstead):
    await hookstead.post("/pause", route="app")
    ids = {"late": await hookstead.send()}
    await after(hookstead, 10 * DAY)
    await hookstead.post("/resume", route="app")
    await after(hookstead, 2 * DAY)
    assert await left_of(hookstead, ids) == {"late"}


async def test_a_senders_id_outlives_its_delivery(hookstead):
    request = hookstead.signed()
    await hookstead.post_hook(*request)
    for days, is_repeat in ((34, True), (2, False)):
        await after(hookstead, days * DAY)
        assert (await (await hookstead.post_hook(*request)).json())["duplicate"] is is_repeat


async def test_a_wall_clock_that_leaps_ahead_removes_nothing(hookstead, clock):
    ids = await one_of_each(hookstead)
    clock.jump_wall_clock(400 * DAY)
    await after(hookstead, 0)
    assert await left_of(hookstead, ids) == set(ids)


async def test_a_task_with_no_delivery_goes_once_it_has_ended(hookstead):
    tasks = [NewTask(Queue("default", "gone"), lane) for lane in "ab"]
    dropped, waiting = await hookstead.core.store.write(hookstead.core.inbox.enqueue, tasks)
    await hookstead.post("/tasks/drop", ids=[str(dropped)])
    await after(hookstead, 4 * DAY)
    assert [task["id"] for task in await hookstead.items("/tasks", route="gone")] == [str(waiting)]


async def test_the_file_shrinks_after_a_flood_has_gone(hookstead):
    for _ in range(4):
        await hookstead.send(incompressible(8 * MIB), event="star")
    await after(hookstead, 4 * DAY)
    [(pages,)] = await hookstead.sql("PRAGMA page_count")
    assert pages * 4096 < 18 * MIB


def leave_free(monkeypatch, free):
    usage = shutil.disk_usage("/")._replace(total=100 * GIB, free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)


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
    assert (await hookstead.post_hook(*hookstead.signed())).status == 503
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


async def test_a_task_that_waited_too_long_is_counted_and_announced(start):
    hookstead = await start('[routes.app]\nsources = ["github"]\npull = true\n[retention]\nwaiting = "1m"')
    await hookstead.send()
    changes = []
    hookstead.core.store.writer.before_commit.append(lambda txn: changes.extend(txn.changes))
    await hookstead.pass_time(61)
    await hookstead.post("/schedule/retention/run", wait=True)
    assert (await hookstead.metrics())['dead_letters_total{route="app"}'] == 1
    assert [change.data.state for change in changes if change.type == "task"] == ["dead"]
