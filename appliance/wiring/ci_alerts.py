"""Alerts on CI that fails and recovers."""

from appliance.wiring.core import Core


async def wire(core: Core) -> None:
    pass
