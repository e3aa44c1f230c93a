"""The live stream, and the journal behind it."""

from aiohttp import web

from appliance.access.gate import Gate
from appliance.api import live
from appliance.config.settings import Settings
from appliance.live.hub import Hub
from appliance.live.journal import KEPT_SECONDS, Journal, newest_cursor
from appliance.wiring.core import Core


async def wire(core: Core) -> None:
    head = await core.store.read(newest_cursor)
    hub = core.parts.add(Hub(core.store, core.clock, head))
    journal = core.parts.add(Journal(core.store, core.clock, head, hub.publish))

    def take_settings(settings: Settings) -> None:
        journal.kept_seconds = max(min(KEPT_SECONDS, settings.retention.finished), 10)
        hub.recheck()

    async def say_goodbye(admin: web.Application) -> None:
        hub.close()

    core.store.writer.before_commit.append(journal.record)
    core.current.follow(take_settings)
    core.parts[Gate].on_change.append(hub.recheck)
    core.admin.on_shutdown.append(say_goodbye)
    core.background.append(journal.keep_trimming)
    core.api.add(live.endpoints)
    core.metrics.gauge("live_clients", "Open live stream connections").set_function(lambda: len(hub.clients))
