"""Signing in and out, and the files that every page loads."""

from aiohttp import web
from msgspec import Struct

from appliance.access.accounts import LINK_PATH
from appliance.access.audit import AuditLog
from appliance.access.directory import User
from appliance.access.gate import Gate, cookie_name
from appliance.access.sessions import SESSION_SECONDS, Sessions
from appliance.api.endpoints import Parts
from appliance.api.server import status_of
from appliance.config.current import CurrentSettings
from appliance.config.settings import Settings
from appliance.console import assets
from appliance.console.channel import is_https, local_path, require_privacy, root_of, set_cookie
from appliance.console.server import redirect
from appliance.console.views import Pages, View
from appliance.model.errors import Forbidden, NotFound, UserError
from appliance.receiver.proxies import client_address

pages = Pages()


class Next(Struct):
    next: str | None = None


class Password(Next):
    name: str = ""
    password: str = ""


class Link(Struct):
    code: str = ""


@pages.get("/static/{version}/{name}", needs="public")
async def asset(version: str, name: str) -> web.Response:
    if response := assets.serve(name):
        return response
    raise NotFound("there is no such file")


@pages.get("/sign-in", needs="public")
async def sign_in_page(request: web.Request, settings: Settings, query: Next) -> View:
    try:
        require_privacy(request, settings.server)
    except Forbidden as error:
        return View("error", 403, status=403, problem=str(error))
    return sign_in_form(settings, query.next)


@pages.post("/sign-in", needs="public")
async def sign_in(
    request: web.Request, parts: Parts, settings: Settings, body: Password
) -> View | web.Response:
    parts[Gate].check_origin(request)
    require_privacy(request, settings.server)
    address = client_address(request, settings.server.trusted_proxies) or ""
    try:
        user = await parts[Sessions].check_password(body.name, body.password, address)
        return await admit(request, parts, user, "a password", body.next)
    except UserError as error:
        return sign_in_form(settings, body.next, error, body.name)


@pages.get(LINK_PATH, needs="public")
async def open_link(
    request: web.Request, parts: Parts, settings: Settings, query: Link
) -> View | web.Response:
    require_privacy(request, settings.server)
    # Chat programs fetch the links that they can reach, which would spend this one.
    if is_https(request, settings.server):
        return View("sign_in_link", code=query.code)
    return await use_link(request, parts, settings, query)


@pages.post(LINK_PATH, needs="public")
async def use_link(request: web.Request, parts: Parts, settings: Settings, body: Link) -> View | web.Response:
    parts[Gate].check_origin(request)
    require_privacy(request, settings.server)
    try:
        return await admit(request, parts, await parts[Sessions].spend_link(body.code.strip()), "a link")
    except UserError as error:
        return sign_in_form(settings, None, error)


@pages.post("/sign-out", needs="anyone")
async def sign_out(request: web.Request, sessions: Sessions, settings: Settings) -> web.Response:
    await sessions.end(request.cookies.get(cookie_name(request), ""))
    response = redirect(request, f"{root_of(request, settings.server)}/sign-in")
    set_cookie(response, request, settings.server, "session", "", 0)
    return response


def sign_in_sources(settings: Settings) -> list[str]:
    return [
        name
        for name, one in settings.sources.items()
        if one.provider == "github" and one.client_id and one.client_secret
    ]


def sign_in_form(
    settings: Settings, then: str | None, error: UserError | None = None, name: str = ""
) -> View:
    status = status_of(error) if error else 200
    return View(
        "sign_in",
        status,
        next=then,
        name=name,
        problem=error and str(error),
        github_sources=sign_in_sources(settings),
    )


async def admit(
    request: web.Request, parts: Parts, user: User, means: str, then: str | None = None
) -> web.Response:
    server = parts[CurrentSettings].settings.server
    secret = await parts[Sessions].start(user)
    await parts[AuditLog].record(
        user.name, "sign in", {"with": means}, client_address(request, server.trusted_proxies)
    )
    response = redirect(request, root_of(request, server) + local_path(then))
    set_cookie(response, request, server, "session", secret, SESSION_SECONDS)
    return response
