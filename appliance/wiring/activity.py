"""Connecting activity."""

from appliance.wiring.core import Core


async def wire(core: Core) -> None:
    pass
