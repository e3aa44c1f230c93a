"""[workspaces.NAME]: a team's slice of the deliveries."""

from appliance.config.values import Globs, Section
from appliance.model.scope import Scope


class Workspace(Section):
    sources: tuple[str, ...] | None = None
    resources: Globs | None = None

    def scope(self) -> Scope:
        return Scope(sources=self.sources, resources=self.resources)

    def follows(self, source: str, resource: str | None) -> bool:
        return self.scope().mismatch(source, "", resource) is None
