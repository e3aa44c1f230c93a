"""Finding the installations and resources that no delivery has told us of."""

from contextlib import suppress
from urllib.parse import quote

from appliance.config.settings import Settings
from appliance.model.delivery import Resource
from appliance.providers.client import ApiClient, ApiRefused, RateLimited, unless_gone
from appliance.providers.github import api_accounts as github
from appliance.providers.github.api import GitHubApi
from appliance.providers.gitlab.api_changes import GitLabChanges
from appliance.providers.outline.api_changes import ALL_DOCUMENTS
from appliance.recovery.hooks import hooks_of
from appliance.recovery.installations import installations_of, record_state
from appliance.recovery.resources import is_name, keep_only, note_resources, resources_of
from appliance.recovery.views import Installation
from appliance.store.store import Store


async def refresh_installations(
    store: Store, settings: Settings, source: str, app: ApiClient
) -> list[Installation]:
    listed = await github.list_installations(app)
    for one in listed:
        await store.write(record_state, source, one, "suspended" if one.suspended_at else "active", True)
    ids = {str(one.id) for one in listed}
    for held in await store.read(installations_of, settings, source):
        if held.state != "deleted" and held.id not in ids and await github.is_uninstalled(app, int(held.id)):
            await store.write(record_state, source, github.Installation(int(held.id)), "deleted")
    return await store.read(installations_of, settings, source)


async def discover(
    store: Store, settings: Settings, source: str, api: GitHubApi | ApiClient, named: str | None = None
) -> None:
    """What the credential lists, and what a workspace or the caller names outright."""
    provider = settings.sources[source].provider
    if provider == "outline":
        await store.write(note_resources, source, [ALL_DOCUMENTS])
    if isinstance(api, GitHubApi):
        await _discover_repositories(store, settings, source, api)
    known = {one.resource.lower() for one in await store.read(resources_of, source)}
    names = {named or ""}.union(
        name.strip()
        for workspace in settings.workspaces.values()
        for name in workspace.resources or ()
        if workspace.follows(source, name)
    )
    for name in names:
        is_new = is_name(provider, name) and name.lower() not in known
        # A workspace may name what belongs to another of its sources.
        if is_new and (found := await unless_gone(_look_up(provider, api, name))):
            await store.write(note_resources, source, [found])


async def _discover_repositories(store: Store, settings: Settings, source: str, api: GitHubApi) -> None:
    if api.as_app:
        for installation in await refresh_installations(store, settings, source, api.as_app):
            if installation.state == "active":
                # One installation's trouble shows on its repositories, and must not hold the others.
                with suppress(ApiRefused, RateLimited):
                    await _list_installed(store, source, api, int(installation.id))
    if api.as_user:
        for hook in await store.read(hooks_of, source):
            if hook.kind == "organization":
                with suppress(ApiRefused):
                    found = await github.organization_repositories(api.as_user, hook.owner)
                    await store.write(note_resources, source, found)


async def _list_installed(store: Store, source: str, api: GitHubApi, installation_id: int) -> None:
    keys = []
    async for page in github.installed_repositories(api.as_installation(installation_id)):
        await store.write(note_resources, source, page, installation_id)
        keys += [resource.key for resource in page]
    await store.write(keep_only, source, installation_id, keys)


async def _look_up(provider: str, api: GitHubApi | ApiClient, name: str) -> Resource:
    if isinstance(api, GitHubApi):
        return (await (await api.for_repository(name)).get(f"/repos/{name}", github.Repository)).resource()
    if provider == "gitlab":
        return (await GitLabChanges.open(api, quote(name, safe=""))).resource
    return Resource(name, name)
