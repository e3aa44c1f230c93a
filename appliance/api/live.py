"""The live stream."""

from aiohttp import web
from msgspec import Struct

from appliance.access.caller import Caller
from appliance.access.gate import Gate
from appliance.api.endpoints import Endpoints
from appliance.config.current import CurrentSettings
from appliance.live.hub import Hub
from appliance.live.messages import Interest
from appliance.live.socket import LiveSocket
from appliance.model.errors import UserError
from appliance.model.paging import is_id

endpoints = Endpoints()


class LiveQuery(Struct, forbid_unknown_fields=True):
    after: str | None = None
    workspace: str | None = None
    type: str | None = None
    marks: bool = False


@endpoints.get("/live", needs="guest")
async def live(
    hub: Hub, gate: Gate, current: CurrentSettings, caller: Caller, request: web.Request, query: LiveQuery
) -> web.WebSocketResponse:
    """Follow changes over a WebSocket, one JSON message each.

    `after` is the cursor of the last message seen, and `type` a list with commas. With `marks`, a
    message of type `mark` gives the latest cursor once the client is up to date, and then every 25 s.
    """
    if query.after is not None and not is_id(query.after):
        raise UserError("after: pass the `cursor` of the last message seen")
    types = set(" ".join(request.query.getall("type", [])).replace(",", " ").lower().split())

    def interest_of(caller: Caller) -> Interest:
        return Interest.of(caller, current.settings, query.workspace, types)

    async def current_interest() -> Interest:
        return interest_of(await gate.caller_of(request))

    # A mistake is answered in plain HTTP, which says more than a close code can.
    interest_of(caller)
    socket = LiveSocket(hub, request, current_interest, query.marks)
    return await socket.serve(caller, None if query.after is None else int(query.after))
