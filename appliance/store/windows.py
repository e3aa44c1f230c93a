"""Walking a large table in stretches, so that no read holds the log open for long."""

from collections.abc import AsyncIterator

import apsw

from appliance.model.paging import NO_ID_IS_LARGER
from appliance.store.store import Store

WINDOW_ROWS = 10_000


async def windows_down(
    store: Store, table: str, before: int = NO_ID_IS_LARGER, rows: int = WINDOW_ROWS
) -> AsyncIterator[tuple[int, int]]:
    """Ranges of row ids, both ends included, from the newest down. The last one starts at zero."""
    while before:
        low = await store.read(_nth, f"{table} WHERE rowid < ? ORDER BY rowid DESC", before, rows) or 0
        yield low, before - 1
        before = low


async def windows_up(
    store: Store, table: str, rows: int = WINDOW_ROWS, only: int | None = None
) -> AsyncIterator[tuple[int, int]]:
    """Ranges of row ids from the oldest up. Rows added meanwhile are left out, so the walk ends."""
    if only is not None:
        yield only, only
        return
    after = 0
    newest = await store.read(lambda db: db.execute(f"SELECT max(rowid) FROM {table}").get) or 0
    while after < newest:
        high = await store.read(_nth, f"{table} WHERE rowid > ? ORDER BY rowid", after, rows) or newest
        yield after + 1, min(high, newest)
        after = high


def _nth(db: apsw.Connection, ordered_rows: str, start: int, rows: int) -> int | None:
    found: int | None = db.execute(
        f"SELECT rowid FROM {ordered_rows} LIMIT 1 OFFSET ?", (start, rows - 1)
    ).get
    return found
