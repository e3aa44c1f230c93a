"""Which workspaces follow a delivery, and which routes take it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct

from appliance.config.settings import Settings
from appliance.model.scope import Scope
from appliance.model.task import NO_WORKSPACE, Queue


@dataclass(frozen=True)
class BuiltInRoute:
    name: str
    # It takes what falls in any of these. With none, it is off.
    scopes: Callable[[Settings], Sequence[Scope]]
    # Otherwise a delivery makes one task in all, under no workspace.
    per_workspace: bool = True
    takes_recovered: bool = False


class Subject(NamedTuple):
    """All that routing looks at."""

    source: str
    event: str
    resource: str | None
    recovered: bool


class Audience(NamedTuple):
    workspaces: tuple[str, ...]
    queues: tuple[Queue, ...]


class Mismatch(Struct):
    workspace: str
    route: str
    reason: str


class _Subscription(NamedTuple):
    queue: Queue
    scopes: Sequence[Scope]
    takes_recovered: bool


class Routing:
    """The answer for one version of the settings."""

    def __init__(self, settings: Settings, built_in: Sequence[BuiltInRoute] = ()) -> None:
        self._followed = {name: workspace.scope() for name, workspace in settings.workspaces.items()}
        self._subscriptions = [
            _Subscription(Queue(settings.workspace_of(route), name), [route.scope()], route.recovered)
            for name, route in settings.routes.items()
        ] + [
            _Subscription(Queue(workspace, route.name), scopes, route.takes_recovered)
            for route in built_in
            if (scopes := route.scopes(settings))
            for workspace in (settings.workspaces if route.per_workspace else [NO_WORKSPACE])
        ]
        self.queues = [subscription.queue for subscription in self._subscriptions]
        self.audience = lru_cache(maxsize=8192)(self._audience)

    def mismatches(self, subject: Subject) -> list[Mismatch]:
        return [Mismatch(*queue, reason) for queue, reason in self._verdicts(subject) if reason]

    def _audience(self, subject: Subject) -> Audience:
        return Audience(
            tuple(name for name, scope in self._followed.items() if not scope.mismatch(*subject[:3])),
            tuple(queue for queue, reason in self._verdicts(subject) if not reason),
        )

    def _verdicts(self, subject: Subject) -> Iterator[tuple[Queue, str | None]]:
        for queue, scopes, takes_recovered in self._subscriptions:
            followed = self._followed.get(queue.workspace)
            reasons = [scope.mismatch(*subject[:3]) for scope in scopes]
            if followed and (reason := followed.mismatch(*subject[:3])):
                yield queue, f"workspace {queue.workspace} does not follow it: {reason}"
            elif all(reasons):
                yield queue, reasons[0] if len(reasons) == 1 else "it has no use for this event"
            elif subject.recovered and not takes_recovered:
                yield queue, "it takes no deliveries that were fetched from the provider's API"
            else:
                yield queue, None
