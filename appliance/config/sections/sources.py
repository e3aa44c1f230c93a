"""[sources.NAME]: one URL, with a provider and its secrets."""

from appliance.config.sections.source_api import SourceApi
from appliance.config.suggest import unknown
from appliance.config.values import Secrets
from appliance.providers.base import Provider, ProviderOptions
from appliance.providers.registry import PROVIDERS, provider_name


class Source(SourceApi, kw_only=True, forbid_unknown_fields=True):
    provider: str
    secret: Secrets
    path: str | None = None

    def __post_init__(self) -> None:
        self.provider = provider_name(self.provider)
        if self.provider not in PROVIDERS:
            raise ValueError(unknown("provider", self.provider, PROVIDERS))
        if self.path is not None and (not self.path.startswith("/") or set(self.path) & set("?# ")):
            raise ValueError('path must start with a slash and have no query, as in "/api/github/webhook"')
        for key in ProviderOptions.__struct_fields__:
            if getattr(self, key) is not None and key not in PROVIDERS[self.provider].reads:
                readers = ", ".join(name for name, provider in PROVIDERS.items() if key in provider.reads)
                raise ValueError(f"{key} means nothing to provider {self.provider}; it is for {readers}")
        if self.tolerance is not None and self.tolerance <= 0:
            raise ValueError("tolerance must be longer than zero")
        self.check_api()
        self.sender()

    def sender(self) -> Provider:
        """The provider, set up with this source's options and secrets."""
        return PROVIDERS[self.provider](self, [secret.value for secret in self.secret])
