"""`hookstead token`"""

import sys
from typing import Any

from cyclopts import App

from appliance.cli.client import Client
from appliance.cli.options import REMOTE, Json, Remote
from appliance.cli.output import ago, print_json, print_table, say
from appliance.cli.users import Role

app = App(name="token")


@app.default
@app.command(name="list")
def list_tokens(*, json: Json = False, where: Remote = REMOTE) -> None:
    """List API tokens."""
    items = list(Client.to(where).items("/tokens", sys.maxsize))
    if json:
        print_json({"items": items})
        return
    print_table(
        ("id", "name", "owner", "used", "expires", "scope"),
        (
            (
                one["id"],
                one["name"],
                one["owner"],
                ago(one["used_at"]),
                (one["expires_at"] or "")[:10],
                _scope(one),
            )
            for one in items
        ),
        empty="No tokens but admin.token. `hookstead token create` makes one.",
    )


@app.command(alias="add")
def create(
    name: str,
    *,
    role: Role | None = None,
    workspace: str | None = None,
    metrics: bool = False,
    pull: str | None = None,
    instance_admin: bool = False,
    expires_in: str | None = None,
    json: Json = False,
    where: Remote = REMOTE,
) -> None:
    """Make a token. Standard output gets it alone, and it is never shown again.

    Parameters
    ----------
    name
        What will use it.
    role
        It has this role. Defaults to viewer.
    workspace
        The role holds only there.
    metrics
        It may only read /metrics.
    pull
        It may only take the tasks of this pull route.
    instance_admin
        It may do everything.
    expires_in
        A duration, such as 90d.
    """
    made = Client.to(where).post(
        "/tokens",
        name=name,
        role=role or (None if metrics or pull or instance_admin else "viewer"),
        workspace=workspace,
        metrics=metrics,
        pull_route=pull,
        instance_admin=instance_admin,
        expires_in=expires_in,
    )
    if json:
        print_json(made)
        return
    say(made["token"])
    print(f"That is token {made['id']} ({_scope(made)}). It is not shown again.", file=sys.stderr)


@app.command
def revoke(id: str, *, where: Remote = REMOTE) -> None:
    """Revoke a token, and close the live streams that it opened."""
    Client.to(where).request("DELETE", f"/tokens/{id}")
    say(f"Revoked token {id}.")


@app.command
def rotate(*, where: Remote = REMOTE) -> None:
    """Write a new admin.token. The old one stops working at once."""
    say(f"The new token is in {Client.to(where).post('/admin-token/rotate')['file']}")


def _scope(token: dict[str, Any]) -> str:
    if token["role"]:
        return f"{token['role']} in {token['workspace'] or 'every workspace'}"
    if token["pull_route"]:
        return f"pulls from {token['pull_route']}"
    return "metrics only" if token["metrics"] else "instance admin"
