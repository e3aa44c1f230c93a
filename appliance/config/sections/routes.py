"""[routes.NAME]: a filter and a destination."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta

from appliance.config.condition import Condition
from appliance.config.values import Globs, Positive, Section, WebUrl
from appliance.model.handlers import Policy
from appliance.model.scope import Scope
from appliance.model.units import MINUTE, Duration

_FORWARDING = Policy(concurrency=32)
_COMMANDS = Policy(max_attempts=1, timeout_seconds=15 * MINUTE, repeatable=False)


class Route(Section, kw_only=True):
    workspace: str | None = None
    sources: Globs
    events: Globs | None = None
    resources: Globs | None = None
    when: Condition | None = None
    # Also take deliveries that were fetched from the provider's API.
    recovered: bool = False
    latest: bool = False

    url: WebUrl | None = None
    command: Annotated[tuple[str, ...], Meta(min_length=1)] | None = None
    cwd: Path | None = None
    env: dict[str, str] | None = None

    timeout: Duration | None = None
    concurrency: Annotated[int, Meta(ge=1, le=1000)] | None = None
    max_attempts: Positive | None = None
    backoff: Duration | None = None

    def __post_init__(self) -> None:
        if (self.url is None) == (self.command is None):
            raise ValueError("a route needs exactly one destination: url or command")
        if self.command is None and (self.cwd or self.env):
            raise ValueError("cwd and env are only for a command")
        if any(wait is not None and wait <= 0 for wait in (self.timeout, self.backoff)):
            raise ValueError("timeout and backoff must be longer than zero")

    def program(self, beside: Path) -> str:
        """The command's first word. A path starts from the settings file; a bare name is sought on PATH."""
        assert self.command
        return str(beside / self.command[0]) if "/" in self.command[0] else self.command[0]

    def scope(self) -> Scope:
        return Scope(self.sources, self.events, self.resources)

    def policy(self) -> Policy:
        default = _COMMANDS if self.command else _FORWARDING
        return Policy(
            concurrency=self.concurrency or default.concurrency,
            max_attempts=self.max_attempts or default.max_attempts,
            backoff_seconds=self.backoff or default.backoff_seconds,
            timeout_seconds=self.timeout or default.timeout_seconds,
            repeatable=default.repeatable,
        )
