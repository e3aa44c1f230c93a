"""Which repositories GitHub has for us, and where their code is."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from yarl import URL

from appliance.providers.client import WHOLE_PAGES, unless_gone
from appliance.providers.github.api import DEFAULT_URL, GitHubApi

# These go into URLs and the database, so their form is checked on reading.
_FULL_NAME = r"^(?!\.\.?/)[\w.-]{1,100}/(?!\.\.?\Z)[\w.-]{1,100}\Z"
FullName = Annotated[str, Meta(pattern=_FULL_NAME)]
Id = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class Repository(Struct):
    id: Id
    full_name: FullName
    default_branch: str | None = None
    clone_url: str | None = None


class Installation(Struct):
    id: Id


class RepositoryEvent(Struct):
    """A `push`, `repository`, `installation` or `installation_repositories` event."""

    action: str | None = None
    ref: str | None = None
    deleted: bool = False
    repository: Repository | None = None
    installation: Installation | None = None
    repositories: list[Repository] | None = None
    repositories_added: list[Repository] = []
    repositories_removed: list[Repository] = []

    def subjects(self) -> list[Repository]:
        if self.repository:
            return [self.repository]
        changed = self.repositories_removed if self.action == "removed" else self.repositories_added
        return self.repositories or changed

    def moves_default_branch(self) -> bool:
        default = self.repository and f"refs/heads/{self.repository.default_branch}"
        return self.ref == default and not self.deleted


REPOSITORY_EVENT = msgspec.json.Decoder(RepositoryEvent)


class _Listing(Struct):
    repositories: list[Repository]


def site_of(api_url: str | None) -> URL:
    """Where the pages and git are, for github.com, GHE.com and Enterprise Server."""
    api = URL((api_url or DEFAULT_URL).rstrip("/"))
    if api.host == "api.github.com" or re.fullmatch(r"api\..+\.ghe\.com", api.host or ""):
        return api.with_host(str(api.host).removeprefix("api."))
    return api.with_path(api.path.removesuffix("/api/v3"))


def git_url(site: URL, full_name: str, told: str | None) -> URL:
    """What a payload told counts only on the source's own host, so none can send us elsewhere."""
    with suppress(ValueError):
        url = URL(told or "")
        if (url.scheme, url.host) == (site.scheme, site.host):
            return url.origin().with_path(url.path)
    return site / f"{full_name}.git"


async def installed_repositories(api: GitHubApi, installation_id: int) -> AsyncIterator[Repository]:
    async for reply in api.as_installation(installation_id).pages("/installation/repositories", WHOLE_PAGES):
        for repository in reply.read(_Listing).repositories:
            yield repository


async def repositories_of_token(api: GitHubApi, globs: Sequence[str]) -> AsyncIterator[Repository]:
    """Those that are named in full and, if any name is a pattern, all that the token's owner has."""
    if not api.as_user:
        return
    names = [glob.strip() for glob in globs if re.match(_FULL_NAME, glob.strip())]
    for name in names:
        # It may be another source's.
        if found := await unless_gone(api.as_user.get(f"/repos/{name}", Repository)):
            yield found
    if len(names) < len(globs):
        async for reply in api.as_user.pages("/user/repos", WHOLE_PAGES):
            for repository in reply.read(list[Repository]):
                yield repository
