"""Picking up after the last process, however it ended."""

import apsw

from appliance.inbox.settling import end_unleased
from appliance.model.task import Queue
from appliance.model.transaction import Transaction
from appliance.store.rows import fetch_all

# A task that was running at this many crashes in a row is a suspect. Suspects run one at a time.
SUSPECT_AFTER_CRASHES = 3
DEAD_AFTER_CRASHES_ALONE = 5
# Under steady traffic a suspect may never be alone, and a loop of crashes must still end.
DEAD_AFTER_CRASHES = 50


def leased_task_ids(db: apsw.Connection) -> set[int]:
    return {task_id for (task_id,) in db.execute("SELECT id FROM tasks WHERE state = 'leased'")}


def put_on_trial(txn: Transaction, task_id: int | None) -> None:
    txn.db.execute("UPDATE inbox SET task_on_trial = ?", (task_id,))


def release_old_leases(txn: Transaction) -> None:
    on_trial = fetch_all(
        txn.db,
        """UPDATE tasks SET crashes_alone = crashes_alone + NOT EXISTS (
            SELECT 1 FROM tasks WHERE state = 'leased' AND crashes < ?
        )
        WHERE id = (SELECT task_on_trial FROM inbox) AND state = 'leased'
        RETURNING id, crashes + 1, crashes_alone""",
        (SUSPECT_AFTER_CRASHES,),
    )
    txn.db.execute(
        """UPDATE tasks SET state = 'queued', crashes = crashes + 1, wait = 0,
            reason = 'Hookstead stopped while this ran' WHERE state = 'leased';
        UPDATE inbox SET task_on_trial = NULL WHERE task_on_trial IS NOT NULL"""
    )
    for task_id, crashes, alone in on_trial:
        if alone >= DEAD_AFTER_CRASHES_ALONE or crashes >= DEAD_AFTER_CRASHES:
            reason = f"Hookstead crashed {crashes} times while it ran, {alone} of them when it ran alone"
            end_unleased(txn, [task_id], "dead", reason)
    # The wall clock may have gone back since these were set.
    txn.db.execute(
        """UPDATE tasks INDEXED BY tasks_ready SET due_at = :now + wait
        WHERE state = 'queued' AND due_at IS NOT NULL AND due_at > :now AND due_at > :now + wait""",
        {"now": txn.steady},
    )


def queues_with_work(db: apsw.Connection) -> list[Queue]:
    sql = "SELECT workspace, route FROM task_counts WHERE state = 'queued' AND tasks > 0"
    return [Queue(*row) for row in db.execute(sql)]
