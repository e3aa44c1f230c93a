"""[sources.NAME]: one URL, with a provider and its secrets."""

from appliance.config.sections.source_api import SourceApi
from appliance.config.suggest import unknown
from appliance.config.values import Secrets
from appliance.providers.base import Provider
from appliance.providers.registry import PROVIDERS


class Source(SourceApi, kw_only=True, forbid_unknown_fields=True):
    provider: str
    secret: Secrets
    path: str | None = None

    def __post_init__(self) -> None:
        self.provider = self.provider.strip().lower()
        if self.provider not in PROVIDERS:
            raise ValueError(unknown("provider", self.provider, PROVIDERS))
        if self.path is not None and (not self.path.startswith("/") or set(self.path) & set("?# ")):
            raise ValueError('path must start with a slash and have no query, as in "/api/github/webhook"')
        self.check_api()
        self.sender()

    def sender(self) -> Provider:
        """The provider, set up with this source's options and secrets."""
        return PROVIDERS[self.provider](self, [secret.value for secret in self.secret])
