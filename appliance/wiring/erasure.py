"""Erasure, and keeping what was erased from being fetched again."""

import asyncio
from contextlib import suppress
from functools import partial

from appliance.access.directory import Directory
from appliance.api import erasures
from appliance.api.status import Notice
from appliance.backups.backups import Backups
from appliance.erasure.erased import Erased
from appliance.erasure.eraser import Eraser
from appliance.erasure.records import Records
from appliance.erasure.workspaces import remember_scopes
from appliance.live.hub import Hub
from appliance.model.errors import StoreUnavailable
from appliance.recovery.members import Members
from appliance.wiring.core import Core


async def wire(core: Core) -> None:
    parts, erased = core.parts, Erased(core.store, core.current.folder)
    await core.store.read(erased.load)
    core.inbox.censors.append(erased.censor)
    parts[Members].withheld.append(lambda db, source, user_id: erased.has_user(source, user_id))
    records = Records(core.store, parts[Directory], parts[Members])
    parts.add(Eraser(core.inbox, records, erased, parts[Hub], parts[Backups], core.workers.interrupt))
    core.api.add(erasures.endpoints)

    async def notices() -> list[Notice]:
        message = (
            f"{erased.key_file} is missing or changed, so erased people may be fetched again; "
            "put it back and restart, or repeat the erasures"
        )
        return [Notice("problem", message)] if erased.is_key_lost else []

    reloaded = asyncio.Event()

    async def keep_remembering_scopes() -> None:
        while await reloaded.wait():
            reloaded.clear()
            with suppress(StoreUnavailable):
                await core.store.write_within(
                    None, partial(remember_scopes, workspaces=core.current.settings.workspaces)
                )

    core.overview.checks.append(notices)
    core.current.follow(lambda settings: reloaded.set())
    core.background.append(keep_remembering_scopes)
