"""The providers that report on CI and pull requests."""

from collections.abc import Callable
from typing import NamedTuple

from appliance.model.activity import Facts
from appliance.model.delivery import Delivery
from appliance.providers.gitea import activity as gitea
from appliance.providers.github import activity as github
from appliance.providers.gitlab import activity as gitlab


class Reader(NamedTuple):
    events: tuple[str, ...]
    # Raises `Unreadable`.
    read: Callable[[Delivery], Facts]


READERS = {
    "github": Reader(github.EVENTS, github.read),
    "gitlab": Reader(gitlab.EVENTS, gitlab.read),
    "gitea": Reader(gitea.EVENTS, gitea.read),
}
