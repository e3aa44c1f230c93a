"""The user's routes."""

from appliance.routes.table import RouteTable
from appliance.routes.url import open_session
from appliance.wiring.core import Core


async def wire(core: Core) -> None:
    session = await core.closing.enter_async_context(open_session())
    core.parts.add(RouteTable(core.inbox, core.workers, session))
