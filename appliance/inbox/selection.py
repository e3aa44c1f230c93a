"""Replaying and dropping tasks in bulk, a batch per commit."""

from collections.abc import AsyncIterator
from typing import Annotated

import apsw
from msgspec import Meta, Struct

from appliance.config.suggest import unknown
from appliance.inbox.inbox import Inbox
from appliance.inbox.replay import drop, requeue
from appliance.inbox.routing import Subject
from appliance.model.delivery import lane_of
from appliance.model.errors import NotFound, UserError
from appliance.model.paging import parse_id
from appliance.model.scope import Sight
from appliance.model.task import NewTask, Queue, TaskState
from appliance.model.transaction import Transaction
from appliance.model.units import parse_time
from appliance.store.filters import Where
from appliance.store.rows import fetch_json, json_list
from appliance.store.windows import windows_up

BATCH_TASKS = 200
# Times are stored more finely than they are shown, and one that is copied must include its delivery.
SHOWN_SECONDS = 1e-6


class Selection(Struct, kw_only=True, forbid_unknown_fields=True):
    """Tasks that meet every condition given. Times are those of the delivery."""

    ids: Annotated[list[str], Meta(max_length=10_000)] | None = None
    delivery_id: str | None = None
    state: TaskState | None = None
    route: str | None = None
    workspace: str | None = None
    reason: str | None = None
    since: str | None = None
    until: str | None = None


class Replay(Selection, kw_only=True):
    # Hand the tasks to this route, as when their own was removed.
    to: str | None = None
    # Leave existing tasks alone; only give the route those deliveries that it never had.
    only_missing: bool = False


async def replay_tasks(inbox: Inbox, sight: Sight, chosen: Replay) -> int:
    """Replay in the order of arrival. Naming just a route also gives it the deliveries from before it."""
    to = None if chosen.to is None else _queue_of(inbox, sight, chosen.to)
    if to and not (chosen.route or chosen.ids):
        raise UserError("with `to`, also say which tasks move: by `route` or `ids`")
    fills_gaps = chosen.route and chosen.ids is None and not (chosen.state or chosen.reason or to)
    queues = [
        queue
        for queue in inbox.routing.queues
        if fills_gaps and queue.route == chosen.route and sight.has_workspace(queue.workspace)
    ]
    if chosen.only_missing and not queues:
        raise UserError("`only_missing` needs a route that takes deliveries, and no ids, state, reason or to")
    where = _task_filter(inbox, sight, chosen)
    if to:
        where.add("delivery_id IS NOT NULL")
        # Only an instance admin decides which deliveries a workspace gets.
        if sight.workspaces is not None:
            where.add("workspace = ?", to.workspace)
    count = 0
    if queues:
        async for ids, missing in _by_delivery(inbox, chosen, where, queues):
            count += await inbox.store.write(_requeue_and_fill, inbox, ids, missing)
    else:
        async for ids in _matching(inbox, chosen, where):
            count += await inbox.store.write(requeue, inbox.lanes, ids, to)
    return count


async def drop_tasks(inbox: Inbox, sight: Sight, chosen: Selection, by: str) -> int:
    count = 0
    where = _task_filter(inbox, sight, chosen).add("state IN ('queued', 'dead')")
    async for ids in _matching(inbox, chosen, where):
        count += await inbox.store.write(drop, inbox.lanes, ids, f"dropped by {by}")
    return count


def _queue_of(inbox: Inbox, sight: Sight, name: str) -> Queue:
    settings = inbox.current.settings
    seen = {
        name: Queue(workspace, name)
        for name, route in settings.routes.items()
        if sight.has_workspace(workspace := settings.workspace_of(route))
    }
    if name not in seen:
        raise NotFound(unknown("route", name, seen))
    return seen[name]


def _task_filter(inbox: Inbox, sight: Sight, chosen: Selection) -> Where:
    if all(getattr(chosen, field) is None for field in Selection.__struct_fields__):
        raise UserError("say which tasks: by ids, state, route, since or until")
    arrival = "coalesce((SELECT received_at FROM deliveries WHERE id = delivery_id), created_at)"
    return (
        _in_period(inbox, chosen, arrival, "delivery_id")
        .one_of("id", None if chosen.ids is None else [parse_id("task", one) for one in chosen.ids])
        .one_of("workspace", sight.workspaces)
        .given("state = ?", chosen.state)
        .given("route = ?", chosen.route)
        .given("reason = ?", chosen.reason)
    )


