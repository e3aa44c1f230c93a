"""What is stuck: dead letters by their cause, and the lanes that a failing task holds up."""

from datetime import datetime

import apsw
from msgspec import Struct

from appliance.inbox.inbox import Inbox
from appliance.inbox.task_list import TaskQuery, list_tasks
from appliance.inbox.views import TaskSummary
from appliance.model.clock import moment
from appliance.model.scope import Sight
from appliance.store.filters import Where
from appliance.store.rows import fetch_all

# Only the newest are grouped, and a lane is counted only so far, so that a flood cannot slow the answer.
GROUPED_DEAD_LETTERS = 20_000
MOST_CAUSES = 30
COUNTED_BEHIND = 1000


class Cause(Struct):
    workspace: str
    route: str
    reason: str | None
    tasks: int
    first_at: datetime
    last_at: datetime
    newest_task_id: str


class HeldLane(Struct):
    head: TaskSummary
    behind: int


def count_dead(db: apsw.Connection, sight: Sight) -> int:
    where = Where().add("state = 'dead'").one_of("workspace", sight.workspaces)
    return int(db.execute(f"SELECT total(tasks) FROM task_counts WHERE {where}", where.values).get)


def causes(db: apsw.Connection, sight: Sight) -> list[Cause]:
    """The commonest first."""
    where = Where().add("state = 'dead'").one_of("workspace", sight.workspaces)
    rows = fetch_all(
        db,
        f"""SELECT workspace, route, reason, count(*), min(ended_at), max(ended_at), max(id) FROM (
            SELECT id, workspace, route, reason, ended_at FROM tasks INDEXED BY tasks_dead
            WHERE {where} ORDER BY id DESC LIMIT {GROUPED_DEAD_LETTERS}
        )
        GROUP BY workspace, route, reason ORDER BY count(*) DESC, max(id) DESC LIMIT {MOST_CAUSES}""",
        where.values,
    )
    return [
        Cause(workspace, route, reason, tasks, moment(first), moment(last), str(newest))
        for workspace, route, reason, tasks, first, last, newest in rows
    ]


async def held_lanes(inbox: Inbox, sight: Sight, most: int) -> list[HeldLane]:
    heads = (await list_tasks(inbox, sight, TaskQuery(retrying=True, limit=most))).items
    return await inbox.store.read(lambda db: [HeldLane(head, _behind(db, int(head.id))) for head in heads])


def _behind(db: apsw.Connection, head_id: int) -> int:
    count: int = db.execute(
        f"""SELECT count(*) FROM (
            SELECT 1 FROM tasks AS head CROSS JOIN tasks AS later USING (route, workspace, lane)
            WHERE head.id = ? AND later.ended_at IS NULL AND later.id > head.id LIMIT {COUNTED_BEHIND}
        )""",
        (head_id,),
    ).get
    return count
