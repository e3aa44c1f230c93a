"""Settings: sources, their secrets, and access to their providers' APIs."""

from typing import Any

import tomlkit
from msgspec import Struct, defstruct

from appliance.config import edit
from appliance.config.current import CurrentSettings
from appliance.config.sections.source_api import RECOVERABLE
from appliance.config.sections.sources import Source
from appliance.config.settings import Settings
from appliance.config.suggest import unknown
from appliance.console.views import Done, Pages, View
from appliance.inbox.backlog import source_counts
from appliance.inbox.delivery_list import DeliveryQuery, list_deliveries
from appliance.inbox.inbox import Inbox
from appliance.inbox.refusals import RefusalQuery, Refusals
from appliance.model.errors import Conflict, Forbidden, NotFound
from appliance.model.scope import EVERYTHING
from appliance.providers.base import ProviderOptions
from appliance.providers.registry import PROVIDERS

pages = Pages()

_GLANCE_SECONDS = 0.02


class NewSecret(Struct):
    # Without one, a random one is made.
    secret: str = ""


NewSource: Any = defstruct(
    "NewSource",
    [(key, str, "") for key in ("name", "provider", *ProviderOptions.__struct_fields__)],
    bases=(NewSecret,),
)


class ApiAccess(Struct):
    api_url: str = ""
    token: str = ""


class PublicUrl(Struct):
    public_url: str = ""


@pages.get("/settings/sources", needs="instance")
async def sources(inbox: Inbox) -> View:
    return View("settings/sources", stored=await inbox.store.read(source_counts), providers=PROVIDERS)


@pages.post("/settings/sources", needs="instance")
async def add_source(current: CurrentSettings, body: NewSource) -> Done:
    secret = body.secret.strip() or edit.new_secret(body.provider)
    name = body.name.strip() or body.provider
    options = {key: text for key in ProviderOptions.__struct_fields__ if (text := getattr(body, key)).strip()}
    await current.edit(lambda draft: edit.add_source(draft, name, body.provider, secret, **options))
    return _with_secret(
        current.settings, name, f"Added source {name}.", None if body.secret.strip() else secret
    )


@pages.get("/settings/sources/{name}", needs="instance")
async def source(inbox: Inbox, refusals: Refusals, settings: Settings, name: str) -> View:
    found = _source(settings, name)
    stored, _ = (await inbox.store.read(source_counts)).get(name, (0, None))
    query = DeliveryQuery(source=name, limit=5)
    return View(
        "settings/source",
        name=name,
        source=found,
        sender=found.sender(),
        is_recoverable=found.provider in RECOVERABLE,
        stored=stored,
        latest=(await list_deliveries(inbox, EVERYTHING, query, _GLANCE_SECONDS)).items if stored else [],
        refusals=refusals.page(RefusalQuery(source=name, limit=1)).items,
    )


@pages.post("/settings/sources/{name}/rotate", needs="instance")
async def rotate_secret(current: CurrentSettings, name: str, body: NewSecret) -> Done:
    secret = body.secret.strip() or edit.new_secret(_source(current.settings, name).provider)
    await current.edit(lambda draft: edit.rotate_secret(draft, name, secret))
    outcome = f"Source {name} now accepts a new secret as well as the old."
    return _with_secret(current.settings, name, outcome, None if body.secret.strip() else secret)


@pages.post("/settings/sources/{name}/retire", needs="instance")
async def retire_old_secrets(current: CurrentSettings, name: str) -> Done:
    await current.edit(lambda draft: edit.retire_old_secrets(draft, name))
    return Done(f"/settings/sources/{name}", f"Source {name} now accepts only its newest secret.")


@pages.post("/settings/sources/{name}/api", needs="instance")
async def set_api_access(current: CurrentSettings, name: str, body: ApiAccess) -> Done:
    def change(draft: edit.Draft) -> None:
        table, api_url, token = draft.table("sources", name), body.api_url.strip() or None, body.token.strip()
        kept = {"private_key", "client_secret"} | (set() if token else {"token"})
        if api_url != table.get("api_url") and (held := sorted(kept & table.keys())):
            raise Forbidden(
                f"that would send the source's {held[0]} to a new address; "
                + ("enter a token with it" if held == ["token"] else "change api_url in the settings file")
            )
        edit.update(table, {"api_url": api_url})
        if token:
            table["token"] = draft.keep_secret(f"{name}-token", token)

    await current.edit(change)
    return Done(f"/settings/sources/{name}", f"Saved the API access of source {name}.")


@pages.post("/settings/sources/{name}/remove", needs="instance")
async def remove_source(current: CurrentSettings, name: str) -> Done:
    settings = current.settings
    users = [f"route {one}" for one, route in settings.routes.items() if name in route.sources]
    users += [
        f"workspace {one}" for one, space in settings.workspaces.items() if name in (space.sources or ())
    ]
    if users:
        raise Conflict(f"first take source {name} out of {', '.join(users)}")
    await current.edit(lambda draft: draft.remove_table("sources", name))
    return Done(
        "/settings/sources", f"Removed source {name}. Its stored deliveries stay until retention ends."
    )


@pages.post("/settings/public-url", needs="instance")
async def set_public_url(current: CurrentSettings, body: PublicUrl) -> Done:
    values = {"public_url": body.public_url.strip() or None}
    await current.edit(
        lambda draft: edit.update(draft.document.setdefault("server", tomlkit.table()), values)
    )
    return Done("/settings/sources", "Saved the public URL.")


def _source(settings: Settings, name: str) -> Source:
    if name not in settings.sources:
        raise NotFound(unknown("source", name[:100], settings.sources))
    return settings.sources[name]


def _with_secret(settings: Settings, name: str, outcome: str, made: str | None) -> Done:
    sender, page = _source(settings, name).sender(), f"/settings/sources/{name}"
    if made is None:
        return Done(page, outcome)
    if not sender.accepts_our_secret:
        return Done(page, f"{outcome} {sender.title} makes the secret: enter it below once you have it.")
    return Done(page, f"{outcome} Copy its secret now, since it is not shown again:", made)
