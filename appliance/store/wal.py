"""Keeping the write-ahead log from growing without bound."""

import time
from contextlib import suppress

import apsw

CHECKPOINT_PAGES = 4000
# Past this, overlapping readers are keeping the log from starting over, so we wait for them.
INSIST_PAGES = 4 * CHECKPOINT_PAGES
INSIST_EVERY_SECONDS = 5


class WalKeeper:
    """Checkpoints between commits. SQLite's own would run inside one, before its senders are answered."""

    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        self._pages = 0
        self._pages_at_checkpoint = 0
        self._insisted_at = 0.0
        db.set_wal_hook(self._note_size)

    def _note_size(self, db: apsw.Connection, name: str, pages: int) -> int:
        if pages < self._pages:
            self._pages_at_checkpoint = 0
        self._pages = pages
        return apsw.SQLITE_OK

    def keep_small(self) -> None:
        if self._pages - self._pages_at_checkpoint < CHECKPOINT_PAGES:
            return
        self._pages_at_checkpoint = self._pages
        mode = apsw.SQLITE_CHECKPOINT_PASSIVE
        if self._pages >= INSIST_PAGES and time.monotonic() - self._insisted_at >= INSIST_EVERY_SECONDS:
            mode, self._insisted_at = apsw.SQLITE_CHECKPOINT_RESTART, time.monotonic()
        # Nothing is lost by a checkpoint that fails, and a failing disk also shows in the commits.
        with suppress(apsw.Error):
            self._db.wal_checkpoint(mode=mode)
