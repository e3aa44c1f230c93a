"""Figures on CI and pull requests: in all, over time and by group. docs/activity.md defines each."""

import asyncio
from collections import defaultdict
from heapq import nlargest, nsmallest
from itertools import repeat
from typing import Annotated, Any

import apsw
from msgspec import Meta, Struct
from msgspec.structs import asdict

from appliance.activity import measuring
from appliance.activity.figures import (
    FlakyJob,
    Group,
    Grouping,
    Insights,
    Point,
    SlowJob,
    Step,
    Tally,
    spread,
)
from appliance.activity.measuring import Runs, Selection
from appliance.activity.repositories import visible_repositories
from appliance.model.clock import moment
from appliance.model.errors import UserError
from appliance.model.scope import Sight
from appliance.model.units import DAY, HOUR, parse_time
from appliance.store.store import Store

LONGEST_PERIOD_YEARS = 10
LISTED_JOBS = 10

_STEP_SECONDS: dict[Step, int] = {"hour": HOUR, "day": DAY, "week": 7 * DAY}
_A_MONDAY = 4 * DAY


class InsightQuery(Struct, kw_only=True, forbid_unknown_fields=True):
    workspace: str | None = None
    source: str | None = None
    resource: str | None = None
    workflow: str | None = None
    branch: str | None = None
    # A time, or an age such as "7d".
    since: str = "30d"
    until: str | None = None
    by: Grouping = "resource"
    # Of groups.
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50


async def insights(store: Store, sight: Sight, query: InsightQuery, now: float) -> Insights:
    since, until = _period(query, now)
    names = await store.read(visible_repositories, sight, query.source, query.resource)
    chosen = Selection(list(names), since, until, query.workflow, query.branch)
    tallies = _Tallies(since, until, query.by, names)

    def runs_and_pull_requests(db: apsw.Connection) -> None:
        tallies.add_runs(measuring.runs(db, chosen))
        tallies.add_pull_requests(measuring.pull_requests(db, chosen))

    # The two fill different fields of the tallies, and leave readers for everyone else.
    await asyncio.gather(store.read(runs_and_pull_requests), store.read(tallies.add_jobs, chosen))
    return await asyncio.to_thread(tallies.sum_up, query.limit)


def _period(query: InsightQuery, now: float) -> tuple[int, int]:
    try:
        since = int(parse_time(query.since, now).timestamp())
        until = int(parse_time(query.until, now).timestamp()) if query.until else int(now) + 1
    except ValueError as error:
        raise UserError(str(error)) from None
    if since >= until:
        raise UserError("`since` must come before `until`")
    if since < 0 or until - since > LONGEST_PERIOD_YEARS * 366 * DAY:
        raise UserError(f"the period may be {LONGEST_PERIOD_YEARS} years at most, and not before 1970")
    return since, until