def _in_period(inbox: Inbox, chosen: Selection, time_column: str, delivery_column: str) -> Where:
    where = Where()
    for bound, comparison in ((chosen.since, ">= ? -"), (chosen.until, "<= ? +")):
        if bound is not None:
            try:
                seconds = parse_time(bound, inbox.clock.now()).timestamp()
                where.add(f"{time_column} {comparison} {SHOWN_SECONDS}", seconds)
            except ValueError as error:
                raise UserError(str(error)) from None
    if chosen.delivery_id is not None:
        where.add(f"{delivery_column} = ?", parse_id("delivery", chosen.delivery_id))
    return where


async def _matching(inbox: Inbox, chosen: Selection, where: Where) -> AsyncIterator[list[int]]:
    async for stretch in _stretches(inbox, chosen):
        ids = await inbox.store.read(_tasks_where, where, stretch)
        for start in range(0, len(ids), BATCH_TASKS):
            yield ids[start : start + BATCH_TASKS]


async def _stretches(inbox: Inbox, chosen: Selection) -> AsyncIterator[str]:
    if chosen.ids is not None or chosen.delivery_id is not None:
        yield "true"
        return
    yield "delivery_id IS NULL"
    # By delivery, since an earlier replay gave some tasks ids out of that order.
    async for low, high in windows_up(inbox.store, "deliveries"):
        yield f"delivery_id BETWEEN {low} AND {high}"


def _tasks_where(db: apsw.Connection, where: Where, stretch: str) -> list[int]:
    sql = f"SELECT json_group_array(id ORDER BY delivery_id, id) FROM tasks WHERE {stretch} AND {where}"
    ids: list[int] = fetch_json(db, sql, where.values)
    return ids


async def _by_delivery(
    inbox: Inbox, chosen: Replay, where: Where, queues: list[Queue]
) -> AsyncIterator[tuple[list[int], list[NewTask]]]:
    """For each stretch of deliveries: the route's tasks, and those that it would have today."""
    period = _in_period(inbox, chosen, "received_at", "id")
    only = None if chosen.delivery_id is None else parse_id("delivery", chosen.delivery_id)
    async for low, high in windows_up(inbox.store, "deliveries", BATCH_TASKS, only):
        stretch = f"BETWEEN {low} AND {high}"
        deliveries = await inbox.store.read(
            fetch_json,
            f"""SELECT json_group_array(
                json_array(id, resource_key, source, event, resource, recovered NOT NULL)
            )
            FROM deliveries WHERE id {stretch} AND {period}""",
            period.values,
        )
        if not deliveries:
            continue
        wanted = [
            NewTask(queue, lane_of(subject[0], resource_key), delivery_id, replays=1)
            for delivery_id, resource_key, *subject in deliveries
            for queue in inbox.routing.audience(Subject(*subject)).queues
            if queue in queues
        ]
        existing = (
            []
            if chosen.only_missing
            else await inbox.store.read(_tasks_where, where, f"delivery_id {stretch}")
        )
        yield existing, wanted


def _requeue_and_fill(txn: Transaction, inbox: Inbox, ids: list[int], wanted: list[NewTask]) -> int:
    # Looked up again here, since retention or another replay may have come between.
    rows = txn.db.execute(
        """SELECT deliveries.id, workspace, route
        FROM deliveries LEFT JOIN tasks ON delivery_id = deliveries.id
        WHERE deliveries.id IN (SELECT value FROM json_each(?))""",
        (json_list([task.delivery_id for task in wanted]),),
    ).fetchall()
    stored, had = {row[0] for row in rows}, set(rows)
    missing = [
        task for task in wanted if task.delivery_id in stored and (task.delivery_id, *task.queue) not in had
    ]
    return requeue(txn, inbox.lanes, ids, also=missing)
