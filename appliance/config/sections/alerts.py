"""[alerts.NAME]: whom to tell about what. [alerting]: what holds for all alerts."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from appliance.config.values import Globs, Secret, Secrets, Section, WebUrl
from appliance.model.units import MINUTE, Duration

Occasion = Literal["failure", "recovery", "system"]

_ONE_URL = re.compile(r"\s*[A-Za-z0-9]{1,32}://[^\n]*\s*")


class Alert(Section, kw_only=True):
    on: Annotated[tuple[Occasion, ...], Meta(min_length=1)] = ("failure", "recovery")
    workspace: str | None = None
    resources: Globs | None = None
    branches: Globs | None = None
    workflows: Globs | None = None
    topics: Globs | None = None
    ignore_dependabot: bool = False
    notify: Secrets

    def __post_init__(self) -> None:
        # Only Apprise knows the rest, and it is too heavy to import for every command.
        for number, url in enumerate(self.notify, 1):
            if not _ONE_URL.fullmatch(url.value):
                raise ValueError(f'notify: entry {number} is not one URL, such as "ntfys://host/topic"')


class Alerting(Section):
    # Withhold everything addressed to people: alerts and posted reviews.
    silent: bool = False
    # A secret, since whoever knows it can fake a heartbeat.
    heartbeat_url: Secret | None = None
    heartbeat_every: Duration = Duration(MINUTE)

    def __post_init__(self) -> None:
        if self.heartbeat_url:
            try:
                WebUrl.parse(self.heartbeat_url.value)
            except ValueError as error:
                raise ValueError(f"heartbeat_url: {error}") from None
