"""Tasks: listing, replaying, dropping and pausing."""

from msgspec import Struct

from appliance.access.caller import Caller
from appliance.api.endpoints import Endpoints
from appliance.config.settings import BUILT_IN_ROUTES, Settings
from appliance.config.suggest import unknown
from appliance.inbox.inbox import Inbox
from appliance.inbox.pauses import PauseKind
from appliance.inbox.selection import Replay, Selection, drop_tasks, replay_tasks
from appliance.inbox.task_list import TaskQuery, list_tasks, show_task
from appliance.inbox.views import TaskDetail, TaskSummary
from appliance.model.errors import NotFound, UserError
from appliance.model.paging import Page
from appliance.model.scope import Sight

endpoints = Endpoints()


class Replayed(Struct):
    replayed: int


class Dropped(Struct):
    dropped: int


class PauseTarget(Struct, forbid_unknown_fields=True):
    workspace: str | None = None
    route: str | None = None


class Paused(Struct):
    kind: PauseKind
    name: str
    paused: bool


@endpoints.get("/tasks", needs="viewer")
async def tasks(inbox: Inbox, sight: Sight, query: TaskQuery) -> Page[TaskSummary]:
    """List tasks, newest first."""
    return await list_tasks(inbox, sight, query)


@endpoints.get("/tasks/{id}", needs="viewer")
async def task(inbox: Inbox, sight: Sight, id: str) -> TaskDetail:
    """Show a task with its attempts."""
    return await show_task(inbox, sight, id)


@endpoints.post("/tasks/replay", needs="member")
async def replay(inbox: Inbox, sight: Sight, body: Replay) -> Replayed:
    """Run the matching tasks again, with new ids and fresh attempts.

    With a `route` and no `state` or `ids`, the route also gets the stored deliveries that it never had.
    """
    return Replayed(await replay_tasks(inbox, sight, body))


@endpoints.post("/tasks/drop", needs="member")
async def drop(inbox: Inbox, sight: Sight, caller: Caller, body: Selection) -> Dropped:
    """Give up the matching tasks that are waiting or dead."""
    return Dropped(await drop_tasks(inbox, sight, body, caller.name))


@endpoints.post("/pause", needs="admin")
async def pause(inbox: Inbox, sight: Sight, body: PauseTarget) -> Paused:
    """Stop starting a route's or a workspace's tasks. Deliveries are still stored."""
    return await set_paused(inbox, sight, body, True)


@endpoints.post("/resume", needs="admin")
async def resume(inbox: Inbox, sight: Sight, body: PauseTarget) -> Paused:
    """End a pause."""
    return await set_paused(inbox, sight, body, False)


async def set_paused(inbox: Inbox, sight: Sight, target: PauseTarget, paused: bool) -> Paused:
    if (target.workspace is None) == (target.route is None):
        raise UserError("name either a workspace or a route")
    # A pause outlives its route, and must not lie in wait for a new one of that name.
    is_left_over = sight.workspaces is None and ("route", target.route) in inbox.pauses.since
    if target.route is not None and not is_left_over:
        routes = _routes_in(inbox.current.settings, sight)
        if target.route not in routes:
            raise NotFound(unknown("route", target.route, routes))
    result = Paused("route" if target.route else "workspace", target.route or target.workspace or "", paused)
    await inbox.set_paused(result.kind, result.name, paused)
    return result


def _routes_in(settings: Settings, sight: Sight) -> set[str]:
    own = {
        name for name, route in settings.routes.items() if sight.has_workspace(settings.workspace_of(route))
    }
    # A built-in route serves every workspace.
    return own | BUILT_IN_ROUTES if sight.workspaces is None else own
