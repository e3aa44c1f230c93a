"""Settings: people, tokens, and one's own account."""

from typing import Literal

from aiohttp import web
from msgspec import Struct

from appliance.access import tokens
from appliance.access.accounts import Accounts
from appliance.access.caller import Caller, GrantedRole
from appliance.access.directory import Directory
from appliance.access.gate import Gate, cookie_name
from appliance.access.sessions import Sessions
from appliance.api import users as api
from appliance.config.settings import Settings
from appliance.console.channel import base_url, require_privacy
from appliance.console.frame import SETTINGS_TABS
from appliance.console.views import Done, Pages, View
from appliance.model.errors import Forbidden, Unauthenticated, UserError
from appliance.model.paging import PageQuery
from appliance.model.scope import Sight
from appliance.receiver.proxies import client_address

pages = Pages()

_PEOPLE, _TOKENS = "/settings/people", "/settings/tokens"


class Access(Struct, kw_only=True):
    name: str = ""
    role: GrantedRole | Literal["instance"] | None = None
    workspace: str | None = None


class TokenForm(Struct, kw_only=True):
    name: str = ""
    kind: GrantedRole | Literal["metrics", "pull", "instance"] = "viewer"
    workspace: str | None = None
    pull_route: str | None = None
    expires_in: str | None = None


class PasswordForm(Struct):
    current: str = ""
    password: str = ""
    again: str = ""


@pages.get("/settings", needs="anyone")
async def settings_page(request: web.Request, caller: Caller) -> Done:
    first = next(tab.path for tab in SETTINGS_TABS if caller.meets(tab.needs))
    return Done(str(request.rel_url.with_path(first, keep_query=True)))


@pages.get(_PEOPLE, needs="admin")
async def people(accounts: Accounts, settings: Settings, sight: Sight, query: PageQuery) -> View:
    page = await api.users(accounts, sight, query)
    return View("settings/people", page=page, own_workspaces=list(sight.workspaces or settings.workspaces))


@pages.post(_PEOPLE, needs="instance")
async def add_user(
    request: web.Request, accounts: Accounts, settings: Settings, sight: Sight, body: Access
) -> Done:
    role = None if body.role == "instance" else body.role
    wanted = api.NewUser(name=body.name, role=role, instance_admin=body.role == "instance")
    user = await api.add_user(accounts, settings, sight, wanted)
    return await make_sign_in_link(request, accounts, settings, user.name)


@pages.post("/settings/roles", needs="admin")
async def set_role(accounts: Accounts, settings: Settings, sight: Sight, body: Access) -> Done:
    if body.role == "instance":
        raise UserError("an instance admin is not a role in a workspace")
    user = await api.set_role(accounts, settings, sight, body.name, api.Grant(role=body.role))
    return Done(
        _PEOPLE, f"Made {user.name} {body.role}." if body.role else f"Took the role of {user.name} away."
    )


@pages.post(_PEOPLE + "/{name}/link", needs="instance")
async def make_sign_in_link(request: web.Request, accounts: Accounts, settings: Settings, name: str) -> Done:
    link = base_url(request, settings.server) + await accounts.sign_in_link(name)
    return Done(_PEOPLE, f"Give {name} this link. It signs them in once, within an hour:", link)


@pages.post(_PEOPLE + "/{name}/instance-admin", needs="instance")
async def set_instance_admin(
    accounts: Accounts, caller: Caller, sight: Sight, name: str, body: api.InstanceAdmin
) -> Done:
    user = await api.set_instance_admin(accounts, caller, sight, name, body)
    return Done(_PEOPLE, f"{user.name} is {'now' if user.instance_admin else 'no longer'} an instance admin.")


@pages.post(_PEOPLE + "/{name}/disable", needs="instance")
async def disable_user(accounts: Accounts, caller: Caller, sight: Sight, name: str) -> Done:
    user = await api.disable_user(accounts, caller, sight, name)
    return Done(_PEOPLE, f"Disabled {user.name}, and ended their roles, sign-ins and tokens.")


@pages.post(_PEOPLE + "/{name}/enable", needs="instance")
async def enable_user(accounts: Accounts, name: str) -> Done:
    await accounts.enable(name)
    return Done(_PEOPLE, f"Enabled {name}, who has no role until you give one.")


@pages.post(_PEOPLE + "/{name}/remove", needs="instance")
async def remove_user(accounts: Accounts, caller: Caller, sight: Sight, name: str) -> Done:
    return Done(_PEOPLE, f"Removed {(await api.remove_user(accounts, caller, sight, name)).name}.")


@pages.get(_TOKENS, needs="viewer")
async def tokens_page(directory: Directory, caller: Caller) -> View:
    return View("settings/tokens", tokens=tokens.list_tokens(directory, caller))


@pages.post(_TOKENS, needs="viewer")
async def create_token(directory: Directory, settings: Settings, caller: Caller, body: TokenForm) -> Done:
    wanted = tokens.NewToken(name=body.name, expires_in=body.expires_in)
    match body.kind:
        case "metrics":
            wanted.metrics = True
        case "pull":
            wanted.pull_route = body.pull_route
        case "instance":
            wanted.instance_admin = True
        case role:
            wanted.role, wanted.workspace = role, body.workspace
    made = await tokens.create_token(directory, settings, caller, wanted)
    return Done(_TOKENS, f"Made token {made.name}. Copy it now, since it is not shown again:", made.token)


@pages.post(_TOKENS + "/{id}/revoke", needs="viewer")
async def revoke_token(directory: Directory, caller: Caller, id: str) -> Done:
    return Done(_TOKENS, f"Revoked token {(await tokens.revoke_token(directory, caller, id)).name}.")


@pages.post("/settings/admin-token", needs="instance")
async def rotate_admin_token(gate: Gate) -> Done:
    await gate.rotate_admin_token()
    return Done(_TOKENS, "Wrote a new admin.token. The old one no longer works.")


@pages.get("/settings/account", needs="anyone")
async def account(directory: Directory, caller: Caller) -> View:
    return View("settings/account", user=directory.user(caller.name) if caller.csrf_token else None)


@pages.post("/settings/account/password", needs="anyone")
async def set_password(
    request: web.Request,
    accounts: Accounts,
    sessions: Sessions,
    settings: Settings,
    caller: Caller,
    body: PasswordForm,
) -> Done:
    require_privacy(request, settings.server)
    if not caller.csrf_token:
        raise Forbidden("a token has no password")
    if body.password != body.again:
        raise UserError("the two new passwords differ")
    if accounts.directory.user(caller.name).password_hash:
        address = client_address(request, settings.server.trusted_proxies) or ""
        try:
            await sessions.check_password(caller.name, body.current, address)
        except Unauthenticated:
            raise UserError("the present password is wrong; `hookstead user password` resets it") from None
    await accounts.set_password(caller.name, body.password, request.cookies[cookie_name(request)])
    return Done("/settings/account", "Set your password, and signed you out everywhere else.")
