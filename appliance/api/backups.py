"""Backups."""

import asyncio

import structlog
from aiohttp import web

from appliance.access.caller import Caller
from appliance.api.endpoints import Endpoints
from appliance.backups.backups import Backups
from appliance.backups.shelf import KnownBackup, name_for
from appliance.model.errors import UserError
from appliance.model.paging import Page

log = structlog.get_logger()

endpoints = Endpoints()

# No other backup or erasure can start while a download is under way.
STALLED_SECONDS = 60


@endpoints.get("/backups", needs="instance")
async def list_backups(backups: Backups) -> Page[KnownBackup]:
    """List the backups on this machine and the copies known to have left it, newest first."""
    return Page((await backups.known())[::-1])


@endpoints.post("/backups", needs="instance")
async def download_backup(backups: Backups, caller: Caller, request: web.Request) -> web.StreamResponse:
    """Take a backup of the data, settings and secrets, and answer with its file."""
    response = web.StreamResponse(headers={"Content-Type": "application/zstd", "Cache-Control": "no-store"})
    try:
        async with backups.download(by=f"downloaded by {caller.name}") as (backup, pieces):
            name = name_for(backup.kind, backup.taken_at)
            response.headers["Content-Disposition"] = f"attachment; filename={name}"
            await response.prepare(request)
            while (piece := await asyncio.to_thread(next, pieces, None)) is not None:
                await asyncio.wait_for(response.write(piece), STALLED_SECONDS)
    except UserError as error:
        if not response.prepared:
            raise
        log.error("a backup's download broke off", error=str(error))
        # It is too late for a status. Breaking off keeps half a backup from passing for a whole one.
        if request.transport:
            request.transport.abort()
    return response
