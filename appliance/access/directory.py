"""Every user and credential, held in memory so that checking a request reads no database."""

import hashlib
import secrets
from collections.abc import Callable
from typing import Concatenate, Literal, ParamSpec, TypeVar

import apsw
import msgspec
from msgspec import Struct

from appliance.access.caller import GrantedRole
from appliance.model.errors import NotFound
from appliance.model.transaction import Transaction
from appliance.store.store import Store

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")
Kind = Literal["link", "session", "token"]

# Of each kind, for each user. One more ends the oldest.
MOST_SIGN_INS = 20


class User(Struct, array_like=True):
    name: str
    instance_admin: bool
    disabled: bool
    password_hash: str | None
    github_source: str | None
    github_id: str | None
    organizations: list[str]
    created_at: float
    signed_in_at: float | None
    roles: dict[str, GrantedRole]


class TokenScope(Struct, kw_only=True, forbid_unknown_fields=True):
    """A token's name, and the one thing that it may do."""

    name: str
    role: GrantedRole | None = None
    # Without one, the role holds in every workspace.
    workspace: str | None = None
    metrics: bool = False
    pull_route: str | None = None
    instance_admin: bool = False


class Credential(Struct, array_like=True):
    id: int
    kind: Kind
    user: str | None
    scope: TokenScope | None
    created_at: float
    expires_at: float | None
    used_at: float | None


_Snapshot = tuple[dict[str, User], dict[str, Credential]]


class Directory:
    def __init__(self, store: Store) -> None:
        self.users: dict[str, User] = {}
        # By the hash of their secrets.
        self.credentials: dict[str, Credential] = {}
        self.on_change: list[Callable[[], None]] = []
        self._store = store

    async def load(self) -> None:
        self._adopt(await self._store.read(_snapshot))

    async def change(
        self,
        write: Callable[Concatenate[Transaction, Arguments], Result],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        """Commit a change, which is in force by the time this returns."""

        def write_and_reload(txn: Transaction) -> Result:
            result = write(txn, *args, **kwargs)
            self.reload_after(txn)
            return result

        return await self._store.write(write_and_reload)

    def reload_after(self, txn: Transaction) -> None:
        snapshot = _snapshot(txn.db)
        txn.after_commit.append(lambda: self._adopt(snapshot))

    def user(self, name: str) -> User:
        if found := self.users.get(name.strip().lower()):
            return found
        # No other name is suggested, since a workspace's admin may know only those in it.
        raise NotFound(f"there is no user named {name[:100]!r}")

    def credential(self, kind: Kind, secret: str, now: float) -> Credential | None:
        found = self.credentials.get(hash_of(secret))
        is_live = found and found.kind == kind and (found.expires_at is None or now < found.expires_at)
        return found if is_live else None

    def announce_change(self) -> None:
        for listener in self.on_change:
            listener()

    def _adopt(self, snapshot: _Snapshot) -> None:
        self.users, self.credentials = snapshot
        self.announce_change()


def hash_of(secret: str) -> str:
    # The secrets are 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def issue(
    txn: Transaction, kind: Kind, user: str | None, seconds: float | None, scope: TokenScope | None = None
) -> str:
    """Add a credential and give its secret, which is never known again."""
    secret = ("hks_" if kind == "token" else "") + secrets.token_urlsafe(32)
    scope_json = scope and msgspec.json.encode(scope).decode()
    txn.db.execute("DELETE FROM credentials WHERE expires_at <= ?", (txn.now,))
    txn.db.execute(
        "INSERT INTO credentials (hash, kind, user, scope, created_at, expires_at) VALUES (?, ?, ?, ?, ?, ?)",
        (hash_of(secret), kind, user, scope_json, txn.now, seconds and txn.now + seconds),
    )
    if kind != "token":
        txn.db.execute(
            """DELETE FROM credentials WHERE id IN (
                SELECT id FROM credentials WHERE user = ? AND kind = ? ORDER BY id DESC LIMIT -1 OFFSET ?
            )""",
            (user, kind, MOST_SIGN_INS),
        )
    return secret


def revoke(txn: Transaction, credential_id: int) -> bool:
    txn.db.execute("DELETE FROM credentials WHERE id = ?", (credential_id,))
    return txn.db.changes() == 1


def _snapshot(db: apsw.Connection) -> _Snapshot:
    both = db.execute(
        """SELECT json_array(
            json((SELECT json_group_object(name, json_array(
                name, instance_admin, disabled, password_hash, github_source, github_id, json(organizations),
                created_at, signed_in_at,
                json((SELECT json_group_object(workspace, role) FROM roles WHERE user = name))
            )) FROM users)),
            json((SELECT json_group_object(
                hash, json_array(id, kind, user, json(scope), created_at, expires_at, used_at)
            ) FROM credentials))
        )"""
    ).get
    return msgspec.json.decode(both, type=_Snapshot, strict=False)
