"""The index's own SQLite file. It can be rebuilt, so it is never migrated or repaired."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.resources import files
from pathlib import Path

import apsw

FILE_NAME = "index.db"
# Raise this when the schema, the chunks or the words change.
FORMAT = 1
DAMAGED = (apsw.CorruptError, apsw.NotADBError)

_CHUNK_BITS = 40
_BUSY_MILLISECONDS = 10_000


def chunk_ids(repository_id: int) -> tuple[int, int]:
    """The lowest and highest id that a repository's chunks can have."""
    return repository_id << _CHUNK_BITS, ((repository_id + 1) << _CHUNK_BITS) - 1


def repository_of(chunk_id: int) -> int:
    return chunk_id >> _CHUNK_BITS


def scratch_folder(index_file: Path) -> Path:
    """Where a fetch keeps its packs while it runs."""
    return index_file.with_suffix(".scratch")


def discard(path: Path) -> None:
    for suffix in ("-wal", "-shm", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def is_usable(path: Path) -> bool:
    try:
        with closing(_connect(path)) as db:
            return bool(db.pragma("user_version") == FORMAT)
    except (apsw.CantOpenError, *DAMAGED):
        return False


@contextmanager
def reading(path: Path) -> Iterator[apsw.Connection]:
    """One snapshot. Nothing stays open between uses, so the file may be deleted at any time."""
    with closing(_connect(path)) as db, db:
        yield db


@contextmanager
def writing(path: Path) -> Iterator[apsw.Connection]:
    """A connection to a file that is made anew if it is missing, damaged or of another format."""
    if not is_usable(path):
        _create(path)
    try:
        with closing(_connect(path)) as db:
            db.pragma("synchronous", "normal")
            db.pragma("secure_delete", True)
            yield db
    except DAMAGED:
        discard(path)
        raise


def load_vector_functions(db: apsw.Connection) -> None:
    import sqlite_vec

    db.enable_load_extension(True)
    db.load_extension(sqlite_vec.loadable_path())
    db.enable_load_extension(False)


def _connect(path: Path) -> apsw.Connection:
    db = apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READWRITE)
    db.set_busy_timeout(_BUSY_MILLISECONDS)
    return db


def _create(path: Path) -> None:
    discard(path)
    path.touch(mode=0o600)
    with closing(_connect(path)) as db:
        db.pragma("auto_vacuum", "incremental")
        db.pragma("journal_mode", "wal")
        with db:
            db.execute((files("appliance.codeindex") / "schema.sql").read_text("utf-8"))
            db.pragma("user_version", FORMAT)
