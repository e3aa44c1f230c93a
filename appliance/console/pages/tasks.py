"""Dead letters, held lanes and other tasks: seeing, replaying, dropping and pausing them."""

from typing import get_args

from aiohttp import web

from appliance.access.caller import Caller
from appliance.api.tasks import PauseTarget, set_paused
from appliance.console.pages.deliveries import patience
from appliance.console.views import Done, Limit, Pages, Scoped, View
from appliance.inbox import trouble
from appliance.inbox.inbox import Inbox
from appliance.inbox.selection import Replay, Selection, drop_tasks, replay_tasks
from appliance.inbox.task_list import TaskQuery, list_tasks, show_task
from appliance.model.errors import UserError
from appliance.model.scope import Sight
from appliance.model.task import TaskState
from appliance.model.text import counted

pages = Pages()

MOST_HELD_LANES = 20


class Listing(TaskQuery, kw_only=True):
    limit: Limit = 50


@pages.get("/dead-letters", needs="viewer")
async def dead_letters(inbox: Inbox, sight: Sight, query: Scoped) -> View:
    return View(
        "dead_letters",
        causes=await inbox.store.read(trouble.causes, sight),
        held=await trouble.held_lanes(inbox, sight, MOST_HELD_LANES),
        most_held=MOST_HELD_LANES,
        counted_behind=trouble.COUNTED_BEHIND,
    )


@pages.get("/tasks", needs="viewer")
async def tasks(request: web.Request, inbox: Inbox, sight: Sight, query: Listing) -> View:
    return View(
        "tasks",
        page=await list_tasks(inbox, sight, query, patience(request)),
        limit=query.limit,
        states=get_args(TaskState),
        routes=sorted(
            {queue.route for queue in inbox.routing.queues if sight.has_workspace(queue.workspace)}
        ),
    )


@pages.get("/tasks/{id}", needs="viewer")
async def task(inbox: Inbox, sight: Sight, id: str) -> View:
    return View("task", task=await show_task(inbox, sight, id))


@pages.post("/tasks/replay", needs="member")
async def replay(inbox: Inbox, sight: Sight, body: Replay) -> Done:
    _require_choice(body)
    return Done(None, f"Replayed {counted(await replay_tasks(inbox, sight, body), 'task')}.")


@pages.post("/tasks/drop", needs="member")
async def drop(inbox: Inbox, sight: Sight, caller: Caller, body: Selection) -> Done:
    _require_choice(body)
    return Done(None, f"Dropped {counted(await drop_tasks(inbox, sight, body, caller.name), 'task')}.")


@pages.post("/pause", needs="admin")
async def pause(inbox: Inbox, sight: Sight, body: PauseTarget) -> Done:
    paused = await set_paused(inbox, sight, body, True)
    return Done(None, f"Paused {paused.kind} {paused.name}. Its deliveries are still stored.")


@pages.post("/resume", needs="admin")
async def resume(inbox: Inbox, sight: Sight, body: PauseTarget) -> Done:
    resumed = await set_paused(inbox, sight, body, False)
    return Done(None, f"Resumed {resumed.kind} {resumed.name}.")


def _require_choice(chosen: Selection) -> None:
    if not (chosen.ids or chosen.delivery_id or chosen.state):
        raise UserError("tick at least one task first")
