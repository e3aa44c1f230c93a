"""Deleting review runs: for their age, for a person's sake, or because no workspace follows them."""

import apsw

from appliance.config.settings import Settings
from appliance.model.scope import Sight
from appliance.model.text import counted
from appliance.model.transaction import Transaction
from appliance.model.units import DAY
from appliance.store.filters import Where
from appliance.store.store import Store

_PER_COMMIT = 200


def count_person(db: apsw.Connection, source: str, user_id: str) -> int:
    """The runs that `forget_person` would delete or change."""
    sql = "SELECT count(*) FROM review_runs WHERE source = ? AND ? IN (author_id, requester_id)"
    runs: int = db.execute(sql, (source, user_id)).get
    return runs


async def forget_person(store: Store, source: str, user_id: str) -> int:
    """Runs on their pull requests go, since those quote their words and code. Others forget who asked."""

    def forget_requests(txn: Transaction) -> int:
        sql = """UPDATE review_runs SET requester_id = NULL, requester = NULL
            WHERE source = ? AND requester_id = ?"""
        txn.db.execute(sql, (source, user_id))
        return txn.db.changes()

    deleted = await _delete(store, Where().add("source = ? AND author_id = ?", source, user_id))
    return deleted + await store.write(forget_requests)


async def forget_unfollowed(store: Store, settings: Settings) -> int:
    """Delete the runs of the repositories that no workspace follows."""
    followed = Where().covered_by(Sight({name: one.scope() for name, one in settings.workspaces.items()}))
    return await _delete(store, Where().add(f"NOT ({followed})", *followed.values))


async def forget_older(store: Store, oldest_kept: float) -> str:
    await store.write(
        lambda txn: txn.db.execute("DELETE FROM review_tokens WHERE day < ?", (oldest_kept // DAY - 1,))
    )
    old = Where().add("created_at < ?", oldest_kept)
    old.add("NOT EXISTS (SELECT 1 FROM tasks WHERE tasks.id = task_id AND tasks.ended_at IS NULL)")
    return f"deleted {counted(await _delete(store, old), 'review run')}"


async def _delete(store: Store, where: Where) -> int:
    """Their tasks go too, which fences any that is running."""

    def delete(txn: Transaction, ids: list[int]) -> None:
        chosen = Where().one_of("id", ids)
        tasks = f"DELETE FROM tasks WHERE id IN (SELECT task_id FROM review_runs WHERE {chosen})"
        txn.db.execute(tasks, chosen.values)
        txn.db.execute(f"DELETE FROM review_runs WHERE {chosen}", chosen.values)

    sql = f"SELECT id FROM review_runs WHERE {where}"
    ids = await store.read(lambda db: [run_id for (run_id,) in db.execute(sql, where.values)])
    for start in range(0, len(ids), _PER_COMMIT):
        await store.write(delete, ids[start : start + _PER_COMMIT])
    return len(ids)
