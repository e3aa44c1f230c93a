"""A caller whose credential has been checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

from appliance.config.settings import Settings
from appliance.config.suggest import unknown
from appliance.model.errors import Forbidden, NotFound
from appliance.model.scope import EVERYTHING, Scope, Sight

# Each may do all that those before it may. A guest sees CI and pull requests, but no delivery.
Role = Literal["guest", "viewer", "member", "admin"]
GrantedRole = Literal["viewer", "member", "admin"]
# What a URL asks for: a role in at least one workspace, or one of the others.
# "anyone" still needs a valid credential; "public" does not.
Need = Role | Literal["public", "anyone", "metrics", "pull", "instance"]

_ROLES: tuple[str, ...] = get_args(Role)


def lesser(one: Role, other: Role) -> Role:
    return min(one, other, key=_ROLES.index)


@dataclass(frozen=True)
class Caller:
    name: str
    is_instance_admin: bool = False
    roles: Mapping[str, Role] = field(default_factory=dict)
    # For each workspace where the caller is only a guest, the part of it that they see.
    guest_scopes: Mapping[str, Scope] = field(default_factory=dict)
    reads_metrics: bool = False
    pull_route: str | None = None
    # The person behind the credential, if there is one.
    user: str | None = None
    # Only for a browser's sign-in: what its forms must send back.
    csrf_token: str | None = field(default=None, repr=False)

    def has_role(self, role: Role, workspace: str) -> bool:
        held = self.roles.get(workspace)
        return self.is_instance_admin or (held is not None and _ROLES.index(held) >= _ROLES.index(role))

    def meets(self, need: Need) -> bool:
        if self.is_instance_admin or need in ("public", "anyone"):
            return True
        match need:
            case "instance":
                return False
            case "metrics":
                return self.reads_metrics
            case "pull":
                return self.pull_route is not None
            case _:
                return any(self.has_role(need, workspace) for workspace in self.roles)

    def require(self, need: Need) -> None:
        if not self.meets(need):
            words = {"instance": "an instance admin", "metrics": "a metrics token", "pull": "a pull token"}
            raise Forbidden(f"this needs {words.get(need, f'the {need} role')}")

    def sight(self, settings: Settings, role: Role, workspace: str | None = None) -> Sight:
        """The workspaces where the caller has this role; or just the one named."""
        if self.is_instance_admin and workspace is None:
            return EVERYTHING
        seen = {
            name: self.guest_scopes.get(name) or declared.scope()
            for name, declared in settings.workspaces.items()
            if self.has_role(role, name)
        }
        if workspace is not None and workspace not in seen:
            raise NotFound(unknown("workspace", workspace, seen))
        return Sight(seen if workspace is None else {workspace: seen[workspace]})


STRANGER = Caller("")
