"""`hookstead tasks`, `pause` and `resume`"""

from dataclasses import asdict, dataclass
from textwrap import indent
from typing import Any

from cyclopts import App, Parameter

from appliance.cli.client import Client
from appliance.cli.options import REMOTE, Json, Remote
from appliance.cli.output import ago, print_json, print_table, say, working
from appliance.model.errors import UserError
from appliance.model.text import counted
from appliance.model.units import spell_duration

app = App(name="tasks")


@Parameter(name="*", group="Which tasks")
@dataclass(frozen=True, kw_only=True)
class Which:
    state: str | None = None
    """queued, done, ignored or dead."""
    route: str | None = None
    workspace: str | None = None
    since: str | None = None
    """Deliveries from this time on: 2027-01-31, 2027-01-31T09:30Z, or an age such as 2h."""
    until: str | None = None
    """Deliveries up to this time."""


UNFILTERED = Which()


@app.default
@app.command(name="list")
def list_tasks(
    *,
    state: str | None = None,
    route: str | None = None,
    workspace: str | None = None,
    limit: int = 30,
    json: Json = False,
    where: Remote = REMOTE,
) -> None:
    """List tasks, newest first."""
    items = list(Client.to(where).items("/tasks", limit, state=state, route=route, workspace=workspace))
    if json:
        print_json({"items": items})
        return
    columns = ("route", "event", "resource", "state", "attempts", "reason")
    print_table(
        ("id", "queued", *columns),
        ((one["id"], ago(one["created_at"]), *(one[column] for column in columns)) for one in items),
        empty="No such tasks.",
    )


@app.command
def show(id: str, *, json: Json = False, where: Remote = REMOTE) -> None:
    """Show a task's attempts, with what each answered or printed."""
    (print_json if json else print_task)(Client.to(where).get(f"/tasks/{id}"))


def print_task(task: dict[str, Any]) -> None:
    say(
        f"Task {task['id']} on {task['route']}: {task['state']}"
        + (f" ({task['reason']})" if task["reason"] else "")
    )
    for attempt in task["history"]:
        took, result = spell_duration(attempt["seconds"]), attempt["reason"] or attempt["verdict"]
        say(f"  try {attempt['number']}, {ago(attempt['started_at'])}, {took}: {result}")
        if attempt["output"]:
            say(indent(attempt["output"].rstrip(), "    | ", lambda line: True))


@app.command
def replay(
    *ids: str,
    which: Which = UNFILTERED,
    all: bool = False,
    missing: bool = False,
    to: str | None = None,
    where: Remote = REMOTE,
) -> None:
    """Run tasks again. Unless ids or a state say otherwise, only dead letters.

    Parameters
    ----------
    all
        Finished tasks too, and the stored deliveries that --route never had.
    missing
        Only the stored deliveries that --route never had, as when it is new.
    to
        Hand the tasks of --route to this route. Defaults to those that wait.
    """
    if not ids and which == UNFILTERED:
        raise UserError("say which tasks: their ids, --state dead, or --route NAME")
    default_state = None if ids or all or missing else "queued" if to else "dead"
    selection = asdict(which) | {"ids": ids or None, "state": which.state or default_state}
    with working("Replaying"):
        count = Client.to(where).post("/tasks/replay", **selection, to=to, only_missing=missing)["replayed"]
    say(f"Replayed {counted(count, 'task')}.")
    if not count and default_state == "dead" and not which.state:
        say("No dead letter matches. --all also replays finished tasks; --missing fills a new route.")


@app.command
def drop(*ids: str, which: Which = UNFILTERED, where: Remote = REMOTE) -> None:
    """Give up tasks that are waiting or dead. Their deliveries stay until retention removes them."""
    with working("Dropping"):
        count = Client.to(where).post("/tasks/drop", **asdict(which), ids=ids or None)["dropped"]
    say(f"Dropped {counted(count, 'task')}.")


def pause(*, workspace: str | None = None, route: str | None = None, where: Remote = REMOTE) -> None:
    paused = Client.to(where).post("/pause", workspace=workspace, route=route)
    say(f"Paused {paused['kind']} {paused['name']}. Deliveries are still stored, and running tasks finish.")


def resume(*, workspace: str | None = None, route: str | None = None, where: Remote = REMOTE) -> None:
    resumed = Client.to(where).post("/resume", workspace=workspace, route=route)
    say(f"Resumed {resumed['kind']} {resumed['name']}.")
