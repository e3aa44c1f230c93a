"""[routes.NAME]: a filter and a destination."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from msgspec import Meta
from yarl import URL

from appliance.config.condition import Condition
from appliance.config.values import Globs, Positive, Secret, Secrets, Section, WebUrl
from appliance.model.handlers import Policy
from appliance.model.scope import Scope
from appliance.model.units import MINUTE, Duration
from appliance.providers import standard_signature
from appliance.providers.base import HEADER_NAME, PER_CONNECTION_HEADERS

DEFAULT_POLICIES = {
    "url": Policy(concurrency=64, leases_ahead=True),
    "command": Policy(max_attempts=1, timeout_seconds=15 * MINUTE, repeatable=False),
    "pull": Policy(concurrency=256, timeout_seconds=2 * MINUTE),
    "nats": Policy(concurrency=128, timeout_seconds=10, leases_ahead=True),
}
_SUBJECT = re.compile(r"(?:[\w/:=-]|\{source\}|\{event\})+(?:\.(?:[\w/:=-]|\{source\}|\{event\})+)*")


class Rate(float):
    """Tries a second, written like "10/s", "100/min" or "1/5s"."""

    @classmethod
    def parse(cls, written: object) -> "Rate":
        count, _, period = str(written).partition("/")
        try:
            rate = float(count) / Duration.parse(period if re.match(r"\s*\d", period) else f"1{period}")
        except (ValueError, ZeroDivisionError):
            rate = 0
        if not 1e-9 < rate < 1e9:
            raise ValueError(f'{written!r} is not a rate, such as "10/s", "100/min" or "1/5s"')
        return cls(rate)


class Nats(Section, kw_only=True):
    # It may hold a user and password, or a token.
    url: Secret
    subject: str

    def __post_init__(self) -> None:
        if not re.fullmatch(r"(?:nats|tls)://\S+", self.url.value):
            raise ValueError("url must start with nats:// or tls://")
        if not _SUBJECT.fullmatch(self.subject):
            raise ValueError('subject must be words joined by dots, such as "hooks.{source}.{event}"')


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
    pull: bool = False
    nats: Nats | None = None

    headers: dict[str, Secret] = {}
    secret: Secrets | None = None
    resign: bool = True
    cwd: Path | None = None
    env: dict[str, str] | None = None

    timeout: Duration | None = None
    concurrency: Annotated[int, Meta(ge=1, le=1000)] | None = None
    max_attempts: Positive | None = None
    backoff: Duration | None = None
    rate_limit: Rate | None = None

    def __post_init__(self) -> None:
        if sum(bool(getattr(self, kind)) for kind in DEFAULT_POLICIES) != 1:
            raise ValueError("a route needs exactly one destination: url, command, pull or nats")
        if self.command is None and (self.cwd or self.env):
            raise ValueError("cwd and env are only for a command")
        if self.command and (self.headers or self.secret or not self.resign):
            raise ValueError("headers, secret and resign are not for a command, which gets no headers")
        if any(wait is not None and wait <= 0 for wait in (self.timeout, self.backoff)):
            raise ValueError("timeout and backoff must be longer than zero")
        for name, value in self.headers.items():
            self._check_header(name, value.value)
        self.signing_keys()

    def _check_header(self, name: str, value: str) -> None:
        if not HEADER_NAME.fullmatch(name):
            raise ValueError(f"headers: {name!r} is not the name of a header")
        if not value.isprintable():
            raise ValueError(f"headers: the value of {name} has a line break or another control character")
        if name.lower() in PER_CONNECTION_HEADERS - {"host"} or name.lower().startswith("hookstead-"):
            raise ValueError(f"headers: {name} is set by Hookstead itself")
        if name.lower() == "authorization" and self.url and "@" in URL(self.url).raw_authority:
            raise ValueError("give credentials in the url or in an Authorization header, not both")

    @property
    def destination(self) -> str:
        """Its kind: url, command, pull or nats."""
        return next(kind for kind in DEFAULT_POLICIES if getattr(self, kind))

    def signing_keys(self) -> list[bytes]:
        return [standard_signature.key_of(secret.value) for secret in self.secret or ()]

    def program(self, beside: Path) -> str:
        """The command's first word. A path starts from the settings file; a bare name is sought on PATH."""
        assert self.command
        return str(beside / self.command[0]) if "/" in self.command[0] else self.command[0]

    def scope(self) -> Scope:
        return Scope(self.sources, self.events, self.resources)

    def policy(self) -> Policy:
        default = DEFAULT_POLICIES[self.destination]
        return replace(
            default,
            concurrency=self.concurrency or default.concurrency,
            max_attempts=self.max_attempts or default.max_attempts,
            backoff_seconds=self.backoff or default.backoff_seconds,
            timeout_seconds=self.timeout or default.timeout_seconds,
            spacing_seconds=1 / self.rate_limit if self.rate_limit else 0,
            leases_ahead=default.leases_ahead and not self.rate_limit,
        )
