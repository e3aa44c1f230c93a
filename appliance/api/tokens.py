"""API tokens."""

from msgspec import Struct

from appliance.access import tokens
from appliance.access.caller import Caller
from appliance.access.directory import Directory
from appliance.access.gate import Gate
from appliance.access.tokens import IssuedToken, NewToken, TokenSummary
from appliance.api.endpoints import Endpoints
from appliance.api.listing import page_of
from appliance.config.current import CurrentSettings
from appliance.config.settings import Settings
from appliance.model.paging import Page, PageQuery

endpoints = Endpoints()


class Rotated(Struct):
    # The new token is only there: whoever held the old one must not be handed it.
    file: str


@endpoints.get("/tokens", needs="viewer")
async def list_tokens(directory: Directory, caller: Caller, query: PageQuery) -> Page[TokenSummary]:
    """List tokens: all of them for an instance admin, else the signed-in user's own."""
    found = tokens.list_tokens(directory, caller)
    return page_of([token for token in found if query.workspace in (None, token.workspace)], query)


@endpoints.post("/tokens", needs="viewer")
async def create_token(
    directory: Directory, settings: Settings, caller: Caller, body: NewToken
) -> IssuedToken:
    """Make a token with one of `role`, `metrics`, `pull_route` and `instance_admin`. It is shown once."""
    return await tokens.create_token(directory, settings, caller, body)


@endpoints.delete("/tokens/{id}", needs="viewer")
async def revoke_token(directory: Directory, caller: Caller, id: str) -> TokenSummary:
    """Revoke a token, and close the live streams that it opened."""
    return await tokens.revoke_token(directory, caller, id)


@endpoints.post("/admin-token/rotate", needs="instance")
async def rotate_admin_token(gate: Gate, current: CurrentSettings) -> Rotated:
    """Write a new `admin.token`. The old one stops working at once."""
    await gate.rotate_admin_token()
    return Rotated(str(current.folder.admin_token))
