"""Running commands."""

import asyncio
import gzip
import json
import os
import signal
from asyncio.subprocess import PIPE
from pathlib import Path

import pytest

from appliance.routes.command import GRACE_SECONDS, KEPT_BYTES
from appliance.routes.survivors import end_survivors, instance_mark
from tests.support.instance import push


def route(script, more=""):
    return f'[routes.run]\nsources = ["github"]\ncommand = {json.dumps(["sh", "-c", script])}\n{more}\n'


async def result(hookstead, state):
    [task] = await hookstead.until_tasks(1, route="run", state=state)
    return await hookstead.get(f"/tasks/{task['id']}")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


async def until_gone(pid):
    async with asyncio.timeout(5):
        while is_running(pid):
            await asyncio.sleep(0.01)


async def test_it_gets_the_body_the_facts_and_no_secrets(start, monkeypatch):
    monkeypatch.setenv("CLOUD_KEY", "hush")
    hookstead = await start(route("cat > body; env", 'env = { STAGE = "live" }'))
    body = json.dumps(push(repository="acme/$(touch pwned)\0")).encode()
    delivery_id = await hookstead.send(body)
    task = await result(hookstead, "done")
    environment = dict(line.split("=", 1) for line in task["history"][0]["output"].splitlines())
    assert {name: value for name, value in environment.items() if name.startswith("HOOKSTEAD_")} == {
        "HOOKSTEAD_DELIVERY": delivery_id,
        "HOOKSTEAD_TASK": task["id"],
        "HOOKSTEAD_ATTEMPT": "1",
        "HOOKSTEAD_SOURCE": "github",
        **instance_mark(hookstead.folder.path),
        "HOOKSTEAD_EVENT": "push",
        "HOOKSTEAD_RESOURCE": r"acme/$(touch pwned)\x00",
    }
    assert (environment["STAGE"], "CLOUD_KEY" in environment) == ("live", False)
    assert (hookstead.folder.path / "body").read_bytes() == body
    assert not (hookstead.folder.path / "pwned").exists()


async def test_a_body_that_was_signed_compressed_is_given_inflated(start):
    hookstead = await start(route("cat"))
    await hookstead.send(gzip.compress(b'{"a": 1}'), headers={"Content-Encoding": "gzip"})
    assert (await result(hookstead, "done"))["history"][0]["output"] == '{"a": 1}'


@pytest.mark.parametrize(
    ("script", "state", "reason"),
    [
        ("exit 0", "done", None),
        ("exit 3", "dead", "exit status 3, after 1 attempt"),
        ("kill -9 $$", "dead", "ended by signal 9, after 1 attempt"),
    ],
)
async def test_the_exit_status_decides_even_if_a_large_body_is_never_read(start, script, state, reason):
    hookstead = await start(route(script))
    await hookstead.send(push(padding="x" * 200_000))
    assert (await result(hookstead, state))["reason"] == reason


async def test_exit_status_75_spends_no_attempt(start):
    hookstead = await start(route('[ "$HOOKSTEAD_ATTEMPT" = 3 ] || exit 75'))
    await hookstead.send()
    await hookstead.pass_time(30, step=10)
    assert [one["status"] for one in (await result(hookstead, "done"))["history"]] == [75, 75, 0]


async def test_failures_in_many_lanes_are_still_not_repeated(start):
    hookstead = await start(route("exit 1"))
    for number in range(5):
        await hookstead.send(push(number, f"acme/{number}"))
    assert [one["tries"] for one in await hookstead.until_tasks(5, route="run", state="dead")] == [1] * 5


async def test_a_missing_program_is_named(start):
    hookstead = await start('[routes.run]\nsources = ["github"]\ncommand = ["./gone.sh"]')
    await hookstead.send()
    assert "gone.sh: No such file" in (await result(hookstead, "dead"))["reason"]


async def test_only_the_end_of_the_output_is_kept(start):
    hookstead = await start(route("head -c 3000000 /dev/zero | tr '\\0' x; printf '\\377end' >&2"))
    await hookstead.send()
    output = (await result(hookstead, "done"))["history"][0]["output"]
    assert (len(output), output[-5:]) == (KEPT_BYTES, "x\ufffdend")


@pytest.mark.parametrize("parent_ignores_term", [False, True])
async def test_a_time_out_kills_the_whole_process_group(start, clock, pipe, parent_ignores_term):
    trap = "trap '' TERM;" if parent_ignores_term else ""
    child = f"sh -c 'trap \"\" TERM; echo $PPID $$ > {pipe.path}; exec sleep 30'"
    hookstead = await start(route(f"{trap} echo begun; {child} & wait", 'timeout = "77s"'))
    await hookstead.send()
    parent_id, child_id = map(int, (await pipe.readline()).split())
    await clock.someone_waits(77)
    clock.advance(77)
    if parent_ignores_term:
        await clock.someone_waits(GRACE_SECONDS)
        clock.advance(GRACE_SECONDS)
    task = await result(hookstead, "dead")
    assert (task["reason"], task["history"][0]["output"]) == (
        "no result within 1.3 min, after 1 attempt",
        "begun\n",
    )
    assert not Path(f"/proc/{parent_id}").exists()
    await until_gone(child_id)


async def test_a_daemon_that_a_command_leaves_behind_lives_and_holds_nothing_up(start, pipe):
    hookstead = await start(route(f"sleep 30 & echo $! > {pipe.path}"))
    await hookstead.send()
    daemon = int(await pipe.readline())
    await result(hookstead, "done")
    assert is_running(daemon)
    os.kill(daemon, signal.SIGKILL)


async def test_a_command_that_outlives_a_killed_server_has_its_whole_body_and_is_ended(launch, pipe):
    go = pipe.path.with_name("go")
    os.mkfifo(go)
    process = await launch(route(f"echo $$ > {pipe.path}; read _ < {go}; wc -c > {pipe.path}; exec sleep 30"))
    assert (await process.cli("send", "github", "-", stdin=b"x" * 200_000))[0] == 0
    survivor = int(await pipe.readline())
    await process.kill()
    await asyncio.to_thread(go.write_text, "\n")
    assert int(await pipe.readline()) == 200_000

    await process.start()
    second = int(await pipe.readline())
    try:
        assert not is_running(survivor)
    finally:
        os.killpg(second, signal.SIGKILL)


async def test_only_this_folders_commands_are_ended_after_a_crash(tmp_path):
    (copy := tmp_path / "copy").mkdir()
    marks = [instance_mark(tmp_path), instance_mark(copy), {}]
    ours, of_the_copy, of_listen = commands = [
        await asyncio.create_subprocess_exec(
            "sh", "-c", "echo; read _", stdin=PIPE, stdout=PIPE, start_new_session=True,
            env={"PATH": os.defpath, "HOOKSTEAD_TASK": "7", **mark},
        )
        for mark in marks
    ]  # fmt: skip
    for command in commands:
        await command.stdout.readline()
    await end_survivors(tmp_path, {7})
    assert await ours.wait() == -signal.SIGKILL
    for spared in (of_the_copy, of_listen):
        await spared.communicate(b"\n")
        assert spared.returncode == 0
