"""Every provider, by the name that settings use."""

from appliance.providers.base import Provider
from appliance.providers.generic import Hmac, Standard, Token
from appliance.providers.gitea.webhook import Gitea
from appliance.providers.github.webhook import GitHub
from appliance.providers.gitlab.webhook import GitLab
from appliance.providers.linear import Linear
from appliance.providers.outline.webhook import Outline
from appliance.providers.sentry import Sentry
from appliance.providers.shopify import Shopify
from appliance.providers.slack.webhook import Slack
from appliance.providers.stripe.webhook import Stripe

_ALL = (GitHub, GitLab, Gitea, Slack, Outline, Stripe, Shopify, Linear, Sentry, Standard, Hmac, Token)
_ALIASES = {"forgejo": "gitea", "svix": "standard"}

PROVIDERS: dict[str, type[Provider]] = {provider.name: provider for provider in _ALL}


def provider_name(written: str) -> str:
    name = written.strip().lower()
    return _ALIASES.get(name, name)