class _Tallies:
    def __init__(self, since: int, until: int, by: Grouping, names: dict[int, tuple[str, str]]) -> None:
        self._since, self._until, self._by, self._names = since, until, by, names
        days = (until - since) // DAY
        self._step: Step = "hour" if days <= 2 else "day" if days <= 100 else "week"
        self._seconds = _STEP_SECONDS[self._step]
        self._origin = since - (since - _A_MONDAY) % self._seconds
        self._series = [Tally() for _ in range(self._origin, until, self._seconds)]
        self._groups: dict[tuple[int, str | None], Tally] = defaultdict(Tally)
        self._job_sampling = 1
        self._slowest: list[SlowJob] = []
        self._flaky: list[FlakyJob] = []

    def _of(self, time: int | None, repository: int, workflow: str | None, branch: str | None) -> list[Tally]:
        """The tallies that something counts in."""
        if time is None or not self._since <= time < self._until:
            return []
        point = self._series[(time - self._origin) // self._seconds]
        if self._by == "resource":
            return [point, self._groups[repository, None]]
        name = workflow if self._by == "workflow" else branch
        return [point] if name is None else [point, self._groups[repository, name]]

    def add_runs(self, runs: Runs) -> None:
        """As `_of`, written out: there are far more runs than anything else."""
        series, origin, step, groups = self._series, self._origin, self._seconds, self._groups
        names = {"resource": repeat(None), "workflow": runs.workflow, "branch": runs.branch}[self._by]
        streams = zip(runs.repository, runs.workflow, runs.branch, strict=True)
        keys = zip(runs.repository, names, strict=False)
        broken_since: dict[object, int] = {}
        for stream, key, started_at, seconds, failed in zip(
            streams, keys, runs.started_at, runs.seconds, runs.failed, strict=True
        ):
            point, group = series[(started_at - origin) // step], groups[key]
            point.run_seconds.append(seconds)
            group.run_seconds.append(seconds)
            if failed:
                point.failed_runs += 1
                group.failed_runs += 1
                broken_since.setdefault(stream, started_at + seconds)
            elif stream in broken_since:
                recovery_seconds = max(started_at + seconds - broken_since.pop(stream), 0)
                point.recovery_seconds.append(recovery_seconds)
                group.recovery_seconds.append(recovery_seconds)

    def add_jobs(self, db: apsw.Connection, chosen: Selection) -> None:
        self._flaky = [
            FlakyJob(*self._names[repository], workflow, name, commits, moment(failed_at), url)
            for repository, workflow, name, commits, failed_at, url in measuring.flaky_jobs(
                db, chosen, LISTED_JOBS
            )
        ]
        self._job_sampling, jobs = measuring.job_times(db, chosen)
        durations = defaultdict(list)
        for repository, workflow, branch, name, created_at, queued_seconds, seconds in jobs:
            for tally in self._of(created_at, repository, workflow, branch):
                tally.queue_seconds.append(queued_seconds)
            if seconds is not None:
                durations[repository, workflow, name].append(seconds)
        timed = (
            SlowJob(*self._names[repository], workflow, name, found)
            for (repository, workflow, name), seconds in durations.items()
            if (found := spread(seconds))
        )
        self._slowest = nlargest(LISTED_JOBS, timed, key=lambda job: job.seconds.median)

    def add_pull_requests(self, pulls: list[list[Any]]) -> None:
        for repository, branch, state, lines, opened_at, reviewed_at, closed_at in pulls:
            for tally in self._of(opened_at, repository, None, branch):
                tally.opened += 1
            for tally in self._of(reviewed_at, repository, None, branch):
                tally.first_review_seconds.append(max(reviewed_at - opened_at, 0))
            for tally in self._of(closed_at, repository, None, branch):
                tally.closed += state == "closed"
                if state == "merged":
                    tally.cycle_seconds.append(max(closed_at - opened_at, 0))
                    tally.lines_changed += [] if lines is None else [lines]

    def sum_up(self, limit: int) -> Insights:
        def busiest_first(key: tuple[int, str | None]) -> tuple[object, ...]:
            tally = self._groups[key]
            return -len(tally.run_seconds), -tally.opened, self._names[key[0]], key[1] or ""

        series = [
            Point(**asdict(tally.figures()), start=moment(self._origin + place * self._seconds))
            for place, tally in enumerate(self._series)
        ]
        groups = []
        for key in nsmallest(limit, self._groups, key=busiest_first):
            source, resource = self._names[key[0]]
            figures = asdict(self._groups[key].figures())
            groups.append(Group(**figures, source=source, resource=resource, name=key[1]))
        return Insights(
            **asdict(Tally.of_all(self._series).figures()),
            since=moment(self._since),
            until=moment(self._until),
            step=self._step,
            series=series,
            by=self._by,
            groups=groups,
            slowest_jobs=self._slowest,
            flaky_jobs=self._flaky,
            job_sampling=self._job_sampling,
        )
