"""Settings: alert rules, which a workspace's members may edit."""

import re
from urllib.parse import unquote

from msgspec import Struct

from appliance.access.caller import Caller
from appliance.alerts.channels import channels_of
from appliance.config import edit
from appliance.config.current import CurrentSettings
from appliance.config.sections.alerts import Alert, Occasion
from appliance.config.settings import Settings
from appliance.config.suggest import unknown
from appliance.console.views import Done, Pages, View, listed
from appliance.model.errors import Forbidden, NotFound, UserError
from appliance.model.scope import Sight
from appliance.model.task import NO_WORKSPACE

pages = Pages()

MOST_URLS = 20
# These always go to their service's own host. Any other could point into the server's network.
MEMBERS_SCHEMES = ("slack", "discord", "tgram", "gchat", "pover")
# Apprise reads the file, or fetches the URL, that such a parameter names.
_NAMES_A_FILE = re.compile(r"[?&;]\s*[\w-]*(?:template|file|pgp|attach|cert)[\w-]*\s*=", re.IGNORECASE)
_FILTERS = ("resources", "branches", "workflows", "topics")


class RuleForm(Struct):
    name: str = ""
    workspace: str | None = None
    on: list[Occasion] = []
    resources: str = ""
    branches: str = ""
    workflows: str = ""
    topics: str = ""
    ignore_dependabot: bool = False
    # One a line. Empty keeps the present ones, which are never shown.
    notify: str = ""


@pages.get("/settings/alerts", needs="member")
async def alert_rules(settings: Settings, caller: Caller, sight: Sight) -> View:
    rules = _seen(settings, caller, sight)
    return View(
        "settings/alerts",
        rules=rules,
        channels={name: [one.name for one in channels_of(name, rule)] for name, rule in rules.items()},
        own_workspaces=list(sight.workspaces or settings.workspaces),
        members_schemes=MEMBERS_SCHEMES,
    )


@pages.post("/settings/alerts", needs="member")
async def add_alert_rule(current: CurrentSettings, caller: Caller, sight: Sight, body: RuleForm) -> Done:
    name = body.name.strip()
    if not body.notify.strip():
        raise UserError("give at least one URL to notify")
    if body.workspace is None:
        caller.require("instance")

    def change(draft: edit.Draft) -> None:
        edit.update(draft.add_table("alerts", name), {"workspace": body.workspace})
        _apply(draft, name, caller, body)

    await current.edit(change)
    return Done("/settings/alerts", f"Added alert rule {name}.")


@pages.post("/settings/alerts/{name}", needs="member")
async def edit_alert_rule(
    current: CurrentSettings, caller: Caller, sight: Sight, name: str, body: RuleForm
) -> Done:
    _require_seen(current.settings, caller, sight, name)
    await current.edit(lambda draft: _apply(draft, name, caller, body))
    return Done("/settings/alerts", f"Saved alert rule {name}.")


@pages.post("/settings/alerts/{name}/remove", needs="member")
async def remove_alert_rule(current: CurrentSettings, caller: Caller, sight: Sight, name: str) -> Done:
    _require_seen(current.settings, caller, sight, name)
    await current.edit(lambda draft: draft.remove_table("alerts", name))
    return Done("/settings/alerts", f"Removed alert rule {name}.")


def _apply(draft: edit.Draft, name: str, caller: Caller, form: RuleForm) -> None:
    if not form.on:
        raise UserError("tick at least one occasion")
    # Once one rule asks for system alerts, the others stop getting them.
    if "system" in form.on:
        caller.require("instance")
    table, urls = draft.table("alerts", name), form.notify.split()
    edit.update(table, {"on": form.on, **{key: listed(getattr(form, key)) for key in _FILTERS}})
    edit.update(table, {"ignore_dependabot": form.ignore_dependabot or None})
    if len(urls) > MOST_URLS:
        raise UserError(f"give at most {MOST_URLS} URLs")
    for url in urls:
        _check_url(url, caller)
    if urls:
        table["notify"] = [draft.keep_secret(f"alert-{name}", url) for url in urls]


def _check_url(url: str, caller: Caller) -> None:
    if _NAMES_A_FILE.search(unquote(url).replace("+", " ")):
        raise Forbidden("a URL that names a template or other file can be set only in the settings file")
    scheme, _, rest = url.lower().partition("://")
    if not caller.is_instance_admin and (scheme not in MEMBERS_SCHEMES or "://" in rest):
        schemes = ", ".join(f"{allowed}://" for allowed in MEMBERS_SCHEMES)
        raise Forbidden(f"only an instance admin can add a URL that starts with none of {schemes}")


def _seen(settings: Settings, caller: Caller, sight: Sight) -> dict[str, Alert]:
    """A rule that hears of every workspace, or of the instance's own trouble, belongs to the instance."""
    return {
        name: rule
        for name, rule in settings.alerts.items()
        if caller.is_instance_admin
        or (sight.has_workspace(rule.workspace or NO_WORKSPACE) and "system" not in rule.on)
    }


def _require_seen(settings: Settings, caller: Caller, sight: Sight, name: str) -> None:
    if name not in (seen := _seen(settings, caller, sight)):
        raise NotFound(unknown("alert rule", name[:100], seen))
