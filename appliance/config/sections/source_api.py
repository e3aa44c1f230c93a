"""The keys of [sources.NAME] that give access to the provider's API."""

from appliance.config.values import Positive, Secret, WebUrl
from appliance.providers.base import ProviderOptions

# Those whose API can say what we missed.
RECOVERABLE = ("github", "gitlab", "outline", "slack", "stripe")
_HOSTED_AT = {"gitlab": "https://gitlab.com", "outline": "https://app.getoutline.com"}


class SourceApi(ProviderOptions, kw_only=True):
    provider: str
    api_url: WebUrl | None = None
    token: Secret | None = None
    app_id: Positive | None = None
    private_key: Secret | None = None
    # A GitHub App's OAuth credentials, for signing in to the console with GitHub.
    client_id: str | None = None
    client_secret: Secret | None = None

    @property
    def has_credential(self) -> bool:
        return self.token is not None or self.private_key is not None

    def check_api(self) -> None:
        if (self.app_id is None) != (self.private_key is None):
            raise ValueError("a GitHub App needs both app_id and private_key")
        if self.private_key and self.provider != "github":
            raise ValueError("app_id and private_key are only for the github provider")
        if self.private_key and "PRIVATE KEY-----" not in self.private_key.value:
            raise ValueError('private_key is not a PEM key; write { file = "…" } with the .pem from GitHub')
        if self.token and self.provider not in RECOVERABLE:
            raise ValueError(
                f"token is for the API of {', '.join(RECOVERABLE)}; what the sender proves goes in secret"
            )
        if self.token and not all("!" <= letter <= "~" for letter in self.token.value.strip()):
            raise ValueError("token must be one word of plain ASCII")
        # These are often self-hosted, and a guess would hand the token to a stranger.
        if self.token and not self.api_url and self.provider in _HOSTED_AT:
            raise ValueError(f'token needs api_url: your server, or "{_HOSTED_AT[self.provider]}"')
        if self.api_url and set(self.api_url) & set("@?#"):
            raise ValueError("api_url must hold no user, password or query")
