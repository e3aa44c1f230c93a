"""Forgetting what is old. Work that is unfinished is never removed."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping

import apsw

from appliance.config.sections.retention import Retention
from appliance.inbox.inbox import Inbox
from appliance.inbox.settling import end_unleased
from appliance.inbox.tasks import task_change
from appliance.metrics import Metrics
from appliance.model.task import Queue
from appliance.model.text import counted
from appliance.model.transaction import Transaction
from appliance.model.units import MIB, spell_duration
from appliance.store.rows import fetch_json, json_list
from appliance.store.store import Store
from appliance.store.windows import windows_up

# Senders wait for the same commit, so each does little.
BATCH_ROWS = 200
BATCH_BYTES = 8 * MIB
PAGES_RETURNED_PER_COMMIT = 256
FREE_PAGES_KEPT = 4096

_EXPIRED_DELIVERY = """received_at < max(:finished, :dead) AND (
    SELECT count(*) = count(ended_at)
        AND coalesce(max(ended_at), received_at) < iif(sum(state = 'dead'), :dead, :finished)
    FROM tasks WHERE delivery_id = deliveries.id
)"""
_FINISHED_DELIVERY = """NOT EXISTS (
    SELECT 1 FROM tasks WHERE delivery_id = deliveries.id AND state NOT IN ('done', 'ignored')
)"""
_EXPIRED_OWN_TASK = "+delivery_id IS NULL AND ended_at < iif(state = 'dead', :dead, :finished)"
_EXPIRED_RECEIPT = "received_at < :ids AND NOT EXISTS (SELECT 1 FROM deliveries WHERE id = delivery_id)"
_WAITED_TOO_LONG = "state = 'queued' AND created_at < :waiting"

# The values of a condition's named parameters.
Cutoffs = Mapping[str, float | str]
Act = Callable[[Transaction, str, list[int]], None]


async def apply_retention(inbox: Inbox, kept: Retention, metrics: Metrics) -> str:
    store, now = inbox.store, inbox.clock.cautious_now()
    cutoffs = {name: now - getattr(kept, name) for name in ("finished", "dead", "ids", "waiting")}

    def give_up(txn: Transaction, table: str, ids: list[int]) -> None:
        reason = f"it waited more than {spell_duration(kept.waiting)}"
        found = fetch_json(
            txn.db,
            """SELECT json_group_array(json_array(id, delivery_id, workspace, route)) FROM tasks
            WHERE id IN (SELECT value FROM json_each(?))""",
            (json_list(ids),),
        )
        end_unleased(txn, ids, "dead", reason)
        for task_id, delivery_id, workspace, route in found:
            txn.changes.append(task_change(Queue(workspace, route), task_id, "dead", delivery_id, reason))
            txn.after_commit.append(metrics.dead_letters.labels(route).inc)
        inbox.lanes.wake_after_commit(txn, [Queue(*row[2:]) for row in found])

    deliveries = await sweep(store, "deliveries", _EXPIRED_DELIVERY, cutoffs, size="size")
    await sweep(store, "tasks", _EXPIRED_OWN_TASK, cutoffs)
    await sweep(store, "receipts", _EXPIRED_RECEIPT, cutoffs)
    given_up = await sweep(store, "tasks", _WAITED_TOO_LONG, cutoffs, act=give_up)
    while await store.write(_shrink_if_roomy):
        pass
    return f"removed {counted(deliveries, 'delivery', 'deliveries')}; gave up on {counted(given_up, 'task')}"


def _delete(txn: Transaction, table: str, ids: list[int]) -> None:
    txn.db.execute(f"DELETE FROM {table} WHERE rowid IN (SELECT value FROM json_each(?))", (json_list(ids),))


async def sweep(
    store: Store, table: str, condition: str, cutoffs: Cutoffs, size: str = "0", act: Act = _delete
) -> int:
    """Delete the rows that meet a condition, a few per commit, and give their number."""
    return sum([count async for count in sweep_in_steps(store, table, condition, cutoffs, size, act)])


async def sweep_in_steps(
    store: Store, table: str, condition: str, cutoffs: Cutoffs, size: str = "0", act: Act = _delete
) -> AsyncIterator[int]:
    """Oldest first, giving the count of each commit. Readers find the rows; the writer checks again."""

    def find(db: apsw.Connection, among: str) -> list[tuple[int, int]]:
        sql = f"SELECT json_group_array(json_array(rowid, {size})) FROM {table} WHERE {among} AND {condition}"
        found: list[tuple[int, int]] = fetch_json(db, sql, cutoffs)
        return found

    def act_on_some(txn: Transaction, candidates: list[int]) -> int:
        ids = [row_id for row_id, _ in find(txn.db, f"rowid IN ({','.join(map(str, candidates))})")]
        act(txn, table, ids)
        return len(ids)

    async for low, high in windows_up(store, table):
        for batch in in_batches(await store.read(find, f"rowid BETWEEN {low} AND {high}")):
            yield await store.write(act_on_some, batch)


def in_batches(ids_and_sizes: Iterable[tuple[int, int]]) -> Iterator[list[int]]:
    batch: list[int] = []
    batch_bytes = 0
    for row_id, size in ids_and_sizes:
        batch.append(row_id)
        batch_bytes += size
        if len(batch) == BATCH_ROWS or batch_bytes >= BATCH_BYTES:
            yield batch
            batch, batch_bytes = [], 0
    if batch:
        yield batch


def remove_finished(store: Store) -> AsyncIterator[int]:
    """Remove finished deliveries before their time, for as long as the caller goes on. Dead letters stay."""
    return sweep_in_steps(store, "deliveries", _FINISHED_DELIVERY, {}, size="size")


def return_free_pages(txn: Transaction, most: int = PAGES_RETURNED_PER_COMMIT) -> bool:
    """Give some free pages back to the disk, as of the next checkpoint. False if there were none to give."""
    before = txn.db.pragma("freelist_count")
    txn.db.execute(f"PRAGMA incremental_vacuum({most})").fetchall()
    return bool(txn.db.pragma("freelist_count") < before)


def _shrink_if_roomy(txn: Transaction) -> bool:
    # New deliveries will soon fill a few free pages anyway.
    is_roomy = txn.db.pragma("freelist_count") > max(FREE_PAGES_KEPT, txn.db.pragma("page_count") // 4)
    return is_roomy and return_free_pages(txn)
