"""Copying the database, always through SQLite: closing any other descriptor on its file drops its locks."""

import asyncio
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import apsw

from appliance.backups.files import sync
from appliance.store.connection import open_reader
from appliance.store.store import Store

# A megabyte, for which a waiting commit is held up about a millisecond.
PAGES_PER_STEP = 256
# Left to pile up, unwritten pages would be flushed all at once, in the way of the senders' syncs.
STEPS_PER_SYNC = 8
RESTARTS_BORNE = 2

# Runs a function on the source's own thread, after those given before it.
OnSource = Callable[[Callable[[apsw.Connection], Any]], Awaitable[Any]]


async def copy_in_use(store: Store, target: Path) -> None:
    """Copy between commits, on the writer's connection.

    SQLite then keeps the copy up to date as it goes, so no snapshot is held and the log stays small.
    """
    if not await _copy(store.writer.submit_chore, target):
        # Each write by another process, such as Litestream, starts that copy over.
        await copy_snapshot(store.path, target)


async def copy_snapshot(database: Path, target: Path) -> None:
    """Copy the database as it is now. Its log cannot start over meanwhile."""
    with closing(open_reader(database)) as source, ThreadPoolExecutor(1) as thread:

        def on_source(run: Callable[[apsw.Connection], Any]) -> Awaitable[Any]:
            return asyncio.wrap_future(thread.submit(run, source))

        await on_source(lambda db: db.execute("BEGIN; SELECT count(*) FROM sqlite_schema").fetchall())
        await _copy(on_source, target)


async def _copy(on_source: OnSource, target: Path) -> bool:
    """False if it had to start over too often."""
    copy = _Copy(target)
    try:
        steps = restarts = furthest = 0
        while (copied := await on_source(copy.step)) is not None:
            steps, restarts, furthest = steps + 1, restarts + (copied <= furthest), copied
            if restarts > RESTARTS_BORNE:
                return False
            if steps % STEPS_PER_SYNC == 0:
                await asyncio.to_thread(sync, target)
        return True
    finally:
        await asyncio.shield(on_source(copy.close))


class _Copy:
    """Only the source's thread touches it, so that a cancellation cannot close it in the middle of a step."""

    def __init__(self, target: Path) -> None:
        self._target = target
        self._backup: apsw.Backup | None = None
        self._closing = ExitStack()

    def step(self, source: apsw.Connection) -> int | None:
        """How many pages have been copied, or None once all are."""
        if self._backup is None:
            self._target.unlink(missing_ok=True)
            self._target.touch(mode=0o600)
            db = self._closing.enter_context(closing(apsw.Connection(str(self._target))))
            db.execute("PRAGMA journal_mode = off; PRAGMA synchronous = off").fetchall()
            self._backup = db.backup("main", source, "main")
            self._closing.callback(self._backup.close, force=True)
        is_done = self._backup.step(PAGES_PER_STEP)
        return None if is_done else self._backup.page_count - self._backup.remaining

    def close(self, source: apsw.Connection) -> None:
        self._closing.close()
