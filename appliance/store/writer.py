"""The one thread that writes. Whatever is waiting shares a commit, and so a sync."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

import apsw
import structlog

from appliance.model.clock import Clock
from appliance.model.errors import StoreUnavailable
from appliance.model.transaction import Transaction
from appliance.store.connection import BUSY_MILLISECONDS
from appliance.store.waiting import Item, Operation, Result, Waiting, Write
from appliance.store.wal import WalKeeper

log = structlog.get_logger()

MAX_PER_COMMIT = 1024
# Faults of the disk or the lock, for which no single write is to blame.
STORE_FAULTS = (
    apsw.BusyError,
    apsw.CantOpenError,
    apsw.CorruptError,
    apsw.FullError,
    apsw.IOError,
    apsw.NoMemError,
    apsw.ReadOnlyError,
)


class Writer:
    def __init__(self, db: apsw.Connection, clock: Clock) -> None:
        # Run inside each transaction after its writes.
        self.before_commit: list[Callable[[Transaction], None]] = []
        # Why commits are failing, or None while they land.
        self.fault: str | None = None
        self._db = db
        self._clock = clock
        self._loop = asyncio.get_running_loop()
        self._bell: SimpleQueue[None] = SimpleQueue()
        self._waiting = Waiting(clock, self._ring)
        self._chores: deque[tuple[Callable[[apsw.Connection], Any], Future[Any]]] = deque()
        self._closing = False
        self._wal = WalKeeper(db)
        db.set_busy_timeout(BUSY_MILLISECONDS)
        self._thread = threading.Thread(target=self._run, name="writer", daemon=True)
        self._thread.start()

    def submit(
        self, operation: Operation[Item, Result], item: Item, timeout_seconds: float | None
    ) -> asyncio.Future[Result]:
        if self._closing:
            raise StoreUnavailable("the database is closing")
        return self._waiting.add(operation, item, timeout_seconds)

    def submit_chore(self, run: Callable[[apsw.Connection], Result]) -> asyncio.Future[Result]:
        """Work on the writer's connection that cannot be inside a transaction."""
        future: Future[Result] = Future()
        self._chores.append((run, future))
        self._ring()
        return asyncio.wrap_future(future)

    async def checkpoint(self) -> None:
        """Copy the log into the database now, as far as readers and the disk allow."""
        await self.submit_chore(lambda _: self._wal.copy_the_rest())

    async def cut_back_log(self) -> None:
        await self.submit_chore(lambda _: self._wal.cut_back())

    async def close(self) -> None:
        self._waiting.hand_over()
        self._closing = True
        self._ring()
        await asyncio.to_thread(self._thread.join)

    def _ring(self) -> None:
        if self._bell.empty():
            self._bell.put(None)

    def _run(self) -> None:
        writes = self._waiting.handed_over
        while not self._closing or writes:
            if not writes and not self._chores:
                self._bell.get()
            while self._chores:
                self._do_chore(*self._chores.popleft())
            if writes:
                self._commit_waiting(writes)
                self._wal.keep_small()
        self._wal.wait()
        self._db.close()

    def _do_chore(self, run: Callable[[apsw.Connection], Any], future: Future[Any]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(run(self._db))
            except Exception as error:
                future.set_exception(self._explain(error))

    def _commit_waiting(self, writes: deque[Write]) -> None:
        try:
            self._db.execute("BEGIN IMMEDIATE")
        except apsw.Error as error:
            # Someone else's lock is waited out: each write has its own deadline.
            if isinstance(error, apsw.BusyError) and not self._closing:
                self._note_fault("another process holds the database's write lock")
                writes.extendleft(reversed(_take(writes, len(writes))))
            else:
                self._fail(_take(writes, MAX_PER_COMMIT), error)
        else:
            self._commit(_take(writes, MAX_PER_COMMIT))

    def _commit(self, batch: list[Write]) -> None:
        txn = Transaction(self._db, self._clock.now(), self._clock.steady())
        try:
            if not self._db.in_transaction:
                self._db.execute("BEGIN IMMEDIATE")
            writes, results = _apply(txn, batch)
            for hook in self.before_commit:
                hook(txn)
            self._db.execute("COMMIT")
        except Exception as error:
            self._roll_back()
            if len(batch) <= 1 or isinstance(error, STORE_FAULTS):
                self._fail(batch, error)
            else:
                # One bad write must not fail the others: halve until it stands alone.
                self._commit(batch[: len(batch) // 2])
                self._commit(batch[len(batch) // 2 :])
        else:
            self._note_fault(None)
            self._loop.call_soon_threadsafe(self._announce, writes, results, txn.after_commit)

    def _announce(self, writes: list[Write], results: list[Any], after: list[Callable[[], object]]) -> None:
        self._waiting.resolve(writes, results)
        for callback in after:
            try:
                callback()
            except Exception:
                log.exception("a step after a commit failed")

    def _roll_back(self) -> None:
        try:
            if self._db.in_transaction:
                self._db.execute("ROLLBACK")
        except apsw.Error as error:
            self._note_fault(f"cannot roll back: {error}")

    def _fail(self, writes: list[Write], error: Exception) -> None:
        self._loop.call_soon_threadsafe(self._waiting.reject, writes, self._explain(error))

    def _explain(self, error: Exception) -> Exception:
        if not isinstance(error, STORE_FAULTS):
            return error
        self._note_fault(f"cannot write to the database: {error}")
        return StoreUnavailable(self.fault)

    def _note_fault(self, fault: str | None) -> None:
        if fault != self.fault:
            self.fault = fault
            if fault:
                log.error("the store is failing", error=fault)
            else:
                log.info("the store works again")


def _take(writes: deque[Write], most: int) -> list[Write]:
    taken = [writes.popleft() for _ in range(min(len(writes), most))]
    return [write for write in taken if not write.is_expired]


def _apply(txn: Transaction, batch: list[Write]) -> tuple[list[Write], list[Any]]:
    """The writes, grouped by operation, and the result of each."""
    groups: dict[Operation[Any, Any], dict[Write, Any]] = {}
    for write in batch:
        item = write.item
        if not write.is_expired:
            groups.setdefault(write.operation, {})[write] = item
    writes: list[Write] = []
    results: list[Any] = []
    for operation, group in groups.items():
        writes += group
        results += operation(txn, list(group.values()))
    return writes, results
