"""Forgetting what is old, what no workspace follows any more, and who a person was."""

from typing import NamedTuple

import apsw

from appliance.activity.repositories import visible_repositories
from appliance.activity.tables import TABLES
from appliance.config.settings import Settings
from appliance.model.scope import EVERYTHING, Sight
from appliance.model.text import counted
from appliance.model.transaction import Transaction
from appliance.store.filters import Where
from appliance.store.rows import fetch_json, json_list
from appliance.store.store import Store
from appliance.store.windows import windows_up

# Senders wait for the same commit.
BATCH_ROWS = 200

# The column of a name; that of the id is the same with `_id`.
_PEOPLE = {"runs": "actor", "pull_requests": "author", "reviews": "author", "issues": "author"}
# A title is its author's words, a fork is named after its owner, and a branch often after its maker.
_THEIR_BRANCH = "branch LIKE {0} || '-%' OR branch LIKE {0} || '/%'"
_ALSO_FORGOTTEN = {
    "runs": f""", title = NULL, fork = iif(fork LIKE actor || '/%', 'a fork', fork),
        branch = iif({_THEIR_BRANCH.format("actor")}, NULL, branch)""",
    "pull_requests": f", title = '', branch = iif({_THEIR_BRANCH.format('author')}, NULL, branch)",
    "issues": ", title = ''",
}


class Traces(NamedTuple):
    rows: int
    logins: set[str]


async def forget_old(store: Store, now: float, kept_seconds: float) -> str:
    """What is old and has been held for as long. An open pull request or issue stays."""
    before = now - kept_seconds
    repositories = await store.read(visible_repositories, EVERYTHING, None, None)
    count = 0
    for table in TABLES.values():
        where = Where().one_of("repository", repositories).add(f"{table.time} < ?", before)
        where.add("+rowid <= ?", await store.write(_last_row_then, table.name, now, before))
        count += await _delete(
            store, table.name, where.add("state != 'open'" if "state" in table.columns else "true")
        )
    return f"forgot {counted(count, 'record')} of activity"


def _last_row_then(txn: Transaction, table: str, now: float, then: float) -> int:
    """Also marks the table's present end, for a later pass."""
    last_row: int | None = txn.db.execute(
        f"""INSERT OR REPLACE INTO activity_marks SELECT :name, :now, coalesce(max(rowid), 0) FROM {table};
        DELETE FROM activity_marks WHERE name = :name AND marked_at < (
            SELECT max(marked_at) FROM activity_marks WHERE name = :name AND marked_at <= :then
        );
        SELECT last_row FROM activity_marks WHERE name = :name AND marked_at <= :then""",
        {"name": table, "now": now, "then": then},
    ).get
    return last_row or 0


async def count_unfollowed(store: Store, settings: Settings) -> int:
    def count(db: apsw.Connection) -> int:
        where = Where().one_of("repository", _unfollowed(db, settings))
        counts = (f"(SELECT count(*) FROM {table.name} WHERE {where})" for table in TABLES.values())
        total: int = db.execute(f"SELECT {' + '.join(counts)}", where.values * len(TABLES)).get
        return total

    return await store.read(count)


async def forget_unfollowed(store: Store, settings: Settings) -> int:
    """Delete the repositories that no workspace follows, with all that is in them."""
    repositories = await store.read(_unfollowed, settings)
    inside = Where().one_of("repository", repositories)
    count = sum([await _delete(store, table.name, inside) for table in TABLES.values()])
    # A row id may be used again, so a repository goes only once it is empty.
    emptied = Where().one_of("id", repositories)
    for table in TABLES.values():
        emptied.add(f"NOT EXISTS (SELECT 1 FROM {table.name} WHERE repository = repositories.id)")
    await _delete(store, "repositories", emptied)
    return count


def _unfollowed(db: apsw.Connection, settings: Settings) -> set[int]:
    workspaces = Sight({name: workspace.scope() for name, workspace in settings.workspaces.items()})
    every, followed = (visible_repositories(db, sight, None, None) for sight in (EVERYTHING, workspaces))
    return every.keys() - followed.keys()


async def _delete(store: Store, table: str, where: Where) -> int:
    def find(db: apsw.Connection) -> list[int]:
        sql = f"SELECT json_group_array(rowid) FROM (SELECT rowid FROM {table} WHERE {where} LIMIT 10000)"
        row_ids: list[int] = fetch_json(db, sql, where.values)
        return row_ids

    count = 0
    while row_ids := await store.read(find):
        count += await _in_batches(store, f"DELETE FROM {table}", where, row_ids)
    return count


async def _in_batches(store: Store, statement: str, where: Where, row_ids: list[int]) -> int:
    """The condition is checked again, since a row may have changed since it was found."""

    def change(txn: Transaction, some: list[int]) -> int:
        sql = f"{statement} WHERE rowid IN (SELECT value FROM json_each(?)) AND +({where})"
        txn.db.execute(sql, (json_list(some), *where.values))
        return txn.db.changes()

    starts = range(0, len(row_ids), BATCH_ROWS)
    return sum([await store.write(change, row_ids[start : start + BATCH_ROWS]) for start in starts])


async def find_person(store: Store, source: str, user_id: str) -> Traces:
    found = [row for table in _PEOPLE for row in await _naming(store, table, source, user_id)]
    return Traces(len(found), {login for _, login in found if login})


async def forget_person(store: Store, source: str, user_id: str) -> int:
    """Versions stay, so that a repeat of an old event does not bring the name back."""
    count = 0
    for table, column in _PEOPLE.items():
        found = await _naming(store, table, source, user_id)
        if table == "runs":
            await _forget_branches_of_jobs(store, [row_id for row_id, _ in found])
        statement = f"UPDATE {table} SET {column} = NULL, {column}_id = NULL{_ALSO_FORGOTTEN.get(table, '')}"
        theirs = Where().add(f"{column}_id = ?", user_id)
        count += await _in_batches(store, statement, theirs, [row_id for row_id, _ in found])
    return count


async def _forget_branches_of_jobs(store: Store, runs: list[int]) -> None:
    sql = f"""SELECT json_group_array(rowid) FROM jobs WHERE (run_id, attempt, +repository) IN (
        SELECT id, attempt, repository FROM runs
        WHERE rowid IN (SELECT value FROM json_each(?)) AND ({_THEIR_BRANCH.format("actor")})
    )"""
    jobs = await store.read(fetch_json, sql, (json_list(runs),))
    await _in_batches(store, "UPDATE jobs SET branch = NULL", Where(), jobs)


async def _naming(store: Store, table: str, source: str, user_id: str) -> list[tuple[int, str | None]]:
    column = _PEOPLE[table]
    sql = f"""SELECT json_group_array(json_array(rowid, {column})) FROM {table}
        WHERE rowid BETWEEN ? AND ? AND {column}_id = ?
            AND +repository IN (SELECT id FROM repositories WHERE source = ?)"""
    return [
        row
        async for window in windows_up(store, table)
        for row in await store.read(fetch_json, sql, (*window, user_id, source))
    ]
