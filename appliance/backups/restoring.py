"""Bringing a backup back into a stopped data folder, where nothing changes until it has been checked."""

import asyncio
import shutil
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path

import apsw
from msgspec import Struct

from appliance.backups import archive
from appliance.backups.copying import copy_snapshot
from appliance.backups.files import DRAFT, put_in_place
from appliance.backups.shelf import backups_in, name_for
from appliance.config.folder import DataFolder, write_whole
from appliance.config.load import SettingsError, load_settings, read_settings_text
from appliance.config.settings import BUILT_IN_ROUTES
from appliance.inbox.pauses import Pauses
from appliance.model.clock import moment, optional_moment
from appliance.model.errors import UserError
from appliance.model.transaction import Transaction
from appliance.recovery.restores import mark_restored
from appliance.store.connection import database_files, open_reader, open_writer, stored_format
from appliance.store.lock import exclusive
from appliance.store.migrate import migrate, refuse_if_newer
from appliance.store.rows import fetch_all

_SQLITE_MAGIC = b"SQLite format 3\0"


class Restored(Struct, kw_only=True):
    # None for a bare database, such as Litestream gives.
    taken_at: datetime | None = None
    last_received_at: datetime | None
    deliveries: int
    # By route.
    pending_tasks: dict[str, int]
    dead_letters: int
    users: int
    tokens: int
    paused_routes: list[str]
    files: list[str] = []
    # Where the database and the files that were in the way are now.
    set_aside: str | None = None
    # What the user has to do before Hookstead can start.
    to_do: list[str] = []


def restore(folder: DataFolder, backup: Path, now: float) -> Restored:
    with backup.open("rb") as file:
        is_bare = file.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC
    folder.create()
    with _staging(folder) as staged:
        database = staged / archive.DATABASE
        try:
            if is_bare:
                asyncio.run(copy_snapshot(backup, database))
            manifest = None if is_bare else archive.unpack(backup, staged)
            routes = _routes_in(folder.settings_file if is_bare else staged / archive.SETTINGS)
            restored = _prepare(database, backup, routes, now)
        except apsw.Error as error:
            raise UserError(f"the database in {backup} cannot be restored: {error}") from None
        files = dict(_destinations(staged, folder))
        restored.set_aside = _set_aside(folder, files, now)
        for target, source in files.items():
            write_whole(target, source.read_bytes())
            target.chmod(target.stat().st_mode | source.stat().st_mode & 0o100)
        put_in_place(database, folder.database)
    restored.taken_at = manifest.taken_at if manifest else None
    restored.files = sorted(map(str, files))
    restored.to_do = list(_left_to_do(folder, restored.files, manifest.left_out if manifest else []))
    return restored


def undo_upgrade(folder: DataFolder, since: float) -> bool:
    """Give the older Hookstead its database back, if a newer one has upgraded it since this time."""
    shelf = load_settings(folder.settings_file).backup.place(folder)
    taken = [one for one in backups_in(shelf) if one.taken_at.timestamp() >= int(since)]
    before = next((one for one in taken if one.kind == "before-upgrade"), None)
    if before is None:
        return False
    with _staging(folder) as staged:
        archive.unpack(Path(before.place), staged)
        database = staged / archive.DATABASE
        if stored_format(database) == stored_format(folder.database):
            return False
        if _newest_delivery(folder.database) > _newest_delivery(database):
            raise UserError(
                f"deliveries have arrived since {before.place} was taken; going back would lose them"
            )
        _set_aside(folder, {}, since)
        put_in_place(database, folder.database)
    return True


def _newest_delivery(database: Path) -> int:
    with closing(open_reader(database)) as db:
        return db.execute("SELECT max(id) FROM deliveries").get or 0


@contextmanager
def _staging(folder: DataFolder) -> Iterator[Path]:
    with exclusive(folder.lock), tempfile.TemporaryDirectory(dir=folder.path, prefix=DRAFT) as staged:
        yield Path(staged)


def _routes_in(settings_file: Path) -> set[str]:
    """Read loosely, since the secrets that the settings name may not be here yet."""
    with suppress(SettingsError, tomllib.TOMLDecodeError):
        return set(tomllib.loads(read_settings_text(settings_file)).get("routes", ()))
    return set()


