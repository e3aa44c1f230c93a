"""Reading what changed from a provider's API, a page at a time, as the webhooks that would have told us."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Literal, NamedTuple

from appliance.model.activity import Repository
from appliance.model.delivery import Resource
from appliance.providers.client import ApiClient

# Where a feed goes on, as JSON of its own choosing. It is empty at the start.
Place = dict[str, Any]


class Event(NamedTuple):
    """A webhook, short of its id and signature."""

    headers: dict[str, str]
    body: Mapping[str, object]
    # Where the sender puts a delivery's id.
    id_headers: tuple[str, ...] = ()
    id_field: str | None = None


class Window(NamedTuple):
    since: float
    until: float
    # Also look for changes to older things, where the API lists only by the time of creation.
    is_deep: bool = False
    # Of the first page, as the last complete pass saw it.
    etag: str | None = None


class Changed(NamedTuple):
    """One thing that a feed lists."""

    # Names this version of it, so that it is looked into only once.
    key: str
    at: float
    # Given the state that we hold it in, if it has an `item_id` and we do. It may call the API.
    events: Callable[[str | None], Awaitable[list[Event]]]
    item_id: str | None = None
    # For people, as in "pull request 12". Given wherever `events` calls the API, and so can fail.
    name: str = ""


class Listing(NamedTuple):
    changed: list[Changed]
    # None after the last page.
    next: Place | None
    etag: str | None = None


# Each call makes one request, so that a pass gets on under any rate limit.
Feed = Callable[[Window, Place], Awaitable[Listing]]


class Changes(ABC):
    """The feeds of one resource."""

    client: ApiClient
    resource: Resource

    @abstractmethod
    def feeds(self) -> Mapping[str, Feed]:
        """By the kind of thing that they list."""

    async def poll(self, run_id: str) -> list[Event]:
        """The present state of a run and its jobs."""
        return []

    def about_itself(self, held: Repository) -> list[Event]:
        """What we missed of the resource itself, such as a new name."""
        return []


def transition(
    held: str | None, created_at: float, closed_at: float | None, since: float
) -> Literal["opened", "closed", "reopened", "edited"]:
    """What we missed of an issue or pull request. A comment after a merge must not look like another."""
    if closed_at is not None:
        return "closed" if held == "open" or (held is None and closed_at >= since) else "edited"
    if held is None:
        return "opened" if created_at >= since else "edited"
    return "reopened" if held == "closed" else "edited"
