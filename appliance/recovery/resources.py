"""The repositories, projects and channels that we know of, and so can reconcile."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import apsw

from appliance.config.settings import Settings
from appliance.model.delivery import Resource
from appliance.model.transaction import Transaction
from appliance.providers.outline.api_changes import ALL_DOCUMENTS
from appliance.store.rows import execute_rows, fetch_json, json_list

# What a resource's own name looks like, as against a glob. Only such names go into the paths of API calls.
_NAMES = {
    "github": re.compile(r"[\w-][\w.-]*/\.*[\w-][\w.-]*"),
    "gitlab": re.compile(r"\w[\w.-]*(/\w[\w.-]*)+"),
    "slack": re.compile(r"[CDG][0-9A-Z]+"),
}


class Known(NamedTuple):
    source: str
    key: str
    resource: str
    installation_id: int | None
    known_since: float
    seen_at: float
    error: str | None


def is_name(provider: str, text: str) -> bool:
    return provider in _NAMES and _NAMES[provider].fullmatch(text) is not None


def note_resources(
    txn: Transaction, source: str, resources: Iterable[Resource], installation_id: int | None = None
) -> None:
    # One that is new to us may have been made while we were away.
    sql = "SELECT max(progress ->> 'synced_at') FROM syncs WHERE source = ? AND NOT is_import"
    known_since = txn.db.execute(sql, (source,)).get or txn.now
    execute_rows(
        txn.db,
        """INSERT INTO known_resources (source, key, resource, installation_id, known_since, seen_at) {rows}
        ON CONFLICT DO UPDATE SET resource = excluded.resource, seen_at = excluded.seen_at,
            installation_id = coalesce(excluded.installation_id, installation_id)""",
        [(source, one.key, one.name, installation_id, known_since, txn.now) for one in resources],
    )


def resources_of(db: apsw.Connection, source: str) -> list[Known]:
    sql = f"""SELECT json_group_array(json_array({", ".join(Known._fields)}))
        FROM known_resources WHERE source = ?"""
    return [Known(*row) for row in fetch_json(db, sql, (source,))]


def followed_resources(db: apsw.Connection, settings: Settings, source: str) -> list[Known]:
    """Those that a workspace follows, less those of an installation that can no longer be asked."""
    sql = "SELECT json_group_array(id) FROM installations WHERE source = ? AND state != 'active'"
    out_of_reach = set(fetch_json(db, sql, (source,)))
    return [
        known
        for known in resources_of(db, source)
        if known.installation_id not in out_of_reach
        and (
            known.key == ALL_DOCUMENTS.key
            or any(workspace.follows(source, known.resource) for workspace in settings.workspaces.values())
        )
    ]


def forget_resources(txn: Transaction, source: str, keys: Iterable[str]) -> None:
    sql = "DELETE FROM known_resources WHERE source = ? AND key IN (SELECT value FROM json_each(?))"
    txn.db.execute(sql, (source, json_list(keys)))


def keep_only(txn: Transaction, source: str, installation_id: int, keys: Iterable[str]) -> None:
    """Forget an installation's other repositories."""
    txn.db.execute(
        """DELETE FROM known_resources
        WHERE source = ? AND installation_id = ? AND key NOT IN (SELECT value FROM json_each(?))""",
        (source, installation_id, json_list(keys)),
    )


def record_reach(txn: Transaction, known: Known, name: str, error: str | None) -> None:
    sql = "UPDATE known_resources SET resource = ?, error = ? WHERE source = ? AND key = ?"
    txn.db.execute(sql, (name, error, known.source, known.key))
