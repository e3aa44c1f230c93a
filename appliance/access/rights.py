"""What a user or a token may do under the present settings."""

from dataclasses import replace

from appliance.access.caller import Caller, Role, lesser
from appliance.access.directory import TokenScope, User
from appliance.config.settings import Settings
from appliance.model.scope import Scope, matches

ADMIN_TOKEN = Caller("admin.token", is_instance_admin=True)


def caller_for_user(user: User, settings: Settings) -> Caller:
    roles: dict[str, Role] = {name: role for name, role in user.roles.items() if name in settings.workspaces}
    guest_scopes = {
        name: scope
        for name, workspace in settings.workspaces.items()
        if name not in roles and (scope := _guest_scope(user, workspace.scope()))
    }
    roles |= dict.fromkeys(guest_scopes, "guest")
    return Caller(user.name, user.instance_admin, roles, guest_scopes, user=user.name)


def caller_for_token(scope: TokenScope, owner: Caller, settings: Settings) -> Caller:
    """A token never does more than its owner could now."""
    caller = Caller(f"token {scope.name}" + (f" of {owner.user}" if owner.user else ""), user=owner.user)
    if scope.role:
        roles = {
            name: scope.role if owner.is_instance_admin else lesser(scope.role, owner.roles[name])
            for name in settings.workspaces
            if scope.workspace in (None, name) and owner.has_role("viewer", name)
        }
        return replace(caller, roles=roles)
    if not owner.is_instance_admin:
        return caller
    return replace(
        caller,
        is_instance_admin=scope.instance_admin,
        reads_metrics=scope.metrics,
        pull_route=scope.pull_route,
    )


def _guest_scope(user: User, followed: Scope) -> Scope | None:
    """The part of a workspace that belongs to the user's organizations."""
    source = user.github_source
    if source is None or (followed.sources is not None and source not in followed.sources):
        return None
    resources = tuple(
        narrowed
        for organization in user.organizations
        for glob in followed.resources or ("*",)
        if (narrowed := _within(organization, glob.strip()))
    )
    return Scope(sources=(source,), resources=resources) if resources else None


def _within(organization: str, glob: str) -> str | None:
    owner, slash, repository = glob.partition("/")
    if slash:
        return f"{organization}/{repository}" if matches([owner], organization) else None
    return f"{organization}/*" if glob.endswith("*") and matches([glob], organization) else None
