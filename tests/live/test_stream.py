import asyncio
import socket as sockets

import pytest
from aiohttp import WSCloseCode, WSMsgType

from appliance.access.caller import Caller
from appliance.live import hub, socket
from appliance.live.hub import Hub
from appliance.model.scope import Scope
from tests.live.clients import change, commit, connect, numbers, take
from tests.support.instance import push

TEAMS = """
[workspaces.web]
resources = ["acme/*"]
[workspaces.ops]
resources = ["ops/*"]
"""


async def test_a_delivery_and_its_task_are_pushed_in_order(start, destination):
    instance = await start(f'[routes.app]\nsources = ["github"]\nurl = "{destination.url}"')
    client = await connect(instance)
    delivery_id = await instance.send()
    delivery, task = await take(client, 2)
    assert delivery.keys() == {"cursor", "type", "workspace", "data"}
    assert (delivery["type"], delivery["workspace"], delivery["data"]["id"]) == (
        "delivery",
        "default",
        delivery_id,
    )
    assert (task["type"], task["data"]["state"], task["data"]["delivery_id"]) == ("task", "done", delivery_id)
    assert int(delivery["cursor"]) < int(task["cursor"])
    assert (await instance.metrics())["live_clients"] == 1


async def test_a_write_that_is_rolled_back_is_never_told(start):
    instance = await start()
    client = await connect(instance)

    def fail(txn):
        txn.changes.append(change(1))
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        await instance.core.store.write(fail)
    await commit(instance, change(2))
    assert await numbers(client, 1) == [2]


async def test_a_change_that_cannot_be_encoded_does_not_undo_its_commit(start):
    instance = await start()
    client = await connect(instance)
    await commit(instance, change(1), change(2, title="half an emoji \ud83d"), change(3))
    assert await numbers(client, 2) == [1, 3]


async def test_messages_of_every_frame_length_arrive_whole(start):
    instance = await start()
    client = await connect(instance)
    await commit(instance, change(0, text=""))
    bare = len((await client.receive()).data)
    texts = ["x" * (length - bare) for length in (125, 126, 127, 65_535, 65_536, 200_000)] + ["é\0😀"]
    await commit(instance, *(change(0, text=text) for text in texts))
    assert [message["data"]["text"] for message in await take(client, len(texts))] == texts


async def test_clients_choose_a_workspace_and_types(start):
    instance = await start(TEAMS)
    everything, ops = await connect(instance), await connect(instance, workspace="ops")
    jobs = await connect(instance, type="Job, pull_request")
    await instance.send(push(repository="nobody/follows"))
    await commit(instance, change(1, "run", "web"), change(2, "job", "web"), change(3, "pull_request", "ops"))
    assert [one["workspace"] for one in await take(everything, 4)] == [None, "web", "web", "ops"]
    assert await numbers(ops, 1) == [3]
    assert await numbers(jobs, 2) == [2, 3]


@pytest.mark.parametrize("after", [{}, {"after": "0"}])
async def test_each_caller_gets_only_what_their_role_shows(start, callers, after):
    instance = await start(TEAMS)
    callers["test-viewer"] = Caller("viewer", roles={"web": "viewer"})
    callers["test-guest"] = Caller(
        "guest", roles={"web": "guest"}, guest_scopes={"web": Scope(resources=("acme/site",))}
    )
    changes = [
        change(1, "delivery", ""),
        change(2, "run", "ops"),
        *(change(n, type, "web") for n, type in enumerate(["delivery", "task", "alert"], 3)),
        change(6, "run", "web", resource="acme/secret"),
        change(7, "run", "web", source=None),
        change(8, "job", "web"),
    ]
    if after:
        await commit(instance, *changes)
    viewer, guest = [await connect(instance, token, **after) for token in callers]
    if not after:
        await commit(instance, *changes)
    assert await numbers(viewer, 6) == [3, 4, 5, 6, 7, 8]
    assert await numbers(guest, 1) == [8]


