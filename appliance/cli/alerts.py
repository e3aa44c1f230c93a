"""`hookstead alerts`"""

from textwrap import indent

from cyclopts import App

from appliance.cli.client import Client
from appliance.cli.options import REMOTE, Json, Remote
from appliance.cli.output import ago, print_json, print_table, say, working
from appliance.model.errors import UserError

app = App(name="alerts")


@app.default
@app.command(name="list")
def list_alerts(
    *,
    kind: str | None = None,
    state: str | None = None,
    rule: str | None = None,
    workspace: str | None = None,
    limit: int = 30,
    full: bool = False,
    json: Json = False,
    where: Remote = REMOTE,
) -> None:
    """List alerts, newest first.

    Parameters
    ----------
    kind
        failure, recovery, system, resolved, test or review.
    state
        pending, sent, withheld, failed or dropped.
    full
        Print each message whole.
    """
    items = list(
        Client.to(where).items("/alerts", limit, kind=kind, state=state, rule=rule, workspace=workspace)
    )
    if json:
        print_json({"items": items})
    elif full and items:
        for one in items:
            why = f" ({one['reason']})" if one["reason"] else ""
            say(f"{one['created_at']}, to {one['channel']}: {one['state']}{why}")
            say(indent(f"{one['title']}\n{one['body']}\n", "  "))
    else:
        columns = ("rule", "channel", "state", "title", "reason")
        print_table(
            ("when", *columns),
            ((ago(one["created_at"]), *(one[column] for column in columns)) for one in items),
            empty="No alerts.",
        )


@app.command
def test(rule: str | None = None, /, *, json: Json = False, where: Remote = REMOTE) -> None:
    """Send a test to every channel, or to one rule's."""
    with working("Sending"):
        items = Client.to(where).post("/alerts/test", rule=rule)["items"]
    columns = ("rule", "channel", "state", "reason")
    if json:
        print_json({"items": items})
    else:
        print_table(columns, ([one[column] for column in columns] for one in items))
    if any(one["state"] != "sent" for one in items):
        raise UserError("the test did not reach every channel")


@app.command
def silence(*, where: Remote = REMOTE) -> None:
    """Withhold everything addressed to people. All else goes on."""
    Client.to(where).post("/alerts/silent", silent=True)
    say("Silent mode is on. `hookstead alerts --state withheld` lists what it withholds.")


@app.command
def unsilence(*, where: Remote = REMOTE) -> None:
    """End silent mode. What it withheld is not sent."""
    Client.to(where).post("/alerts/silent", silent=False)
    say("Silent mode is off.")
