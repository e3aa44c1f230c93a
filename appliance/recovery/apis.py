"""Each source's API client, kept in step with the settings."""

import aiohttp

from appliance.config.current import CurrentSettings
from appliance.config.sections.sources import Source
from appliance.config.settings import Settings
from appliance.model.clock import Clock
from appliance.model.errors import UserError
from appliance.providers.client import ApiClient, fixed
from appliance.providers.github.api import GitHubApi

_DEFAULT_URLS = {"slack": "https://slack.com/api", "stripe": "https://api.stripe.com"}
# An api_url may have this path or leave it out.
_PATHS = {"gitlab": "/api/v4", "outline": "/api", "stripe": "/v1"}


class Apis:
    def __init__(self, current: CurrentSettings, session: aiohttp.ClientSession, clock: Clock) -> None:
        self.session = session
        self._clock = clock
        self._by_source: dict[str, tuple[object, GitHubApi | ApiClient]] = {}
        current.follow(self._take_settings)

    def of(self, source: str) -> GitHubApi | ApiClient | None:
        """None for a source that has no credential."""
        return self._by_source[source][1] if source in self._by_source else None

    def required(self, source: str) -> GitHubApi | ApiClient:
        if (api := self.of(source)) is None:
            raise UserError("the source no longer has a credential")
        return api

    def github(self, source: str) -> GitHubApi | None:
        api = self.of(source)
        return api if isinstance(api, GitHubApi) else None

    def _take_settings(self, settings: Settings) -> None:
        before, self._by_source = self._by_source, {}
        for name, source in settings.sources.items():
            if source.has_credential:
                access = (source.provider, source.api_url, source.token, source.app_id, source.private_key)
                # An unchanged client keeps its tokens, and what it knows of the rate limit.
                is_same = name in before and before[name][0] == access
                self._by_source[name] = before[name] if is_same else (access, self._connect(source))

    def _connect(self, source: Source) -> GitHubApi | ApiClient:
        token = source.token.value.strip() if source.token else None
        if source.provider == "github":
            app = (source.app_id, source.private_key.value) if source.app_id and source.private_key else None
            return GitHubApi(self.session, self._clock, source.api_url, token, app)
        path = _PATHS.get(source.provider, "")
        url = (source.api_url or _DEFAULT_URLS[source.provider]).rstrip("/").removesuffix(path) + path
        headers = {"Authorization": f"Bearer {token}"}
        if source.provider == "gitlab":
            headers = {"PRIVATE-TOKEN": str(token)}
        return ApiClient(self.session, self._clock, url, fixed(headers))
