"""Declaring endpoints. A handler's annotations say what it is given and what it answers.

A parameter named `query` or `body` is decoded into its type, and one named in the path is that text.
A `Sight` is the caller's for the endpoint's role, cut to the `workspace` asked for. Any other
parameter is found by its type: the `Caller`, the `web.Request`, the `Settings`, the `Parts` or one of them.

Every request but a GET goes into the audit log under its handler's name, unless it is a pull consumer's.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast, get_type_hints

import msgspec
from aiohttp import web

from appliance.access.audit import AuditLog
from appliance.access.caller import Caller, Need, Role
from appliance.api.auditing import details_of, workspace_of
from appliance.config.current import CurrentSettings
from appliance.config.settings import Settings
from appliance.config.suggest import unknown
from appliance.model.errors import UserError
from appliance.model.scope import Sight
from appliance.receiver.proxies import client_address

Part = TypeVar("Part")
Function = TypeVar("Function", bound=Callable[..., Awaitable[Any]])


class Parts:
    """The running program's long-lived objects, by type."""

    def __init__(self) -> None:
        self._by_type: dict[type, object] = {}

    def add(self, part: Part) -> Part:
        self._by_type[type(part)] = part
        return part

    def __getitem__(self, kind: type[Part]) -> Part:
        return cast(Part, self._by_type[kind])


@dataclass
class Endpoint:
    method: str
    path: str
    needs: Need
    handler: Callable[..., Awaitable[Any]]
    parameters: dict[str, Any] = field(init=False)
    result: Any = field(init=False)

    def __post_init__(self) -> None:
        self.parameters = get_type_hints(self.handler)
        self.result = self.parameters.pop("return")

    async def call(self, request: web.Request, caller: Caller, parts: Parts) -> Any:
        caller.require(self.needs)
        settings = parts[CurrentSettings].settings
        given: dict[str, Any] = dict(request.match_info)
        if kind := self.parameters.get("query"):
            given["query"] = _convert({key: text for key, text in request.query.items() if text}, kind)
        if kind := self.parameters.get("body"):
            given["body"] = _convert(await self.read_body(request, kind), kind)
        at_hand = {Caller: caller, web.Request: request, Settings: settings, Parts: parts}
        for name, kind in self.parameters.items():
            if kind is Sight:
                workspace = getattr(given.get("query") or given.get("body"), "workspace", None)
                given[name] = caller.sight(settings, cast(Role, self.needs), workspace)
            elif name not in given:
                given[name] = at_hand[kind] if kind in at_hand else parts[kind]
        result = await self.handler(**given)
        if self.method != "GET" and self.needs not in ("pull", "public"):
            details = details_of(given.get("body"), request.match_info, result)
            await parts[AuditLog].record(
                caller.name,
                self.handler.__name__.replace("_", " "),
                details,
                client_address(request, settings.server.trusted_proxies),
                None if self.needs == "instance" else workspace_of(details, given, settings),
            )
        return result

    async def read_body(self, request: web.Request, kind: Any) -> object:
        try:
            return msgspec.json.decode((await request.read()).strip() or b"{}")
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise UserError(f"the request's body is not JSON: {error}") from None


class Endpoints(list[Endpoint]):
    kind = Endpoint

    def get(self, path: str, needs: Need) -> Callable[[Function], Function]:
        return self._declare("GET", path, needs)

    def post(self, path: str, needs: Need) -> Callable[[Function], Function]:
        return self._declare("POST", path, needs)

    def delete(self, path: str, needs: Need) -> Callable[[Function], Function]:
        return self._declare("DELETE", path, needs)

    def _declare(self, method: str, path: str, needs: Need) -> Callable[[Function], Function]:
        def add(handler: Function) -> Function:
            self.append(self.kind(method, path, needs, handler))
            return handler

        return add


def _convert(written: object, kind: Any) -> Any:
    if isinstance(written, dict) and kind.__struct_config__.forbid_unknown_fields:
        for key in written.keys() - kind.__struct_encode_fields__:
            raise UserError(unknown("parameter", key[:100], kind.__struct_encode_fields__))
    try:
        return msgspec.convert(written, kind, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise UserError(str(error).replace("`$.", "`")) from None
