"""The one thread that writes. Whatever is waiting shares a commit, and so a sync."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import apsw
import structlog

from appliance.model.clock import Clock, Timer
from appliance.model.errors import StoreUnavailable
from appliance.model.transaction import Transaction
from appliance.store.connection import BUSY_MILLISECONDS
from appliance.store.wal import WalKeeper

log = structlog.get_logger()

Item = TypeVar("Item")
Result = TypeVar("Result")
# Takes all the waiting items of its kind, and gives a result for each.
Operation = Callable[[Transaction, list[Item]], Sequence[Result]]

MAX_WAITING = 50_000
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


@dataclass(slots=True)
class _Write:
    # The operation and its item, or None once nobody waits for it.
    work: tuple[Operation[Any, Any], Any] | None
    future: asyncio.Future[Any]
    timer: Timer | None = None

    def expire(self) -> None:
        self.work = None
        if not self.future.done():
            self.future.set_exception(
                StoreUnavailable("the database did not commit in time: is it locked or slow?")
            )


@dataclass(slots=True)
class _Chore:
    """Work on the writer's connection that cannot be inside a transaction."""

    run: Callable[[apsw.Connection], Any]
    future: asyncio.Future[Any]


_Taken = tuple[_Write, Operation[Any, Any], Any]


class Writer:
    def __init__(self, db: apsw.Connection, clock: Clock) -> None:
        # Run inside each transaction after its writes.
        self.before_commit: list[Callable[[Transaction], None]] = []
        # Why commits are failing, or None while they land.
        self.fault: str | None = None
        self._db = db
        self._clock = clock
        self._loop = asyncio.get_running_loop()
        self._waiting: deque[_Write] = deque()
        self._chores: deque[_Chore] = deque()
        self._arrived = threading.Event()
        self._closing = False
        self._wal = WalKeeper(db)
        db.set_busy_timeout(BUSY_MILLISECONDS)
        self._thread = threading.Thread(target=self._run, name="writer", daemon=True)
        self._thread.start()

    def submit(
        self, operation: Operation[Item, Result], item: Item, timeout_seconds: float | None
    ) -> asyncio.Future[Result]:
        if self._closing or len(self._waiting) >= MAX_WAITING:
            raise StoreUnavailable(
                "the database is closing" if self._closing else "the database is not keeping up"
            )
        write = _Write((operation, item), self._loop.create_future())
        if timeout_seconds is not None:
            write.timer = self._clock.call_later(timeout_seconds, write.expire)
        self._waiting.append(write)
        if not self._arrived.is_set():
            self._arrived.set()
        return write.future

    def submit_chore(self, run: Callable[[apsw.Connection], Result]) -> asyncio.Future[Result]:
        chore = _Chore(run, self._loop.create_future())
        self._chores.append(chore)
        self._arrived.set()
        return chore.future

    async def close(self) -> None:
        self._closing = True
        self._arrived.set()
        await asyncio.to_thread(self._thread.join)

    def _run(self) -> None:
        while not self._closing or self._waiting:
            if not self._waiting:
                self._arrived.wait()
            self._arrived.clear()
            while self._chores:
                self._do_chore(self._chores.popleft())
            if self._waiting:
                self._commit_waiting()
                self._wal.keep_small()
        self._db.close()

    def _do_chore(self, chore: _Chore) -> None:
        try:
            result = chore.run(self._db)
        except Exception as error:
            self._fail([_Write(None, chore.future)], error)
        else:
            self._loop.call_soon_threadsafe(_resolve, [(_Write(None, chore.future), result)], [])

    def _commit_waiting(self) -> None:
        try:
            self._db.execute("BEGIN IMMEDIATE")
        except apsw.Error as error:
            # Someone else's lock is waited out: each write has its own deadline.
            if isinstance(error, apsw.BusyError) and not self._closing:
                self._note_fault("another process holds the database's write lock")
                while self._waiting and self._waiting[0].work is None:
                    self._waiting.popleft()
            else:
                self._fail([write for write, _, _ in self._take()], error)
        else:
            self._commit(self._take())

    def _take(self) -> list[_Taken]:
        writes = [self._waiting.popleft() for _ in range(min(len(self._waiting), MAX_PER_COMMIT))]
        return [(write, *work) for write in writes if (work := write.work) is not None]

    def _commit(self, batch: list[_Taken]) -> None:
        txn = Transaction(self._db, self._clock.now(), self._clock.steady())
        try:
            if not self._db.in_transaction:
                self._db.execute("BEGIN IMMEDIATE")
            results = _apply(txn, batch)
            for hook in self.before_commit:
                hook(txn)
            self._db.execute("COMMIT")
        except Exception as error:
            self._roll_back()
            if len(batch) <= 1 or isinstance(error, STORE_FAULTS):
                self._fail([write for write, _, _ in batch], error)
            else:
                # One bad write must not fail the others: halve until it stands alone.
                self._commit(batch[: len(batch) // 2])
                self._commit(batch[len(batch) // 2 :])
        else:
            self._note_fault(None)
            self._loop.call_soon_threadsafe(_resolve, results, txn.after_commit)

    def _roll_back(self) -> None:
        try:
            if self._db.in_transaction:
                self._db.execute("ROLLBACK")
        except apsw.Error as error:
            self._note_fault(f"cannot roll back: {error}")

    def _fail(self, writes: list[_Write], error: Exception) -> None:
        if isinstance(error, STORE_FAULTS):
            self._note_fault(f"cannot write to the database: {error}")
            error = StoreUnavailable(self.fault)
        self._loop.call_soon_threadsafe(_reject, writes, error)

    def _note_fault(self, fault: str | None) -> None:
        if fault != self.fault:
            self.fault = fault
            if fault:
                log.error("the store is failing", error=fault)
            else:
                log.info("the store works again")


def _apply(txn: Transaction, batch: list[_Taken]) -> list[tuple[_Write, Any]]:
    groups: dict[Operation[Any, Any], tuple[list[_Write], list[Any]]] = {}
    for write, operation, item in batch:
        writes, items = groups.get(operation) or groups.setdefault(operation, ([], []))
        writes.append(write)
        items.append(item)
    results: list[tuple[_Write, Any]] = []
    for operation, (writes, items) in groups.items():
        results += zip(writes, operation(txn, items), strict=True)
    return results


def _resolve(results: list[tuple[_Write, Any]], after_commit: list[Callable[[], object]]) -> None:
    for write, result in results:
        if write.timer:
            write.timer.cancel()
        if not write.future.done():
            write.future.set_result(result)
    for callback in after_commit:
        try:
            callback()
        except Exception:
            log.exception("a step after a commit failed")


def _reject(writes: list[_Write], error: Exception) -> None:
    for write in writes:
        if write.timer:
            write.timer.cancel()
        if not write.future.done():
            write.future.set_exception(error)
