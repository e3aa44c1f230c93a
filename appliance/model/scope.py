"""Which deliveries a workspace follows or a route takes."""

import fnmatch
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache


@lru_cache(maxsize=1024)
def _pattern(globs: tuple[str, ...]) -> re.Pattern[str]:
    # Only * and ? are special: brackets are common in names, as in dependabot[bot].
    choices = (fnmatch.translate(glob.strip().replace("[", "[[]")) for glob in globs)
    return re.compile("|".join(choices) or "(?!)", re.IGNORECASE)


def matches(globs: Iterable[str] | None, name: str | None) -> bool:
    """Whether a name fits any glob, in any letter case. No list at all means everything."""
    return globs is None or _pattern(tuple(globs)).match(name or "") is not None


def matches_event(globs: Iterable[str] | None, event: str) -> bool:
    """As `matches`, and a name also covers all below it: "pull_request" takes "pull_request.closed"."""
    return globs is None or matches([form for glob in globs for form in (glob, f"{glob.strip()}.*")], event)


@dataclass(frozen=True, slots=True)
class Scope:
    """A filter on what is known when a delivery is accepted. None leaves a part unfiltered."""

    sources: tuple[str, ...] | None = None
    events: tuple[str, ...] | None = None
    resources: tuple[str, ...] | None = None

    def mismatch(self, source: str, event: str, resource: str | None) -> str | None:
        """Why a delivery falls outside, or None if it is inside."""
        if self.sources is not None and source not in self.sources:
            return f"source {source} is not one of {', '.join(self.sources)}"
        if self.events is not None and not matches_event(self.events, event):
            return f"event {event} is not one of {', '.join(self.events)}"
        if self.resources is not None and not matches(self.resources, resource):
            return f"resource {resource or '(none)'} is not one of {', '.join(self.resources)}"
        return None


@dataclass(frozen=True, slots=True)
class Sight:
    """What one caller may see: some workspaces, each cut to a scope."""

    # None is everything, even what belongs to no workspace.
    workspaces: Mapping[str, Scope] | None = None

    def has_workspace(self, workspace: str) -> bool:
        return self.workspaces is None or workspace in self.workspaces

    def sources(self, declared: Iterable[str]) -> set[str] | None:
        """The sources that the caller's workspaces follow, or None if there is no limit."""
        if self.workspaces is None:
            return None
        scopes = self.workspaces.values()
        return {
            name for name in declared if any(one.sources is None or name in one.sources for one in scopes)
        }

    def covers(self, source: str, resource: str | None) -> bool:
        return self.workspaces is None or any(
            scope.mismatch(source, "", resource) is None for scope in self.workspaces.values()
        )


EVERYTHING = Sight()
