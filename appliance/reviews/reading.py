"""Listing and showing review runs."""

from typing import Any

import apsw
import msgspec

from appliance.inbox.inbox import Inbox
from appliance.model.clock import moment, optional_moment
from appliance.model.errors import NotFound
from appliance.model.paging import Page, PageQuery, parse_id
from appliance.model.scope import Sight
from appliance.model.units import DAY
from appliance.reviews.views import Result, ReviewRun, ReviewRunDetail, RunState, TokenUse
from appliance.store.filters import Where
from appliance.store.rows import fetch_all

# An open run takes its state from its task, so the two cannot disagree, whoever drops that.
# A replay gives the task a new id, so one that is still to end is found by its lane.
RUNS_AS_SHOWN = """(
    SELECT run.id, source, resource, number, title, author, head_sha, trigger, requester,
        CASE
            WHEN run.state != 'open' THEN run.state
            WHEN task.state = 'queued' THEN 'queued'
            WHEN task.state = 'leased' THEN 'running'
            ELSE 'failed'
        END AS state,
        iif(run.state = 'open', coalesce(task.reason, run.reason), run.reason) AS reason,
        coalesce(task.id, task_id) AS task_id, model, calls, prompt_tokens, completion_tokens,
        (SELECT count(*) FROM json_each(result, '$.findings') WHERE value ->> 'dropped' IS NULL) AS comments,
        url, run.created_at, coalesce(run.ended_at, task.ended_at) AS ended_at, result, pull, marker
    FROM review_runs AS run LEFT JOIN tasks AS task ON task.id = iif(run.state = 'open', coalesce((
        SELECT min(id) FROM tasks
        WHERE route = 'review-runs' AND workspace = '' AND lane = pull AND ended_at IS NULL
            AND payload = CAST(run.id AS BLOB)
    ), task_id))
)"""
_COLUMNS = ", ".join(ReviewRun.__struct_fields__)


class RunQuery(PageQuery, kw_only=True, forbid_unknown_fields=True):
    resource: str | None = None
    number: int | None = None
    state: RunState | None = None


async def list_runs(inbox: Inbox, sight: Sight, query: RunQuery) -> Page[ReviewRun]:
    where = Where().covered_by(sight).add("id < ?", query.before_id()).given("state = ?", query.state)
    where.globs("resource", [query.resource] if query.resource else None)
    where.one_of("number", None if query.number is None else [query.number])
    sql = f"SELECT {_COLUMNS} FROM {RUNS_AS_SHOWN} WHERE {where} ORDER BY id DESC LIMIT {query.limit + 1}"
    rows = await inbox.store.read(fetch_all, sql, where.values)
    runs = [ReviewRun(**_fields(row)) for row in rows[: query.limit]]
    return Page(runs, runs[-1].id if len(rows) > query.limit else None)


async def show_run(inbox: Inbox, sight: Sight, run_id: str) -> ReviewRunDetail:
    where = Where().covered_by(sight).add("id = ?", parse_id("review run", run_id))
    sql = f"SELECT {_COLUMNS}, result FROM {RUNS_AS_SHOWN} WHERE {where}"
    for *row, stored in await inbox.store.read(fetch_all, sql, where.values):
        result = msgspec.json.decode(stored, type=Result) if stored else Result("", [], [])
        return ReviewRunDetail(
            **_fields(row),
            summary=result.summary or None,
            findings=result.findings,
            left_out=result.left_out,
            guidance=result.guidance,
        )
    raise NotFound(f"there is no review run {run_id}")


async def token_use(inbox: Inbox) -> TokenUse:
    reviews = inbox.current.settings.reviews
    return TokenUse(
        await inbox.store.read(tokens_spent, inbox.clock.now()), reviews.daily_tokens if reviews else None
    )


def tokens_spent(db: apsw.Connection, now: float) -> int:
    return db.execute("SELECT tokens FROM review_tokens WHERE day = ?", (int(now // DAY),)).get or 0


def _fields(row: Any) -> dict[str, Any]:
    fields = dict(zip(ReviewRun.__struct_fields__, row, strict=True))
    return fields | {
        "id": str(fields["id"]),
        "task_id": fields["task_id"] and str(fields["task_id"]),
        "created_at": moment(fields["created_at"]),
        "ended_at": optional_moment(fields["ended_at"]),
    }