async def test_a_change_of_rights_holds_from_the_very_next_change(start, callers):
    instance = await start(TEAMS)
    callers["test-moved"] = callers["test-revoked"] = Caller("ada", roles={"web": "viewer"})
    moved, revoked = [await connect(instance, token, marks="true") for token in callers]
    assert await numbers(moved, 1) == await numbers(revoked, 1) == ["mark"]
    callers["test-moved"] = Caller("ada", roles={"ops": "viewer"})
    del callers["test-revoked"]
    instance.core.parts[Hub].recheck()
    await commit(instance, change(1, "run", "web"), change(2, "run", "ops"))
    assert set(await numbers(moved, 2)) == {"mark", 2}
    closing = await revoked.receive()
    assert (closing.type, closing.data) == (WSMsgType.CLOSE, WSCloseCode.POLICY_VIOLATION)


async def test_a_token_that_is_revoked_or_expires_ends_its_stream(start, clock):
    instance = await start()
    tokens = [
        await instance.post("/tokens", name=name, role="viewer", workspace="default", expires_in="20s")
        for name in ("revoked", "expiring")
    ]
    revoked, expiring = [await connect(instance, one["token"], marks="true") for one in tokens]
    assert await numbers(revoked, 1) == await numbers(expiring, 1) == ["mark"]
    assert (await instance.call("DELETE", f"/tokens/{tokens[0]['id']}")).ok
    await commit(instance, change(1))
    assert await rest_of(revoked) == ([], WSCloseCode.POLICY_VIOLATION)
    while await numbers(expiring, 1) != [1]:
        pass
    clock.advance(socket.CHECK_EVERY_SECONDS)
    assert await rest_of(expiring) == ([], WSCloseCode.POLICY_VIOLATION)


async def rest_of(client):
    types = []
    while (message := await client.receive(20)).type is WSMsgType.TEXT:
        types.append(message.json()["type"])
    return [type for type in types if type != "mark"], message.data


async def test_marks_keep_a_filtered_clients_cursor_fresh(start, clock):
    instance = await start()
    everything, client = await connect(instance), await connect(instance, type="job", marks="true")
    await take(client, 1)
    await commit(instance, change(1))
    [latest] = await take(everything, 1)
    clock.advance(socket.CHECK_EVERY_SECONDS)
    assert await take(client, 1) == [
        {"cursor": latest["cursor"], "type": "mark", "workspace": None, "data": {}}
    ]


async def test_a_client_that_stops_reading_is_dropped_and_delays_no_one(start, monkeypatch):
    monkeypatch.setattr(hub, "MAX_UNSENT_BYTES", 100_000)
    instance = await start()
    slow, quick = await connect(instance), await connect(instance)
    slow.get_extra_info("socket").setsockopt(sockets.SOL_SOCKET, sockets.SO_RCVBUF, 4096)
    for n in range(400):
        await commit(instance, change(n, text="x" * 90_000))
        assert await numbers(quick, 1) == [n]
        if len(instance.core.parts[Hub].clients) == 1:
            break
    assert (await instance.metrics())["live_clients"] == 1
    await commit(instance, change("still"))
    assert await numbers(quick, 1) == ["still"]


async def test_stopping_says_goodbye(start):
    instance = await start()
    client = await connect(instance)
    await instance.core.admin.shutdown()
    assert (await client.receive()).data == WSCloseCode.GOING_AWAY


async def test_one_caller_cannot_take_every_place(start, callers, monkeypatch):
    monkeypatch.setattr(socket, "MAX_CLIENTS_PER_CALLER", 2)
    instance = await start()
    callers["test-ada"] = Caller("ada", roles={"default": "guest"})
    tries = await asyncio.gather(*(connect(instance, "test-ada") for _ in range(3)), return_exceptions=True)
    assert [one.status for one in tries if isinstance(one, Exception)] == [409]
    assert not (await connect(instance)).closed


@pytest.mark.parametrize(
    ("query", "status", "words"),
    [
        ({"type": "deliveries"}, 400, "delivery"),
        ({"after": "yesterday"}, 400, "cursor"),
        ({"workspace": "defualt"}, 404, "default"),
        ({}, 400, "WebSocket"),
    ],
)
async def test_a_mistake_is_named(start, query, status, words):
    response = await (await start()).call("GET", "/live", params=query)
    assert response.status == status
    assert words in (await response.json())["message"]


async def test_the_stream_needs_a_credential(start):
    assert (await (await start()).call("GET", "/live", token="wrong")).status == 401
