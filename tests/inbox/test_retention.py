import pytest

from appliance.model.task import NewTask, Queue
from appliance.model.units import DAY, HOUR, MIB
from tests.inbox.outcomes import incompressible, left_of, one_of_each, start_fussy


@pytest.fixture
async def hookstead(start, destination):
    return await start_fussy(start, destination)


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


async def test_a_task_that_waited_too_long_is_counted_and_announced(start):
    hookstead = await start('[routes.app]\nsources = ["github"]\npull = true\n[retention]\nwaiting = "1m"')
    await hookstead.send()
    changes = []
    hookstead.core.store.writer.before_commit.append(lambda txn: changes.extend(txn.changes))
    await hookstead.pass_time(61)
    await hookstead.post("/schedule/retention/run", wait=True)
    assert (await hookstead.metrics())['dead_letters_total{route="app"}'] == 1
    assert [change.data.state for change in changes if change.type == "task"] == ["dead"]
