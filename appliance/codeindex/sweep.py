"""The `index` job: it makes up for events that never came, and follows the settings."""

from collections.abc import AsyncIterator

import apsw

from appliance.codeindex.coverage import github_sources, indexed_globs, is_indexed
from appliance.codeindex.index import CodeIndex
from appliance.codeindex.wanted import Key, forget, note, of_keys, queue_refresh, remove, wanted
from appliance.inbox.inbox import Inbox
from appliance.model.errors import UserError
from appliance.model.text import counted
from appliance.model.units import DAY
from appliance.providers.client import ApiError
from appliance.providers.github.api import GitHubApi
from appliance.providers.github.api_accounts import list_installations
from appliance.providers.github.repositories import (
    Repository,
    installed_repositories,
    repositories_of_token,
)
from appliance.recovery.apis import Apis
from appliance.store.filters import Where
from appliance.store.rows import fetch_all

# Longer than GitHub can still redeliver a push.
REMOVAL_KNOWN_SECONDS = 35 * DAY
_PER_COMMIT = 200


class Sweep:
    def __init__(self, inbox: Inbox, index: CodeIndex, apis: Apis) -> None:
        self._inbox = inbox
        self._index = index
        self._apis = apis

    async def __call__(self) -> str:
        settings, problems = self._inbox.current.settings, []
        for source in github_sources(settings) if indexed_globs(settings) else ():
            if api := self._apis.github(source):
                try:
                    await self._discover(source, api)
                except ApiError as error:
                    problems.append(f"cannot list the repositories of {source}: {error}")
        queued = await self._queue_all()
        if problems:
            raise UserError("; ".join(problems))
        return f"queued {counted(queued, 'repository', 'repositories')}"

    async def _discover(self, source: str, api: GitHubApi) -> None:
        began, globs = self._inbox.clock.now(), indexed_globs(self._inbox.current.settings)
        listed = await self._note_all(source, None, repositories_of_token(api, globs), began)
        suspended = []
        for installation in await list_installations(api.as_app) if api.as_app else ():
            if installation.suspended_at:
                suspended.append(installation.id)
            else:
                repositories = installed_repositories(api, installation.id)
                listed += await self._note_all(source, installation.id, repositories, began)
        # Only an App's listing is sure to be whole. What changed while we listed is newer than it.
        missing = Where().add("source = ? AND installation_id NOT NULL AND removed IS NULL", source)
        missing.add("changed_at < ?", began)
        spared = Where().any_of([Where().one_of("key", listed), Where().one_of("installation_id", suspended)])
        if api.is_app:
            await self._inbox.store.write(
                remove, missing.add(f"NOT ({spared})", *spared.values), "repository"
            )

    async def _note_all(
        self, source: str, installation_id: int | None, listing: AsyncIterator[Repository], began: float
    ) -> list[str]:
        settings = self._inbox.current.settings
        covered = [one async for one in listing if is_indexed(settings, source, one.full_name)]
        for start in range(0, len(covered), _PER_COMMIT):
            await self._inbox.store.write(
                note, source, installation_id, covered[start : start + _PER_COMMIT], began
            )
        return [str(one.id) for one in covered]

    async def _queue_all(self) -> int:
        """Each repository that belongs in the index, and each that is there and does not."""
        inbox, settings = self._inbox, self._inbox.current.settings
        keys = await self._index.read(_held, set[Key]())
        for one in await inbox.store.read(wanted, Where()):
            if one.belongs(settings):
                keys.add(Key(one.source, one.key))
            elif not one.removed or one.changed_at < inbox.clock.now() - REMOVAL_KNOWN_SECONDS:
                await inbox.store.write(
                    forget, of_keys(one.source, [one.key]).add("changed_at = ?", one.changed_at)
                )
        ordered = sorted(keys)
        for start in range(0, len(ordered), _PER_COMMIT):
            await inbox.store.write(queue_refresh, inbox, ordered[start : start + _PER_COMMIT])
        return len(keys)


def _held(db: apsw.Connection) -> set[Key]:
    return {Key(*row) for row in fetch_all(db, "SELECT source, key FROM repositories")}
