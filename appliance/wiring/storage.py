"""Protecting what is stored: encryption, backups, and making room when the disk runs low."""

import asyncio

from appliance.alerts.watch import Condition, Watch
from appliance.api import backups as backups_api
from appliance.api.status import Notice
from appliance.backups.backups import Backups
from appliance.inbox.keyring import Keyring
from appliance.inbox.relief import Relief
from appliance.model.errors import UserError
from appliance.model.handlers import Job
from appliance.wiring.core import Core


async def wire(core: Core) -> None:
    keyring = Keyring(core.inbox)
    if trouble := await keyring.trouble():
        raise UserError(trouble)

    backups = core.parts.add(Backups(core.inbox))
    await asyncio.to_thread(backups.discard_drafts)
    core.current.follow(
        lambda new: core.scheduler.set(Job("backup", float(new.backup.every), backups.take_scheduled))
    )
    core.api.add(backups_api.endpoints)

    relief = core.parts.add(Relief(core.inbox, core.metrics))
    relief.last_resorts.append(backups.free_some_disk)
    core.background.append(relief.watch)

    async def notices() -> list[Notice]:
        return [
            Notice("problem", message) for message in (await keyring.trouble(), relief.warning()) if message
        ]

    async def conditions() -> list[Condition]:
        warning = relief.warning()
        advice = (
            "Free some space, or shorten [retention]. Deliveries are refused once only the reserve is left."
        )
        return [Condition("disk", "The disk is running low", f"Now {warning}. {advice}")] if warning else []

    core.overview.checks.append(notices)
    core.parts[Watch].checks.append(conditions)
