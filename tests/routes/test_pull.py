"""Pull routes, through the API."""

import asyncio
import base64
import json
import random

import pytest

from appliance.routes.pull import OFFER_SECONDS
from appliance.routes.table import RouteTable
from tests.providers.senders import provider, source
from tests.support.instance import push

ROUTE = '[routes.jobs]\nsources = ["github"]\npull = true\n'
LEASE = 120


@pytest.fixture
async def hookstead(start):
    return await start(ROUTE)


async def claim(hookstead, **wanted):
    return (await hookstead.post("/routes/jobs/claim", **wanted))["items"]


async def tell(hookstead, verb, item, token=None, **more):
    """Gives the status of the answer."""
    body = {"lease": item["lease"], **more}
    return (await hookstead.call("POST", f"/tasks/{item['id']}/{verb}", token, json=body)).status


async def task_of(hookstead, item):
    return await hookstead.get(f"/tasks/{item['id']}")


async def until_waiting(hookstead, count=1):
    await hookstead.until_tasks(count, route="jobs", state="queued")


def numbers(items):
    return [json.loads(item["body"])["number"] for item in items]


async def test_a_batch_holds_one_task_of_each_lane_until_it_is_acknowledged(hookstead):
    assert await claim(hookstead) == []
    ids = [
        await hookstead.send(push(number, name)) for number, name in enumerate(["a/x", "a/x", "a/y", "a/z"])
    ]
    first = await claim(hookstead, limit=2)
    assert numbers(first) == [0, 2]
    assert numbers(await claim(hookstead)) == [3]
    assert await claim(hookstead) == []
    item = first[0]
    assert (item["delivery_id"], item["event"], item["resource"], item["attempt"]) == (
        ids[0],
        "push",
        "a/x",
        1,
    )
    assert item["headers"]["Hookstead-Task"] == item["id"]
    hookstead.core.current.settings.sources["github"].sender().verify(
        item["headers"], item["body"].encode(), 0
    )

    assert await tell(hookstead, "ack", item, output="built") == 200
    task = await task_of(hookstead, item)
    assert (task["state"], task["history"][0]["output"]) == ("done", "built")
    assert await tell(hookstead, "ack", item) == 409
    assert numbers(await claim(hookstead)) == [1]


async def test_a_body_that_is_not_text_comes_in_base64(hookstead):
    await hookstead.send(b"\xff\x00")
    [item] = await claim(hookstead)
    assert (item["body"], base64.b64decode(item["body_base64"])) == (None, b"\xff\x00")


async def test_a_long_poll_ends_with_the_first_task_or_when_its_time_is_up(hookstead, clock):
    polls = [asyncio.create_task(claim(hookstead, wait=21))]
    await clock.someone_waits(21)
    polls.append(asyncio.create_task(hookstead.call("POST", "/routes/jobs/claim", params={"wait": 22})))
    await clock.someone_waits(22)
    await hookstead.send(push(1))
    assert numbers(await polls[0]) == [1]
    clock.advance(22)
    assert await (await polls[1]).json() == {"items": []}


async def test_a_lost_lease_spends_no_attempt_and_its_holder_is_fenced(hookstead, clock):
    await hookstead.send()
    [stale] = await claim(hookstead)
    clock.advance(LEASE - 1)
    assert await tell(hookstead, "renew", stale) == 200
    clock.advance(LEASE - 1)
    assert await claim(hookstead) == []
    clock.advance(1)
    await until_waiting(hookstead)
    assert "no result and no renewal within 2 min" in (await task_of(hookstead, stale))["reason"]
    [fresh] = await claim(hookstead)
    assert (fresh["id"], fresh["attempt"]) == (stale["id"], 1)
    assert [await tell(hookstead, verb, stale) for verb in ("ack", "nack", "renew")] == [409] * 3
    assert await tell(hookstead, "ack", fresh) == 200
    assert (await hookstead.metrics())['fenced_total{reason="lease_lost"}'] == 3


async def test_an_ack_needs_no_body_from_the_token_that_holds_the_task(hookstead, clock):
    old, new = [(await hookstead.post("/tokens", name=name, pull_route="jobs"))["token"] for name in "ab"]
    await hookstead.send()
    await hookstead.call("POST", "/routes/jobs/claim", old)
    clock.advance(LEASE)
    await until_waiting(hookstead)
    [item] = (await (await hookstead.call("POST", "/routes/jobs/claim", new)).json())["items"]
    statuses = [(await hookstead.call("POST", f"/tasks/{item['id']}/ack", one)).status for one in (old, new)]
    assert statuses == [409, 200]


@pytest.mark.parametrize(
    ("more", "nack", "state", "attempts"),
    [
        ("", {}, "queued", 1),
        ("", {"verdict": "unreachable"}, "queued", 0),
        ("", {"verdict": "released"}, "queued", 0),
        ("", {"verdict": "hopeless"}, "dead", 1),
        ("", {"repeatable": False}, "dead", 1),
        ("max_attempts = 2", {"repeatable": False}, "queued", 1),
        ("max_attempts = 1", {}, "dead", 1),
    ],
)
async def test_a_nack_follows_the_retry_policy(start, more, nack, state, attempts):
    hookstead = await start(ROUTE + more)
    await hookstead.send()
    [item] = await claim(hookstead)
    assert await tell(hookstead, "nack", item, reason="no\x1b disk", **nack) == 200
    task = await task_of(hookstead, item)
    assert (task["state"], task["attempts"]) == (state, attempts)
    assert r"no\x1b disk" in task["reason"]


