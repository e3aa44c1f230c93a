"""`hookstead erase`"""

import sys
from typing import Any

from appliance.cli.client import Client
from appliance.cli.options import REMOTE, Json, Remote
from appliance.cli.output import print_json, print_table, say, working
from appliance.model.errors import UserError
from appliance.model.text import counted

_BACKUPS_SHOWN = 20


def erase(
    *,
    source: str | None = None,
    user_id: str | None = None,
    workspace: str | None = None,
    preview: bool = False,
    yes: bool = False,
    json: Json = False,
    where: Remote = REMOTE,
) -> None:
    """Erase a person, or what only a removed workspace held. It shows what would go, and asks.

    Parameters
    ----------
    source
        The source that knows the person.
    user_id
        Their id at that source's provider; not their login.
    workspace
        A workspace that is no longer in the settings.
    preview
        Only count.
    yes
        Do not ask.
    """
    if bool(workspace) == bool(source or user_id) or bool(source) != bool(user_id):
        raise UserError("say what to erase: --source NAME --user-id ID, or --workspace NAME")
    if not (preview or yes or sys.stdin.isatty()):
        raise UserError("this cannot be undone; look with --preview, then add --yes")
    client, show = Client.to(where), print_json if json else _print_receipt
    subject = {"source": source, "user_id": user_id, "workspace": workspace}
    if preview or not yes:
        with working("Searching"):
            receipt = client.post("/erasures", **subject, preview=True)
        show(receipt)
        if preview:
            return
        print("\nThis cannot be undone. Erase? [y/N] ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise UserError("nothing was erased")
    with working("Erasing"):
        receipt = client.post("/erasures", **subject)
    show(receipt)


def _print_receipt(receipt: dict[str, Any]) -> None:
    if receipt["known_as"]:
        say(f"Known as {', '.join(receipt['known_as'])}")
    say("This would erase:" if receipt["preview"] else f"Erased, with receipt {receipt['id']}:")
    unfinished = receipt["unfinished_tasks"]
    say(f"  {counted(receipt['deliveries'], 'delivery', 'deliveries')}")
    say(
        f"  {counted(receipt['tasks'], 'task')}"
        + (f", {unfinished:,} of them unfinished" if unfinished else "")
    )
    for kind, count in receipt["records"].items():
        if count:
            say(f"  {count:,} in {kind.replace('_', ' ')}")
    if receipt["log_cleared"]:
        say("It is now in neither the database nor its log.")
    for warning in receipt["warnings"]:
        say(f"warning: {warning}")
    if backups := receipt["backups"]:
        say(f"\n{counted(len(backups), 'backup')} may still hold it:")
        rows = ((one["taken_at"], one["kind"], one["place"]) for one in backups[-_BACKUPS_SHOWN:])
        print_table(("taken", "kind", "where"), rows)
        if len(backups) > _BACKUPS_SHOWN:
            say("Those are the newest; --json lists all.")
