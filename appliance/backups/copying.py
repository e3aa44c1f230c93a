"""Copying the database, always through SQLite: closing any other descriptor on its file drops its locks."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO

import apsw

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
    with ThreadPoolExecutor(1) as thread, closing(open_reader(database)) as source:

        def on_source(run: Callable[[apsw.Connection], Any]) -> Awaitable[Any]:
            return asyncio.wrap_future(thread.submit(run, source))

        await on_source(lambda db: db.execute("BEGIN; SELECT count(*) FROM sqlite_schema").fetchall())
        await _copy(on_source, target)


async def _copy(on_source: OnSource, target: Path) -> bool:
    """False if it had to start over too often."""
    with await asyncio.to_thread(_create, target) as file, closing(apsw.Connection(str(target))) as copy:
        copy.execute("PRAGMA journal_mode = off; PRAGMA synchronous = off").fetchall()
        backups: list[apsw.Backup] = []

        def step(source: apsw.Connection) -> int | None:
            """How many pages have been copied, or None once all are."""
            if not backups:
                backups.append(copy.backup("main", source, "main"))
            backup = backups[0]
            return None if backup.step(PAGES_PER_STEP) else backup.page_count - backup.remaining

        def finish(source: apsw.Connection) -> None:
            for backup in backups:
                backup.close(force=True)

        try:
            steps = restarts = furthest = 0
            while (copied := await on_source(step)) is not None:
                steps, restarts, furthest = steps + 1, restarts + (copied <= furthest), copied
                if restarts > RESTARTS_BORNE:
                    return False
                if steps % STEPS_PER_SYNC == 0:
                    await asyncio.to_thread(os.fdatasync, file)
            return True
        finally:
            await asyncio.shield(on_source(finish))


def _create(target: Path) -> BinaryIO:
    target.touch(mode=0o600)
    return target.open("wb")
