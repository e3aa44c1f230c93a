"""From a request's credential to its caller."""

import hmac
import secrets

from aiohttp import web

from appliance.access.caller import Caller
from appliance.config.folder import DataFolder, write_whole
from appliance.model.errors import Unauthenticated


class Gate:
    def __init__(self, folder: DataFolder) -> None:
        if not folder.admin_token.exists():
            write_whole(folder.admin_token, secrets.token_urlsafe(32) + "\n")
        self._admin_token = folder.admin_token.read_bytes().strip()

    async def caller_of(self, request: web.BaseRequest) -> Caller:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not token.strip():
            raise Unauthenticated("send a token as `Authorization: Bearer …`; admin.token holds one")
        if not hmac.compare_digest(token.strip().encode(errors="replace"), self._admin_token):
            raise Unauthenticated("that token is not valid")
        return Caller("admin.token", is_instance_admin=True)
