"""Users, their roles, and the audit log."""

from msgspec import Struct

from appliance.access.accounts import FIRST_USER, Accounts, UserSummary, summary_of
from appliance.access.audit import AuditEntry, AuditLog, AuditQuery
from appliance.access.caller import Caller, GrantedRole, Role
from appliance.api.endpoints import Endpoints
from appliance.api.listing import page_of
from appliance.config.settings import Settings
from appliance.model.errors import Conflict, UserError
from appliance.model.paging import Page, PageQuery
from appliance.model.scope import Sight

endpoints = Endpoints()


class Me(Struct):
    name: str
    instance_admin: bool
    roles: dict[str, Role]


class Grant(Struct, kw_only=True, forbid_unknown_fields=True):
    # None takes the role away.
    role: GrantedRole | None = None
    # May be left out while the caller administers only one.
    workspace: str | None = None


class NewUser(Grant, kw_only=True):
    name: str
    instance_admin: bool = False


class InstanceAdmin(Struct, forbid_unknown_fields=True):
    instance_admin: bool = True


class NewPassword(Struct, forbid_unknown_fields=True):
    password: str


class LinkFor(Struct, forbid_unknown_fields=True):
    name: str | None = None


class SignInLink(Struct):
    name: str
    path: str
    admin_url: str | None


@endpoints.get("/me", needs="anyone")
async def me(caller: Caller) -> Me:
    """Say whose credential this is, and its roles."""
    return Me(caller.name, caller.is_instance_admin, dict(caller.roles))


@endpoints.get("/users", needs="admin")
async def users(accounts: Accounts, sight: Sight, query: PageQuery) -> Page[UserSummary]:
    """List users. A workspace's admin sees those with a role in it."""
    seen = (_as_seen(accounts, sight, name) for name in sorted(accounts.directory.users))
    return page_of([user for user in seen if sight.workspaces is None or user.roles], query)


@endpoints.post("/users", needs="instance")
async def add_user(accounts: Accounts, settings: Settings, sight: Sight, body: NewUser) -> UserSummary:
    """Add a local account. It has no password until one is set; a sign-in link gets its owner in."""
    workspace = body.role and _one_workspace(settings, sight)
    user = await accounts.add(body.name, body.instance_admin)
    if workspace:
        await accounts.set_role(user.name, workspace, body.role)
    return _as_seen(accounts, sight, user.name)


@endpoints.post("/users/{name}/role", needs="admin")
async def set_role(
    accounts: Accounts, settings: Settings, sight: Sight, name: str, body: Grant
) -> UserSummary:
    """Give a user a role in a workspace, or with no `role` take it away."""
    await accounts.set_role(name, _one_workspace(settings, sight), body.role)
    return _as_seen(accounts, sight, name)


@endpoints.post("/users/{name}/instance-admin", needs="instance")
async def set_instance_admin(
    accounts: Accounts, caller: Caller, sight: Sight, name: str, body: InstanceAdmin
) -> UserSummary:
    """Make a user an instance admin, or stop them being one."""
    if not body.instance_admin:
        _refuse_self(accounts, caller, name)
    await accounts.set_instance_admin(name, body.instance_admin)
    return _as_seen(accounts, sight, name)


@endpoints.post("/users/{name}/password", needs="instance")
async def set_password(accounts: Accounts, sight: Sight, name: str, body: NewPassword) -> UserSummary:
    """Set a local account's password, which signs it out everywhere."""
    await accounts.set_password(name, body.password)
    return _as_seen(accounts, sight, name)


@endpoints.post("/users/{name}/disable", needs="instance")
async def disable_user(accounts: Accounts, caller: Caller, sight: Sight, name: str) -> UserSummary:
    """End all of a user's roles, sign-ins and tokens, and keep them from signing in."""
    _refuse_self(accounts, caller, name)
    await accounts.disable(name)
    return _as_seen(accounts, sight, name)


@endpoints.post("/users/{name}/enable", needs="instance")
async def enable_user(accounts: Accounts, sight: Sight, name: str) -> UserSummary:
    """Let a disabled user sign in again. Their roles do not come back."""
    await accounts.enable(name)
    return _as_seen(accounts, sight, name)


@endpoints.delete("/users/{name}", needs="instance")
async def remove_user(accounts: Accounts, caller: Caller, sight: Sight, name: str) -> UserSummary:
    """Remove a user with their roles, sign-ins and tokens."""
    _refuse_self(accounts, caller, name)
    removed = _as_seen(accounts, sight, name)
    await accounts.remove(name)
    return removed


@endpoints.post("/sign-in-links", needs="instance")
async def make_sign_in_link(accounts: Accounts, settings: Settings, body: LinkFor) -> SignInLink:
    """Make a link that signs a user in once. With no name it is for `admin`, who is added if need be."""
    path, server = await accounts.sign_in_link(body.name), settings.server
    return SignInLink(body.name or FIRST_USER, path, server.admin_url and server.console_url())


@endpoints.get("/audit", needs="admin")
async def audit(log: AuditLog, sight: Sight, query: AuditQuery) -> Page[AuditEntry]:
    """List who changed or replayed what, newest first."""
    return await log.page(sight, query)


def _as_seen(accounts: Accounts, sight: Sight, name: str) -> UserSummary:
    user = summary_of(accounts.directory.user(name))
    user.roles = {workspace: role for workspace, role in user.roles.items() if sight.has_workspace(workspace)}
    return user


def _one_workspace(settings: Settings, sight: Sight) -> str:
    choices = list(settings.workspaces if sight.workspaces is None else sight.workspaces)
    if len(choices) != 1:
        raise UserError(f"say in which workspace: {', '.join(choices)}")
    return choices[0]


def _refuse_self(accounts: Accounts, caller: Caller, name: str) -> None:
    if accounts.directory.user(name).name == caller.user:
        raise Conflict("that would lock you out; ask another instance admin, or use `hookstead user`")
