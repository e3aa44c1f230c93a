"""Settings: workspaces. Only instance admins say what one follows, since that decides what its people see."""

from msgspec import Struct

from appliance.access.accounts import Accounts
from appliance.config import edit
from appliance.config.current import CurrentSettings
from appliance.config.settings import Settings
from appliance.console.views import Done, Pages, View, listed
from appliance.inbox.inbox import Inbox
from appliance.model.errors import Conflict
from appliance.model.scope import Sight

pages = Pages()


class WorkspaceForm(Struct):
    name: str = ""
    sources: list[str] | None = None
    resources: str = ""

    def values(self) -> dict[str, object]:
        return {"sources": self.sources, "resources": listed(self.resources)}


@pages.get("/settings/workspaces", needs="admin")
async def workspaces(inbox: Inbox, settings: Settings, sight: Sight) -> View:
    seen = {name: one for name, one in settings.workspaces.items() if sight.has_workspace(name)}
    return View("settings/workspaces", seen=seen, pauses=inbox.pauses.since)


@pages.post("/settings/workspaces", needs="instance")
async def add_workspace(current: CurrentSettings, body: WorkspaceForm) -> Done:
    name = body.name.strip()

    def change(draft: edit.Draft) -> None:
        edit.declare_default_workspace(draft)
        edit.update(draft.add_table("workspaces", name), body.values())

    await current.edit(change)
    return Done("/settings/workspaces", f"Added workspace {name}.")


@pages.post("/settings/workspaces/{name}", needs="instance")
async def edit_workspace(current: CurrentSettings, name: str, body: WorkspaceForm) -> Done:
    def change(draft: edit.Draft) -> None:
        edit.declare_default_workspace(draft)
        edit.update(draft.table("workspaces", name), body.values())

    await current.edit(change)
    return Done("/settings/workspaces", f"Saved workspace {name}.")


@pages.post("/settings/workspaces/{name}/remove", needs="instance")
async def remove_workspace(current: CurrentSettings, accounts: Accounts, name: str) -> Done:
    settings = current.settings
    if list(settings.workspaces) == [name]:
        raise Conflict("there must be at least one workspace")
    held = [f"route {one}" for one, route in settings.routes.items() if route.workspace == name]
    held += [f"alert rule {one}" for one, rule in settings.alerts.items() if rule.workspace == name]
    if held:
        raise Conflict(f"first remove {', '.join(held)}")
    await current.edit(lambda draft: draft.remove_table("workspaces", name))
    await accounts.forget_workspace(name)
    return Done("/settings/workspaces", f"Removed workspace {name}, with its roles and tokens.")
