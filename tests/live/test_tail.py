import asyncio
import json
import os
import signal

from tests.live.clients import change, commit
from tests.support.process import COMMAND, ROOT, run_cli


async def tail(instance, *arguments):
    process = await asyncio.create_subprocess_exec(
        *COMMAND,
        "tail",
        *arguments,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        cwd=ROOT,
        env={**os.environ, "HOOKSTEAD_DATA": str(instance.folder.path)},
    )
    assert b"Waiting" in await process.stderr.readline()
    return process


async def test_tail_prints_changes_as_text_and_misses_none_over_a_restart(start):
    instance = await start()
    readable, as_json = processes = await asyncio.gather(
        tail(instance), tail(instance, "--json", "--type", "job")
    )
    try:
        await commit(instance, change(1, "job", id="7", branch="\x1b[2Jmain\nforged", conclusion="failure"))
        line = (await readable.stdout.readline()).decode()
        assert line.split()[1:] == [
            "default",
            "job",
            "7",
            "github",
            "acme/site",
            r"\x1b[2Jmain",
            "forged",
            "failure",
        ]
        assert json.loads(await as_json.stdout.readline())["data"]["n"] == 1
        await instance.restart()
        await commit(instance, change(2, "run"), change(3, "job"))
        assert json.loads(await as_json.stdout.readline())["data"]["n"] == 3
    finally:
        for process in processes:
            process.send_signal(signal.SIGINT)
        ends = [await process.communicate() for process in processes]
    assert [process.returncode for process in processes] == [0, 0]
    assert b"Traceback" not in ends[0][1] + ends[1][1]


async def test_tail_says_why_it_was_refused(start):
    status, printed = await run_cli((await start()).folder, "tail", "--workspace", "defualt")
    assert status == 1
    assert "unknown workspace 'defualt'" in printed
