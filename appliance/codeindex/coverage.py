"""Which repositories the settings give to the index."""

from collections.abc import Sequence

from appliance.config.settings import Settings
from appliance.model.scope import Scope, matches


def indexed_globs(settings: Settings) -> tuple[str, ...]:
    if settings.index and settings.index.resources is not None:
        return settings.index.resources
    return settings.reviews.resources if settings.reviews else ()


def github_sources(settings: Settings) -> tuple[str, ...]:
    return tuple(name for name, source in settings.sources.items() if source.provider == "github")


def covers(settings: Settings, globs: Sequence[str], source: str, resource: str) -> bool:
    """Whether the globs name a repository that some workspace follows."""
    return (
        source in github_sources(settings)
        and matches(globs, resource)
        and any(workspace.follows(source, resource) for workspace in settings.workspaces.values())
    )


def is_indexed(settings: Settings, source: str, resource: str) -> bool:
    return covers(settings, indexed_globs(settings), source, resource)


def index_scopes(settings: Settings) -> list[Scope]:
    sources, globs = github_sources(settings), indexed_globs(settings)
    if not sources or not globs:
        return []
    # These name an account, or a repository by a name that may have just left the globs.
    anywhere = (
        "installation.created", "installation.deleted", "installation_repositories", "repository.renamed",
        "repository.transferred",
    )  # fmt: skip
    named = ("push", "repository.created", "repository.edited", "repository.deleted")
    return [Scope(sources, named, globs), Scope(sources, anywhere)]
