"""Putting tasks into their lanes."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from appliance.inbox.views import TaskChange
from appliance.model.task import NewTask, Queue, TaskState
from appliance.model.transaction import Change, Transaction
from appliance.store.rows import execute_rows


def allocate_ids(txn: Transaction, count: int) -> int:
    """The first of `count` ids for other records than deliveries and tasks. None has been used before."""
    sql = "UPDATE inbox SET last_id = max(last_id, ?) + ? RETURNING last_id"
    last: int = txn.db.execute(sql, (int(txn.now * 1e6), count)).get
    return last - count + 1


def task_change(
    queue: Queue, task_id: int, state: TaskState, delivery_id: int | None, reason: str | None = None
) -> Change:
    delivery = None if delivery_id is None else str(delivery_id)
    return Change("task", queue.workspace, TaskChange(str(task_id), queue.route, state, delivery, reason))


class Lanes:
    def __init__(self) -> None:
        # Told, after the commit, of each queue that may have something to claim.
        self.on_work: Callable[[Queue], None] = lambda queue: None
        self._last_id: int | None = None

    def new_ids(self, txn: Transaction, count: int) -> int:
        """The first of `count` ids for deliveries and tasks. They are counted here, to spare a statement."""
        last: int = (
            self._last_id
            or txn.db.execute(
                """SELECT max(
                last_id,
                (SELECT coalesce(max(id), 0) FROM deliveries),
                (SELECT coalesce(max(id), 0) FROM tasks)
            ) FROM inbox"""
            ).get
        )
        first = max(last, int(txn.now * 1e6)) + 1
        self._last_id = first + count - 1
        return first

    def add(self, txn: Transaction, tasks: Sequence[NewTask]) -> range:
        """Queue each task at the tail of its lane, and give their ids."""
        if not tasks:
            return range(0)
        first_id = self.new_ids(txn, len(tasks))
        now, steady = txn.now, txn.steady
        execute_rows(
            txn.db,
            "INSERT INTO new_tasks {rows}",
            [
                (
                    task_id,
                    *task.queue,
                    task.lane,
                    task.delivery_id,
                    task.payload,
                    now,
                    steady + task.delay_seconds,
                    task.delay_seconds,
                    task.replays,
                )
                for task_id, task in enumerate(tasks, first_id)
            ],
        )
        self.wake_after_commit(txn, [task.queue for task in tasks])
        return range(first_id, first_id + len(tasks))

    def wake_after_commit(self, txn: Transaction, queues: Iterable[Queue]) -> None:
        txn.after_commit += [partial(self.on_work, queue) for queue in set(queues)]
