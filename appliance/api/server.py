"""Serving endpoints on the admin listener."""

from collections.abc import Iterable

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from appliance.access.gate import Gate
from appliance.access.passwords import Throttled
from appliance.api.endpoints import Endpoint, Parts
from appliance.api.openapi import PREFIX, describe
from appliance.model.errors import Conflict, Forbidden, NotFound, StoreUnavailable, Unauthenticated, UserError

_STATUSES = {
    Unauthenticated: 401,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    Throttled: 429,
    StoreUnavailable: 503,
}


def status_of(error: UserError) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)


def json_response(value: object, status: int = 200) -> web.Response:
    headers = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return web.Response(
        body=msgspec.json.encode(value), status=status, content_type="application/json", headers=headers
    )


class Api:
    def __init__(self, admin: web.Application, parts: Parts) -> None:
        self.endpoints: list[Endpoint] = []
        self._admin = admin
        self._parts = parts
        admin.middlewares.append(_errors_as_json)
        admin.router.add_get(f"{PREFIX}/openapi.json", self._describe)

    def add(self, endpoints: Iterable[Endpoint], prefix: str = PREFIX) -> None:
        for endpoint in endpoints:
            self._admin.router.add_route(endpoint.method, prefix + endpoint.path, self._handler(endpoint))
            if prefix == PREFIX:
                self.endpoints.append(endpoint)

    def _handler(self, endpoint: Endpoint) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            try:
                caller = await self._parts[Gate].caller_of(request)
                result = await endpoint.call(request, caller, self._parts)
            except UserError as error:
                response = json_response({"message": str(error)}, status_of(error))
                if isinstance(error, Unauthenticated):
                    response.headers["WWW-Authenticate"] = "Bearer"
                return response
            return result if isinstance(result, web.StreamResponse) else json_response(result)

        return handle

    async def _describe(self, request: web.Request) -> web.Response:
        return json_response(describe(self.endpoints))


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPError as error:
        if not request.path.startswith(PREFIX):
            raise
        return json_response({"message": f"{error.reason}; see {PREFIX}/openapi.json"}, error.status)
