"""`hookstead search`"""

from json import loads
from typing import Any

from appliance.cli.client import Client
from appliance.cli.options import REMOTE, Json, Remote
from appliance.cli.output import ago, print_json, print_table, say, styled
from appliance.model.text import one_line, printable

SHOWN_LINES = 5


def search(
    *words: str,
    resource: str | None = None,
    path: str | None = None,
    workspace: str | None = None,
    limit: int = 10,
    json: Json = False,
    where: Remote = REMOTE,
) -> None:
    """
    Parameters
    ----------
    words
        Words or identifiers. With none, list what is indexed.
    resource
        Only repositories that fit this glob.
    path
        Only files in this folder, or that fit this glob.
    """
    client = Client.to(where)
    if not words:
        _list_repositories(list(client.items("/code/repositories", 10_000, workspace=workspace)), json)
        return
    filters = {"resource": resource, "path": path, "workspace": workspace}
    found = loads(client.request("GET", "/code/search", {"q": " ".join(words), "limit": limit, **filters}))
    if json:
        print_json(found)
        return
    for hit in found["items"]:
        _print_hit(hit)
    if not found["items"]:
        say("Nothing found.")
    if found["note"]:
        say(f"Note: {found['note']}")


def _print_hit(hit: dict[str, Any]) -> None:
    place = one_line(f"{hit['resource']} {hit['path']}:{hit['start_line']}-{hit['end_line']}")
    print(styled(place, "1"), styled(one_line(", ".join(hit["symbols"]), 80), "2"))
    lines = list(enumerate(hit["text"].split("\n"), hit["start_line"]))
    first = max(min(hit["best_line"] - hit["start_line"] - 1, len(lines) - SHOWN_LINES), 0)
    for number, line in lines[first : first + SHOWN_LINES]:
        print(styled(f"{number:>6}", "2"), printable(line[:160]))
    print()


def _list_repositories(items: list[dict[str, Any]], json: bool) -> None:
    if json:
        print_json({"items": items})
        return
    print_table(
        ("resource", "commit", "checked", "files", "left out", "chunks", "vectors"),
        (
            (one["resource"], (one["commit"] or "")[:7], ago(one["indexed_at"]), one["files"],
             sum(one["skipped"].values()), one["chunks"], one["vectors"])
            for one in items
        ),
        empty="Nothing is indexed. Name repositories under [index] in the settings.",
    )  # fmt: skip
