"""The places that alerts go to."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from appliance.config.sections.alerts import Alert
from appliance.config.settings import Settings


@dataclass(frozen=True)
class Channel:
    rule: str
    place: int
    # Safe to show: the URL's scheme, numbered if the rule has several URLs.
    name: str
    url: str = field(repr=False)

    @property
    def fingerprint(self) -> str:
        """Long enough to tell a few channels apart, and too short to confirm a guess at the URL."""
        return hashlib.sha256(self.url.encode()).hexdigest()[:8]


def channels_of(name: str, rule: Alert) -> list[Channel]:
    urls = [secret.value.strip() for secret in rule.notify]
    return [
        Channel(name, place, url.partition(":")[0].lower() + (f" #{place + 1}" if len(urls) > 1 else ""), url)
        for place, url in enumerate(urls)
    ]


def distinct_channels(rules: Mapping[str, Alert]) -> list[Channel]:
    """A URL that several rules name comes once, under the first of them."""
    found: dict[str, Channel] = {}
    for name, rule in rules.items():
        for channel in channels_of(name, rule):
            found.setdefault(channel.url, channel)
    return list(found.values())


def find_again(
    rules: Mapping[str, Alert], rule: str, place: int, fingerprint: str, others: Iterable[str]
) -> Channel | None:
    """Where a waiting alert goes now: to the same URL, or else to the one that has taken its place.

    `others` are the fingerprints of the channels that get the same message anyway.
    """
    same = [one for one in distinct_channels(rules) if one.fingerprint == fingerprint]
    successor = channels_of(rule, rules[rule])[place : place + 1] if rule in rules else []
    return next(iter(same + [one for one in successor if one.fingerprint not in others]), None)


def system_channels(settings: Settings, workspace: str) -> tuple[list[Channel], list[Channel]]:
    """Who hears of trouble in a workspace or, if that is empty, in the instance.

    The first may know its details. The second belong to workspaces that may not.
    """
    rules = settings.alerts
    concerned = {
        name: one for name, one in rules.items() if not workspace or one.workspace in (None, workspace)
    }
    if any("system" in one.on for one in rules.values()):
        # A workspace that no such rule covers must not go unwatched for another's sake.
        rules = {name: one for name, one in concerned.items() if "system" in one.on} or concerned
    is_shared = len(settings.workspaces) > 1
    informed = distinct_channels(
        {name: one for name, one in rules.items() if one.workspace in (None, workspace) or not is_shared}
    )
    urls = {channel.url for channel in informed}
    return informed, [channel for channel in distinct_channels(rules) if channel.url not in urls]
