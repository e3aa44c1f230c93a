"""Running tasks again, and giving them up."""

from collections.abc import Sequence

from appliance.inbox.settling import end_unleased
from appliance.inbox.tasks import Lanes, task_change
from appliance.model.task import NewTask, Queue
from appliance.model.transaction import Transaction
from appliance.store.rows import execute_rows, fetch_all, json_list


def requeue(
    txn: Transaction, lanes: Lanes, ids: Sequence[int], to: Queue | None = None, also: Sequence[NewTask] = ()
) -> int:
    """Put ended tasks at the tail of their lanes, with new ids and fresh attempts. Gives how many.

    A task that still waits keeps its place and is due now, unless it moves `to` another route.
    The tasks in `also` are new, and fall in among the others by their deliveries' order.
    """
    if not ids and not also:
        return 0
    found = fetch_all(
        txn.db,
        """SELECT id, workspace, route, lane, delivery_id, payload, replays, state FROM tasks
        WHERE id IN (SELECT value FROM json_each(?)) AND state != 'leased'""",
        (json_list(ids),),
    )
    waiting = []
    joining: list[tuple[NewTask, int | None]] = [(task, None) for task in also]
    for task_id, workspace, route, lane, delivery_id, payload, replays, state in found:
        queue = Queue(workspace, route)
        if state == "queued" and to in (None, queue):
            waiting.append(task_id)
        else:
            joining.append((NewTask(to or queue, lane, delivery_id, payload, replays=replays + 1), task_id))
    joining.sort(key=lambda pair: pair[0].delivery_id or pair[1] or 0)
    renamed = []
    for (task, old_id), new_id in zip(joining, lanes.add(txn, [task for task, _ in joining]), strict=True):
        txn.changes.append(task_change(task.queue, new_id, "queued", task.delivery_id))
        if old_id:
            renamed.append((old_id, new_id))
    _hand_over(txn, renamed)
    txn.db.execute(
        """UPDATE tasks SET due_at = :now, wait = 0
        WHERE id IN (SELECT value FROM json_each(:ids)) AND due_at > :now""",
        {"now": txn.steady, "ids": json_list(waiting)},
    )
    lanes.wake_after_commit(txn, [Queue(row[1], row[2]) for row in found])
    return len(found) + len(also)


def _hand_over(txn: Transaction, old_and_new_ids: list[tuple[int, int]]) -> None:
    for sql in (
        "UPDATE attempts SET task_id = column2 FROM ({rows}) WHERE task_id = column1",
        # A dead task goes on from its recorded steps; one that had finished starts over.
        """UPDATE tasks SET steps = old.steps FROM ({rows}) CROSS JOIN tasks AS old ON old.id = column1
        WHERE tasks.id = column2 AND old.steps NOT NULL AND +old.state = 'dead'""",
        "DELETE FROM tasks WHERE id IN (SELECT column1 FROM ({rows}))",
    ):
        execute_rows(txn.db, sql, old_and_new_ids)


def drop(txn: Transaction, lanes: Lanes, ids: Sequence[int], reason: str) -> int:
    """Mark waiting and dead tasks as ignored. Gives how many."""
    found = fetch_all(
        txn.db,
        """SELECT id, workspace, route, delivery_id FROM tasks
        WHERE id IN (SELECT value FROM json_each(?)) AND state IN ('queued', 'dead')""",
        (json_list(ids),),
    )
    dropped = [task_id for task_id, *_ in found]
    end_unleased(txn, dropped, "ignored", reason)
    txn.db.execute(
        """UPDATE tasks SET state = 'ignored', ended_at = ?,
            reason = ? || coalesce('; before that: ' || reason, '')
        WHERE id IN (SELECT value FROM json_each(?)) AND +state = 'dead'""",
        (txn.now, reason, json_list(dropped)),
    )
    txn.changes += [
        task_change(Queue(workspace, route), task_id, "ignored", delivery_id, reason)
        for task_id, workspace, route, delivery_id in found
    ]
    lanes.wake_after_commit(txn, [Queue(workspace, route) for _, workspace, route, _ in found])
    return len(found)