def _prepare(database: Path, backup: Path, routes: set[str], now: float) -> Restored:
    version = stored_format(database)
    if not version:
        raise UserError(f"{backup} is not a Hookstead database")
    refuse_if_newer(backup, version)
    with closing(open_writer(database)) as db:
        if (finding := db.execute("PRAGMA integrity_check(1)").get) != "ok":
            raise UserError(f"the database in {backup} is damaged: {finding}")
        migrate(db)
        # Tasks that have run since the backup would run again: the user decides whether they may.
        used = {route for (route,) in db.execute("SELECT route FROM task_counts WHERE tasks > 0")}
        paused = sorted((routes | used) - BUILT_IN_ROUTES)
        with db:
            txn = Transaction(db, now, now)
            for route in paused:
                Pauses().pause(txn, "route", route)
            mark_restored(db, now)
        # Closing would do this too, but would not say if it failed.
        db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
        return _describe(db, paused)


def _describe(db: apsw.Connection, paused: list[str]) -> Restored:
    deliveries, last_at = db.execute("SELECT total(deliveries), max(last_received_at) FROM source_counts").get
    pending = """SELECT route, sum(tasks) FROM task_counts
        WHERE state IN ('queued', 'leased') AND tasks > 0 GROUP BY route"""
    return Restored(
        last_received_at=optional_moment(last_at),
        deliveries=int(deliveries),
        pending_tasks=dict(fetch_all(db, pending)),
        dead_letters=db.execute("SELECT count(*) FROM tasks WHERE state = 'dead'").get,
        users=db.execute("SELECT count(*) FROM users").get,
        tokens=db.execute("SELECT count(*) FROM credentials WHERE kind = 'token'").get,
        paused_routes=paused,
    )


def _destinations(staged: Path, folder: DataFolder) -> Iterator[tuple[Path, Path]]:
    """Where each unpacked file belongs. A backup never writes outside the data and settings folders."""
    if (staged / archive.SETTINGS).exists():
        yield folder.settings_file, staged / archive.SETTINGS
    roots = {
        archive.DATA: folder.path,
        archive.BESIDE: folder.settings_file.parent,
        archive.ELSEWHERE: _strays(folder),
    }
    for part, root in roots.items():
        for file in (staged / part).rglob("*"):
            name = file.relative_to(staged / part)
            if file.is_file() and not (part == archive.ELSEWHERE and _are_alike(file, "/" / name)):
                yield root / name, file


def _strays(folder: DataFolder) -> Path:
    return folder.secrets / archive.ELSEWHERE


def _are_alike(one: Path, other: Path) -> bool:
    with suppress(OSError):
        return one.read_bytes() == other.read_bytes()
    return False


def _set_aside(folder: DataFolder, files: dict[Path, Path], now: float) -> str | None:
    changing = [
        target for target, source in files.items() if target.exists() and not _are_alike(source, target)
    ]
    # The log goes with its database: left here, it would be applied to the restored one.
    database = database_files(folder.database)
    # So do Litestream's notes on how far it has come.
    database += folder.path.glob(f".{folder.database.name}-litestream")
    if not changing and not database:
        return None
    aside = Path(tempfile.mkdtemp(dir=folder.path, prefix=name_for("replaced", moment(now))))
    for file in changing:
        copy = aside / (file.relative_to(folder.path) if file.is_relative_to(folder.path) else file.name)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy, follow_symlinks=False)
    for file in database:
        file.rename(aside / file.name)
    return str(aside)


def _left_to_do(folder: DataFolder, files: list[str], left_out: list[str]) -> Iterator[str]:
    for file in map(Path, files):
        if file.is_relative_to(_strays(folder)):
            home = "/" / file.relative_to(_strays(folder))
            yield f"{home} is missing or differs; the backup's copy is {file}"
    try:
        load_settings(folder.settings_file)
    except SettingsError as error:
        for file in map(Path, left_out):
            yield f"{file} is a key or credential, and so is in no backup; bring your own copy"
        yield f"the settings cannot be used yet: {error}"
