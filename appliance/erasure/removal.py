"""Deleting deliveries and tasks whatever their state, and then their last traces in the files."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import apsw

from appliance.erasure.receipts import Receipt
from appliance.inbox.inbox import Inbox
from appliance.inbox.retention import in_batches
from appliance.model.task import Queue
from appliance.model.transaction import Transaction
from appliance.store.connection import BUSY_MILLISECONDS
from appliance.store.rows import fetch_json, json_list
from appliance.store.store import Store
from appliance.store.wal import copy_most

# The size of each row, by its id.
Doomed = dict[int, int]

# Senders wait while a checkpoint waits for readers, so it tries often and briefly.
CHECKPOINT_TRIES = 100
CHECKPOINT_WAIT_MILLISECONDS = 20

_AMONG = "IN (SELECT value FROM json_each(?))"


class Remover:
    """It counts on the receipt what it deletes, and for a preview only counts."""

    def __init__(self, inbox: Inbox, interrupt: Callable[[set[int]], None], receipt: Receipt) -> None:
        self._inbox = inbox
        self._interrupt = interrupt
        self._receipt = receipt

    async def deliveries(self, doomed: Doomed) -> None:
        """With their tasks and attempts. The senders' ids stay, so that a redelivery is a repeat."""
        for ids in in_batches(doomed.items()):
            await self._remove("deliveries", "delivery_id", ids)
        self._receipt.deliveries += len(doomed)

    async def tasks(self, doomed: list[int]) -> None:
        for ids in in_batches((task_id, 0) for task_id in doomed):
            await self._remove("tasks", "id", ids)

    async def _remove(self, table: str, task_column: str, ids: list[int]) -> None:
        def find_tasks(db: apsw.Connection) -> list[tuple[int, str, str, str]]:
            sql = f"""SELECT json_group_array(json_array(id, state, workspace, route)) FROM tasks
                WHERE {task_column} {_AMONG}"""
            found: list[tuple[int, str, str, str]] = fetch_json(db, sql, (json_list(ids),))
            return found

        def delete(txn: Transaction) -> list[tuple[int, str, str, str]]:
            tasks = find_tasks(txn.db)
            txn.db.execute(f"DELETE FROM {table} WHERE id {_AMONG}", (json_list(ids),))
            self._inbox.lanes.wake_after_commit(
                txn, [Queue(*task[2:]) for task in tasks if task[1] != "done"]
            )
            # With its row gone, a running task can write nothing. This also stops what it does outside.
            if running := {task_id for task_id, state, _, _ in tasks if state == "leased"}:
                txn.after_commit.append(lambda: self._interrupt(running))
            return tasks

        store = self._inbox.store
        tasks = await (store.read(find_tasks) if self._receipt.preview else store.write(delete))
        self._receipt.tasks += len(tasks)
        self._receipt.unfinished_tasks += sum(state not in ("done", "ignored") for _, state, _, _ in tasks)


async def clear_log(store: Store) -> bool:
    """Deleted rows are zeroed, but until this the log and the file still hold older copies of their pages."""
    for _ in range(CHECKPOINT_TRIES):
        # Senders wait while the writer copies, so it is left only the last few pages.
        await asyncio.to_thread(copy_most, str(store.path))
        if await store.writer.submit_chore(_truncate_log):
            return True
        # The routine checkpoint may be under way, and SQLite does not wait for that.
        await asyncio.sleep(CHECKPOINT_WAIT_MILLISECONDS / 1000)
    return False


def _truncate_log(db: apsw.Connection) -> bool:
    db.set_busy_timeout(CHECKPOINT_WAIT_MILLISECONDS)
    try:
        with suppress(apsw.Error):
            db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
            return True
        return False
    finally:
        db.set_busy_timeout(BUSY_MILLISECONDS)
