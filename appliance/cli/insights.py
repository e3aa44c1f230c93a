"""`hookstead insights`"""

from typing import Any, Literal

from appliance.cli.client import Client
from appliance.cli.options import REMOTE, Json, Remote
from appliance.cli.output import ago, print_json, print_table, say
from appliance.model.units import spell_duration

Figures = dict[str, Any]

_RUN_TITLES = ("runs", "success", "median", "p95", "queue", "recovery")
_PULL_REQUEST_TITLES = ("opened", "merged", "merge rate", "cycle", "first review", "lines")


def insights(
    *,
    since: str = "30d",
    until: str | None = None,
    by: Literal["resource", "workflow", "branch", "period"] = "resource",
    resource: str | None = None,
    workflow: str | None = None,
    branch: str | None = None,
    source: str | None = None,
    workspace: str | None = None,
    limit: int = 20,
    json: Json = False,
    where: Remote = REMOTE,
) -> None:
    """Show figures on CI and pull requests. Times and lines are medians, but for p95.

    Parameters
    ----------
    since
        A time such as 2027-01-31, or an age such as 7d.
    by
        What each row stands for.
    resource
        A repository, or a glob such as 'acme/*'.
    limit
        The most repositories, workflows or branches to show.
    """
    found = Client.to(where).get(
        "/insights", since=since, until=until, by=None if by == "period" else by, resource=resource,
        workflow=workflow, branch=branch, source=source, workspace=workspace, limit=limit,
    )  # fmt: skip
    if json:
        print_json(found)
        return
    say(f"From {_minute(found['since'])} to {_minute(found['until'])} UTC")
    if not (found["runs"] or found["queue_seconds"] or found["pull_requests"]):
        say("\nNo finished runs and no pull requests in this period.")
        return
    if by == "period":
        rows = [
            (_minute(one["start"])[: None if found["step"] == "hour" else 10], one) for one in found["series"]
        ]
    else:
        rows = [(" ".join(filter(None, (one["resource"], one["name"]))), one) for one in found["groups"]]
    rows.append(("all", found))
    title = found["step"] if by == "period" else by
    _section(
        "CI",
        (title, *_RUN_TITLES),
        [(name, *_runs(one)) for name, one in rows if one["runs"] or one["queue_seconds"]],
    )
    _section(
        "Slowest jobs",
        ("resource", "workflow", "job", "median", "p95"),
        [(*_job(one), _time(one["seconds"]), _time(one["seconds"], "p95")) for one in found["slowest_jobs"]],
    )
    _section(
        "Flaky jobs",
        ("resource", "workflow", "job", "commits", "last failed"),
        [(*_job(one), one["commits"], ago(one["last_failed_at"])) for one in found["flaky_jobs"]],
    )
    _section(
        "Pull requests",
        (title, *_PULL_REQUEST_TITLES),
        [(name, *_pull_requests(one["pull_requests"])) for name, one in rows if one["pull_requests"]],
    )
    if found["job_sampling"] > 1:
        say(f"\nQueue times and the slowest jobs come from a sample of one job in {found['job_sampling']}.")


def _section(heading: str, titles: tuple[str, ...], rows: list[tuple[object, ...]]) -> None:
    if rows:
        say(f"\n{heading}")
        print_table(titles, rows)


def _runs(figures: Figures) -> tuple[object, ...]:
    queue = _time(figures["queue_seconds"])
    if not (runs := figures["runs"]):
        return None, None, None, None, queue, None
    return (
        runs["passed"] + runs["failed"], _share(runs["success_rate"]), _time(runs["seconds"]),
        _time(runs["seconds"], "p95"), queue, _time(runs["recovery_seconds"]),
    )  # fmt: skip


def _pull_requests(pulls: Figures) -> tuple[object, ...]:
    lines = pulls["lines_changed"] and round(pulls["lines_changed"]["median"])
    times = _time(pulls["cycle_seconds"]), _time(pulls["first_review_seconds"])
    return pulls["opened"], pulls["merged"], _share(pulls["merge_rate"]), *times, lines


def _job(job: Figures) -> tuple[object, ...]:
    return job["resource"], job["workflow"], job["name"]


def _time(spread: Figures | None, which: str = "median") -> str | None:
    return (spell_duration(spread[which]) if spread[which] else "0 s") if spread else None


def _share(rate: float | None) -> str | None:
    # Rounded down, so that only a clean record reads 100 %.
    return None if rate is None else f"{int(rate * 1000 + 1e-6) / 10:g} %"


def _minute(time: str) -> str:
    return time[:16].replace("T", " ")
