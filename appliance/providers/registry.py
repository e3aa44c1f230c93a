"""Every provider, by the name that settings use."""

from appliance.providers.base import Provider
from appliance.providers.github.webhook import GitHub

PROVIDERS: dict[str, type[Provider]] = {provider.name: provider for provider in (GitHub,)}
