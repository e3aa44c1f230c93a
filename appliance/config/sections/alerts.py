"""[alerts.NAME]: whom to tell about what. [alerting]: what holds for all alerts."""

from typing import Literal

from appliance.config.values import Globs, Secrets, Section


class Alert(Section, kw_only=True):
    on: tuple[Literal["failure", "recovery", "system"], ...] = ("failure", "recovery")
    workspace: str | None = None
    resources: Globs | None = None
    branches: Globs | None = None
    workflows: Globs | None = None
    topics: Globs | None = None
    ignore_dependabot: bool = False
    notify: Secrets


class Alerting(Section):
    # Withhold everything addressed to people: alerts and posted reviews.
    silent: bool = False
