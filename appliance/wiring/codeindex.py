"""Connecting the code index."""

from appliance.api import code
from appliance.codeindex.index import CodeIndex
from appliance.codeindex.model_server import ModelServer
from appliance.wiring.core import Core


async def wire(core: Core) -> None:
    server = core.parts.add(ModelServer(core.clock, core.metrics))
    core.closing.push_async_callback(server.close)
    core.parts.add(CodeIndex(core.current, server))
    core.api.add(code.endpoints)
