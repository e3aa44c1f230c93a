"""Taking one backup, of a running Hookstead or of a stopped one."""

import asyncio
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

import apsw
import structlog

from appliance import __version__
from appliance.backups import archive
from appliance.backups.copying import copy_snapshot
from appliance.backups.files import DRAFT, discard_drafts, save
from appliance.backups.shelf import Kind, KnownBackup, drop_oldest, expendable, name_for, rotate, share_a_disk
from appliance.config.folder import DataFolder
from appliance.config.settings import Settings
from appliance.inbox.disk import reserve_on
from appliance.model.clock import Clock, moment
from appliance.model.errors import UserError
from appliance.model.units import spell_size
from appliance.store.connection import database_files, stored_format
from appliance.store.migrate import newest_format

log = structlog.get_logger()

UPGRADE_BACKUPS_KEPT = 2


@dataclass(frozen=True)
class Taker:
    folder: DataFolder
    settings: Settings
    clock: Clock
    # Copies the database to the given path.
    copy: Callable[[Path], Awaitable[None]]

    @classmethod
    def of_stopped(cls, folder: DataFolder, settings: Settings, clock: Clock) -> "Taker":
        return cls(folder, settings, clock, partial(copy_snapshot, folder.database))

    @property
    def shelf(self) -> Path:
        return self.settings.backup.place(self.folder)

    @asynccontextmanager
    async def archived(self) -> AsyncIterator[tuple[datetime, Iterator[bytes]]]:
        """When the backup was taken, and its bytes. Only a thread may draw on them."""
        # Beside the database, because the writer must never wait for a slow or remote disk.
        copy = self.folder.path / f"{DRAFT}.db"
        try:
            await asyncio.to_thread(self._require_room, self.folder.path, 1)
            await self.copy(copy)
            files, left_out = await asyncio.to_thread(archive.gather, self.folder, self.settings)
            taken_at = moment(int(self.clock.now()))
            manifest = archive.Manifest(taken_at, __version__, left_out)
            yield taken_at, archive.pack(manifest, {**files, archive.DATABASE: copy})
        except (OSError, apsw.Error) as error:
            raise UserError(f"cannot back up: {str(error) or type(error).__name__}") from None
        finally:
            await asyncio.to_thread(copy.unlink, missing_ok=True)

    async def put_on_shelf(self, kind: Kind, keep: int) -> KnownBackup:
        await asyncio.to_thread(self._prepare_shelf)
        async with self.archived() as (taken_at, pieces):
            file = self.shelf / name_for(kind, taken_at)
            await save(pieces, file)
        await asyncio.to_thread(rotate, file, kind, keep)
        return KnownBackup(kind, taken_at, str(file), (await asyncio.to_thread(file.stat)).st_size)

    def _prepare_shelf(self) -> None:
        try:
            self.shelf.mkdir(mode=0o700, parents=True, exist_ok=True)
            discard_drafts(self.shelf)
        except OSError as error:
            raise UserError(f"cannot use the backup folder {self.shelf}: {error.strerror}") from None
        copies = 2 if share_a_disk(self.shelf, self.folder.path) else 1
        # Old backups go only if that is enough, or a full disk would cost them for nothing.
        if self._shortfall(self.shelf, copies) <= sum(one.size or 0 for one in expendable(self.shelf)):
            while self._shortfall(self.shelf, copies) > 0 and drop_oldest(self.shelf):
                pass
        self._require_room(self.shelf, copies)

    def _require_room(self, place: Path, copies: int) -> None:
        if (shortfall := self._shortfall(place, copies)) > 0:
            raise UserError(f"a backup needs {spell_size(shortfall)} more room in {place}")

    def _shortfall(self, place: Path, copies: int) -> int:
        """A backup must not be what makes the disk run low."""
        usage = shutil.disk_usage(place)
        size = sum(file.stat().st_size for file in database_files(self.folder.database))
        return copies * size + 2 * reserve_on(usage.total, self.settings.retention.reserve) - usage.free


async def back_up_before_upgrade(folder: DataFolder, settings: Settings, clock: Clock) -> None:
    """If opening the database is going to change its format."""
    version = await asyncio.to_thread(stored_format, folder.database)
    if 0 < version < newest_format() and settings.backup.before_upgrade:
        log.info("backing up before the database is upgraded", format=version)
        try:
            taker = Taker.of_stopped(folder, settings, clock)
            backup = await taker.put_on_shelf("before-upgrade", UPGRADE_BACKUPS_KEPT)
        except UserError as error:
            raise UserError(
                f"the database was not upgraded: {error}. "
                "To go without a backup, set before_upgrade = false in [backup]"
            ) from None
        log.info("backed up", file=backup.place)
