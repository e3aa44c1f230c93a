"""Publishing to a real NATS server with JetStream."""

import json
import shutil
import signal
from collections import defaultdict

import pytest

from appliance.model.clock import Clock
from tests.support.instance import push
from tests.support.load import Load, api, eventually, until_all_done
from tests.support.nats_server import NatsServer

pytestmark = pytest.mark.skipif(not shutil.which("nats-server"), reason="nats-server is not installed")
QUICK = 'backoff = "100ms"\ntimeout = "2s"'


@pytest.fixture
async def server(tmp_path):
    server = await NatsServer(tmp_path / "nats").start()
    yield server
    await server.kill()


async def test_each_delivery_arrives_once_and_in_order_across_restarts_of_either_side(launch, server):
    await server.add_stream()
    process = await launch(server.route(QUICK))

    async def tasks(**query):
        return (await api(process, "GET", "/tasks", params={"route": "app", **query}))["items"]

    async with Load(process) as load:
        for _ in range(3):
            await load.until_more(100)
            await server.kill()
            await load.until_more(50)
            await server.start()
            await load.until_more(100)
            await process.kill()
            await process.start()

        # The worst moment, made certain: the server has messages, and we die before their acknowledgements.
        async def is_flowing():
            return (await tasks(limit=20))[-1]["state"] == "done"

        # So that the tasks looked at are this process's, which has then connected.
        await load.until_more(50)
        await eventually(is_flowing)
        server.process.send_signal(signal.SIGSTOP)
        await load.until_more(50)
        unacknowledged = await tasks(state="leased")
        await process.kill()
        server.process.send_signal(signal.SIGCONT)
        await process.start()
    await until_all_done(process)

    outputs = [
        (await api(process, "GET", f"/tasks/{one['id']}"))["history"][-1]["output"] for one in unacknowledged
    ]
    assert any("already had it" in output for output in outputs)
    numbers = defaultdict(list)
    for message in await server.messages():
        body = json.loads(message.data)
        numbers[body["repository"]["full_name"]].append(body["number"])
    assert numbers == {repository: list(range(count)) for repository, count in load.counts.items()}
    assert "hush" not in str(process.log)


async def test_a_message_has_the_body_and_headers_and_a_sender_cannot_steer_the_server(start, server):
    await server.add_stream(allow_rollup_hdrs=True)
    hookstead = await start(server.route(), Clock())
    headers, body = hookstead.signed(push(action="a b.*\r\n>."), "issues", headers={"Nats-Rollup": "all"})
    await hookstead.send()
    await hookstead.post_hook(headers, body)
    task, _ = await hookstead.until_tasks(2, route="app", state="done")
    _, message = await server.messages()
    assert (message.subject, message.data) == ("hooks.github.issues.a_b._____", body)
    assert message.headers["Nats-Msg-Id"] == task["id"]
    assert message.headers["X-Hub-Signature-256"] == headers["X-Hub-Signature-256"]
    assert message.headers["Hookstead-Resource"] == "acme/site"

    await hookstead.post("/tasks/replay", ids=[task["id"]])
    await hookstead.until_tasks(2, route="app", state="done")
    assert len(await server.messages()) == 3


async def until_reason(hookstead, words):
    async def found():
        return [one for one in await hookstead.items("/tasks", route="app") if words in (one["reason"] or "")]

    return (await hookstead.until(found))[0]


async def test_tasks_wait_and_say_why_until_the_token_and_the_stream_are_right(start, server):
    hookstead = await start(server.route(QUICK).replace("hush@", "wrong@"), Clock())
    await hookstead.send()
    assert "wrong" not in (await until_reason(hookstead, "Authorization Violation"))["reason"]
    await hookstead.reconfigure(server.route(QUICK))
    await until_reason(hookstead, "no JetStream stream takes the subject hooks.github.push")
    await server.add_stream()
    [task] = await hookstead.until_tasks(1, route="app", state="done")
    assert task["attempts"] == 1


async def test_a_server_that_hangs_costs_no_attempt_and_gets_no_copy(start, server):
    await server.add_stream()
    hookstead = await start(server.route('backoff = "100ms"\ntimeout = "300ms"'), Clock())
    await hookstead.send()
    await hookstead.until_tasks(1, route="app", state="done")
    server.process.send_signal(signal.SIGSTOP)
    await hookstead.send()
    assert (await until_reason(hookstead, "no acknowledgement within 300 ms"))["attempts"] == 0
    server.process.send_signal(signal.SIGCONT)
    await hookstead.until_tasks(2, route="app", state="done")
    assert len(await server.messages()) == 2


async def test_a_message_that_is_too_large_is_dead_at_once_and_holds_nothing_up(start, server):
    await server.add_stream(max_msg_size=100_000)
    hookstead = await start(server.route(), Clock())
    for size in (2**20 - 10, 200_000, 10):
        await hookstead.send(b"x" * size)
    await hookstead.until_tasks(1, route="app", state="done")
    for_stream, for_server = await hookstead.items("/tasks", route="app", state="dead")
    assert "max_payload of 1 MiB" in for_server["reason"]
    assert "size exceeds maximum" in for_stream["reason"]
