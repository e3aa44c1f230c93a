"""GitHub's REST API for one source: as an App, as one of its installations, or with a plain token."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from datetime import datetime
from functools import partial

import aiohttp
from msgspec import Struct

from appliance.model.clock import Clock
from appliance.model.units import MINUTE
from appliance.providers.client import ApiClient, ApiRefused, fixed

DEFAULT_URL = "https://api.github.com"
# GitHub allows ten minutes. The rest is for a clock that runs ahead.
JWT_SECONDS = 9 * MINUTE
RENEW_BEFORE_SECONDS = 5 * MINUTE
INSTALLATION_KNOWN_SECONDS = 10 * MINUTE


class _Identified(Struct):
    id: int


class _Grant(Struct):
    token: str
    expires_at: datetime


def _headers(token: str) -> Mapping[str, str]:
    return {
        "Authorization": f"Bearer {token}",
        "Accept": "application/vnd.github+json",
        "X-GitHub-Api-Version": "2022-11-28",
    }


class _ShortLived:
    """A token that is made again shortly before it expires, or once it is turned down."""

    def __init__(self, clock: Clock, make: Callable[[], Awaitable[tuple[str, float]]]) -> None:
        self._clock = clock
        self._make = make
        self._token, self._expires_at = "", 0.0
        self._making = asyncio.Lock()

    async def token(self, renew: bool = False) -> str:
        async with self._making:
            if renew or self._expires_at - self._clock.now() < RENEW_BEFORE_SECONDS:
                self._token, self._expires_at = await self._make()
            return self._token

    async def __call__(self, renew: bool) -> Mapping[str, str]:
        return _headers(await self.token(renew))


class GitHubApi:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        clock: Clock,
        url: str | None,
        token: str | None = None,
        app: tuple[int, str] | None = None,
    ) -> None:
        """`app` is the App's id and private key."""
        self._clock = clock
        self._client = partial(ApiClient, session, clock, url or DEFAULT_URL)
        self._token = token
        self._installations: dict[int, tuple[ApiClient, _ShortLived]] = {}
        self._installed_at: dict[str, tuple[int, float]] = {}
        self.as_user = self._client(fixed(_headers(token))) if token else None
        self.as_app = self._client(_ShortLived(clock, partial(self._make_jwt, *app))) if app else None

    @property
    def is_app(self) -> bool:
        return self.as_app is not None

    def as_installation(self, installation_id: int) -> ApiClient:
        return self._installation(installation_id)[0]

    async def for_repository(self, full_name: str, installation_id: int | None = None) -> ApiClient:
        """The App's installation that covers a repository, or else the plain token."""
        return await self._client_for(f"/repos/{full_name}", installation_id)

    async def for_organization(self, login: str, installation_id: int | None = None) -> ApiClient:
        return await self._client_for(f"/orgs/{login}", installation_id)

    async def git_token(self, full_name: str, installation_id: int | None = None) -> str:
        """The password, for the user `x-access-token`, that clones a repository."""
        if self.is_app and (found := installation_id or await self._installation_at(f"/repos/{full_name}")):
            return await self._installation(found)[1].token()
        assert self._token
        return self._token

    async def _client_for(self, path: str, installation_id: int | None) -> ApiClient:
        if self.is_app and (found := installation_id or await self._installation_at(path)):
            return self.as_installation(found)
        assert self.as_user
        return self.as_user

    async def _installation_at(self, path: str) -> int | None:
        """None means that the plain token is to be used."""
        if not self.as_app:
            return None
        installation_id, known_until = self._installed_at.get(path, (0, 0))
        if known_until <= self._clock.steady():
            try:
                installation_id = (await self.as_app.get(f"{path}/installation", _Identified)).id
            except ApiRefused as refused:
                if refused.status != 404:
                    raise
                if self.as_user:
                    return None
                raise ApiRefused(f"the App is not installed on {path.split('/', 2)[2]}", 404) from None
            self._installed_at[path] = installation_id, self._clock.steady() + INSTALLATION_KNOWN_SECONDS
        return installation_id

    def _installation(self, installation_id: int) -> tuple[ApiClient, _ShortLived]:
        if installation_id not in self._installations:
            token = _ShortLived(self._clock, partial(self._make_installation_token, installation_id))
            self._installations[installation_id] = self._client(token), token
        return self._installations[installation_id]

    async def _make_installation_token(self, installation_id: int) -> tuple[str, float]:
        assert self.as_app
        try:
            reply = await self.as_app.request("POST", f"/app/installations/{installation_id}/access_tokens")
        except ApiRefused:
            # The App may have been installed anew, under another id.
            self._installed_at.clear()
            raise
        grant = reply.read(_Grant)
        return grant.token, grant.expires_at.timestamp()

    async def _make_jwt(self, app_id: int, private_key: str) -> tuple[str, float]:
        now = int(self._clock.now())
        claims = {"iat": now - MINUTE, "exp": now + JWT_SECONDS, "iss": str(app_id)}
        return await asyncio.to_thread(_sign, claims, private_key), now + JWT_SECONDS


def _sign(claims: dict[str, object], private_key: str) -> str:
    import jwt

    try:
        return jwt.encode(claims, private_key, algorithm="RS256")
    except (jwt.PyJWTError, ValueError, TypeError):
        raise ApiRefused("private_key is not the RSA key that GitHub gave for the App", 401) from None
