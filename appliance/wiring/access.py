"""Who may use the admin listener."""

from appliance.access.gate import Gate
from appliance.wiring.core import Core


async def wire(core: Core) -> None:
    core.parts.add(Gate(core.current.folder))
