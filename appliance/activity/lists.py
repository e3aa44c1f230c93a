"""Lists of runs, jobs, pull requests, reviews and issues, newest first. Call them through `Store.read`."""

from operator import attrgetter
from typing import Annotated

import apsw
from msgspec import Meta, Struct

from appliance.activity.repositories import visible_repositories
from appliance.activity.tables import ISSUES, JOBS, PULL_REQUESTS, REVIEWS, RUNS, Kind, Table
from appliance.model.activity import Issue, Job, PullRequest, PullRequestState, Review, Run
from appliance.model.errors import NotFound, UserError
from appliance.model.paging import Page, PageQuery, is_id
from appliance.model.scope import Sight
from appliance.store.filters import Where
from appliance.store.rows import fetch_json

_Number = Annotated[int, Meta(ge=1, le=2**53)]


class ItemQuery(PageQuery, kw_only=True):
    source: str | None = None
    resource: str | None = None


class ProgressQuery(ItemQuery, kw_only=True):
    status: str | None = None
    conclusion: str | None = None
    attempt: _Number | None = None


class RunQuery(ProgressQuery, kw_only=True):
    id: str | None = None
    workflow: str | None = None
    branch: str | None = None


class JobQuery(ProgressQuery, kw_only=True):
    run_id: str | None = None


class PullRequestQuery(ItemQuery, kw_only=True):
    state: PullRequestState | None = None
    author: str | None = None


class ReviewQuery(ItemQuery, kw_only=True):
    state: str | None = None
    author: str | None = None
    pull_request: _Number | None = None


class IssueQuery(ItemQuery, kw_only=True):
    state: str | None = None
    author: str | None = None


class RunDetail(Struct):
    # Any of a run's events may be the first to arrive, so there can be jobs and no run yet.
    run: Run | None
    jobs: list[Job]
    attempts: list[int]


def list_runs(db: apsw.Connection, sight: Sight, query: RunQuery) -> Page[Run]:
    where = _progress(query, "id", query.id)
    where.given("workflow = ?", query.workflow).given("branch = ?", query.branch)
    return _page(db, RUNS, sight, query, where)


def list_jobs(db: apsw.Connection, sight: Sight, query: JobQuery) -> Page[Job]:
    return _page(db, JOBS, sight, query, _progress(query, "run_id", query.run_id))


def list_pull_requests(db: apsw.Connection, sight: Sight, query: PullRequestQuery) -> Page[PullRequest]:
    return _page(db, PULL_REQUESTS, sight, query, _authored(query))


def list_reviews(db: apsw.Connection, sight: Sight, query: ReviewQuery) -> Page[Review]:
    return _page(db, REVIEWS, sight, query, _authored(query).given("pull_request = ?", query.pull_request))


def list_issues(db: apsw.Connection, sight: Sight, query: IssueQuery) -> Page[Issue]:
    return _page(db, ISSUES, sight, query, _authored(query).add("state != 'deleted'"))


def show_run(
    db: apsw.Connection, sight: Sight, source: str, run_id: str, attempt: int | None = None
) -> RunDetail:
    """One attempt, by default the latest, with its jobs in the order of their making."""
    repositories = visible_repositories(db, sight, source, None)
    runs = RUNS.load(
        db, _row_ids(db, RUNS, Where().add("id = ?", run_id).one_of("+repository", repositories))
    )
    of_run = Where().add("run_id = ?", run_id).one_of("+repository", repositories)
    sql = f"SELECT json_group_array(DISTINCT attempt) FROM jobs WHERE {of_run}"
    attempts = sorted({*fetch_json(db, sql, of_run.values), *(run.attempt for run in runs)})
    if not attempts or (attempt and attempt not in attempts):
        raise NotFound(f"there is no such run at {source[:100]}")
    attempt = attempt or attempts[-1]
    jobs = JOBS.load(db, _row_ids(db, JOBS, of_run.add("attempt = ?", attempt)))
    run = next((run for run in runs if run.attempt == attempt), None)
    return RunDetail(run, sorted(jobs, key=attrgetter("created_at", "name", "id")), attempts)


def _progress(query: ProgressQuery, id_column: str, run_id: str | None) -> Where:
    if query.attempt is not None and run_id is None:
        raise UserError(f"`attempt` needs `{id_column}`")
    where = Where().given(f"{id_column} = ?", run_id).given("attempt = ?", query.attempt)
    where.given("status = lower(?)", query.status).given("conclusion = lower(?)", query.conclusion)
    # SQLite uses a partial index only if it sees the index's own condition.
    if query.status and query.status.lower() != "completed":
        where.add("status != 'completed'")
    if query.conclusion and query.conclusion.lower() != "success":
        where.add("conclusion != 'success'")
    return where


def _authored(query: PullRequestQuery | ReviewQuery | IssueQuery) -> Where:
    return Where().given("state = lower(?)", query.state).given("author = ? COLLATE NOCASE", query.author)


def _row_ids(db: apsw.Connection, table: Table[Kind], where: Where, order: str = "") -> list[int]:
    sql = f"SELECT json_group_array(rowid) FROM (SELECT rowid FROM {table.name} WHERE {where} {order})"
    row_ids: list[int] = fetch_json(db, sql, where.values)
    return row_ids


def _page(
    db: apsw.Connection, table: Table[Kind], sight: Sight, query: ItemQuery, where: Where
) -> Page[Kind]:
    where.one_of("repository", visible_repositories(db, sight, query.source, query.resource))
    if query.cursor is not None:
        time, _, row_id = query.cursor.partition("-")
        if not (is_id(time) and is_id(row_id)):
            raise UserError("cursor: pass the `next` of the page before")
        where.add(f"{table.time} <= ? AND ({table.time} < ? OR rowid < ?)", int(time), int(time), int(row_id))
    # Ordered by time alone, SQLite reads just the newest few of each repository: so find the end first.
    newest = f"ORDER BY {table.time} DESC LIMIT 1 OFFSET {query.limit}"
    end = db.execute(f"SELECT {table.time} FROM {table.name} WHERE {where} {newest}", where.values).get
    where.given(f"{table.time} >= ?", end)
    row_ids = _row_ids(db, table, where, f"ORDER BY {table.time} DESC, rowid DESC LIMIT {query.limit + 1}")
    items = table.load(db, row_ids[: query.limit])
    if len(row_ids) <= query.limit:
        return Page(items)
    return Page(items, f"{getattr(items[-1], table.time).timestamp():.0f}-{row_ids[-2]}")
