"""Giving an installation that no workspace follows a workspace of its own."""

from appliance.activity.applying import ROUTE as ACTIVITY
from appliance.config.edit import Draft, declare_default_workspace
from appliance.inbox.inbox import Inbox
from appliance.inbox.selection import Replay, replay_tasks
from appliance.model.errors import Conflict, NotFound
from appliance.model.scope import Sight
from appliance.recovery.installations import list_installations
from appliance.recovery.views import Adopted


async def adopt(inbox: Inbox, source: str | None, wanted: str, workspace: str | None = None) -> Adopted:
    """`wanted` is the installation's id or account. The workspace is named after the account by default."""
    settings = inbox.current.settings
    found = [
        one
        for one in await list_installations(inbox.store, settings)
        if source in (None, one.source)
        and one.state != "deleted"
        and wanted.strip().lower() in (one.id, (one.account or "").lower())
    ]
    if not found:
        raise NotFound(f"there is no installation {wanted[:60]!r}; `hookstead installations` lists them")
    if len(found) > 1:
        raise Conflict(f"{wanted} has several installations; name one by its id and source")
    installation, account = found[0], found[0].account
    if installation.workspaces:
        raise Conflict(f"workspace {installation.workspaces[0]} already follows {account}")
    if account is None:
        raise Conflict(f"no delivery has said yet whose installation {installation.id} is")
    name = workspace or account.lower()
    if name in settings.workspaces:
        raise Conflict(f"there is already a workspace named {name}; choose another name")

    def add_workspace(draft: Draft) -> None:
        declare_default_workspace(draft)
        draft.tables("workspaces")[name] = {
            "sources": [installation.source],
            "resources": [account, f"{account}/*"],
        }

    scope = (await inbox.current.edit(add_workspace)).workspaces[name].scope()
    stored = Replay(route=ACTIVITY, workspace=name, only_missing=True)
    return Adopted(name, await replay_tasks(inbox, Sight({name: scope}), stored))
