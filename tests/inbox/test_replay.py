import pytest

from tests.support.instance import push


@pytest.fixture
def route(destination):
    return lambda name, more="": f'[routes.{name}]\nsources = ["github"]\nurl = "{destination.url}"\n{more}\n'


async def send_numbers(hookstead, numbers, seconds_between=0):
    for number in numbers:
        await hookstead.send(push(number))
        await hookstead.pass_time(seconds_between)


async def forwarded(hookstead, destination):
    await hookstead.idle()
    received, destination.received = destination.received, []
    return [one.json["number"] for one in received]


async def test_a_new_route_gets_the_stored_deliveries_that_it_matches(start, route, destination):
    hookstead = await start()
    await send_numbers(hookstead, range(450))
    await hookstead.send(push(-1), event="star")
    await hookstead.reconfigure(route("app", 'events = ["push"]'))
    await hookstead.send(push(450))
    assert await forwarded(hookstead, destination) == [450]
    assert await hookstead.post("/tasks/replay", route="app", only_missing=True) == {"replayed": 450}
    assert await forwarded(hookstead, destination) == list(range(450))


async def test_replaying_a_route_keeps_the_order_of_arrival(start, route, destination):
    hookstead = await start()
    await send_numbers(hookstead, [0])
    await hookstead.reconfigure(route("app"))
    await send_numbers(hookstead, [1, 2])
    await hookstead.post("/tasks/replay", ids=[(await hookstead.items("/tasks"))[-1]["id"]])
    assert await forwarded(hookstead, destination) == [1, 2, 1]
    await hookstead.post("/tasks/replay", state="done")
    assert await forwarded(hookstead, destination) == [1, 2]
    await hookstead.post("/tasks/replay", route="app")
    assert await forwarded(hookstead, destination) == [0, 1, 2]


@pytest.mark.parametrize("which", [{"route": "app"}, {"state": "done"}])
async def test_since_and_until_choose_by_the_time_of_arrival(start, route, destination, which):
    hookstead = await start(route("app"))
    await send_numbers(hookstead, range(5), seconds_between=60)
    await forwarded(hookstead, destination)
    await hookstead.post("/tasks/replay", **which, since="2027-01-01T01:00:30+01:00", until="90s")
    assert await forwarded(hookstead, destination) == [1, 2, 3]


@pytest.mark.parametrize("unshown", [0.3e-6, 0.7e-6])
async def test_since_and_until_include_a_time_as_the_api_shows_it(start, route, clock, unshown):
    hookstead = await start(route("app"))
    clock.advance(unshown)
    await send_numbers(hookstead, [1])
    shown = (await hookstead.items("/deliveries"))[0]["received_at"]
    assert await hookstead.post("/tasks/replay", route="app", since=shown, until=shown) == {"replayed": 1}


async def test_a_removed_routes_tasks_wait_visibly_and_can_move(start, route, destination):
    hookstead = await start(route("old"))
    await hookstead.post("/pause", route="old")
    await send_numbers(hookstead, range(3))
    await hookstead.reconfigure(route("new"))
    newest, *_ = await hookstead.items("/tasks", route="old")
    assert "no longer in the settings" in newest["reason"]
    assert await hookstead.post("/tasks/drop", ids=[newest["id"]]) == {"dropped": 1}
    assert await hookstead.post("/tasks/replay", route="old", state="queued", to="new") == {"replayed": 2}
    assert await forwarded(hookstead, destination) == [0, 1]


@pytest.mark.parametrize("restarts", [False, True])
async def test_a_route_gets_no_tasks_that_its_name_had_in_another_workspace(
    start, route, destination, restarts
):
    workspaces = '[workspaces.ours]\n[workspaces.theirs]\nresources = ["theirs/*"]\n'
    hookstead = await start(workspaces + route("app", 'workspace = "ours"'))
    await hookstead.post("/pause", route="app")
    await hookstead.send(push(1))
    change = hookstead.restart if restarts else hookstead.reconfigure
    await change(workspaces + route("app", 'workspace = "theirs"'))
    await hookstead.post("/resume", route="app")
    await hookstead.send(push(2, "theirs/site"))
    assert await forwarded(hookstead, destination) == [2]
    [held] = await hookstead.items("/tasks", route="app", workspace="ours")
    assert "now belongs to another workspace" in held["reason"]
    await hookstead.post("/tasks/replay", route="app", state="queued", to="app")
    assert await forwarded(hookstead, destination) == [1]


async def test_a_repeat_requeues_only_dead_tasks(start, route, destination):
    destination.answer = lambda received: 500 if len(destination.received) == 1 else 200
    hookstead = await start(route("app", "max_attempts = 1"))
    request = hookstead.signed()
    for _ in range(3):
        await hookstead.post_hook(*request)
        await hookstead.idle()
    assert len(destination.received) == 2


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({}, "say which tasks"),
        ({"stat": "dead"}, "did you mean 'state'"),
        ({"since": "yesterday-ish"}, "is not a time"),
        ({"state": "dead", "to": "app"}, "say which tasks move"),
        ({"route": "app", "state": "done", "only_missing": True}, "`only_missing` needs"),
        ({"route": "alerts", "only_missing": True}, "`only_missing` needs"),
    ],
)
async def test_a_replay_that_is_unclear_does_nothing(start, route, body, words):
    hookstead = await start(route("app"))
    response = await hookstead.call("POST", "/tasks/replay", json=body)
    assert response.status == 400
    assert words in (await response.json())["message"]


async def test_a_removed_routes_pause_can_be_ended(start, route):
    hookstead = await start(route("old"))
    await hookstead.post("/pause", route="old")
    await hookstead.reconfigure("")
    await hookstead.post("/resume", route="old")
    assert not hookstead.core.inbox.pauses.since


async def test_a_member_of_two_workspaces_cannot_move_tasks_between_them(start, route):
    routes = route("app", 'workspace = "ours"') + route("vault", 'workspace = "theirs"')
    hookstead = await start('[workspaces.ours]\nresources = ["ours/*"]\n[workspaces.theirs]\n' + routes)
    await hookstead.post("/pause", route="vault")
    await hookstead.send(push(1, "theirs/site"))
    token = (await hookstead.post("/tokens", name="both", role="member"))["token"]
    await hookstead.call("POST", "/tasks/replay", token, json={"route": "vault", "to": "app"})
    assert await hookstead.items("/tasks", route="app") == []
