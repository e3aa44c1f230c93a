"""API tokens."""

from datetime import datetime

from msgspec.structs import asdict

from appliance.access.caller import Caller
from appliance.access.directory import Credential, Directory, TokenScope, hash_of, issue, revoke
from appliance.config.settings import Settings
from appliance.config.suggest import unknown
from appliance.model.clock import moment, optional_moment
from appliance.model.errors import Conflict, Forbidden, NotFound, UserError
from appliance.model.text import one_line
from appliance.model.units import Duration

MOST_PER_OWNER = 200


class NewToken(TokenScope, kw_only=True):
    # A duration, such as "90d". Without one it lasts until it is revoked.
    expires_in: str | None = None


class TokenSummary(TokenScope, kw_only=True):
    id: str
    owner: str | None
    created_at: datetime
    expires_at: datetime | None
    used_at: datetime | None


class IssuedToken(TokenSummary, kw_only=True):
    token: str


async def create_token(directory: Directory, settings: Settings, by: Caller, wanted: NewToken) -> IssuedToken:
    fields = asdict(wanted)
    fields["name"] = one_line(wanted.name, 64)
    lifetime = fields.pop("expires_in")
    scope = TokenScope(**fields)
    _check(scope, settings, by)
    try:
        seconds = None if lifetime is None else Duration.parse(lifetime)
    except ValueError as error:
        raise UserError(f"expires_in: {error}") from None
    if seconds is not None and not 0 < seconds <= Duration.parse("3650d"):
        raise UserError("expires_in: give more than zero and at most 3650d, or leave it out")
    if sum(token.owner == by.user for token in list_tokens(directory, by)) >= MOST_PER_OWNER:
        raise Conflict(f"{by.name} has {MOST_PER_OWNER} tokens already; revoke one first")
    secret = await directory.change(issue, "token", by.user, seconds, scope)
    return IssuedToken(token=secret, **asdict(_summary(directory.credentials[hash_of(secret)])))


def list_tokens(directory: Directory, by: Caller) -> list[TokenSummary]:
    """Newest first: all of them for an instance admin, else the caller's own."""
    _require_person(by)
    return [
        _summary(token)
        for token in sorted(directory.credentials.values(), key=lambda token: -token.id)
        if token.kind == "token" and (by.is_instance_admin or token.user == by.user)
    ]


async def revoke_token(directory: Directory, by: Caller, token_id: str) -> TokenSummary:
    for token in list_tokens(directory, by):
        if token.id == token_id:
            await directory.change(revoke, int(token.id))
            return token
    raise NotFound(f"there is no token {token_id[:40]!r}; `hookstead token list` gives the ids")


def _require_person(by: Caller) -> None:
    # Or a leaked token could make another that outlives its own revocation.
    if not by.is_instance_admin and not by.csrf_token:
        raise Forbidden("tokens are managed in the console, or with an instance admin's token")


def _check(scope: TokenScope, settings: Settings, by: Caller) -> None:
    _require_person(by)
    if not scope.name:
        raise UserError("give the token a name that says what uses it")
    if sum(map(bool, (scope.role, scope.metrics, scope.pull_route, scope.instance_admin))) != 1:
        raise UserError("a token has exactly one of: a role, metrics, a pull route, or instance admin")
    if scope.role:
        by.require(scope.role)
        by.sight(settings, scope.role, scope.workspace)
        return
    by.require("instance")
    if scope.workspace:
        raise UserError("a workspace goes only with a role")
    pull_routes = [name for name, route in settings.routes.items() if route.pull]
    if scope.pull_route and scope.pull_route not in pull_routes:
        raise NotFound(unknown("pull route", scope.pull_route, pull_routes))


def _summary(token: Credential) -> TokenSummary:
    assert token.scope
    return TokenSummary(
        id=str(token.id),
        owner=token.user,
        created_at=moment(token.created_at),
        expires_at=optional_moment(token.expires_at),
        used_at=optional_moment(token.used_at),
        **asdict(token.scope),
    )
