"""The providers that report on CI and pull requests."""

from collections.abc import Callable
from typing import NamedTuple

from appliance.model.activity import Facts
from appliance.model.delivery import Delivery
from appliance.providers.github import activity as github


class Reader(NamedTuple):
    events: tuple[str, ...]
    # Raises `Unreadable`.
    read: Callable[[Delivery], Facts]


READERS = {"github": Reader(github.EVENTS, github.read)}
