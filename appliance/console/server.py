"""Serving pages on the admin listener."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlencode

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from appliance.access.caller import STRANGER, Caller
from appliance.access.gate import Gate
from appliance.api.endpoints import Endpoint, Parts
from appliance.api.openapi import PREFIX
from appliance.api.server import json_response, status_of
from appliance.config.current import CurrentSettings
from appliance.config.load import SettingsError
from appliance.console.channel import local_path, root_of
from appliance.console.frame import frame_of
from appliance.console.views import Done, View
from appliance.live.hub import Hub
from appliance.model.errors import NotFound, Unauthenticated, UserError

# Sent by our own script: "form" wants JSON back, and the others want the page without its one-time message.
SCRIPT_HEADER = "X-Console"
MOST_MESSAGES = 200

POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; frame-ancestors 'none'; form-action 'self'"
)
_HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Console:
    def __init__(self, admin: web.Application, parts: Parts) -> None:
        self._admin = admin
        self._parts = parts
        # What each sign-in's next page will say.
        self._messages: OrderedDict[str | None, Done] = OrderedDict()
        admin.middlewares.append(self._unknown_pages)
        admin.on_response_prepare.append(_add_headers)

    def add(self, pages: Iterable[Endpoint]) -> None:
        for page in pages:
            self._admin.router.add_route(page.method, page.path, self._handler(page))

    def _handler(self, page: Endpoint) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            # Read first, so that the page's live stream starts no later than what the page shows.
            caller, cursor = STRANGER, self._parts[Hub].head
            try:
                if page.needs != "public":
                    caller = await self._parts[Gate].caller_of(request)
                result = await page.call(request, caller, self._parts)
                if isinstance(result, View):
                    return await self._show(request, caller, result, cursor)
            except UserError as error:
                return await self._refuse(request, caller, error)
            response: web.StreamResponse = (
                self._go(request, caller, result) if isinstance(result, Done) else result
            )
            return response

        return handle

    async def _show(
        self, request: web.Request, caller: Caller, view: View, cursor: int | None = None
    ) -> web.Response:
        context = await frame_of(request, caller, self._parts)
        message = None if SCRIPT_HEADER in request.headers else self._messages.pop(caller.csrf_token, None)
        is_continued = request.headers.get(SCRIPT_HEADER) == "more"
        context |= {"message": message, "cursor": cursor, "is_continued": is_continued, **view.shown}
        text = await asyncio.to_thread(_render, view.template, context)
        response = web.Response(text=text, status=view.http_status, content_type="text/html")
        if elsewhere := view.shown.get("posts_to"):
            response.headers["Content-Security-Policy"] = f"{POLICY} {elsewhere}"
        return response

    def _go(self, request: web.Request, caller: Caller, done: Done) -> web.Response:
        if done.outcome and caller.csrf_token:
            self._messages[caller.csrf_token] = done
            if len(self._messages) > MOST_MESSAGES:
                self._messages.popitem(last=False)
        root = root_of(request, self._parts[CurrentSettings].settings.server)
        return redirect(request, root + local_path(done.next_page or request.query.get("back")))

    async def _refuse(self, request: web.Request, caller: Caller, error: UserError) -> web.Response:
        status, problem = status_of(error), self._wording(caller, error)
        if SCRIPT_HEADER in request.headers:
            return json_response({"message": problem}, status)
        is_browser = hdrs.AUTHORIZATION not in request.headers or "text/html" in request.headers.get(
            "Accept", ""
        )
        if isinstance(error, Unauthenticated) and request.method == hdrs.METH_GET and is_browser:
            query = "" if request.raw_path == "/" else f"?{urlencode({'next': request.raw_path})}"
            return self._go(request, caller, Done(f"/sign-in{query}"))
        return await self._show(request, caller, View("error", status, status=status, problem=problem))

    def _wording(self, caller: Caller, error: UserError) -> str:
        current = self._parts[CurrentSettings]
        if not (isinstance(error, SettingsError) and current.error):
            # The mistake is in the form, so the file's name would only mislead.
            return str(error).removeprefix(f"{current.folder.settings_file}: ")
        # The file's own mistake may quote any workspace's settings.
        return (
            str(error) if caller.is_instance_admin else "an instance admin must first mend the settings file"
        )

    @web.middleware
    async def _unknown_pages(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        is_unknown = isinstance(request.match_info.http_exception, web.HTTPNotFound)
        if (
            is_unknown
            and not request.path.startswith(PREFIX)
            and "text/html" in request.headers.get("Accept", "")
        ):
            return await self._refuse(request, STRANGER, NotFound("there is no such page"))
        return await handler(request)


def redirect(request: web.Request, location: str) -> web.Response:
    if request.headers.get(SCRIPT_HEADER) == "form":
        return json_response({"location": location})
    return web.Response(status=303, headers={hdrs.LOCATION: location})


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)


def _render(template: str, context: dict[str, Any]) -> str:
    from appliance.console.rendering import render

    return render(template, context)
