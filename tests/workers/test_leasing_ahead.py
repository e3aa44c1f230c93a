"""After quick tries, the next tasks are leased before a slot is free."""

import asyncio

import pytest

from tests.support.instance import push

SLOTS = 2
PERSON = {"id": 77, "login": "zed"}


@pytest.fixture
def route(destination):
    return f'[routes.app]\nsources = ["github"]\nurl = "{destination.url}"\nconcurrency = {SLOTS}\n'


@pytest.fixture
def answers(destination):
    """The first tries succeed at once. Each later one waits for a status from this queue."""
    statuses = asyncio.Queue()
    destination.answer = lambda received: 200 if received.json["number"] < SLOTS else statuses.get()
    return statuses


@pytest.fixture
async def hookstead(start, route, destination, answers):
    """Of eight tasks in as many lanes, two are done, two are running and one or two are leased ahead."""
    instance = await start(route)
    await instance.post("/pause", route="app")
    for number in range(8):
        sender = {"sender": PERSON} if number == 4 else {}
        await instance.send(push(number, f"acme/{number}", **sender))
    await instance.post("/resume", route="app")
    await destination.until(2 * SLOTS)
    await instance.until_tasks(SLOTS + 1, state="leased")
    return instance


def numbers(destination):
    return sorted(one.json["number"] for one in destination.received)


async def until_only_running_are_leased(hookstead):
    async def check():
        return len(await hookstead.items("/tasks", state="leased")) <= SLOTS

    await hookstead.until(check)


async def answer_all(hookstead, answers):
    for _ in range(8):
        answers.put_nowait(200)
    await hookstead.idle()


async def test_no_more_run_at_once_than_the_route_allows(hookstead, destination, answers):
    assert numbers(destination) == [0, 1, 2, 3]
    answers.put_nowait(200)
    await hookstead.until_tasks(3, state="done")
    await destination.until(5)
    assert numbers(destination) == [0, 1, 2, 3, 4]
    await answer_all(hookstead, answers)
    assert numbers(destination) == list(range(8))


async def test_a_pause_gives_them_back_untried(hookstead, destination, answers):
    await hookstead.post("/pause", route="app")
    await until_only_running_are_leased(hookstead)
    await answer_all(hookstead, answers)
    assert numbers(destination) == [0, 1, 2, 3]
    assert [task["attempts"] for task in await hookstead.items("/tasks", state="queued")] == [0] * 4
    await hookstead.post("/resume", route="app")
    await hookstead.idle()
    assert numbers(destination) == list(range(8))


async def test_a_removed_route_starts_none_of_them(hookstead, destination, answers):
    await hookstead.reconfigure("")
    await until_only_running_are_leased(hookstead)
    await answer_all(hookstead, answers)
    assert numbers(destination) == [0, 1, 2, 3]


async def test_an_erased_one_is_never_sent(hookstead, destination, answers):
    await hookstead.post("/erasures", source="github", user_id=str(PERSON["id"]))
    await answer_all(hookstead, answers)
    assert numbers(destination) == [0, 1, 2, 3, 5, 6, 7]


async def test_slow_tries_lease_nothing_ahead(start, route, destination, clock):
    def slowly(received):
        clock.advance(1)
        return 200 if received.json["number"] < SLOTS else asyncio.Event().wait()

    destination.answer = slowly
    hookstead = await start(route)
    await hookstead.post("/pause", route="app")
    for number in range(8):
        await hookstead.send(push(number, f"acme/{number}"))
    await hookstead.post("/resume", route="app")
    await destination.until(2 * SLOTS)
    assert len(await hookstead.items("/tasks", state="leased")) == SLOTS
