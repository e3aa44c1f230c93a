import asyncio

import pytest
from aiohttp import web

from tests.support.instance import push

HOUR, DAY = 3600, 86400


@pytest.fixture
def route(destination):
    return f'[routes.app]\nsources = ["github"]\nurl = "{destination.url}"\n'


def numbers(destination):
    return [one.json["number"] for one in destination.received]


async def states(hookstead):
    return [(task["state"], task["attempts"]) for task in reversed(await hookstead.items("/tasks"))]


async def test_a_retrying_task_holds_its_lane_and_nothing_else(start, route, destination):
    destination.answer = lambda received: 500 if len(destination.received) == 1 else 200
    hookstead = await start(route)
    await hookstead.send(push(1))
    await hookstead.send(push(2))
    await hookstead.idle()
    await hookstead.send(push(3, "acme/other"))
    await hookstead.idle()
    assert numbers(destination) == [1, 3]
    _, second, first = await hookstead.items("/tasks")
    assert second["held_by"] == first["id"]
    await hookstead.pass_time(2.3)
    assert numbers(destination) == [1, 3, 1, 2]
    tries = [destination.received[place].headers for place in (0, 2)]
    assert [one["Hookstead-Attempt"] for one in tries] == ["1", "2"]
    assert {one["Hookstead-Task"] for one in tries} == {first["id"]}


async def test_a_dead_letter_releases_its_lane_and_a_replay_starts_afresh(start, route, destination):
    destination.answer = lambda got: web.Response(status=500, text="boom") if got.json["number"] == 1 else 200
    hookstead = await start(route)
    await hookstead.send(push(1))
    await hookstead.send(push(2))
    await hookstead.pass_time(HOUR, step=300)
    assert numbers(destination) == [1] * 10 + [2]
    [dead] = await hookstead.items("/tasks", state="dead")
    assert dead["reason"] == "HTTP 500, after 10 attempts"
    history = (await hookstead.get(f"/tasks/{dead['id']}"))["history"]
    assert [(one["status"], one["output"]) for one in history] == [(500, "boom")] * 10
    assert len(await hookstead.items("/deliveries", status="failed")) == 1

    assert await hookstead.post("/tasks/replay", state="dead") == {"replayed": 1}
    await hookstead.pass_time(HOUR, step=300)
    assert numbers(destination)[11:] == [1] * 10
    assert destination.received[-1].headers["Hookstead-Task"] != dead["id"]
    assert (await hookstead.metrics())['dead_letters_total{route="app"}'] == 2


@pytest.mark.parametrize("status", [None, 500, 503, 429])
async def test_six_hours_of_outage_make_no_dead_letter(start, route, destination, status):
    hookstead = await start(route)
    destination.answer = lambda received: status
    if status is None:
        await destination.stop()
    for number in range(8):
        await hookstead.send(push(number, f"acme/{number % 4}"))
    await hookstead.pass_time(6 * HOUR, step=600)
    assert all(state == "queued" and attempts <= 1 for state, attempts in await states(hookstead))
    assert "is down" in (await hookstead.get("/status"))["notices"][0]["message"]
    if status is None:
        await destination.start()
    else:
        assert {number % 4 for number in numbers(destination)[-8:]} == {0, 1, 2, 3}
    destination.answer, destination.received = (lambda received: 200), []
    await hookstead.pass_time(300)
    assert sorted(numbers(destination)) == list(range(8))
    assert all(numbers(destination).index(n) < numbers(destination).index(n + 4) for n in range(4))


async def test_a_destination_down_for_three_days_makes_dead_letters(start, route, destination):
    hookstead = await start(route)
    await destination.stop()
    await hookstead.send()
    await hookstead.pass_time(3 * DAY, step=3 * HOUR)
    [task] = await hookstead.items("/tasks", state="dead")
    assert "down for 3 d" in task["reason"]
    assert len((await hookstead.get(f"/tasks/{task['id']}"))["history"]) == 20


async def test_a_503_spends_attempts_while_other_lanes_succeed(start, route, destination):
    destination.answer = lambda received: 503 if received.json["number"] == 1 else 200
    hookstead = await start(route + "max_attempts = 2")
    await hookstead.send(push(1))
    for _ in range(2):
        await hookstead.idle()
        await hookstead.send(push(2, "acme/other"))
        await hookstead.pass_time(300)
    assert (await states(hookstead))[0] == ("dead", 2)


@pytest.mark.parametrize(
    ("asked", "waited"), [("90", 90), ("999999", HOUR), ("Fri, 01 Jan 2027 00:02:00 GMT", 120)]
)
async def test_retry_after_is_obeyed_up_to_an_hour(start, route, destination, asked, waited):
    destination.answer = lambda received: web.Response(status=429, headers={"Retry-After": asked})
    hookstead = await start(route)
    await hookstead.send()
    await hookstead.pass_time(waited - 1)
    assert len(destination.received) == 1
    await hookstead.pass_time(1)
    assert len(destination.received) == 2


