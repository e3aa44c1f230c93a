"""Connecting reviews."""

from appliance.api import reviews
from appliance.wiring.core import Core


async def wire(core: Core) -> None:
    core.api.add(reviews.endpoints)
