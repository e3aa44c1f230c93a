"""The keys of [sources.NAME] that give access to the provider's API."""

from appliance.config.values import Secret, WebUrl
from appliance.providers.base import ProviderOptions


class SourceApi(ProviderOptions, kw_only=True):
    api_url: WebUrl | None = None
    token: Secret | None = None
    app_id: int | None = None
    private_key: Secret | None = None
    # A GitHub App's OAuth credentials, for signing in to the console with GitHub.
    client_id: str | None = None
    client_secret: Secret | None = None

    def check_api(self) -> None:
        if (self.app_id is None) != (self.private_key is None):
            raise ValueError("a GitHub App needs both app_id and private_key")
