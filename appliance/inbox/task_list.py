"""Listing tasks, and showing one."""

import time
from typing import Any

import apsw

from appliance.inbox.inbox import Inbox
from appliance.inbox.views import Attempt, TaskDetail, TaskSummary
from appliance.model.clock import moment, optional_moment
from appliance.model.errors import NotFound
from appliance.model.paging import Page, PageQuery, parse_id
from appliance.model.scope import Sight
from appliance.model.task import Queue, TaskState
from appliance.store.filters import Where
from appliance.store.rows import fetch_json
from appliance.store.windows import windows_down

SEARCH_SECONDS = 0.8

_COLUMNS = """
    CAST(t.id AS TEXT), workspace, route, state, attempts, tries, reason, CAST(delivery_id AS TEXT),
    event, resource, replays, created_at, ended_at,
    iif(state = 'queued' AND wait > 0, due_at, NULL),
    iif(due_at IS NULL AND ended_at IS NULL, (
        SELECT CAST(min(id) AS TEXT) FROM tasks
        WHERE route = t.route AND workspace = t.workspace AND lane = t.lane AND ended_at IS NULL
    ), NULL)"""


class TaskQuery(PageQuery, kw_only=True):
    state: TaskState | None = None
    route: str | None = None
    reason: str | None = None
    # Only tasks that have failed and hold their lanes until their next try.
    retrying: bool = False


async def list_tasks(
    inbox: Inbox, sight: Sight, query: TaskQuery, seconds: float = SEARCH_SECONDS
) -> Page[TaskSummary]:
    """Newest first. After `seconds` it answers with what it has, and a cursor to go on from."""
    where = Where().one_of("workspace", sight.workspaces).given("route = ?", query.route)
    where.given("reason = ?", query.reason)
    if query.state:
        # Spelled out, because SQLite picks a partial index only for a literal.
        where.add(f"state = '{query.state}'")
    if query.retrying:
        where.add(
            "t.id IN (SELECT id FROM tasks WHERE state = 'queued' AND due_at IS NOT NULL AND tries > 0)"
        )
    deadline = time.monotonic() + seconds
    items: list[TaskSummary] = []
    low = 0
    async for low, high in windows_down(inbox.store, "tasks", query.before_id()):
        if query.state in ("dead", "leased") or query.retrying:
            low = 0
        rows = await inbox.store.read(
            _select, f"t.id BETWEEN {low} AND {high} AND {where}", where.values, query.limit + 1 - len(items)
        )
        items += [TaskSummary(*_fields(inbox, row)) for row in rows]
        if len(items) > query.limit:
            return Page(items[: query.limit], items[query.limit - 1].id)
        if not low or time.monotonic() > deadline:
            break
    return Page(items, str(low) if low else None)


async def show_task(inbox: Inbox, sight: Sight, task_id: str) -> TaskDetail:
    found = await task_details(inbox, sight, Where().add("t.id = ?", parse_id("task", task_id)))
    if not found:
        raise NotFound(f"there is no task {task_id}; a replay gives a task a new id")
    return found[0]


async def task_details(inbox: Inbox, sight: Sight, where: Where) -> list[TaskDetail]:
    where.one_of("workspace", sight.workspaces)

    def read(db: apsw.Connection) -> list[TaskDetail]:
        return [
            TaskDetail(*_fields(inbox, row), history=_history(db, int(row[0])))  # type: ignore[misc]
            for row in reversed(_select(db, str(where), where.values, 1000))
        ]

    return await inbox.store.read(read)


def why_held(inbox: Inbox, queue: Queue) -> str | None:
    """Why nothing in a queue is being run, if that is so."""
    settings = inbox.current.settings
    if queue.route not in settings.route_names():
        return "its route is no longer in the settings; drop it, or replay it to another route"
    if (route := settings.routes.get(queue.route)) and settings.workspace_of(route) != queue.workspace:
        return f"its route now belongs to another workspace; drop it, or replay it with --to {queue.route}"
    return "paused" if inbox.pauses.holding_since(queue) else None


def _select(db: apsw.Connection, where: str, values: list[Any], limit: int) -> list[list[Any]]:
    rows: list[list[Any]] = fetch_json(
        db,
        f"""SELECT json_group_array(json(task)) FROM (
            SELECT json_array({_COLUMNS}) AS task
            FROM tasks AS t LEFT JOIN deliveries ON deliveries.id = delivery_id
            WHERE {where} ORDER BY t.id DESC LIMIT {limit}
        )""",
        values,
    )
    return rows


def _fields(inbox: Inbox, row: list[Any]) -> list[Any]:
    *fields, created_at, ended_at, due_at, held_by = row
    _, workspace, route, state, _, _, reason, *_ = fields
    if state == "queued":
        behind = held_by and f"waiting behind task {held_by}"
        fields[6] = why_held(inbox, Queue(workspace, route)) or behind or reason
    retry_at = due_at and due_at - inbox.clock.steady() + inbox.clock.now()
    return [*fields, moment(created_at), optional_moment(ended_at), optional_moment(retry_at), held_by]


def _history(db: apsw.Connection, task_id: int) -> list[Attempt]:
    rows = db.execute(
        """SELECT number, started_at, seconds, verdict, status, reason, output
        FROM attempts WHERE task_id = ? ORDER BY id""",
        (task_id,),
    )
    return [Attempt(number, moment(started_at), *rest) for number, started_at, *rest in rows]
