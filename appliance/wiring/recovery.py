"""Connecting recovery."""

from appliance.providers.client import open_api_session
from appliance.recovery.apis import Apis
from appliance.recovery.members import Members
from appliance.wiring.core import Core


async def wire(core: Core) -> None:
    session = await core.closing.enter_async_context(open_api_session())
    core.parts.add(Apis(core.current, session, core.clock))
    core.parts.add(Members())
