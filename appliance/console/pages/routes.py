"""Settings: routes. A workspace's admin may change what a route takes, but not where it sends it."""

import asyncio
from typing import Literal

from aiohttp import web
from msgspec import Struct
from yarl import URL

from appliance.access.accounts import Accounts
from appliance.access.caller import Caller
from appliance.config import edit
from appliance.config.condition import Condition
from appliance.config.current import CurrentSettings
from appliance.config.sections.routes import Route
from appliance.config.settings import Settings
from appliance.config.suggest import unknown
from appliance.console.views import Done, Pages, View, listed, sources_in
from appliance.inbox.inbox import Inbox
from appliance.model.errors import Forbidden, NotFound, UserError
from appliance.model.scope import Scope, Sight
from appliance.routes.trial import try_filter

pages = Pages()

_TUNING = ("timeout", "backoff", "rate_limit", "concurrency", "max_attempts")


class Filter(Struct, kw_only=True):
    workspace: str | None = None
    events: str = ""
    resources: str = ""
    when: str = ""


class RouteForm(Filter, kw_only=True):
    name: str = ""
    sources: list[str] = []
    latest: bool = False
    recovered: bool = False
    destination: Literal["url", "pull"] | None = None
    # Empty keeps the present one, which is never shown whole.
    url: str = ""
    timeout: str = ""
    backoff: str = ""
    rate_limit: str = ""
    concurrency: int | None = None
    max_attempts: int | None = None


@pages.get("/settings/routes", needs="admin")
async def routes(inbox: Inbox, settings: Settings, sight: Sight) -> View:
    seen = _seen(settings, sight)
    destinations = {name: _destination(route) for name, route in seen.items()}
    return View("settings/routes", routes=seen, destinations=destinations, pauses=inbox.pauses.since)


@pages.get("/settings/new-route", needs="instance")
async def new_route(settings: Settings) -> View:
    return View("settings/route", name=None, route=None, written={}, sources=list(settings.sources))


@pages.get("/settings/routes/{name}", needs="admin")
async def route(current: CurrentSettings, sight: Sight, name: str) -> View:
    settings = current.settings
    found = _route(settings, sight, name)
    table = await asyncio.to_thread(edit.as_written, current.folder, "routes", name)
    return View(
        "settings/route",
        name=name,
        route=found,
        destination=_destination(found),
        written={key: table.get(key) for key in _TUNING},
        sources=sources_in(sight, settings),
    )


@pages.get("/settings/route-trial", needs="admin")
async def trial(request: web.Request, inbox: Inbox, sight: Sight, query: Filter) -> View:
    try:
        condition = Condition.parse(query.when.strip()) if query.when.strip() else None
    except ValueError as error:
        return View("settings/trial", problem=str(error))
    events, resources = (
        tuple(globs) if (globs := listed(text)) else None for text in (query.events, query.resources)
    )
    scope = Scope(tuple(request.query.getall("sources", ())), events, resources)
    if not scope.sources:
        return View("settings/trial", problem="tick at least one source")
    return View("settings/trial", problem=None, trial=await try_filter(inbox, sight, scope, condition))


@pages.post("/settings/routes", needs="instance")
async def add_route(current: CurrentSettings, body: RouteForm) -> Done:
    name = body.name.strip()

    def change(draft: edit.Draft) -> None:
        table = draft.add_table("routes", name)
        edit.update(table, {"workspace": body.workspace})
        _set_filter(table, body)
        _set_destination(table, body)

    await current.edit(change)
    return Done("/settings/routes", f"Added route {name}. It takes deliveries from now on.")


@pages.post("/settings/routes/{name}", needs="admin")
async def edit_route(
    current: CurrentSettings, caller: Caller, sight: Sight, name: str, body: RouteForm
) -> Done:
    _route(current.settings, sight, name)
    if body.destination or body.url:
        caller.require("instance")
    seen = sources_in(sight, current.settings)
    for source in set(body.sources).difference(seen):
        raise NotFound(unknown("source", source[:100], seen))

    def change(draft: edit.Draft) -> None:
        table = draft.table("routes", name)
        _set_filter(table, body)
        if body.destination or body.url:
            _set_destination(table, body)

    await current.edit(change)
    return Done("/settings/routes", f"Saved route {name}.")


@pages.post("/settings/routes/{name}/remove", needs="instance")
async def remove_route(current: CurrentSettings, accounts: Accounts, name: str) -> Done:
    await current.edit(lambda draft: draft.remove_table("routes", name))
    await accounts.forget_route(name)
    return Done(
        "/settings/routes", f"Removed route {name}. Any of its tasks that wait stay until you drop them."
    )


def _set_filter(table: dict[str, object], form: RouteForm) -> None:
    if not form.sources:
        raise UserError("tick at least one source")
    values = {
        "sources": form.sources,
        "events": listed(form.events),
        "resources": listed(form.resources),
        "when": form.when.strip(),
        "latest": form.latest,
        "recovered": form.recovered,
    }
    edit.update(table, {key: value or None for key, value in values.items()})
    edit.update(table, {key: None if getattr(form, key) == "" else getattr(form, key) for key in _TUNING})


def _set_destination(table: dict[str, object], form: RouteForm) -> None:
    wants_pull, url = form.destination == "pull", form.url.strip() or table.get("url")
    wanted = {"url": None if wants_pull else url, "pull": wants_pull or None}
    if not (wants_pull or url):
        raise UserError("give the URL to forward to")
    if all((table.get(key) or None) == value for key, value in wanted.items()):
        return
    if table.keys() & {"command", "nats"}:
        raise Forbidden("this route's destination can be changed only in the settings file")
    if table.keys() & {"headers", "secret"}:
        raise Forbidden(
            "that would send this route's secrets to a new address; change it in the settings file"
        )
    edit.update(table, wanted)


def _seen(settings: Settings, sight: Sight) -> dict[str, Route]:
    return {
        name: one for name, one in settings.routes.items() if sight.has_workspace(settings.workspace_of(one))
    }


def _route(settings: Settings, sight: Sight, name: str) -> Route:
    if name not in (seen := _seen(settings, sight)):
        raise NotFound(unknown("route", name[:100], seen))
    return seen[name]


def _destination(route: Route) -> str:
    """Enough to know it by. A URL's path and a command's arguments may hold a secret."""
    if route.url:
        url = URL(route.url)
        return str(url.origin()) + ("" if url.path_qs == "/" else "/…")
    if route.command:
        return route.command[0] + " …" * (len(route.command) > 1)
    return f"NATS {route.nats.subject}" if route.nats else "pull consumers"
