"""The `members` job. Nobody is removed for being absent from a list, only on GitHub's word that they left."""

from appliance.inbox.inbox import Inbox
from appliance.model.text import counted
from appliance.model.units import DAY
from appliance.providers.client import ApiClient, ApiError, is_out_of_reach
from appliance.providers.github.api import GitHubApi
from appliance.providers.github.api_accounts import has_left, list_members
from appliance.recovery.apis import Apis
from appliance.recovery.discovery import refresh_installations
from appliance.recovery.each_source import for_each_source
from appliance.recovery.hooks import hooks_of
from appliance.recovery.installations import installations_of
from appliance.recovery.members import Members, logins_in, organizations_with_members
from appliance.recovery.resources import followed_resources

JOB = "members"
EVERY_SECONDS = DAY
# Senders wait for the same commit.
MEMBERS_PER_WRITE = 200


class MemberSync:
    def __init__(self, inbox: Inbox, apis: Apis, members: Members) -> None:
        self._current = inbox.current
        self._store = inbox.store
        self._apis = apis
        self._members = members

    async def run(self) -> str:
        sources = self._current.settings.sources
        for source, organization in await self._store.read(organizations_with_members):
            if source not in sources:
                await self._store.write(self._members.disband, source, organization)
        return await for_each_source(filter(self._apis.github, sources), self._run_for)

    async def _run_for(self, source: str) -> str:
        api = self._apis.required(source)
        assert isinstance(api, GitHubApi)
        synced, failures, unreadable = 0, [], []
        if api.as_app:
            try:
                await refresh_installations(self._store, self._current.settings, source, api.as_app)
            except ApiError as error:
                # Those that we know of need not wait for the next run.
                failures.append(error)
        for organization, client in (await self._clients(source, api, is_sure=not failures)).items():
            try:
                await self._sync(source, organization, client)
                synced += 1
            except ApiError as error:
                # A person's account has no members, and a token may be meant for hooks alone.
                if is_out_of_reach(error):
                    unreadable.append(organization)
                else:
                    failures.append(error)
        if failures:
            raise failures[0]
        told = f"synced {counted(synced, 'organization')}"
        return f"{told}; may not list the members of {', '.join(unreadable[:5])}" if unreadable else told

    async def _clients(self, source: str, api: GitHubApi, is_sure: bool) -> dict[str, ApiClient]:
        """By organization, in lower case. `is_sure` says that our list of installations is whole."""
        held = [
            name.lower() for of, name in await self._store.read(organizations_with_members) if of == source
        ]
        clients = {}
        if api.as_user:
            followed = await self._store.read(followed_resources, self._current.settings, source)
            hooks = await self._store.read(hooks_of, source)
            owners = [
                *(one.resource for one in followed),
                *(hook.owner for hook in hooks if hook.owner),
                *held,
            ]
            clients = {owner.partition("/")[0].lower(): api.as_user for owner in owners}
        if api.as_app:
            installed = await self._store.read(installations_of, self._current.settings, source)
            accounts = {
                one.account.lower(): one for one in installed if one.account and one.state != "deleted"
            }
            for account, one in accounts.items():
                if one.state == "active" and one.account_type != "User":
                    clients[account] = api.as_installation(int(one.id))
            # We would never hear of anyone leaving these.
            for organization in set(held) - accounts.keys() - clients.keys() if is_sure else ():
                await self._store.write(self._members.disband, source, organization)
        return clients

    async def _sync(self, source: str, organization: str, client: ApiClient) -> None:
        listed = await list_members(client, organization)
        held = await self._store.read(logins_in, source, organization)
        new = list(listed.items() - held.items())
        for start in range(0, len(new), MEMBERS_PER_WRITE):
            some = dict(new[start : start + MEMBERS_PER_WRITE])
            await self._store.write(self._members.add, source, organization, some)
        for user_id in held.keys() - listed.keys() if listed else ():
            # Someone else may have taken the login of one who left.
            if held[user_id] in listed.values() or await has_left(client, organization, held[user_id]):
                await self._store.write(self._members.remove, source, organization, [user_id])
