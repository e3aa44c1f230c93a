"""The figures that insights give, and the tallies that they are worked out from."""

from collections.abc import Iterable
from datetime import datetime
from math import ceil
from typing import Literal

from msgspec import Struct

Step = Literal["hour", "day", "week"]
Grouping = Literal["resource", "workflow", "branch"]


class Spread(Struct):
    count: int
    median: float
    p95: float


class RunFigures(Struct):
    passed: int
    failed: int
    success_rate: float
    seconds: Spread | None
    recovery_seconds: Spread | None


class PullRequestFigures(Struct):
    opened: int
    merged: int
    # Without a merge.
    closed: int
    merge_rate: float | None
    cycle_seconds: Spread | None
    first_review_seconds: Spread | None
    lines_changed: Spread | None


class Figures(Struct, kw_only=True):
    """Each is None where there is no data."""

    runs: RunFigures | None
    queue_seconds: Spread | None
    pull_requests: PullRequestFigures | None


class Point(Figures, kw_only=True):
    start: datetime


class Group(Figures, kw_only=True):
    source: str
    resource: str
    # The workflow or branch, when grouped by one.
    name: str | None


class NamedJob(Struct):
    source: str
    resource: str
    workflow: str | None
    name: str


class SlowJob(NamedJob):
    seconds: Spread


class FlakyJob(NamedJob):
    # The commits on which it failed and then passed, and its last such failure.
    commits: int
    last_failed_at: datetime
    url: str | None


class Insights(Figures, kw_only=True):
    since: datetime
    until: datetime
    step: Step
    series: list[Point]
    by: Grouping
    # The busiest first.
    groups: list[Group]
    slowest_jobs: list[SlowJob]
    flaky_jobs: list[FlakyJob]
    # Above 1, queue times and the slowest jobs come from one job in this many.
    job_sampling: int


def spread(values: list[int]) -> Spread | None:
    """Sorts in place, so that the sum of several tallies has only to be merged."""
    values.sort()
    if not (count := len(values)):
        return None
    median = (values[count // 2] + values[(count - 1) // 2]) / 2
    return Spread(count, median, values[ceil(count * 95 / 100) - 1])


class Tally(Struct, gc=False):
    """What was measured in one stretch of time, or for one group."""

    run_seconds: list[int] = []
    failed_runs: int = 0
    recovery_seconds: list[int] = []
    queue_seconds: list[int] = []
    opened: int = 0
    closed: int = 0
    cycle_seconds: list[int] = []
    first_review_seconds: list[int] = []
    lines_changed: list[int] = []

    @classmethod
    def of_all(cls, tallies: Iterable["Tally"]) -> "Tally":
        total = cls()
        for tally in tallies:
            for name in cls.__struct_fields__:
                value = getattr(total, name)
                value += getattr(tally, name)
                setattr(total, name, value)
        return total

    def figures(self) -> Figures:
        runs = pull_requests = None
        if count := len(self.run_seconds):
            passed = count - self.failed_runs
            runs = RunFigures(
                passed,
                self.failed_runs,
                passed / count,
                spread(self.run_seconds),
                spread(self.recovery_seconds),
            )
        merged = len(self.cycle_seconds)
        ended = merged + self.closed
        if self.opened or ended or self.first_review_seconds:
            pull_requests = PullRequestFigures(
                self.opened,
                merged,
                self.closed,
                merged / ended if ended else None,
                spread(self.cycle_seconds),
                spread(self.first_review_seconds),
                spread(self.lines_changed),
            )
        return Figures(runs=runs, queue_seconds=spread(self.queue_seconds), pull_requests=pull_requests)
