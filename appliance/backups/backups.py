"""The backups of a running Hookstead: the scheduled one, its shipping, and those that are asked for."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from appliance.backups.copying import copy_in_use
from appliance.backups.files import discard_drafts
from appliance.backups.shelf import (
    KnownBackup,
    drop_oldest,
    known_backups,
    remember_copy,
    share_a_disk,
)
from appliance.backups.taking import Taker
from appliance.config.sections.storage import Backup
from appliance.inbox.inbox import Inbox
from appliance.model.errors import UserError
from appliance.model.text import one_line
from appliance.model.units import spell_size
from appliance.routes.command import Command


class Backups:
    def __init__(self, inbox: Inbox) -> None:
        # Held while a backup is being taken, and by an erasure, whose receipt must list them all.
        self.busy = asyncio.Lock()
        self._inbox = inbox
        self._folder = inbox.current.folder
        self._unshipped: KnownBackup | None = None

    async def take_scheduled(self) -> str:
        wanted = self._inbox.current.settings.backup
        if not wanted.enabled:
            return "backups are turned off"
        # A failed job is soon run again. Taking another each time would rotate all the older ones away.
        backup = self._unshipped
        age = self._inbox.clock.now() - backup.taken_at.timestamp() if backup else 0
        if not (backup and 0 <= age < wanted.every and await asyncio.to_thread(Path(backup.place).exists)):
            async with self.busy:
                backup = await self._taker().put_on_shelf("scheduled", wanted.keep)
        self._unshipped = backup
        if wanted.ship:
            await self._ship(backup, wanted)
        self._unshipped = None
        return f"{'shipped' if wanted.ship else 'wrote'} {backup.place} ({spell_size(backup.size or 0)})"

    @asynccontextmanager
    async def download(self, by: str) -> AsyncIterator[tuple[KnownBackup, Iterator[bytes]]]:
        """A new backup, and its bytes. Only a thread may draw on them."""
        async with self.busy, self._taker().archived() as (taken_at, pieces):
            backup = KnownBackup("downloaded", taken_at, by)
            await asyncio.to_thread(remember_copy, self._folder, backup)
            yield backup, pieces

    async def known(self) -> list[KnownBackup]:
        return await asyncio.to_thread(known_backups, self._folder, self._taker().shelf)

    def discard_drafts(self) -> None:
        # The job will say what is wrong with the folder; that must not stop a start.
        with suppress(OSError):
            for place in (self._folder.path, self._taker().shelf):
                discard_drafts(place)

    def free_some_disk(self) -> bool:
        shelf = self._taker().shelf
        return shelf.exists() and share_a_disk(shelf, self._folder.path) and drop_oldest(shelf)

    def _taker(self) -> Taker:
        inbox = self._inbox
        return Taker(self._folder, inbox.current.settings, inbox.clock, partial(copy_in_use, inbox.store))

    async def _ship(self, backup: KnownBackup, wanted: Backup) -> None:
        assert wanted.ship
        # Before it runs, since a command that fails may yet have left a copy.
        where = f"wherever {Path(wanted.ship[0]).name} put {Path(backup.place).name}"
        copy = KnownBackup("shipped", backup.taken_at, where, backup.size)
        await asyncio.to_thread(remember_copy, self._folder, copy)
        # A program's path starts from the working folder, and so from the settings file.
        arguments = [word.replace("{file}", backup.place) for word in wanted.ship]
        beside = self._folder.settings_file.parent
        command = Command(arguments, beside, wanted.ship_timeout, self._inbox.clock, wanted.ship_env)
        outcome = await command.run(b"", {"HOOKSTEAD_BACKUP": backup.place})
        if outcome.verdict != "done":
            printed = f": {one_line(outcome.output[-300:])}" if outcome.output else ""
            raise UserError(f"wrote {backup.place}, but the ship command failed ({outcome.reason}){printed}")
