"""`hookstead deliveries` and `hookstead refusals`"""

import sys
from typing import Annotated

from cyclopts import App, Parameter

from appliance.cli.client import Client
from appliance.cli.options import REMOTE, Json, Remote
from appliance.cli.output import ago, print_json, print_table, say, working
from appliance.cli.tasks import print_task
from appliance.model.text import printable
from appliance.model.units import spell_size

app = App(name="deliveries")


@app.default
@app.command(name="list")
def list_deliveries(
    *,
    source: str | None = None,
    event: str | None = None,
    resource: str | None = None,
    status: str | None = None,
    search: Annotated[str | None, Parameter(name=["--search", "--q", "-q"])] = None,
    workspace: str | None = None,
    limit: int = 30,
    json: Json = False,
    where: Remote = REMOTE,
) -> None:
    """List deliveries, newest first.

    Parameters
    ----------
    status
        queued, processing, completed, ignored or failed.
    search
        Text to find in the body.
    """
    filters = {
        "source": source,
        "event": event,
        "resource": resource,
        "status": status,
        "workspace": workspace,
    }
    with working("Searching"):
        items = list(Client.to(where).items("/deliveries", limit, q=search, **filters))
    if json:
        print_json({"items": items})
        return
    print_table(
        ("id", "received", "source", "event", "resource", "status"),
        (
            (one["id"], ago(one["received_at"]), one["source"], one["event"], one["resource"], one["status"])
            for one in items
        ),
        empty="No deliveries. If a sender says that it sent some, see `hookstead refusals`.",
    )


@app.command
def show(id: str, *, body: bool = False, json: Json = False, where: Remote = REMOTE) -> None:
    """Show a delivery with its headers, tasks and attempts.

    Parameters
    ----------
    body
        Print only the body.
    """
    client = Client.to(where)
    if body:
        content = client.request("GET", f"/deliveries/{id}/body")
        sys.stdout.buffer.write(
            printable(content.decode(errors="replace")).encode() if sys.stdout.isatty() else content
        )
        return
    found = client.get(f"/deliveries/{id}")
    if json:
        print_json(found)
        return
    say(f"Delivery {found['id']}: {found['status']}" + (f" ({found['reason']})" if found["reason"] else ""))
    say(
        f"{found['event']} from {found['source']}"
        + (f" about {found['resource']}" if found["resource"] else "")
    )
    say(f"Received {found['received_at']}, {spell_size(found['size'])}, repeats: {found['repeats']}\n")
    for name, value in found["headers"].items():
        say(f"  {name}: {value}")
    for task in found["tasks"]:
        say()
        print_task(task)
    if found["unmatched"]:
        say("\nRoutes that do not take it:")
    for miss in found["unmatched"]:
        say(f"  {miss['route']}: {miss['reason']}")


def refusals(
    *, source: str | None = None, limit: int = 30, json: Json = False, where: Remote = REMOTE
) -> None:
    items = list(Client.to(where).items("/refusals", limit, source=source))
    if json:
        print_json({"items": items})
        return
    print_table(
        ("refused", "path", "from", "status", "reason"),
        (
            (ago(one["refused_at"]), one["path"], one["address"], one["status"], one["reason"])
            for one in items
        ),
        empty="No request has been refused.",
    )
