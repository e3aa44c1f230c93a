import asyncio

from appliance.recovery.each_source import TASK_PREFIX
from tests.support.clock import FakeClock

MINUTE, HOUR, DAY = 60, 3600, 86400
JOBS = ("redelivery", "members", "reconcile")


class HastyClock(FakeClock):
    """Recovery's own pauses pass at once. Jobs start only when a test says so, or at start-up."""

    async def sleep(self, seconds):
        if asyncio.current_task().get_name().startswith(TASK_PREFIX):
            self.skip(max(seconds, 0))
        else:
            await super().sleep(seconds)

    def skip(self, seconds):
        """Move on without firing a timer."""
        self._steady += seconds
        for timer in self.timers:
            timer.due_at += seconds


async def run_job(hookstead, name):
    """Run a job, and wait for the tasks that it caused."""
    status = await hookstead.post(f"/schedule/{name}/run", wait=True)
    await hookstead.idle()
    return status


async def quiet(hookstead):
    """Wait for the jobs that are due or running, such as those of start-up."""

    def none_runs():
        slots = [hookstead.core.scheduler._slots[name] for name in JOBS]
        return not any(slot.asked or slot.status.running for slot in slots)

    await hookstead.idle()
    await hookstead.until(none_runs)
    await hookstead.idle()
    return hookstead


def hook_url(hookstead, source="github"):
    return f"{hookstead.urls.public}/hooks/{source}"


async def held_ids(hookstead):
    return [row[0] for row in await hookstead.sql("SELECT provider_id FROM deliveries ORDER BY id")]


async def notices(hookstead, level=None):
    return "\n".join(
        n["message"] for n in (await hookstead.get("/status"))["notices"] if level in (None, n["level"])
    )


async def activity_state(hookstead):
    """Every row of every activity table, less row ids and versions."""
    state = {
        "repositories": await hookstead.sql("SELECT key, resource, archived FROM repositories ORDER BY key")
    }
    for table in ("runs", "jobs", "pull_requests", "reviews", "issues"):
        sql = f"SELECT key, {table}.* FROM {table} JOIN repositories ON repositories.id = repository"
        state[table] = sorted(((row[0], *row[3:]) for row in await hookstead.sql(sql)), key=repr)
    return state
