"""Keeping the latest changes, for clients that come back with a cursor."""

import asyncio
from collections.abc import Callable
from functools import partial

import apsw
import msgspec
import structlog

from appliance.live.messages import Batch
from appliance.model.clock import Clock
from appliance.model.errors import StoreUnavailable
from appliance.model.transaction import Change, Transaction
from appliance.model.units import DAY, KIB, MIB, MINUTE
from appliance.store.store import Store

log = structlog.get_logger()

KEPT_SECONDS = DAY
KEPT_BYTES = 32 * MIB
# Senders wait for the same commit, so the journal is trimmed this much at a time.
TRIM_BYTES = MIB
TRIM_EVERY_SECONDS = 10 * MINUTE
PAGE_BYTES = 256 * KIB
PAGE_ROWS = 500

_CURSORS_PER_SECOND = 1_000_000


class Journal:
    def __init__(self, store: Store, clock: Clock, head: int, publish: Callable[[Batch], None]) -> None:
        self.kept_seconds: float = KEPT_SECONDS
        self._store = store
        self._clock = clock
        self._publish = publish
        # Only the writer thread uses this. A commit that is rolled back leaves a harmless gap.
        self._last = head
        self._untrimmed_bytes = 0
        self._trim_is_due = asyncio.Event()

    def record(self, txn: Transaction) -> None:
        """Runs at the end of every commit."""
        if not txn.changes:
            return
        first = max(self._last + 1, int(txn.steady * _CURSORS_PER_SECOND))
        self._last = first + len(txn.changes) - 1
        batch = Batch(first, self._last, _encode(txn.changes))
        txn.db.execute("INSERT INTO journal VALUES (?, ?, ?)", (batch.last, first, batch.changes))
        txn.after_commit.append(partial(self._committed, batch))

    def _committed(self, batch: Batch) -> None:
        self._untrimmed_bytes += len(batch.changes)
        if self._untrimmed_bytes >= TRIM_BYTES:
            self._trim_is_due.set()
        self._publish(batch)

    async def keep_trimming(self) -> None:
        while True:
            self._untrimmed_bytes = 0
            self._trim_is_due.clear()
            try:
                await self.trim()
            except StoreUnavailable as error:
                log.warning("cannot trim the live stream's journal", error=str(error))
            await self._clock.wait(self._trim_is_due, min(self.kept_seconds, TRIM_EVERY_SECONDS))

    async def trim(self) -> None:
        oldest = int((self._clock.steady() - self.kept_seconds) * _CURSORS_PER_SECOND)
        for cursor in await self._store.read(_trimming_steps, oldest):
            await self._store.write(_forget_through, cursor)


def _encode(changes: list[Change]) -> bytes:
    try:
        return msgspec.json.encode(changes)
    except (TypeError, ValueError):
        # The stream is a side effect, and must not undo its cause.
        log.exception("a change cannot be encoded, so the live stream leaves it out")
        return msgspec.json.encode([change if _is_encodable(change) else None for change in changes])


def _is_encodable(change: Change) -> bool:
    try:
        return bool(msgspec.json.encode(change))
    except (TypeError, ValueError):
        return False


def newest_cursor(db: apsw.Connection) -> int:
    newest: int = db.execute("SELECT max(last) FROM journal").get
    return newest


def read_after(db: apsw.Connection, cursor: int, through: int) -> list[Batch] | None:
    """A page of the batches that follow a cursor, or None if the journal does not hold that cursor."""
    if (
        cursor > through
        or not db.execute(
            "SELECT first <= ?1 FROM journal WHERE last >= ?1 ORDER BY last LIMIT 1", (cursor,)
        ).get
    ):
        return None
    rows = db.execute(
        "SELECT first, last, changes FROM journal WHERE last > ? AND last <= ? ORDER BY last LIMIT ?",
        (cursor, through, PAGE_ROWS),
    )
    page: list[Batch] = []
    size = 0
    for first, last, changes in rows:
        page.append(Batch(first, last, changes))
        size += len(page[-1].changes)
        if size >= PAGE_BYTES:
            rows.close()
            break
    return page


def forget_changes(txn: Transaction) -> None:
    _forget_through(txn, newest_cursor(txn.db))


def _forget_through(txn: Transaction, cursor: int) -> None:
    txn.db.execute(
        """DELETE FROM journal WHERE last < :cursor;
        UPDATE journal SET first = last, changes = NULL WHERE last = :cursor""",
        {"cursor": cursor},
    )


def _trimming_steps(db: apsw.Connection, oldest: int) -> list[int]:
    steps = db.execute(
        """SELECT max(last) FROM (
            SELECT last, sum(length(changes)) OVER (ORDER BY last DESC) AS bytes_from_here
            FROM journal WHERE length(changes) > 0
        ) WHERE last < ? OR bytes_from_here > ? GROUP BY bytes_from_here / ? ORDER BY 1""",
        (oldest, KEPT_BYTES, TRIM_BYTES),
    )
    return [cursor for (cursor,) in steps]
