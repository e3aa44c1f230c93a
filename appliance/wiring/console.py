"""The web console."""

from appliance.console.pages import deliveries, overview, signing_in, tasks
from appliance.console.server import Console
from appliance.inbox.traffic import Traffic
from appliance.wiring.core import Core


async def wire(core: Core) -> None:
    core.closing.push_async_callback(core.parts.add(Traffic(core.store, core.clock)).close)
    console = core.parts.add(Console(core.admin, core.parts))
    for module in (signing_in, overview, deliveries, tasks):
        console.add(module.pages)
