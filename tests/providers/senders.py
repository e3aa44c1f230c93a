"""Every provider as a test needs it: alone, or as a source."""

from multidict import CIMultiDict

from appliance.providers.base import ProviderOptions
from appliance.providers.registry import PROVIDERS

# In a form that every provider takes.
SECRET = "whsec_" + "bmV3" * 8
OLD_SECRET = "whsec_" + "b2xk" * 8
NOW = 1_700_000_000


def provider(name, *secrets, **options):
    return PROVIDERS[name](ProviderOptions(**options), secrets or [SECRET])


def describe(name, headers, body, **options):
    return provider(name, **options).describe(CIMultiDict(headers), body)


def signed(sender, body=None, event=None, now=NOW):
    sample = sender.sample(event, body, now)
    headers = CIMultiDict(sample.headers)
    headers.update(sender.sign(headers, sample.body, now))
    return headers, sample.body


def source(name, more=""):
    return f'[sources.{name}]\nprovider = "{name}"\nsecret = "{SECRET}"\n{more}\n'


def forwarding(name, destination, more=""):
    return f'{source(name)}[routes.app]\nsources = ["{name}"]\nurl = "{destination.url}"\n{more}\n'