async def test_a_nacked_task_holds_its_lane_until_it_is_due(hookstead, clock):
    await hookstead.send(push(1))
    await hookstead.send(push(2))
    [item] = await claim(hookstead)
    await tell(hookstead, "nack", item, retry_after=50)
    clock.advance(49)
    assert await claim(hookstead) == []
    clock.advance(1)
    assert [(one["id"], one["attempt"]) for one in await claim(hookstead)] == [(item["id"], 2)]


@pytest.mark.parametrize("next_poll_is_prompt", [True, False])
async def test_a_poll_whose_client_has_gone_takes_no_task(hookstead, clock, next_poll_is_prompt):
    poll = asyncio.create_task(claim(hookstead, wait=33))
    await clock.someone_waits(33)
    poll.cancel()
    await hookstead.get("/status")
    await hookstead.send(push(1))
    await hookstead.until_tasks(1, route="jobs", state="leased")
    if not next_poll_is_prompt:
        clock.advance(OFFER_SECONDS)
        await until_waiting(hookstead)
    assert numbers(await claim(hookstead)) == [1]


async def test_a_lease_outlives_a_reload_but_not_a_restart(hookstead):
    for number in range(3):
        await hookstead.send(push(number, f"a/{number}"))
    first, second, third = await claim(hookstead)
    await hookstead.reconfigure(ROUTE + "concurrency = 5")
    assert await tell(hookstead, "ack", first) == 200
    await hookstead.reconfigure("")
    assert await tell(hookstead, "ack", second) == 200
    await hookstead.restart(ROUTE)
    assert await tell(hookstead, "ack", third) == 409
    assert numbers(await claim(hookstead)) == [2]


async def test_an_ack_is_refused_if_its_task_was_erased(hookstead):
    await hookstead.send()
    [item] = await claim(hookstead)
    await hookstead.core.store.write(lambda txn: txn.db.execute("DELETE FROM deliveries"))
    assert await tell(hookstead, "ack", item) == 409


async def test_a_pull_token_reaches_only_its_route(start, destination):
    others = f'{ROUTE.replace("jobs", "other")}[routes.app]\nsources = ["github"]\nurl = "{destination.url}"'
    hookstead = await start(ROUTE + others)
    other = (await hookstead.post("/tokens", name="other", pull_route="other"))["token"]
    viewer = (await hookstead.post("/tokens", name="viewer", role="viewer", workspace="default"))["token"]
    await hookstead.send()
    [item] = await claim(hookstead)
    for token in (other, viewer):
        assert (await hookstead.call("POST", "/routes/jobs/claim", token)).status == 403
        assert [await tell(hookstead, verb, item, token) for verb in ("ack", "nack", "renew")] == [403] * 3
    paths = (
        "/routes/app/claim",
        "/routes/job/claim",
        "/tasks/1/ack",
        "/tasks/x/ack",
        "/routes/jobs/claim?wait=61",
    )
    assert [(await hookstead.call("POST", path)).status for path in paths] == [409, 404, 404, 404, 400]


async def test_screens_and_fresh_signatures_apply_as_on_any_route(start, clock):
    hookstead = await start(source("stripe") + ROUTE.replace("github", "stripe") + "latest = true")
    for number in range(3):
        await hookstead.send({"number": number, "type": "a"}, source="stripe")
    clock.advance(3600)
    [item] = await claim(hookstead)
    assert numbers([item]) == [2]
    provider("stripe").verify(item["headers"], item["body"].encode(), clock.now())


async def test_status_tells_of_tasks_that_nobody_asks_for(hookstead, clock):
    async def notices():
        return [
            one["message"] for one in (await hookstead.get("/status"))["notices"] if "jobs" in one["message"]
        ]

    await hookstead.send()
    await hookstead.send()
    clock.advance(300)
    assert await notices() == ["no consumer has asked route jobs for 5 min, with 2 tasks waiting"]
    await claim(hookstead)
    assert await notices() == []


@pytest.mark.parametrize("seed", range(3))
async def test_whatever_consumers_do_each_lane_finishes_in_order(start, clock, seed):
    hookstead = await start(ROUTE + "max_attempts = 1000")
    pull, dice = hookstead.core.parts[RouteTable].pull_routes["jobs"], random.Random(seed)
    for number in range(24):
        await hookstead.send(push(number, f"a/{number % 4}"))
    held, finished = [], []
    while len(finished) < 24:
        move = dice.choices(["claim", "ack", "nack", "renew", "stall"], [5, 6, 1, 1, 1])[0]
        if move == "claim":
            held += await claim(hookstead, limit=dice.randint(1, 3))
        elif move == "stall":
            clock.advance(LEASE * 0.6)
            await hookstead.until(lambda: not any(one.outcome.done() for one in pull.leases.values()))
        elif held:
            item = dice.choice(held) if move == "renew" else held.pop(dice.randrange(len(held)))
            if await tell(hookstead, move, item) == 200 and move == "ack":
                finished += numbers([item])
    for lane in range(4):
        assert [number for number in finished if number % 4 == lane] == list(range(lane, 24, 4))


async def test_a_token_that_is_revoked_while_it_waits_gets_no_task(hookstead):
    made = await hookstead.post("/tokens", name="laptop", pull_route="jobs")
    waiting = asyncio.create_task(hookstead.call("POST", "/routes/jobs/claim?wait=20", made["token"]))
    while not hookstead.core.parts[RouteTable].pull_routes["jobs"].demand():
        await hookstead.get("/me")
    await hookstead.call("DELETE", f"/tokens/{made['id']}")
    await hookstead.send(push())
    assert (await waiting).status == 401