@pytest.mark.parametrize("jump", [-400 * DAY, 400 * DAY])
async def test_a_jump_of_the_wall_clock_neither_hastens_nor_stalls_a_retry(
    start, route, destination, clock, jump
):
    destination.answer = lambda received: 500
    hookstead = await start(route)
    await hookstead.send()
    await hookstead.idle()
    clock.jump_wall_clock(jump)
    await hookstead.post("/schedule/retention/run", wait=True)
    await hookstead.pass_time(1)
    assert len(destination.received) == 1
    await hookstead.pass_time(1.3)
    assert len(destination.received) == 2


async def test_another_lanes_success_does_not_cut_retry_after_short(start, route, destination):
    later = {"status": 429, "headers": {"Retry-After": "90"}}
    destination.answer = lambda received: web.Response(**later) if received.json["number"] == 1 else 200
    hookstead = await start(route)
    await hookstead.send(push(1))
    await hookstead.idle()
    await hookstead.send(push(2, "acme/other"))
    await hookstead.pass_time(89)
    assert numbers(destination) == [1, 2]
    await hookstead.pass_time(1)
    assert numbers(destination) == [1, 2, 1]


async def test_a_time_out_spends_an_attempt(start, route, destination, clock):
    destination.answer = lambda received: asyncio.Event().wait()
    hookstead = await start(route + 'timeout = "5s"\nmax_attempts = 1')
    await hookstead.send()
    await destination.until(1)
    clock.advance(5)
    assert "no result within 5 s" in (await hookstead.until_tasks(1, state="dead"))[0]["reason"]


async def test_lanes_that_fail_while_others_succeed_hold_up_no_other(start, route, destination):
    later = {"status": 500, "headers": {"Retry-After": "600"}}
    destination.answer = lambda received: web.Response(**later) if received.json["number"] < 3 else 200
    hookstead = await start(route)
    for number in range(3):
        for body in (push(number, f"acme/{number}"), push(10)):
            await hookstead.send(body)
            await hookstead.idle()
    await hookstead.pass_time(600)
    await hookstead.send(push(11))
    await hookstead.idle()
    assert numbers(destination)[-1] == 11


async def test_redirects_are_not_followed(start, route, destination):
    destination.answer = lambda received: web.Response(status=307, headers={"Location": destination.url})
    hookstead = await start(route + "max_attempts = 1")
    await hookstead.send()
    assert "redirects" in (await hookstead.until_tasks(1, state="dead"))[0]["reason"]
    assert len(destination.received) == 1


async def test_a_reload_ends_the_wait_that_the_old_destination_asked_for(start, route, destination):
    destination.answer = lambda received: web.Response(status=503, headers={"Retry-After": "3600"})
    hookstead = await start(route)
    for number in range(3):
        await hookstead.send(push(number, f"acme/{number}"))
    await hookstead.idle()
    await hookstead.reconfigure(route.replace("/hook", "/elsewhere"))
    await hookstead.send(push(3, "acme/new"))
    await hookstead.pass_time(1)
    assert numbers(destination)[-1] == 3


async def test_a_stuck_route_delays_no_other(start, route, destination):
    destination.answer = lambda received: asyncio.Event().wait()
    hookstead = await start(
        route + 'concurrency = 3\n[routes.quick]\nsources = ["github"]\ncommand = ["true"]'
    )
    for number in range(6):
        await hookstead.send(push(number, f"acme/{number}"))
    await hookstead.until_tasks(6, route="quick", state="done")
    assert len(await destination.until(3)) == 3


async def test_a_slow_task_from_before_an_outage_does_not_keep_probes_out(start, route, destination, clock):
    destination.answer = lambda received: asyncio.Event().wait() if received.json["number"] == 0 else 500
    hookstead = await start(route + 'timeout = "1h"')
    for number in range(4):
        await hookstead.send(push(number, f"acme/{number}"))
    await hookstead.until_tasks(3, retrying="true")
    destination.answer = lambda received: 200
    clock.advance(3)
    await destination.until(7, seconds=3)


async def test_an_interrupted_task_spends_no_attempt_and_keeps_its_id(start, route, destination):
    destination.answer = lambda received: asyncio.Event().wait() if len(destination.received) == 1 else 200
    hookstead = await start(route + "max_attempts = 1")
    await hookstead.send()
    await destination.until(1)
    await hookstead.restart()
    await hookstead.idle()
    assert await states(hookstead) == [("done", 1)]
    assert len({one.headers["Hookstead-Task"] for one in destination.received}) == 1


@pytest.mark.parametrize("target", [{"route": "app"}, {"workspace": "default"}])
async def test_a_pause_outlives_a_restart_and_loses_nothing(start, route, destination, target):
    hookstead = await start(route)
    await hookstead.post("/pause", **target)
    await hookstead.send(push(1))
    await hookstead.restart()
    await hookstead.send(push(2))
    await hookstead.pass_time(60)
    assert [task["reason"] for task in await hookstead.items("/tasks")] == ["paused"] * 2
    metrics = await hookstead.metrics()
    assert (metrics['oldest_paused_seconds{route="app"}'], metrics['oldest_due_seconds{route="app"}']) == (
        60,
        0,
    )
    await hookstead.post("/resume", **target)
    await hookstead.idle()
    assert numbers(destination) == [1, 2]
