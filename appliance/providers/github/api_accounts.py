"""Installations, their repositories, and organizations' members, as GitHub's API and events give them."""

from collections.abc import AsyncIterator
from datetime import datetime

from msgspec import Struct, field

from appliance.model.delivery import Resource
from appliance.providers.client import WHOLE_PAGES, ApiClient, ApiRefused, unless_gone


class Account(Struct, gc=False):
    id: int | None = None
    login: str | None = None
    type: str | None = None


class Repository(Struct, gc=False):
    id: int
    full_name: str

    def resource(self) -> Resource:
        return Resource(str(self.id), self.full_name)


class Installation(Struct):
    id: int
    account: Account | None = None
    # Events give some times as numbers.
    updated_at: datetime | float | None = None
    suspended_at: datetime | float | None = None

    def changed_at(self) -> float:
        times = (self.updated_at or 0, self.suspended_at or 0)
        return max(time.timestamp() if isinstance(time, datetime) else time for time in times)


class _Membership(Struct):
    user: Account | None = None


class AccountEvent(Struct):
    """The body of an `installation`, `installation_repositories`, `installation_target` or `organization`."""

    installation: Installation | None = None
    repositories: list[Repository] | None = None
    repositories_added: list[Repository] | None = None
    repositories_removed: list[Repository] | None = None
    account: Account | None = None
    organization: Account | None = None
    membership: _Membership = field(default_factory=_Membership)


class _Repositories(Struct):
    repositories: list[Repository]


async def list_installations(app: ApiClient) -> list[Installation]:
    return await app.all("/app/installations", list[Installation])


async def is_uninstalled(app: ApiClient, installation_id: int) -> bool:
    return await unless_gone(app.request("GET", f"/app/installations/{installation_id}")) is None


async def installed_repositories(installation: ApiClient) -> AsyncIterator[list[Resource]]:
    async for page in installation.pages("/installation/repositories", WHOLE_PAGES):
        yield [one.resource() for one in page.read(_Repositories).repositories]


async def organization_repositories(client: ApiClient, organization: str) -> list[Resource]:
    return [one.resource() for one in await client.all(f"/orgs/{organization}/repos", list[Repository])]


async def list_members(client: ApiClient, organization: str) -> dict[str, str]:
    """Logins by user id."""
    members = await client.all(f"/orgs/{organization}/members", list[Account])
    return {str(one.id): one.login for one in members if one.id is not None and one.login}


async def has_left(client: ApiClient, organization: str, login: str) -> bool:
    """GitHub says 404 only to those who see every member. To others it says 403."""
    try:
        await client.request("GET", f"/orgs/{organization}/memberships/{login}")
    except ApiRefused as refused:
        return refused.status == 404
    return False
