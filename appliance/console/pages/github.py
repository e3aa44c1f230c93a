"""The two round trips to GitHub: signing in, and making an App from a manifest."""

import asyncio
import hmac
import secrets
from urllib.parse import parse_qsl, urlencode

from aiohttp import web
from msgspec import Struct

from appliance.access.audit import AuditLog
from appliance.access.caller import Caller
from appliance.access.directory import hash_of
from appliance.access.gate import cookie_name
from appliance.access.members import GitHubUsers
from appliance.api.endpoints import Parts
from appliance.config import edit
from appliance.config.current import CurrentSettings
from appliance.config.sections.sources import Source
from appliance.config.settings import Settings
from appliance.config.values import WebUrl
from appliance.console.channel import base_url, require_privacy, set_cookie
from appliance.console.pages.signing_in import Next, admit, sign_in_form, sign_in_sources
from appliance.console.server import redirect
from appliance.console.views import Done, Pages, View
from appliance.inbox.inbox import Inbox
from appliance.model.errors import Conflict, Forbidden, NotFound, UserError
from appliance.model.text import one_line
from appliance.model.units import MINUTE
from appliance.providers.github import handover
from appliance.providers.github.repositories import site_of
from appliance.receiver.proxies import client_address
from appliance.recovery.apis import Apis

pages = Pages()

SIGNED_IN_PATH, APP_MADE_PATH = "/sign-in/github", "/settings/github-app"
TRIP_SECONDS = 10 * MINUTE


class Returned(Struct):
    code: str = ""
    state: str = ""
    error_description: str | None = None


class NewApp(Struct):
    name: str = "github"
    organization: str = ""
    api_url: str = ""


@pages.get(SIGNED_IN_PATH + "/{source}", needs="public")
async def leave_to_sign_in(
    request: web.Request, settings: Settings, source: str, query: Next
) -> web.Response:
    require_privacy(request, settings.server)
    app, verifier = _app(settings, source), secrets.token_urlsafe(32)
    back = base_url(request, settings.server) + SIGNED_IN_PATH
    response = redirect(
        request,
        handover.authorize_url(
            app.api_url, app.client_id or "", back, hash_of(f"state {verifier}"), verifier
        ),
    )
    trip = urlencode({"source": source, "verifier": verifier, "next": (query.next or "")[:1000]})
    set_cookie(response, request, settings.server, "github", trip.encode().hex(), TRIP_SECONDS)
    return response


@pages.get(SIGNED_IN_PATH, needs="public")
async def return_signed_in(
    request: web.Request, parts: Parts, settings: Settings, query: Returned
) -> View | web.Response:
    require_privacy(request, settings.server)
    try:
        trip = dict(
            parse_qsl(bytes.fromhex(request.cookies.get(cookie_name(request, "github"), "")).decode())
        )
    except ValueError:
        trip = {}
    try:
        if "verifier" not in trip or query.state != hash_of(f"state {trip['verifier']}"):
            raise Forbidden("this sign-in was not started in this browser, or took too long; try again")
        if not query.code:
            raise Forbidden(
                f"GitHub says: {one_line(query.error_description or 'the sign-in was cancelled')}"
            )
        app = _app(settings, trip.get("source", ""))
        assert app.client_id and app.client_secret
        grant = handover.Grant(
            app.client_id,
            app.client_secret.value,
            query.code,
            base_url(request, settings.server) + SIGNED_IN_PATH,
            trip["verifier"],
        )
        person = await handover.identify(parts[Apis].session, parts[Inbox].clock, app.api_url, grant)
        user = await parts[GitHubUsers].admit(trip["source"], str(person.id), person.login)
        response = await admit(request, parts, user, "GitHub", trip.get("next"))
    except UserError as error:
        return sign_in_form(settings, trip.get("next"), error)
    set_cookie(response, request, settings.server, "github", "", 0)
    return response


@pages.post(APP_MADE_PATH, needs="instance")
async def start_github_app(
    request: web.Request, current: CurrentSettings, caller: Caller, body: NewApp
) -> View:
    server, name, api_url = current.settings.server, body.name.strip(), body.api_url.strip()
    if server.public_url is None:
        raise Conflict("first set the public URL, so that GitHub knows where to send webhooks")
    try:
        site = site_of(WebUrl.parse(api_url) if api_url else None)
    except ValueError as error:
        raise UserError(f"API URL: {error}") from None
    # GitHub gives the App's keys only once, so whatever would refuse them must be found now.
    await asyncio.to_thread(
        edit.edit_settings,
        current.folder,
        lambda draft: _make_room(draft, name, api_url, "any"),
        only_rehearse=True,
    )
    console = base_url(request, server)
    state = f"{name} {api_url}"
    return View(
        "settings/github_app",
        posts_to=site.origin(),
        action=handover.new_app_url(site, body.organization.strip(), f"{_seal(caller, state)} {state}"),
        manifest=handover.manifest(server.hook_url(name), console + APP_MADE_PATH, console + SIGNED_IN_PATH),
    )


@pages.get(APP_MADE_PATH, needs="instance")
async def finish_github_app(request: web.Request, parts: Parts, caller: Caller, query: Returned) -> Done:
    seal, _, state = query.state.partition(" ")
    if not hmac.compare_digest(seal.encode(errors="replace"), _seal(caller, state).encode()):
        raise Forbidden("this App was not asked for in this sign-in; start again under Settings")
    name, _, api_url = state.partition(" ")
    app = await handover.convert(parts[Apis].session, parts[Inbox].clock, api_url or None, query.code)

    def change(draft: edit.Draft) -> None:
        _make_room(draft, name, api_url, app.webhook_secret or edit.new_secret("github"))
        keys = {
            "app_id": app.id,
            "private_key": draft.keep_secret(f"{name}.pem", app.pem.strip()),
            "client_id": app.client_id,
            "client_secret": draft.keep_secret(f"{name}-client", app.client_secret),
        }
        edit.update(draft.table("sources", name), keys)

    settings = await parts[CurrentSettings].edit(change)
    address = client_address(request, settings.server.trusted_proxies)
    await parts[AuditLog].record(caller.name, "add github app", {"source": name, "app_id": app.id}, address)
    outcome = f"Made the GitHub App {one_line(app.name)}. Now install it where your repositories are."
    return Done(
        f"/settings/sources/{name}", outcome, link=("Install the App", f"{app.html_url}/installations/new")
    )


def _make_room(draft: edit.Draft, name: str, api_url: str, secret: str) -> None:
    """Add the source, or take over one that has only a secret, such as the one that a first start makes."""
    if (table := draft.tables("sources").get(name)) is None:
        edit.add_source(draft, name, "github", secret)
    elif table.get("provider") != "github" or table.keys() & {"token", "private_key", "client_secret"}:
        raise Conflict(f"source {name} is another sender's, or has credentials already; choose another name")
    else:
        edit.rotate_secret(draft, name, secret)
    edit.update(draft.table("sources", name), {"api_url": api_url or None})


def _seal(caller: Caller, state: str) -> str:
    if caller.csrf_token is None:
        raise Forbidden("making a GitHub App needs a browser's sign-in")
    return hmac.new(caller.csrf_token.encode(), state.encode(errors="replace"), "sha256").hexdigest()


def _app(settings: Settings, name: str) -> Source:
    if name not in sign_in_sources(settings):
        raise NotFound("signing in with GitHub needs a source with client_id and client_secret")
    return settings.sources[name]
