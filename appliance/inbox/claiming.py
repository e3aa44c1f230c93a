"""Finding the tasks that are due, and leasing them."""

from typing import NamedTuple

import msgspec
from msgspec import Struct

from appliance.inbox.loading import StoredDelivery, load_deliveries
from appliance.inbox.recent import Recent
from appliance.model.delivery import Delivery
from appliance.model.task import Claim, Queue
from appliance.model.transaction import Transaction
from appliance.store.rows import json_list


class DueTask(Struct, array_like=True, gc=False):
    id: int
    epoch: int
    lane: str
    delivery_id: int | None
    payload_hex: str
    created_at: float
    tries: int
    attempts: int
    steps_hex: str
    down_since: float | None
    crashes: int
    replays: int
    size: int
    # Its delivery is one of these: ready, or still to be unpacked.
    recent: Delivery | None = None
    stored: StoredDelivery | None = None

    def claim(self, queue: Queue) -> Claim:
        return Claim(
            self.id, self.epoch + 1, queue, self.lane, self.recent, bytes.fromhex(self.payload_hex) or None,
            self.created_at, self.tries, self.attempts, bytes.fromhex(self.steps_hex) or None,
            self.down_since, self.crashes, self.replays > 0,
        )  # fmt: skip


class Due(NamedTuple):
    tasks: list[DueTask]
    # On the steady clock: when the first task that is not yet due will be.
    next_at: float | None


_DUE_TASKS = msgspec.json.Decoder(list[DueTask])
_READY = "route = :route AND workspace = :workspace AND state = 'queued' AND due_at IS NOT NULL"
# The plus is there for the reason that `store.rows` gives.
_HEADS = f"SELECT id, lane FROM tasks WHERE {_READY} AND due_at <= :now ORDER BY due_at LIMIT +:most"
_DESCRIBE = f"""
    SELECT
        json_group_array(json_array(
            t.id, epoch, t.lane, delivery_id, hex(payload), created_at, tries, attempts, hex(steps),
            down_since, crashes, replays, coalesce((SELECT size FROM deliveries WHERE id = delivery_id), 0)
        )),
        (SELECT min(due_at) FROM tasks WHERE {_READY} AND due_at > :now)"""
_ONLY_HEADS = f"{_DESCRIBE} FROM ({_HEADS}) AS heads CROSS JOIN tasks AS t USING (id)"
_HEADS_AND_FOLLOWERS = f"""
    WITH heads AS MATERIALIZED ({_HEADS}) {_DESCRIBE}
    FROM heads CROSS JOIN tasks AS t ON t.id IN (
        SELECT id FROM tasks
        WHERE route = :route AND workspace = :workspace AND lane = heads.lane AND ended_at IS NULL
        ORDER BY id LIMIT (SELECT :most / count(*) FROM heads)
    )"""


def find_due(
    txn: Transaction, queue: Queue, recent: Recent, most: int, most_bytes: int, followers: bool = False
) -> Due:
    """The longest-due lane heads; with `followers`, also the tasks behind them, all in arrival order."""
    described, next_at = txn.db.execute(
        _HEADS_AND_FOLLOWERS if followers else _ONLY_HEADS,
        {"route": queue.route, "workspace": queue.workspace, "now": txn.steady, "most": most},
    ).get
    tasks = _DUE_TASKS.decode(described)
    if followers:
        tasks.sort(key=lambda task: task.id)
    # The task that crosses the limit still comes, or a large one never would.
    for count, task in enumerate(tasks, 1):
        most_bytes -= task.size
        if most_bytes <= 0:
            del tasks[count:]
            break
    for task in tasks:
        task.recent = recent.by_id.get(task.delivery_id or 0)
    if wanted := [task.delivery_id for task in tasks if task.delivery_id and not task.recent]:
        stored = load_deliveries(txn.db, wanted)
        for task in tasks:
            task.stored = stored.get(task.delivery_id or 0)
    return Due(tasks, next_at)


def lease(txn: Transaction, tasks: list[DueTask]) -> None:
    if tasks:
        txn.db.execute(
            """UPDATE tasks SET state = 'leased', epoch = epoch + 1
            WHERE id IN (SELECT value FROM json_each(?))""",
            (json_list([task.id for task in tasks]),),
        )


def hasten_waiting(txn: Transaction, queue: Queue) -> None:
    """The destination is back, so the tasks that waited only for that are due."""
    txn.db.execute(
        f"""UPDATE tasks SET due_at = :now
        WHERE {_READY} AND due_at > :now AND down_since IS NOT NULL AND NOT wait_was_asked""",
        {"route": queue.route, "workspace": queue.workspace, "now": txn.steady},
    )
