"""Keeping the write-ahead log from growing without bound, and without making senders wait.

A thread of its own copies the log into the database. The log can start over only when none of it
is left to copy, so the writer copies the last few pages itself, between two commits.
"""

import shutil
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

import apsw

from appliance.model.units import MIB

WAL_KEPT_BYTES = 64 * MIB
# On a small disk the log would crowd out the deliveries.
LARGEST_SHARE_OF_DISK = 0.1
# The rest of the file is for the commits that land while this much is copied.
CHECKPOINT_AT_SHARE = 0.61
# A reader at the wrong moment keeps the log from starting over. The next try comes this much later.
RETRY_PAGES = 400
LOOK_EVERY_SECONDS = 0.02
FEW_PAGES = 64
COPYING_ROUNDS = 4
INSIST_EVERY_SECONDS = 5


class WalKeeper:
    def __init__(self, db: apsw.Connection) -> None:
        self._db = db
        self._pages = 0
        self._pages_at_checkpoint = 0
        self._insisted_at = 0.0
        self._copier: threading.Thread | None = None
        self._looked_at = 0.0
        share_of_disk = int(shutil.disk_usage(db.filename).total * LARGEST_SHARE_OF_DISK)
        self._kept_bytes = min(WAL_KEPT_BYTES, share_of_disk)
        db.pragma("journal_size_limit", self._kept_bytes)
        self._checkpoint_pages = int(self._kept_bytes * CHECKPOINT_AT_SHARE) // db.pragma("page_size")
        # Past this, overlapping readers are keeping the log from starting over, so we wait for them.
        self._insist_pages = 2 * self._checkpoint_pages
        # SQLite's own checkpoints run inside a commit.
        db.wal_autocheckpoint(0)

    def keep_small(self) -> None:
        """Call it on the writer's thread, after each commit."""
        if time.monotonic() - self._looked_at < LOOK_EVERY_SECONDS and not self._has_copied():
            return
        self._looked_at = time.monotonic()
        with suppress(apsw.Error):
            pages = _pages_in_log(self._db)
            if pages < self._pages:
                self._pages_at_checkpoint = 0
            self._pages = pages
        if self._copier is None:
            if self._pages >= max(self._checkpoint_pages, self._pages_at_checkpoint + RETRY_PAGES):
                self._copier = threading.Thread(target=copy_most, args=[self._db.filename], name="wal")
                self._copier.start()
        elif self._has_copied() or self._pages - self._pages_at_checkpoint >= self._insist_pages:
            self.copy_the_rest()

    def _has_copied(self) -> bool:
        return self._copier is not None and not self._copier.is_alive()

    def wait(self) -> None:
        if self._copier:
            self._copier.join()
            self._copier = None

    def copy_the_rest(self) -> None:
        self.wait()
        self._pages_at_checkpoint = self._pages
        mode = apsw.SQLITE_CHECKPOINT_PASSIVE
        if self._pages >= self._insist_pages and time.monotonic() - self._insisted_at >= INSIST_EVERY_SECONDS:
            mode, self._insisted_at = apsw.SQLITE_CHECKPOINT_RESTART, time.monotonic()
        with suppress(apsw.Error):
            self._db.wal_checkpoint(mode=mode)

    def cut_back(self) -> None:
        """Give the disk what large commits added to the file. SQLite does that only at the next write."""
        with suppress(apsw.Error, OSError):
            if Path(self._db.filename_wal).stat().st_size > self._kept_bytes:
                self.copy_the_rest()
                pages, copied = self._db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_NOOP)
                if copied == pages:
                    self._db.pragma("user_version", self._db.pragma("user_version"))


def copy_most(file: str) -> None:
    """Copy the log into the database while commits go on. Not on the writer's thread, or the loop's."""
    # Nothing is lost by a checkpoint that fails, and a failing disk also shows in the commits.
    with suppress(apsw.Error), closing(apsw.Connection(file, flags=apsw.SQLITE_OPEN_READWRITE)) as db:
        db.pragma("synchronous", "full")
        for _ in range(COPYING_ROUNDS):
            _, copied = db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_PASSIVE)
            if _pages_in_log(db) - copied <= FEW_PAGES:
                return


def _pages_in_log(db: apsw.Connection) -> int:
    return db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_NOOP)[0]
