"""`hookstead user`"""

import getpass
import os
import socket
import sys
from typing import Any, Literal
from urllib.parse import urlsplit

from cyclopts import App

from appliance.cli.client import Client
from appliance.cli.options import REMOTE, Json, Remote
from appliance.cli.output import ago, print_json, print_table, say
from appliance.model.errors import UserError

app = App(name="user")

Role = Literal["viewer", "member", "admin"]

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


@app.default
@app.command(name="list")
def list_users(*, json: Json = False, where: Remote = REMOTE) -> None:
    """List users and their roles."""
    items = list(Client.to(where).items("/users", sys.maxsize))
    if json:
        print_json({"items": items})
        return
    print_table(
        ("name", "signed in", "access"),
        ((user["name"], ago(user["signed_in_at"]), _access(user)) for user in items),
        empty="No users yet. `hookstead user link` makes the first, and signs you in.",
    )


@app.command
def link(name: str | None = None, *, json: Json = False, where: Remote = REMOTE) -> None:
    """Print a link that signs a user in to the console once.

    Parameters
    ----------
    name
        Defaults to `admin`, an instance admin who is added if need be.
    """
    client = Client.to(where)
    made = client.post("/sign-in-links", name=name)
    url = (made["admin_url"] or client.url).rstrip("/") + made["path"]
    if json:
        print_json({"url": url, "name": made["name"]})
    else:
        print_sign_in_link(url, client.url)


def print_sign_in_link(url: str, listening_url: str) -> None:
    say(f"Open this link to sign in to the console. It works once, within an hour:\n\n  {url}\n")
    shown, listener = urlsplit(url), urlsplit(listening_url)
    if shown.scheme == "https":
        return
    say("From another machine, first open a tunnel to this one:\n")
    port = shown.port if shown.hostname in _LOOPBACK else listener.port
    say(f"  ssh -L {port or 80}:{listener.netloc} {_ssh_target()}\n")
    if shown.hostname not in _LOOPBACK:
        say(f"Signing in over plain HTTP works only on loopback: use http://localhost:{port} in the link.\n")


@app.command
def add(
    name: str,
    *,
    role: Role | None = None,
    workspace: str | None = None,
    instance_admin: bool = False,
    where: Remote = REMOTE,
) -> None:
    """Add a local account, and print the link that signs it in.

    Parameters
    ----------
    role
        Defaults to viewer.
    workspace
        Where the role holds. Needed once there are several.
    instance_admin
        May do everything, in every workspace.
    """
    role = role or (None if instance_admin else "viewer")
    user = Client.to(where).post(
        "/users", name=name, role=role, workspace=workspace, instance_admin=instance_admin
    )
    _report(user)
    link(user["name"], where=where)


@app.command(name="role")
def set_role(
    name: str, role: Role | Literal["none"], *, workspace: str | None = None, where: Remote = REMOTE
) -> None:
    """Give a user a role in a workspace; `none` takes it away."""
    wanted = None if role == "none" else role
    _report(Client.to(where).post(f"/users/{name}/role", role=wanted, workspace=workspace))


@app.command
def promote(name: str, *, where: Remote = REMOTE) -> None:
    """Make a user an instance admin."""
    _report(Client.to(where).post(f"/users/{name}/instance-admin", instance_admin=True))


@app.command
def demote(name: str, *, where: Remote = REMOTE) -> None:
    """Stop a user being an instance admin."""
    _report(Client.to(where).post(f"/users/{name}/instance-admin", instance_admin=False))


@app.command
def password(name: str, *, where: Remote = REMOTE) -> None:
    """Set a password, typed at a prompt or read from standard input."""
    client = Client.to(where)
    if not sys.stdin.isatty():
        chosen = sys.stdin.buffer.readline().decode("utf-8-sig", "replace").rstrip("\r\n")
    elif (chosen := getpass.getpass("New password: ")) != getpass.getpass("Once more: "):
        raise UserError("the two passwords differ")
    user = client.post(f"/users/{name}/password", password=chosen)
    say(f"Set the password of {user['name']}, who is now signed out everywhere.")


@app.command
def disable(name: str, *, where: Remote = REMOTE) -> None:
    """End all of a user's roles, sign-ins and tokens."""
    user = Client.to(where).post(f"/users/{name}/disable")
    say(f"Disabled {user['name']}, and ended their roles, sign-ins and tokens.")


@app.command
def enable(name: str, *, where: Remote = REMOTE) -> None:
    """Let a disabled user sign in again. Their roles do not come back."""
    _report(Client.to(where).post(f"/users/{name}/enable"))


@app.command
def remove(name: str, *, where: Remote = REMOTE) -> None:
    """Remove a user with their roles, sign-ins and tokens."""
    Client.to(where).request("DELETE", f"/users/{name}")
    say(f"Removed {name}.")


@app.command
def audit(*, actor: str | None = None, limit: int = 30, json: Json = False, where: Remote = REMOTE) -> None:
    """List who changed or replayed what, newest first."""
    items = list(Client.to(where).items("/audit", limit, actor=actor))
    if json:
        print_json({"items": items})
        return
    print_table(
        ("when", "who", "action", "details"),
        (
            (
                ago(one["at"]),
                one["actor"],
                one["action"],
                " ".join(f"{k}={v}" for k, v in one["details"].items()),
            )
            for one in items
        ),
    )


def _report(user: dict[str, Any]) -> None:
    say(f"{user['name']}: {_access(user)}")


def _access(user: dict[str, Any]) -> str:
    if user["disabled"]:
        return "disabled"
    held = ["instance admin"] if user["instance_admin"] else []
    held += [f"{role} in {workspace}" for workspace, role in user["roles"].items()]
    held += [f"guest through {organization}" for organization in user["organizations"]]
    return ", ".join(held) or "no role"


def _ssh_target() -> str:
    # sshd says which of this machine's addresses the present connection reached.
    connection = os.environ.get("SSH_CONNECTION", "").split()
    host, port = connection[2:] if len(connection) == 4 else (socket.gethostname(), "22")
    user = os.environ.get("SUDO_USER") or os.environ.get("USER")
    return ("" if port == "22" else f"-p {port} ") + (f"{user}@{host}" if user else host)
