"""The user's routes."""

from aiohttp import web

from appliance.api import pull
from appliance.api.status import Notice
from appliance.inbox.backlog import backlogs
from appliance.model.text import counted
from appliance.model.units import MINUTE, spell_duration
from appliance.routes.table import RouteTable
from appliance.routes.url import open_session
from appliance.wiring.core import Core

UNATTENDED_SECONDS = MINUTE


async def wire(core: Core) -> None:
    session = await core.closing.enter_async_context(open_session())
    table = core.parts.add(RouteTable(core.inbox, core.workers, session))
    core.closing.push_async_callback(table.close)
    core.parts.add(pull.Leases(table, core.inbox, core.metrics))
    core.api.add(pull.endpoints)
    core.current.follow(lambda _: core.workers.probe_again())

    async def end_polls(admin: web.Application) -> None:
        for route in table.pull_routes.values():
            route.close()

    async def unattended() -> list[Notice]:
        silent = {name: route.unattended_seconds() for name, route in table.pull_routes.items()}
        return [
            Notice(
                "note",
                f"no consumer has asked route {one.route} for {spell_duration(silent[one.route])}, "
                f"with {counted(one.queued, 'task')} waiting",
            )
            for one in (await backlogs(core.inbox) if silent else ())
            if one.queued and silent.get(one.route, 0) >= UNATTENDED_SECONDS
        ]

    core.admin.on_shutdown.append(end_polls)
    core.overview.checks.append(unattended)
