"""`latest`: of the tasks that wait for one resource and ref, only the newest runs."""

import asyncio
import random

import pytest

from appliance.routes import latest
from tests.support.instance import push


@pytest.fixture
def route(destination):
    return f'[routes.app]\nsources = ["github"]\nurl = "{destination.url}"\nlatest = true\n'


def numbers(destination):
    return [one.json["number"] for one in destination.received]


async def queue_up(hookstead, bodies):
    await hookstead.post("/pause", route="app")
    return [await hookstead.send(body) for body in bodies]


async def let_go(hookstead):
    await hookstead.post("/resume", route="app")
    await hookstead.idle()


async def test_thirty_pushes_behind_a_running_one_deploy_once(start, route, destination):
    finished = asyncio.Event()

    async def deploy(received):
        await finished.wait()
        return 200

    destination.answer = deploy
    hookstead = await start(route)
    await hookstead.send(push(0))
    await destination.until(1)
    ids = [await hookstead.send(push(number)) for number in range(1, 31)]
    finished.set()
    await hookstead.idle()
    assert numbers(destination) == [0, 30]
    ignored = await hookstead.items("/tasks", route="app", state="ignored")
    assert [one["reason"] for one in ignored] == [f"superseded by delivery {ids[-1]}"] * 29


async def test_a_retrying_task_gives_way_to_a_newer_one(start, route, destination):
    destination.answer = lambda received: 500 if received.json["number"] == 1 else 200
    hookstead = await start(route)
    await hookstead.send(push(1))
    await hookstead.idle()
    await hookstead.send(push(2))
    await hookstead.pass_time(3)
    assert numbers(destination) == [1, 2]


async def test_a_task_that_when_would_stop_supersedes_nothing(start, route, destination):
    hookstead = await start(route + 'when = "!deleted"')
    await queue_up(hookstead, [push(1), push(2), push(3, deleted=True), push(4, deleted=True)])
    await let_go(hookstead)
    assert numbers(destination) == [2]


async def test_a_replayed_old_delivery_does_not_put_out_a_newer_one(start, route, destination):
    hookstead = await start(route)
    await hookstead.send(push(1))
    [old] = await hookstead.until_tasks(1, route="app", state="done")
    await queue_up(hookstead, [push(2)])
    await hookstead.post("/tasks/replay", ids=[old["id"]])
    await let_go(hookstead)
    assert numbers(destination) == [1, 2, 1]


async def test_a_dropped_task_supersedes_nothing(start, route, destination):
    async def drop_the_newest(received):
        newest = (await hookstead.items("/tasks", route="app"))[0]
        if received.json["number"] == 1:
            await hookstead.post("/tasks/drop", ids=[newest["id"]])
        return 200

    destination.answer = drop_the_newest
    hookstead = await start(route)
    await queue_up(hookstead, [push(1, ref="other"), push(2), push(3)])
    await let_go(hookstead)
    assert numbers(destination) == [1, 2]


@pytest.mark.parametrize("seed", range(4))
async def test_each_resource_and_ref_runs_its_newest_wanted_task(
    start, route, destination, monkeypatch, seed
):
    for name, small in (("SURVEY_ROWS", 7), ("TASKS_PER_WRITE", 3), ("REMEMBERED_LANES", 2)):
        monkeypatch.setattr(latest, name, small)
    pick = random.Random(seed).choice
    hookstead = await start(route + 'when = "wanted"')
    for first in (0, 100):
        bodies = [
            push(
                first + number,
                pick(["a/x", "a/y", "a/z"]),
                pick(["main", "dev", None]),
                wanted=pick([True, False]),
            )
            for number in range(50)
        ]
        destination.received.clear()
        await queue_up(hookstead, bodies)
        await let_go(hookstead)
        newest = {(one["repository"]["id"], one["ref"]): one["number"] for one in bodies if one["wanted"]}
        assert sorted(numbers(destination)) == sorted(newest.values())
    assert await hookstead.items("/tasks", route="app", state="queued") == []
