"""Storing deliveries, each with all its tasks, in one commit."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from appliance.inbox.disk import Disk
from appliance.inbox.recent import Recent
from appliance.inbox.replay import requeue
from appliance.inbox.routing import Audience
from appliance.inbox.tasks import Lanes, allocate_ids
from appliance.inbox.views import DeliverySummary
from appliance.model.clock import moment
from appliance.model.delivery import Delivery, lane_of
from appliance.model.documents import SMALL_BODY_BYTES
from appliance.model.errors import StoreUnavailable
from appliance.model.task import NO_WORKSPACE, NewTask
from appliance.model.transaction import Change, Transaction
from appliance.store.rows import execute_rows, fetch_json, json_list


class Arrival(Struct, gc=False):
    delivery: Delivery
    packed: bytes
    audience: Audience


class Receipt(Struct, gc=False):
    id: int
    duplicate: bool


class Acceptor:
    def __init__(self, lanes: Lanes, disk: Disk) -> None:
        # Called inside the commit with the deliveries that are new. Senders wait for these.
        self.on_stored: list[Callable[[Transaction, Sequence[Delivery]], None]] = []
        # The same, with the ids of repeated deliveries, once dead tasks of any have been requeued.
        self.on_revived: list[Callable[[Transaction, Sequence[int]], None]] = []
        self.recent = Recent()
        self._lanes = lanes
        self._disk = disk

    def store(self, txn: Transaction, arrivals: list[Arrival]) -> Sequence[Receipt | Exception]:
        if not self._disk.take(txn, sum([len(arrival.packed) for arrival in arrivals])):
            return [StoreUnavailable("the disk is nearly full") for _ in arrivals]
        task_count = sum([len(arrival.audience.queues) for arrival in arrivals])
        first_id = allocate_ids(txn, len(arrivals) + task_count)
        for delivery_id, arrival in enumerate(arrivals, first_id):
            arrival.delivery.id = delivery_id
        originals = self._find_repeats(txn, [arrival.delivery for arrival in arrivals])
        new = [arrival for arrival in arrivals if arrival.delivery.id not in originals]
        if new:
            self._insert(txn, new, first_task_id=first_id + len(arrivals))
        return [
            Receipt(originals.get(delivery_id, delivery_id), delivery_id in originals)
            for delivery_id in range(first_id, first_id + len(arrivals))
        ]

    def _find_repeats(self, txn: Transaction, deliveries: list[Delivery]) -> dict[int, int]:
        """Record the senders' ids, and map each delivery that repeats one to its original."""
        rows = [
            (d.id, d.source, d.provider_id, d.received_at) for d in deliveries if d.provider_id is not None
        ]
        sql = "INSERT OR IGNORE INTO receipts (delivery_id, source, provider_id, received_at) {rows}"
        if execute_rows(txn.db, sql, rows) == len(rows):
            return {}
        pairs = fetch_json(
            txn.db,
            """SELECT json_group_array(json_array(sent.value ->> 0, delivery_id))
            FROM json_each(?) AS sent
            CROSS JOIN receipts ON source = sent.value ->> 1 AND provider_id = sent.value ->> 2
            WHERE delivery_id != sent.value ->> 0""",
            (json_list(rows),),
        )
        originals: dict[int, int] = dict(pairs)
        repeated = json_list(originals.values())
        txn.db.execute(
            """UPDATE receipts SET repeats = repeats + times, repeated_at = ?
            FROM (SELECT value, count(*) AS times FROM json_each(?) GROUP BY value)
            WHERE delivery_id = value""",
            (txn.now, repeated),
        )
        dead = fetch_json(
            txn.db,
            """SELECT json_group_array(id) FROM tasks INDEXED BY tasks_of_delivery
            WHERE delivery_id IN (SELECT value FROM json_each(?)) AND state = 'dead'""",
            (repeated,),
        )
        if requeue(txn, self._lanes, dead):
            for hook in self.on_revived:
                hook(txn, list(originals.values()))
        return originals

    def _insert(self, txn: Transaction, arrivals: list[Arrival], first_task_id: int) -> None:
        rows, bodies, tasks = [], [], []
        for arrival in arrivals:
            d, packed, (workspaces, queues) = arrival.delivery, arrival.packed, arrival.audience
            key, name = (d.resource.key, d.resource.name) if d.resource else (None, None)
            size = len(d.body)
            rows.append(
                (d.id, d.source, d.provider, d.event, d.provider_id, key, name, d.ref, d.received_at,
                 d.recovered, size)
            )  # fmt: skip
            if len(packed) <= SMALL_BODY_BYTES:
                bodies.append((d.id, packed))
            else:
                _insert_large_body(txn, d.id, packed)
            lane = lane_of(d.source, key)
            for queue in queues:
                tasks.append(NewTask(queue, lane, d.id))
            summary = DeliverySummary(
                str(d.id), d.source, d.provider_id, d.event, name, "queued" if queues else "ignored",
                moment(d.received_at), size, d.recovered,
            )  # fmt: skip
            for workspace in workspaces or (NO_WORKSPACE,):
                txn.changes.append(Change("delivery", workspace, summary))
        execute_rows(txn.db, "INSERT INTO deliveries {rows}", rows)
        execute_rows(txn.db, "INSERT INTO bodies {rows}", bodies)
        self._lanes.add(txn, tasks, first_task_id)
        stored = [arrival.delivery for arrival in arrivals]
        self.recent.add(stored)
        for hook in self.on_stored:
            hook(txn, stored)


def _insert_large_body(txn: Transaction, delivery_id: int, packed: bytes) -> None:
    # As a parameter it would be copied several times over.
    txn.db.execute("INSERT INTO bodies VALUES (?, zeroblob(?))", (delivery_id, len(packed)))
    with txn.db.blob_open("main", "bodies", "packed", delivery_id, True) as blob:
        blob.write(packed)
