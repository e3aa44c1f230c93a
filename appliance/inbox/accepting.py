"""Storing deliveries, each with all its tasks, in one commit."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from appliance.inbox.disk import Disk, NoRoomYet
from appliance.inbox.recent import Recent
from appliance.inbox.replay import requeue
from appliance.inbox.routing import Audience
from appliance.inbox.tasks import Lanes
from appliance.inbox.views import DeliverySummary
from appliance.model.clock import moment
from appliance.model.delivery import Delivery, lane_of
from appliance.model.documents import SMALL_BODY_BYTES
from appliance.model.task import NO_WORKSPACE, NewTask
from appliance.model.transaction import Change, Transaction
from appliance.store.rows import execute_rows, fetch_json, json_list

# What the `new_deliveries` view writes, besides a receipt: the delivery, its body and its source's count.
_ROWS_PER_DELIVERY = 3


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
            if len(arrivals) == 1:
                return [NoRoomYet()]
            # A large body must not keep out the small ones that came with it.
            return [self.store(txn, [arrival])[0] for arrival in arrivals]
        first_id = self._lanes.new_ids(txn, len(arrivals))
        for delivery_id, arrival in enumerate(arrivals, first_id):
            arrival.delivery.id = delivery_id
        all_are_new = _insert(txn, arrivals)
        originals = {} if all_are_new else self._note_repeats(txn, [arrival.delivery for arrival in arrivals])
        self._put_to_work(txn, [arrival for arrival in arrivals if arrival.delivery.id not in originals])
        return [
            Receipt(originals.get(delivery_id, delivery_id), delivery_id in originals)
            for delivery_id in range(first_id, first_id + len(arrivals))
        ]

    def _note_repeats(self, txn: Transaction, deliveries: list[Delivery]) -> dict[int, int]:
        """Map each delivery that repeats a sender's id to its original."""
        rows = [(d.id, d.source, d.provider_id) for d in deliveries]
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

    def _put_to_work(self, txn: Transaction, arrivals: list[Arrival]) -> None:
        tasks = []
        for arrival in arrivals:
            d, (workspaces, queues) = arrival.delivery, arrival.audience
            if len(arrival.packed) > SMALL_BODY_BYTES:
                _write_large_body(txn, d.id, arrival.packed)
            key, name = (d.resource.key, d.resource.name) if d.resource else (None, None)
            lane = lane_of(d.source, key)
            for queue in queues:
                tasks.append(NewTask(queue, lane, d.id))
            summary = DeliverySummary(
                str(d.id), d.source, d.provider_id, d.event, name, "queued" if queues else "ignored",
                moment(d.received_at), len(d.body), d.recovered,
            )  # fmt: skip
            for workspace in workspaces or (NO_WORKSPACE,):
                txn.changes.append(Change("delivery", workspace, summary))
        self._lanes.add(txn, tasks)
        if stored := [arrival.delivery for arrival in arrivals]:
            self.recent.add(stored)
            for hook in self.on_stored:
                hook(txn, stored)


def _insert(txn: Transaction, arrivals: list[Arrival]) -> bool:
    """Store those that are no repeats, and say whether that was all of them."""
    rows, expected = [], txn.db.total_changes()
    for arrival in arrivals:
        d, packed = arrival.delivery, arrival.packed
        key, name = (d.resource.key, d.resource.name) if d.resource else (None, None)
        rows.append(
            (d.id, d.source, d.provider, d.event, d.provider_id, key, name, d.ref, d.received_at,
             d.recovered, len(d.body), packed if len(packed) <= SMALL_BODY_BYTES else b"")
        )  # fmt: skip
        expected += _ROWS_PER_DELIVERY + (d.provider_id is not None)
    execute_rows(txn.db, "INSERT INTO new_deliveries {rows}", rows)
    return txn.db.total_changes() == expected


def _write_large_body(txn: Transaction, delivery_id: int, packed: bytes) -> None:
    # As a parameter it would be copied several times over.
    txn.db.execute("REPLACE INTO bodies VALUES (?, zeroblob(?))", (delivery_id, len(packed)))
    with txn.db.blob_open("main", "bodies", "packed", delivery_id, True) as blob:
        blob.write(packed)
