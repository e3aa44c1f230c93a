"""A sender's own record of what it sent to one hook."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterable
from typing import ClassVar, Protocol, TypeVar

from msgspec import Struct
from yarl import URL

from appliance.providers.client import ApiRefused
from appliance.providers.feeds import Event


class LogEntry(Struct, kw_only=True, gc=False):
    """One try at sending an event."""

    attempt_id: str
    provider_id: str
    # This and `is_redelivery` are None where the log does not say.
    at: float | None
    # Zero if there was no answer.
    status: int
    event: str
    is_redelivery: bool | None = None
    resource_key: str | None = None
    ref: str | None = None

    @property
    def succeeded(self) -> bool:
        return 200 <= self.status < 300


LogPages = AsyncGenerator[list[LogEntry], None]


class HookLog(ABC):
    # The least time between two requests to resend.
    spacing_seconds: ClassVar[float] = 1
    # Set by `pages` if the sender has stopped sending to this hook.
    disabled: str | None = None

    @abstractmethod
    def pages(self, since: float, with_successes: bool) -> LogPages:
        """Newest first. It may give more than is asked for."""

    @abstractmethod
    async def resend(self, attempt_id: str) -> Event | None:
        """Have the event sent again; or, where the sender cannot, fetch it."""

    async def ref_of(self, push: LogEntry) -> str | None:
        return push.ref


class _HasUrl(Protocol):
    @property
    def url(self) -> str: ...


Registered = TypeVar("Registered", bound=_HasUrl)


def pointing_here(hooks: Iterable[Registered], our_urls: list[str]) -> Registered:
    """Of a sender's hooks, the one with our URL; or, since a proxy may hide our name, with our path."""
    ours = [URL(url) for url in our_urls]
    alike = [
        hook
        for hook in hooks
        if any(hook.url.partition("?")[0].rstrip("/").endswith(url.path.rstrip("/")) for url in ours)
    ]
    exact = [hook for hook in alike if any(hook.url.startswith(str(url)) for url in ours)]
    if not exact and len(alike) != 1:
        problem = "several hooks have" if alike else "no hook has"
        raise ApiRefused(f"{problem} the path {ours[0].path}; is public_url under [server] right?", 404)
    return (exact or alike)[0]
