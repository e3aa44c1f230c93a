"""`hookstead redeliver`, `sync` and `installations`"""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial
from typing import Annotated, Any

from cyclopts import Parameter

from appliance.cli.client import Client
from appliance.cli.options import REMOTE, Json, Remote
from appliance.cli.output import ago, print_json, print_table, say
from appliance.model.errors import UserError
from appliance.model.text import counted, one_line

PROGRESS_EVERY_SECONDS = 1
# Where the output is a file, a line is added only this often.
LOGGED_EVERY_SECONDS = 10
MOST_RESOURCES = 100_000

List = Annotated[bool, Parameter(name="--list")]


def redeliver(
    source: str | None = None,
    /,
    *,
    since: str | None = None,
    only_list: List = False,
    dismiss: bool = False,
    limit: int = 50,
    json: Json = False,
    where: Remote = REMOTE,
) -> None:
    """Ask senders again for what was missed, even for what was refused or given up on.

    Args:
        source: Only this source.
        since: Also ask for what the sender counts as delivered since then, if we lack it: "2d" or a date.
        only_list: Ask for nothing; list the missed events and what became of them.
        dismiss: Ask for nothing; stop counting the events that could not be recovered.
        limit: How many events to list.
    """
    client = Client.to(where)
    if only_list:
        _show(list(client.items("/missed", limit, source=source)), json, _print_missed)
    elif dismiss:
        answer = client.post("/missed/dismiss", source=source)
        _show(answer, json, lambda _: say(f"Dismissed {counted(answer['dismissed'], 'event')}."))
    else:
        progress = partial(_missed_so_far, client, source)
        job = _run(progress, partial(client.post, "/missed/redeliver", source=source, since=since, wait=True))
        if not json:
            _print_hooks(client.get("/hooks")["items"])
            say(f"\n{progress()}. The server checks again every 10 minutes.")
        _sum_up(job, json)


def _missed_so_far(client: Client, source: str | None) -> str:
    counts = [one for one in client.get("/missed/counts")["items"] if source in (None, one["source"])]
    waiting, lost = (sum(one[key] for one in counts) for key in ("waiting", "unrecovered"))
    return f"{counted(waiting, 'event')} awaited, {lost:,} given up on"


def _print_hooks(hooks: list[Any]) -> None:
    print_table(
        ("source", "hook", "checked", "trouble"),
        (
            (one["source"], one["name"], ago(one["checked_at"]), one["disabled"] or one["error"])
            for one in hooks
        ),
        empty="No hook is known yet: its id comes with its first delivery.",
    )


def _print_missed(events: list[Any]) -> None:
    print_table(
        ("happened", "source", "event", "resource", "id", "state", "requests", "last answer"),
        (
            (
                ago(one["happened_at"]),
                *(one[key] for key in ("source", "event", "resource", "provider_id", "state", "requests")),
                one["refusal"] or one["status"] or "none",
            )
            for one in events
        ),
        empty="No event is known to have been missed.",
    )


def sync(
    resource: str | None = None,
    /,
    *,
    source: str | None = None,
    since: str | None = None,
    only_list: List = False,
    json: Json = False,
    where: Remote = REMOTE,
) -> None:
    """Fetch what changed from the providers' APIs. Ctrl-C leaves the server to go on by itself.

    Args:
        resource: The resources to import and show, as a glob; or the name of one not heard from yet.
        source: The source to import and show.
        since: Also import the history since then, which alerts no one: "90d" or a date.
        only_list: Fetch nothing; show each resource's last sync and last error.
    """
    client = Client.to(where)

    def listed() -> list[Any]:
        return list(client.items("/syncs", MOST_RESOURCES, source=source, resource=resource))

    def progress() -> str:
        found = listed()
        examined, recovered = (sum(one[key] for one in found) for key in ("examined", "recovered"))
        busy = [f"{one['resource']} ({', '.join(one['pending'])})" for one in found if one["pending"]]
        return f"{examined:,} examined, {recovered:,} recovered" + (f"; at {busy[0]}" if busy else "")

    if only_list:
        _show(listed(), json, _print_syncs)
        return
    job = _run(
        progress, partial(client.post, "/syncs", source=source, resource=resource, since=since, wait=True)
    )
    if not json:
        _print_syncs(listed())
        say()
    _sum_up(job, json)


def _print_syncs(syncs: list[Any]) -> None:
    print_table(
        ("source", "resource", "synced", "examined", "recovered", "pending", "error"),
        (
            (
                one["source"],
                one["resource"],
                ago(one["synced_at"]) or "never",
                one["examined"],
                one["recovered"],
                ", ".join(one["pending"]),
                one["error"] or (one["resumes_at"] and f"rate limited until {one['resumes_at'][11:16]} UTC"),
            )
            for one in syncs
        ),
        empty="No resource is known yet. Name one, as in `hookstead sync acme/site`.",
    )


def installations(
    *,
    adopt: str | None = None,
    workspace: str | None = None,
    source: str | None = None,
    json: Json = False,
    where: Remote = REMOTE,
) -> None:
    """List a GitHub App's installations, and adopt one.

    Args:
        adopt: Add a workspace that follows this installation, named by its account or id.
        workspace: The new workspace's name, if it is not to be the account's.
        source: Only this source's installations.
    """
    client = Client.to(where)
    if adopt:
        done = client.post(f"/installations/{adopt}/adopt", source=source, workspace=workspace)
        stored = counted(done["deliveries"], "stored delivery", "stored deliveries")
        _show(done, json, lambda _: say(f"Added workspace {done['workspace']}, with {stored}."))
    elif workspace:
        raise UserError("--workspace names the workspace that --adopt adds")
    else:
        found = [one for one in client.get("/installations")["items"] if source in (None, one["source"])]
        _show(found, json, _print_installations)


def _print_installations(found: list[Any]) -> None:
    columns = ("source", "id", "account", "state", "repositories", "members")
    print_table(
        (*columns, "workspaces"),
        ((*(one[key] for key in columns), ", ".join(one["workspaces"])) for one in found),
        empty="No installation is known.",
    )
    for one in found:
        if one["state"] == "active" and not one["workspaces"]:
            name = one["account"] or one["id"]
            say(f"\nNo workspace follows {name}. To add one: hookstead installations --adopt {name}")
            break


def _show(value: Any, json: bool, print_plainly: Callable[[Any], None]) -> None:
    (print_json if json else print_plainly)(value)


def _sum_up(job: Any, json: bool) -> None:
    if json or not job["error"]:
        _show(job, json, lambda _: say(job["summary"]))
    if job["error"]:
        raise UserError(job["error"])


def _run(progress: Callable[[], str], call: Callable[[], Any]) -> Any:
    """Make a long call, and show progress meanwhile."""
    answer: Future[Any] = Future()

    def run() -> None:
        try:
            answer.set_result(call())
        except Exception as error:
            answer.set_exception(error)

    # A daemon, so that Ctrl-C need not wait for the server.
    threading.Thread(target=run, daemon=True).start()
    is_terminal = sys.stderr.isatty()
    while not wait([answer], PROGRESS_EVERY_SECONDS if is_terminal else LOGGED_EVERY_SECONDS).done:
        if is_terminal:
            # A line that wrapped could not be written over.
            columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
            print(f"\r\x1b[K{one_line(progress(), columns - 1)}", end="", file=sys.stderr, flush=True)
        else:
            print(one_line(progress()), file=sys.stderr, flush=True)
    if is_terminal:
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)
    return answer.result()
