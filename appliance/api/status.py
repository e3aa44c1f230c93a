"""Is everything all right?"""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from datetime import datetime
from typing import Literal

from msgspec import Struct

from appliance import __version__
from appliance.api.endpoints import Endpoints
from appliance.inbox.backlog import Backlog, TaskCounts, backlogs, count_seen, source_counts
from appliance.inbox.inbox import Inbox
from appliance.model.clock import moment, optional_moment
from appliance.model.scope import Sight
from appliance.model.task import Queue
from appliance.model.text import counted
from appliance.scheduler import JobStatus, Scheduler
from appliance.workers.workers import Workers

endpoints = Endpoints()


class Notice(Struct):
    level: Literal["problem", "note"]
    message: str


class SourceStatus(Struct):
    name: str
    provider: str
    url: str
    deliveries: int
    last_received_at: datetime | None


class Status(Struct):
    version: str
    started_at: datetime
    deliveries: int
    tasks: TaskCounts
    sources: list[SourceStatus]
    routes: list[Backlog]
    jobs: list[JobStatus]
    database_bytes: int
    notices: list[Notice]


class StatusQuery(Struct, forbid_unknown_fields=True):
    workspace: str | None = None


class Overview:
    def __init__(self, inbox: Inbox, workers: Workers, scheduler: Scheduler) -> None:
        # What features have to say about the whole instance. Only its admins are told.
        self.checks: list[Callable[[], Awaitable[Iterable[Notice]]]] = []
        self._inbox = inbox
        self._workers = workers
        self._scheduler = scheduler
        self._started_at = moment(inbox.clock.now())

    async def status(self, sight: Sight) -> Status:
        store, settings = self._inbox.store, self._inbox.current.settings
        routes = [one for one in await backlogs(self._inbox) if sight.has_workspace(one.workspace)]
        stored = await store.read(source_counts)
        if sight.workspaces is not None:
            stored = await store.read(count_seen, sight, stored)
        seen = sight.sources(settings.sources)
        sources = []
        for name, source in settings.sources.items():
            if seen is None or name in seen:
                count, last = stored.get(name, (0, None))
                url = settings.server.hook_url(name)
                sources.append(SourceStatus(name, source.provider, url, count, optional_moment(last)))
        return Status(
            version=__version__,
            started_at=self._started_at,
            deliveries=sum(count for count, _ in stored.values()),
            tasks=TaskCounts(
                **{
                    state: sum(getattr(one, state) for one in routes)
                    for state in TaskCounts.__struct_fields__
                }
            ),
            sources=sources,
            routes=routes,
            jobs=self._scheduler.statuses() if sight.workspaces is None else [],
            database_bytes=sum(store.file_sizes()),
            notices=await self.notices(sight, routes),
        )

    async def notices(self, sight: Sight, routes: list[Backlog]) -> list[Notice]:
        notices = list(self._route_notices(routes))
        if sight.workspaces is None:
            notices += self._instance_notices()
            for check in self.checks:
                notices += await check()
        return sorted(notices, key=lambda notice: notice.level != "problem")

    def _route_notices(self, routes: list[Backlog]) -> Iterator[Notice]:
        for one in routes:
            name = f"route {one.route}" + (f" in {one.workspace}" if one.workspace else "")
            waiting = counted(one.queued, "task")
            if one.dead:
                yield Notice("problem", f"{name} has {counted(one.dead, 'dead letter')}")
            if one.paused_since:
                yield Notice("note", f"{name} is paused, with {waiting} waiting")
            elif one.queued and one.held:
                yield Notice("problem", f"{name} has {waiting} waiting: {one.held}")
            elif one.queued and self._workers.is_down(Queue(one.workspace, one.route)):
                yield Notice("problem", f"the destination of {name} is down, with {waiting} waiting")

    def _instance_notices(self) -> Iterator[Notice]:
        if fault := self._inbox.store.writer.fault:
            yield Notice("problem", fault)
        if self._inbox.disk.is_full:
            yield Notice("problem", "the disk is nearly full, so new deliveries are refused")
        if error := self._inbox.current.error:
            yield Notice("problem", f"the settings file is not in force: {error}")
        for job in self._scheduler.statuses():
            if job.error:
                yield Notice("problem", f"job {job.name} failed: {job.error}")


@endpoints.get("/status", needs="viewer")
async def status(overview: Overview, sight: Sight, query: StatusQuery) -> Status:
    """Give the counts of deliveries and tasks, and whatever needs attention."""
    return await overview.status(sight)
