"""The list of repositories that belong in the index, and the tasks that bring the index in line with it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import apsw
import msgspec

from appliance.codeindex.coverage import is_indexed
from appliance.config.settings import Settings
from appliance.inbox.inbox import Inbox
from appliance.inbox.replay import requeue
from appliance.model.task import NO_WORKSPACE, NewTask, Queue
from appliance.model.transaction import Transaction
from appliance.providers.github.repositories import Repository
from appliance.store.filters import Where
from appliance.store.rows import execute_rows, fetch_all, json_list

QUEUE = Queue(NO_WORKSPACE, "index")


class Key(NamedTuple):
    source: str
    key: str


class Wanted(NamedTuple):
    source: str
    key: str
    resource: str
    installation_id: int | None
    clone_url: str | None
    removed: str | None
    changed_at: float

    def belongs(self, settings: Settings) -> bool:
        return not self.removed and is_indexed(settings, self.source, self.resource)


def wanted(db: apsw.Connection, where: Where) -> list[Wanted]:
    return [
        Wanted(*row) for row in fetch_all(db, f"SELECT * FROM code_repositories WHERE {where}", where.values)
    ]


def of_keys(source: str, keys: Iterable[object]) -> Where:
    return Where().add("source = ?", source).one_of("key", map(str, keys))


def note(
    txn: Transaction,
    source: str,
    installation_id: int | None,
    repositories: Sequence[Repository],
    granted_at: float = 0,
) -> None:
    """Record repositories. One that was removed comes back only if it was granted since.

    An installation's id is never used again, so nothing that a deleted one says brings any back.
    """
    execute_rows(
        txn.db,
        """INSERT INTO code_repositories
        SELECT column1, column2, column3, column4, column5, NULL, column6 FROM ({rows}) AS told
        WHERE NOT EXISTS (
            SELECT 1 FROM code_repositories WHERE source = column1 AND key = column2 AND CASE removed
                WHEN 'repository' THEN changed_at > column7
                WHEN 'installation' THEN installation_id IS column4
            END
        )
        ON CONFLICT DO UPDATE SET
            clone_url = coalesce(excluded.clone_url, iif(resource = excluded.resource, clone_url)),
            resource = excluded.resource, installation_id = excluded.installation_id,
            removed = NULL, changed_at = excluded.changed_at""",
        [
            (source, str(one.id), one.full_name, installation_id, one.clone_url, txn.now, granted_at)
            for one in repositories
        ],
    )


def remove(txn: Transaction, where: Where, what: str) -> list[Key]:
    sql = f"UPDATE code_repositories SET removed = ?, changed_at = ? WHERE {where} RETURNING source, key"
    return [Key(*row) for row in fetch_all(txn.db, sql, (what, txn.now, *where.values))]


def forget(txn: Transaction, where: Where) -> None:
    txn.db.execute(f"DELETE FROM code_repositories WHERE {where}", where.values)


def queue_refresh(txn: Transaction, inbox: Inbox, keys: Iterable[Key]) -> None:
    """A task that is still waiting will see the newest commit, so a burst of pushes costs one fetch."""
    lanes = {f"{key.source}:{key.key}:code": key for key in keys}
    waiting: dict[str, int] = dict(
        fetch_all(
            txn.db,
            """SELECT lane, id FROM tasks WHERE route = ? AND workspace = ? AND ended_at IS NULL
            AND lane IN (SELECT value FROM json_each(?)) AND +state = 'queued'""",
            (QUEUE.route, QUEUE.workspace, json_list(lanes)),
        )
    )
    new = [
        NewTask(QUEUE, lane, payload=msgspec.json.encode(key))
        for lane, key in lanes.items()
        if lane not in waiting
    ]
    requeue(txn, inbox.lanes, list(waiting.values()), also=new)
