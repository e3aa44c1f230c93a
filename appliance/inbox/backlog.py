"""How much is stored and waiting, from the counts that triggers keep."""

from datetime import datetime

import apsw
from msgspec import Struct

from appliance.inbox.inbox import Inbox
from appliance.inbox.task_list import why_held
from appliance.model.clock import optional_moment
from appliance.model.scope import Sight
from appliance.model.task import Queue
from appliance.store.filters import Where
from appliance.store.rows import fetch_all


class TaskCounts(Struct, kw_only=True):
    queued: int = 0
    leased: int = 0
    done: int = 0
    ignored: int = 0
    dead: int = 0


class Backlog(TaskCounts, kw_only=True):
    workspace: str
    route: str
    # The age of the oldest task that waits.
    oldest_wait_seconds: float | None = None
    paused_since: datetime | None = None
    # Why nothing is being run: a pause, or a route that was removed.
    held: str | None = None


async def backlogs(inbox: Inbox) -> list[Backlog]:
    """One for each route in each workspace, and for removed routes that still have tasks."""
    found = await inbox.store.read(_count, inbox.routing.queues, inbox.clock.now())
    for backlog in found:
        queue = Queue(backlog.workspace, backlog.route)
        backlog.paused_since = optional_moment(inbox.pauses.holding_since(queue))
        backlog.held = why_held(inbox, queue)
    return found


def source_counts(db: apsw.Connection) -> dict[str, tuple[int, float]]:
    """For each source, how many deliveries are stored and when the last one came."""
    return {source: (count, last) for source, count, last in db.execute("SELECT * FROM source_counts")}


def count_seen(
    db: apsw.Connection, sight: Sight, whole: dict[str, tuple[int, float]]
) -> dict[str, tuple[int, float]]:
    """As `source_counts`, for one caller. Only a source that is followed in part needs counting."""
    scopes = (sight.workspaces or {}).values()
    entire = Sight({str(place): scope for place, scope in enumerate(scopes) if scope.resources is None})
    counts = {source: whole[source] for source in entire.sources(whole) or ()}
    if partial := (sight.sources(whole) or set()) - counts.keys():
        where = Where().one_of("source", partial).covered_by(sight)
        sql = f"SELECT source, count(*), max(received_at) FROM deliveries WHERE {where} GROUP BY source"
        counts |= {source: (count, last) for source, count, last in db.execute(sql, where.values)}
    return counts


def _count(db: apsw.Connection, queues: list[Queue], now: float) -> list[Backlog]:
    found = {queue: Backlog(workspace=queue.workspace, route=queue.route) for queue in queues}
    for route, workspace, state, tasks in fetch_all(db, "SELECT * FROM task_counts WHERE tasks > 0"):
        queue = Queue(workspace, route)
        backlog = found.setdefault(queue, Backlog(workspace=workspace, route=route))
        setattr(backlog, state, tasks)
        if state == "queued":
            backlog.oldest_wait_seconds = max(now - (_oldest_waiting(db, queue) or now), 0)
    return [found[queue] for queue in sorted(found)]


def _oldest_waiting(db: apsw.Connection, queue: Queue) -> float | None:
    # It heads its lane, or stands right behind a running task.
    created_at: float | None = db.execute(
        """SELECT min(created_at) FROM tasks WHERE id IN (
            SELECT min(id) FROM tasks
            WHERE route = :route AND workspace = :workspace AND state = 'queued' AND due_at IS NOT NULL
            UNION ALL
            SELECT (
                SELECT min(id) FROM tasks
                WHERE route = :route AND workspace = :workspace AND lane = running.lane AND ended_at IS NULL
                    AND id > running.id
            )
            FROM tasks AS running WHERE state = 'leased' AND route = :route AND workspace = :workspace
        )""",
        queue._asdict(),
    ).get
    return created_at
