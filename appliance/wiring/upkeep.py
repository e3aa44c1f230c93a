"""The inbox's own chores: reloading, retention, saving refusals and sampling the backlog."""

from collections import Counter

from appliance.config.settings import Settings
from appliance.inbox.backlog import backlogs
from appliance.inbox.retention import apply_retention
from appliance.model.handlers import Job
from appliance.model.units import HOUR
from appliance.wiring.core import Core

SHORTEST_RETENTION_GAP_SECONDS = 10


async def wire(core: Core) -> None:
    async def remove_the_old() -> str:
        # The inbox's turn is last, since it gives free pages back.
        removed = [await sweep() for sweep in core.sweepers]
        own = await apply_retention(core.inbox, core.current.settings.retention, core.metrics)
        return "; ".join([own, *removed])

    def schedule_retention(settings: Settings) -> None:
        # Hourly, unless deliveries are kept for less than that.
        every = min(HOUR, max(settings.retention.finished, SHORTEST_RETENTION_GAP_SECONDS))
        core.scheduler.set(Job("retention", every, remove_the_old))

    core.current.follow(schedule_retention)
    await core.store.read(core.refusals.load)
    core.closing.push_async_callback(core.refusals.save)
    core.background += [core.current.watch, core.refusals.keep_saving, core.scheduler.run]
    _sample_backlog(core)


def _sample_backlog(core: Core) -> None:
    gauge = core.metrics.gauge
    counts = gauge("backlog", "Tasks that are not done", "route", "state")
    oldest_due = gauge("oldest_due_seconds", "The longest wait of a task that is not paused", "route")
    oldest_paused = gauge("oldest_paused_seconds", "The longest wait of a paused task", "route")
    database, log = gauge("database_bytes", "The database's size"), gauge("wal_bytes", "Its log's size")

    async def sample() -> None:
        tasks: Counter[tuple[str, str]] = Counter()
        waits: dict[tuple[str, bool], float] = {}
        for one in await backlogs(core.inbox):
            for state in ("queued", "leased", "dead"):
                tasks[one.route, state] += getattr(one, state)
            for paused in (False, True):
                wait = one.oldest_wait_seconds if paused == bool(one.paused_since) else None
                waits[one.route, paused] = max(waits.get((one.route, paused), 0), wait or 0)
        for labelled in (counts, oldest_due, oldest_paused):
            labelled.clear()
        for labels, count in tasks.items():
            counts.labels(*labels).set(count)
        for (route, paused), seconds in waits.items():
            (oldest_paused if paused else oldest_due).labels(route).set(seconds)
        for size_gauge, size in zip((database, log), core.store.file_sizes(), strict=True):
            size_gauge.set(size)

    core.metrics.samplers.append(sample)
