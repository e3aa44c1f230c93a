"""Figures on CI and pull requests: in all, over time and by group. docs/activity.md defines each."""

import asyncio
from collections import defaultdict
from heapq import nlargest
from typing import Annotated, Any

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
    tallies = _Tallies(since, until, query.by)
    # Each reader fills other fields of the tallies. Two at a time leave readers for everyone else.
    slowest, flaky = await asyncio.gather(
        store.read(lambda db: tallies.add_jobs(*measuring.job_times(db, chosen))),
        store.read(_measure_the_rest, chosen, tallies),
    )
    return await asyncio.to_thread(tallies.sum_up, names, query.limit, slowest, flaky)


def _measure_the_rest(db: Any, chosen: Selection, tallies: "_Tallies") -> list[list[Any]]:
    tallies.add_runs(measuring.runs(db, chosen))
    tallies.add_pull_requests(measuring.pull_requests(db, chosen))
    return measuring.flaky_jobs(db, chosen, LISTED_JOBS)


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
    def __init__(self, since: int, until: int, by: Grouping) -> None:
        self._since, self._until, self._by = since, until, by
        days = (until - since) // DAY
        self._step: Step = "hour" if days <= 2 else "day" if days <= 100 else "week"
        self._seconds = _STEP_SECONDS[self._step]
        self._origin = since - (since - _A_MONDAY) % self._seconds
        self._series = [Tally() for _ in range(self._origin, until, self._seconds)]
        self._groups: dict[tuple[int, str | None], Tally] = defaultdict(Tally)
        self._job_sampling = 1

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
        broken_since: dict[tuple[int, str, str | None], int] = {}
        for repository, workflow, branch, started_at, seconds, failed in zip(*runs, strict=True):
            broke_at = None
            if failed:
                broken_since.setdefault((repository, workflow, branch), started_at + seconds)
            else:
                broke_at = broken_since.pop((repository, workflow, branch), None)
            for tally in self._of(started_at, repository, workflow, branch):
                tally.run_seconds.append(seconds)
                tally.failed_runs += failed
                if broke_at:
                    tally.recovery_seconds.append(max(started_at + seconds - broke_at, 0))

    def add_jobs(self, sampling: int, jobs: list[list[Any]]) -> list[list[Any]]:
        self._job_sampling = sampling
        durations = defaultdict(list)
        for repository, workflow, branch, name, created_at, queued_seconds, seconds in jobs:
            for tally in self._of(created_at, repository, workflow, branch):
                tally.queue_seconds.append(queued_seconds)
            if seconds is not None:
                durations[repository, workflow, name].append(seconds)
        spreads = ([*job, spread(seconds)] for job, seconds in durations.items())
        return nlargest(LISTED_JOBS, spreads, key=lambda job: job[-1].median)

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

    def sum_up(
        self, names: dict[int, tuple[str, str]], limit: int, slowest: list[list[Any]], flaky: list[list[Any]]
    ) -> Insights:
        busiest = nlargest(
            limit, self._groups.items(), key=lambda group: (len(group[1].run_seconds), group[1].opened)
        )
        return Insights(
            **asdict(Tally.of_all(self._series).figures()),
            since=moment(self._since),
            until=moment(self._until),
            step=self._step,
            series=[
                Point(**asdict(tally.figures()), start=moment(self._origin + place * self._seconds))
                for place, tally in enumerate(self._series)
            ],
            by=self._by,
            groups=[
                Group(**asdict(tally.figures()), source=names[row][0], resource=names[row][1], name=name)
                for (row, name), tally in busiest
            ],
            slowest_jobs=[SlowJob(*names[row], *rest) for row, *rest in slowest],
            flaky_jobs=[
                FlakyJob(*names[row], workflow, name, commits, moment(failed_at), url)
                for row, workflow, name, commits, failed_at, url in flaky
            ],
            job_sampling=self._job_sampling,
        )
