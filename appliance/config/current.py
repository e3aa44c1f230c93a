"""The settings in force, and their replacement when the file changes."""

import asyncio
from collections.abc import Callable
from pathlib import Path

import structlog

from appliance.config.edit import Draft, edit_settings
from appliance.config.folder import DataFolder, file_mark
from appliance.config.load import SettingsError, load_settings, secrets_in
from appliance.config.settings import Settings
from appliance.model.clock import Clock

log = structlog.get_logger()

STILL_SECONDS = 1.0
POLL_SECONDS = 0.25

Fingerprint = dict[Path, tuple[int, int, int] | None]


class CurrentSettings:
    def __init__(self, folder: DataFolder, settings: Settings, clock: Clock) -> None:
        self.folder = folder
        self.settings = settings
        self.loaded_at = clock.now()
        # Why the file on disk is not the one in force.
        self.error: str | None = None
        self._clock = clock
        self._followers: list[Callable[[Settings], None]] = []
        self._reloading = asyncio.Lock()
        self._loaded = self._seen = self._fingerprint()
        self._seen_at = clock.steady()

    def follow(self, follower: Callable[[Settings], None]) -> None:
        """Call this with the settings now, and again at each reload, before the reload is reported."""
        self._followers.append(follower)
        follower(self.settings)

    async def reload(self) -> None:
        """Take the file whole, or keep the old settings and say why."""
        async with self._reloading:
            before = await asyncio.to_thread(self._fingerprint)
            try:
                settings = await asyncio.to_thread(load_settings, self.folder.settings_file)
            except SettingsError as error:
                self._loaded, self.error = before, str(error)
                log.error("settings not reloaded; the old ones stay in force", error=self.error)
                return
            self._adopt(settings)
            # Secret files that the new settings name are watched from here on.
            self._loaded = {file: before.get(file, mark) for file, mark in self._fingerprint().items()}

    async def edit(self, change: Callable[[Draft], object]) -> Settings:
        """Edit the file and put the result in force at once."""
        await asyncio.to_thread(edit_settings, self.folder, change)
        await self.reload()
        return self.settings

    async def watch(self) -> None:
        while True:
            await self._clock.sleep(POLL_SECONDS)
            await self.reload_if_settled()

    async def reload_if_settled(self) -> None:
        seen = await asyncio.to_thread(self._fingerprint)
        if seen != self._seen:
            self._seen, self._seen_at = seen, self._clock.steady()
        elif seen != self._loaded and self._clock.steady() - self._seen_at >= STILL_SECONDS:
            await self.reload()

    def _adopt(self, settings: Settings) -> None:
        self.settings, self.loaded_at, self.error = settings, self._clock.now(), None
        for follower in self._followers:
            follower(settings)
        log.info("settings reloaded", sources=len(settings.sources), routes=len(settings.routes))

    def _fingerprint(self) -> Fingerprint:
        # The folder is watched too, in case the settings name a secret whose file comes a moment later.
        files = [self.folder.settings_file, self.folder.secrets]
        files += [secret.file for secret in secrets_in(self.settings) if secret.file]
        return {file: file_mark(file) for file in files}
