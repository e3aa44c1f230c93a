"""`hookstead listen`, against a server on the real clock."""

import asyncio
import json
import signal

import pytest
from aiohttp import web

from appliance.cli import pulling
from appliance.cli.listen import listen
from appliance.cli.options import Remote
from appliance.cli.pulling import Puller
from appliance.cli.signals import ECHO_SECONDS
from appliance.model.clock import Clock
from appliance.model.errors import UserError
from appliance.model.task import Outcome
from tests.support.instance import push
from tests.support.listener import listening, until_printed
from tests.support.process import run_cli

ROUTE = '[routes.jobs]\nsources = ["github"]\npull = true\n'


async def test_it_forwards_prints_and_catches_up_after_the_server_was_away(start, destination):
    hookstead = await start(ROUTE, Clock())
    headers, body = hookstead.signed(push(1, "acme/\x1b[2Jsite"))
    await hookstead.post_hook(headers, body)
    async with listening(
        hookstead.folder, "jobs", "--to", destination.url, "--header", "X-Mine: 1"
    ) as process:
        assert r"github push acme/\x1b[2Jsite" in await until_printed(process, "done: HTTP 200")
        [received] = destination.received
        assert received.body == body
        assert {**headers, "X-Mine": "1"}.items() <= dict(received.headers).items()

        await hookstead.stop()
        await until_printed(process, "Trying again")
        await hookstead.start()
        destination.answer = lambda received: 500
        await hookstead.send(push(2))
        await until_printed(process, "failed: HTTP 500")
        newest, oldest = await hookstead.items("/tasks", route="jobs")
        assert (oldest["state"], newest["reason"]) == ("done", "retrying: HTTP 500")
        process.terminate()
        assert await process.wait() == 0


async def test_it_runs_a_command_from_afar_and_gives_back_what_it_cannot_finish(start, pipe):
    hookstead = await start(ROUTE, Clock())
    token = (await hookstead.post("/tokens", name="laptop", pull_route="jobs"))["token"]
    script = f"""
        read -r word; echo "$word $HOOKSTEAD_EVENT $MINE$HOOKSTEAD_TOKEN"
        [ $word = slow ] && echo > {pipe.path} && sleep 30
        [ $word = good ]"""
    options = ["--server", hookstead.urls.admin, "--json", "--env", "MINE", "--", "sh", "-c", script]
    for word in (b"good", b"bad", b"slow"):
        await hookstead.send(word + b"\n")
    async with listening(
        hookstead.folder, "jobs", *options, env={"HOOKSTEAD_TOKEN": token, "MINE": "m"}
    ) as process:
        good, bad = [json.loads(await until_printed(process, "verdict")) for _ in range(2)]
        assert (good["verdict"], good["output"], bad["status"]) == ("done", "good push m\n", 1)
        await pipe.readline()
        process.send_signal(signal.SIGINT)
        await until_printed(process, "Stopping")
        await asyncio.sleep(ECHO_SECONDS + 0.05)
        process.send_signal(signal.SIGINT)
        assert await process.wait() == 0
    tasks = await hookstead.items("/tasks", route="jobs")
    assert [(one["state"], one["attempts"]) for one in tasks] == [("queued", 0), ("dead", 1), ("done", 1)]


async def test_a_misspelt_route_ends_it_with_the_reason(start):
    hookstead = await start(ROUTE, Clock())
    status, printed = await run_cli(hookstead.folder, "listen", "job", "--", "true")
    assert (status, "jobs" in printed, "Traceback" in printed) == (1, True, False)


@pytest.mark.parametrize(
    ("command", "options", "words"),
    [
        ((), {}, "either --to"),
        (("true",), {"to": "localhost:1"}, "either --to"),
        ((), {"to": "ftp://localhost"}, "http://"),
        (("no-such-program",), {}, "not a program"),
        (("true",), {"timeout": "soon"}, "duration"),
        (("true",), {"env": ["NOT_SET_ANYWHERE"]}, "NAME=VALUE"),
        ((), {"to": "localhost:1", "header": ["no colon"]}, "Name: value"),
    ],
)
def test_options_that_cannot_work_are_refused(command, options, words):
    with pytest.raises(UserError, match=words):
        listen("jobs", *command, **options)


@pytest.fixture
async def pull():
    """Runs a consumer in this event loop, and gives the queue of its outcomes."""
    running = []

    def pull(hookstead, handler, where=None):
        outcomes = asyncio.Queue()
        where = where or Remote(data=hookstead.folder.path)
        puller = Puller(
            where, "jobs", hookstead.http, handler, lambda _, one, __: outcomes.put_nowait(one), True
        )
        running.append(asyncio.create_task(puller.pull(1)))
        return outcomes

    yield pull
    for task in running:
        task.cancel()


async def test_work_that_outlasts_its_lease_is_renewed(start, pull):
    async def slow(claim):
        await asyncio.sleep(1.3)
        return Outcome("done")

    hookstead = await start(ROUTE + 'timeout = "1s"', Clock())
    await hookstead.send()
    assert (await pull(hookstead, slow).get()).verdict == "done"
    assert len(await hookstead.items("/tasks", route="jobs", state="done")) == 1


async def test_work_stops_when_its_lease_is_lost(start, pull):
    async def overtaken(claim):
        hookstead.core.workers.interrupt({claim.id})
        await hookstead.post("/pause", route="jobs")
        await asyncio.Event().wait()

    hookstead = await start(ROUTE + 'timeout = "400ms"', Clock())
    await hookstead.send()
    assert (await pull(hookstead, overtaken).get()).reason == "its lease was lost"


async def test_a_connection_that_has_gone_silent_is_given_up(start, pull, destination, monkeypatch):
    """As after a laptop's sleep: the first poll is never answered, nor closed."""

    async def relay(received):
        if len(destination.received) == 1:
            await asyncio.Event().wait()
        return web.json_response(await hookstead.post("/routes/jobs/claim"))

    async def note(claim):
        handled.set()
        await asyncio.Event().wait()

    monkeypatch.setattr(pulling, "SILENCE_SECONDS", 0.3)
    monkeypatch.setenv("HOOKSTEAD_TOKEN", "any")
    hookstead, handled, destination.answer = await start(ROUTE, Clock()), asyncio.Event(), relay
    await hookstead.send()
    pull(hookstead, note, Remote(server=destination.url))
    await asyncio.wait_for(handled.wait(), 20)
