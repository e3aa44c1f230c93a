import asyncio
import signal

import apsw

from tests.support.instance import push


def forwarding(destination):
    return f'[routes.app]\nsources = ["github"]\nurl = "{destination.url}"\n'


async def crash(hookstead):
    """Restart from the database as it is now, as if nothing had been written on the way down."""
    copy = apsw.Connection(":memory:")
    with copy.backup("main", apsw.Connection(str(hookstead.folder.database)), "main") as backup:
        backup.step()
    await hookstead.stop()
    with apsw.Connection(str(hookstead.folder.database)).backup("main", copy, "main") as backup:
        backup.step()
    await hookstead.start()


async def test_only_a_task_that_keeps_crashing_the_process_alone_is_made_dead(start, destination):
    destination.answer = lambda received: asyncio.Event().wait() if received.json["number"] == 1 else 200
    hookstead = await start(forwarding(destination))
    await hookstead.send(push(1))
    await hookstead.send(push(2))
    for crashes in range(8):
        await destination.until(crashes + 1)
        assert [task["attempts"] for task in await hookstead.items("/tasks", state="leased")] == [0]
        await crash(hookstead)
    await hookstead.until_tasks(1, state="done")
    assert "5 of them when it ran alone" in (await hookstead.items("/tasks", state="dead"))[0]["reason"]


async def test_a_suspect_is_not_blamed_while_other_work_runs(start, destination):
    may_answer = asyncio.Event()

    async def answer(received):
        await (may_answer if received.json["number"] else asyncio.Event()).wait()
        return 200

    destination.answer = answer
    hookstead = await start(forwarding(destination))
    await hookstead.send(push(0))
    for number in range(1, 10):
        may_answer.clear()
        await hookstead.send(push(number, "acme/other"))
        await hookstead.until_tasks(2, state="leased")
        if number > 3:
            await hookstead.until(lambda: hookstead.sql("SELECT 1 FROM inbox WHERE task_on_trial"))
        await crash(hookstead)
        may_answer.set()
        await hookstead.until_tasks(number, state="done")
    assert await hookstead.sql("SELECT state, crashes FROM tasks ORDER BY id LIMIT 1") == [("leased", 9)]


async def test_a_retry_is_not_put_off_by_a_clock_that_went_back_while_stopped(start, destination, clock):
    destination.answer = lambda received: 500
    hookstead = await start(forwarding(destination))
    await hookstead.send()
    await hookstead.idle()
    await hookstead.stop()
    clock.advance(-86400)
    await hookstead.start()
    await hookstead.pass_time(2.3)
    assert len(destination.received) == 2


async def test_sigterm_lets_running_work_finish_while_still_receiving(launch, destination):
    may_answer = asyncio.Event()

    async def answer(received):
        await may_answer.wait()
        return 200

    destination.answer = answer
    hookstead = await launch(forwarding(destination))
    await hookstead.cli("send")
    await destination.until(1)
    hookstead.signal(signal.SIGTERM)
    await hookstead.until_logged("stopping")
    assert "Stored" in (await hookstead.cli("send"))[1]
    may_answer.set()
    assert await hookstead.wait() == 0
    states = apsw.Connection(str(hookstead.folder.database)).execute("SELECT state FROM tasks ORDER BY id")
    assert states.fetchall() == [("done",), ("queued",)]
