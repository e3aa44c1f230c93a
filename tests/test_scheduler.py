import asyncio

import pytest

from appliance.metrics import Metrics
from appliance.model.errors import UserError
from appliance.model.handlers import Job
from appliance.scheduler import Scheduler
from appliance.store.store import Store

HOUR = 3600


@pytest.fixture
async def schedule(tmp_path, clock):
    store = await Store.open(tmp_path / "test.db", clock)
    running = []

    async def schedule(run, **options):
        """Starts a scheduler with one hourly job, in place of the one before."""
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
        scheduler = Scheduler(store, clock, Metrics())
        scheduler.set(Job("chore", HOUR, run, **options))
        running.append(asyncio.create_task(scheduler.run()))
        return scheduler

    yield schedule
    running[-1].cancel()
    await store.close()


async def test_a_restart_remembers_the_last_run(schedule, clock):
    async def chore():
        return "swept"

    await schedule(chore, at_start=True)
    await clock.someone_waits(HOUR)
    clock.advance(1000)
    scheduler = await schedule(chore)
    await clock.someone_waits(HOUR - 1000)
    assert scheduler.statuses()[0].summary == "swept"


async def test_a_job_asked_for_while_it_runs_waits_its_turn(schedule):
    events, began, may_end = [], asyncio.Event(), asyncio.Event()

    async def chore():
        events.append("began")
        began.set()
        await may_end.wait()
        events.append("ended")

    scheduler = await schedule(chore, at_start=True)
    await began.wait()
    asked = [scheduler.start_now("chore") for _ in range(3)]
    may_end.set()
    await asyncio.gather(*asked)
    assert events == ["began", "ended"] * 2


async def test_a_failed_job_says_why_and_is_tried_again_early(schedule, clock):
    async def chore():
        raise UserError("no broom")

    scheduler = await schedule(chore, at_start=True)
    await clock.someone_waits(600)
    assert scheduler.statuses()[0].error == "no broom"
