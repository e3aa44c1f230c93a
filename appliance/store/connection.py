"""The one place that opens the database. Only apsw may: a second copy of SQLite would break its locks."""

from contextlib import closing
from pathlib import Path

import apsw

from appliance.model.errors import UserError
from appliance.store.migrate import refuse_if_newer
from appliance.store.spare import release_spare_if_full

# Earlier versions can lose a write that races another connection's checkpoint.
OLDEST_SAFE_SQLITE = 3_051_003
BUSY_MILLISECONDS = 250


def stop_counting_memory() -> None:
    """SQLite's count takes a lock at every allocation. Call this only while no connection is open."""
    apsw.shutdown()
    apsw.config(apsw.SQLITE_CONFIG_MEMSTATUS, 0)
    apsw.initialize()


def database_files(path: Path) -> list[Path]:
    """Those that exist of the database, its log and the log's index."""
    return [file for ending in ("", "-wal", "-shm") if (file := Path(f"{path}{ending}")).exists()]


def stored_format(path: Path) -> int:
    """Zero if there is no database yet. It only reads, because even closing a writer changes the file."""
    if not path.exists():
        return 0
    release_spare_if_full(path.parent)
    try:
        with closing(open_reader(path)) as db:
            version: int = db.pragma("user_version")
    except apsw.Error as error:
        raise UserError(f"cannot open {path}: {error}") from None
    return version


def open_writer(path: Path) -> apsw.Connection:
    if apsw.SQLITE_VERSION_NUMBER < OLDEST_SAFE_SQLITE:
        raise UserError(f"SQLite {apsw.sqlite_lib_version()} can lose writes; install apsw 3.51.3 or newer")
    refuse_if_newer(path, stored_format(path))
    if not path.exists():
        path.touch(mode=0o600)
    # Each multi-row statement comes in several heights, so the cache must be roomy.
    db = apsw.Connection(str(path), statementcachesize=512)
    db.set_busy_timeout(5000)
    # Only a database with no tables, and not yet in WAL mode, can take this.
    if db.pragma("page_count") == 0:
        db.pragma("auto_vacuum", "incremental")
    db.pragma("journal_mode", "wal")
    # FULL syncs the log at every commit. With NORMAL, a power cut could undo an answered delivery.
    db.pragma("synchronous", "full")
    # Erasure can only work if nothing deleted earlier lingers in free pages.
    db.pragma("secure_delete", True)
    db.pragma("foreign_keys", True)
    db.pragma("temp_store", "memory")
    db.pragma("cache_size", -16_000)
    return db


def open_reader(path: Path) -> apsw.Connection:
    db = apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)
    db.set_busy_timeout(2000)
    return db
