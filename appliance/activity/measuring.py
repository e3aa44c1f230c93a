"""Reading the measurements behind insights. Each query is one pass, and gives one row of JSON."""

from dataclasses import dataclass
from math import ceil
from typing import Any, NamedTuple

import apsw
import msgspec

from appliance.activity.tables import JOB_WORKFLOW
from appliance.model.activity import FAILURES
from appliance.store.filters import Where
from appliance.store.rows import fetch_json

# Whole jobs are slow to read by the hundred thousand, so beyond this many a sample is read.
MOST_JOBS = 25_000
MOST_FAILURES = 3_000
# How many later runs on a commit are searched for the job that passed.
LATER_RUNS = 5

_FAILED = f"conclusion IN {FAILURES}"


@dataclass(frozen=True)
class Selection:
    repositories: list[int]
    # Epoch seconds; `until` is not included.
    since: int
    until: int
    workflow: str | None
    branch: str | None

    def during(self, time: str) -> Where:
        where = Where().one_of("repository", self.repositories)
        return where.add(f"{time} >= ? AND {time} < ?", self.since, self.until)

    def jobs(self) -> Where:
        where = self.during("created_at").given(f"{JOB_WORKFLOW} = ?", self.workflow)
        return where.given("branch = ?", self.branch)


class Runs(NamedTuple):
    """Those that passed or failed, by repository and then by time. A list a column takes less memory."""

    repository: list[int]
    workflow: list[str]
    branch: list[str | None]
    started_at: list[int]
    seconds: list[int]
    failed: list[int]


def runs(db: apsw.Connection, chosen: Selection) -> Runs:
    where = chosen.during("started_at").given("workflow = ?", chosen.workflow)
    where.given("branch = ? AND fork IS NULL", chosen.branch).add(f"conclusion = 'success' OR {_FAILED}")
    columns = db.execute(
        f"""SELECT json_group_array(repository), json_group_array(workflow),
            json_group_array(iif(fork IS NULL, branch, fork || ':' || branch)), json_group_array(started_at),
            json_group_array(max(completed_at - started_at, 0)), json_group_array(conclusion != 'success')
        FROM runs INDEXED BY runs_by_time WHERE {where}""",
        where.values,
    ).get
    return Runs(*map(msgspec.json.decode, columns))


def job_times(db: apsw.Connection, chosen: Selection) -> tuple[int, list[list[Any]]]:
    """One job in how many was read; and each one's repository, workflow, branch, name and times."""
    where = chosen.jobs()
    jobs = "FROM jobs AS item INDEXED BY jobs_by_time"
    total = db.execute(f"SELECT count(*) {jobs} WHERE {where}", where.values).get
    sampling = max(ceil(total / MOST_JOBS), 1)
    # By a hash: every nth row could be the same job of every run.
    sampled = f"(rowid * 2654435761) & 0xffffffff < {2**32 // sampling}"
    # A re-run lists again the jobs that it did not repeat, with their old times.
    sql = f"""SELECT json_group_array(json_array(
            repository, {JOB_WORKFLOW}, branch, name, created_at, max(started_at - created_at, 0),
            iif(conclusion = 'success', max(completed_at - started_at, 0), NULL)
        )) {jobs} WHERE {where} AND {sampled} AND started_at IS NOT NULL
        AND conclusion IS NOT 'skipped' AND (completed_at IS NULL OR completed_at >= created_at)"""
    return sampling, fetch_json(db, sql, where.values)


def flaky_jobs(db: apsw.Connection, chosen: Selection, limit: int) -> list[list[Any]]:
    """Each one's repository, workflow and name; its commits; and the time and URL of its last flake."""
    where = chosen.jobs().add(f"conclusion != 'success' AND {_FAILED}")
    sql = f"""WITH failed AS (
        SELECT repository, {JOB_WORKFLOW} AS workflow, name, run_id, sha, url, created_at, completed_at
        FROM jobs AS item WHERE rowid IN (
            SELECT rowid FROM jobs AS item INDEXED BY jobs_not_passed WHERE {where}
            ORDER BY created_at DESC LIMIT {MOST_FAILURES}
        )
    ), flaky AS (
        SELECT repository, workflow, name, count(DISTINCT sha) AS commits, max(completed_at) AS last, url
        FROM failed WHERE EXISTS (
            SELECT 1 FROM jobs AS passed WHERE run_id IN (
                SELECT failed.run_id UNION ALL SELECT * FROM (
                    SELECT id FROM runs INDEXED BY runs_of_commit
                    WHERE substr(sha, 1, 10) = substr(failed.sha, 1, 10) AND workflow = failed.workflow
                        AND started_at >= failed.created_at
                    ORDER BY started_at LIMIT {LATER_RUNS}
                )
            ) AND +repository = failed.repository AND name = failed.name AND sha = failed.sha
                AND conclusion = 'success' AND completed_at >= failed.completed_at
        ) GROUP BY repository, workflow, name ORDER BY commits DESC, last DESC LIMIT {limit}
    ) SELECT json_group_array(json_array(repository, workflow, name, commits, last, url)) FROM flaky"""
    found: list[list[Any]] = fetch_json(db, sql, where.values)
    return found


def pull_requests(db: apsw.Connection, chosen: Selection) -> list[list[Any]]:
    """Each one's repository, base branch, state and size; and when it opened, was reviewed and closed."""
    # Whatever happened to one in the period left it changed since the period began.
    where = Where().one_of("repository", chosen.repositories).add("updated_at >= ?", chosen.since)
    where.given("base_branch = ?", chosen.branch)
    sql = f"""SELECT json_group_array(json_array(
        repository, base_branch, state, additions + deletions, created_at, (
            SELECT min(submitted_at) FROM reviews INDEXED BY reviews_of_pull_request
            WHERE repository = pull.repository AND pull_request = pull.number
                AND (author_id = pull.author_id) IS NOT true
        ), coalesce(merged_at, closed_at)
    )) FROM pull_requests AS pull WHERE {where}"""
    found: list[list[Any]] = fetch_json(db, sql, where.values)
    return found
