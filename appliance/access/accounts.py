"""Users: adding them, their roles, and ending their access."""

import re
from datetime import datetime

from msgspec import Struct

from appliance.access.caller import GrantedRole
from appliance.access.directory import Directory, User, hash_of, issue
from appliance.access.passwords import Passwords
from appliance.model.clock import moment, optional_moment
from appliance.model.errors import Conflict, UserError
from appliance.model.transaction import Transaction
from appliance.model.units import HOUR

FIRST_USER = "admin"
LINK_PATH = "/sign-in/link"
LINK_SECONDS = HOUR

# No colon, which marks the names of those who sign in with GitHub.
_NAME = re.compile(r"[a-z0-9][a-z0-9_.@+-]{0,63}")


class UserSummary(Struct):
    name: str
    instance_admin: bool
    disabled: bool
    roles: dict[str, GrantedRole]
    has_password: bool
    organizations: list[str]
    created_at: datetime
    signed_in_at: datetime | None


def summary_of(user: User) -> UserSummary:
    return UserSummary(
        user.name, user.instance_admin, user.disabled, user.roles, user.password_hash is not None,
        user.organizations, moment(user.created_at), optional_moment(user.signed_in_at),
    )  # fmt: skip


class Accounts:
    def __init__(self, directory: Directory, passwords: Passwords) -> None:
        self.directory = directory
        self._passwords = passwords

    def has_been_signed_in_to(self) -> bool:
        return any(user.signed_in_at for user in self.directory.users.values())

    async def add(self, name: str, instance_admin: bool = False) -> User:
        name = name.strip().lower()
        if not _NAME.fullmatch(name):
            raise UserError("a user's name has up to 64 letters, digits and _ . @ + -, and no spaces")
        if not await self.directory.change(_add, name, instance_admin):
            raise Conflict(f"there is already a user named {name}")
        return self.directory.user(name)

    async def sign_in_link(self, name: str | None = None) -> str:
        """The path that signs a user in once. With no name it is for `admin`, who is added if need be."""
        if name is None and FIRST_USER not in self.directory.users:
            await self.add(FIRST_USER, instance_admin=True)
        user = self._enabled(name or FIRST_USER)
        return f"{LINK_PATH}?code={await self.directory.change(issue, 'link', user.name, LINK_SECONDS)}"

    async def set_role(self, name: str, workspace: str, role: GrantedRole | None) -> None:
        await self.directory.change(_set_role, self._enabled(name).name, workspace, role)

    async def set_instance_admin(self, name: str, instance_admin: bool) -> None:
        await self.directory.change(_set, self._enabled(name).name, "instance_admin", instance_admin)

    async def set_password(self, name: str, password: str, kept_session: str = "") -> None:
        """Whoever knew the old password is signed out."""
        user = self._enabled(name)
        if user.github_id:
            raise Conflict(f"{user.name} signs in with GitHub, and needs no password")
        password_hash = await self._passwords.hash(password)
        await self.directory.change(_set_password, user.name, password_hash, kept_session)

    async def disable(self, name: str) -> None:
        await self.directory.change(_disable, self.directory.user(name).name)

    async def enable(self, name: str) -> None:
        await self.directory.change(_set, self.directory.user(name).name, "disabled", False)

    async def remove(self, name: str) -> None:
        await self.directory.change(_remove, self.directory.user(name).name)

    async def forget_workspace(self, workspace: str) -> None:
        """So that a later workspace of the same name starts with nobody in it."""
        await self.directory.change(end_workspace_access, workspace)

    async def forget_route(self, route: str) -> None:
        """So that its pull tokens cannot claim from a later route of the same name."""
        await self.directory.change(_revoke_pull_tokens, route)

    def _enabled(self, name: str) -> User:
        user = self.directory.user(name)
        if user.disabled:
            raise Conflict(f"{user.name} is disabled; `hookstead user enable {user.name}` undoes that")
        return user


def _add(txn: Transaction, name: str, instance_admin: bool) -> bool:
    sql = "INSERT OR IGNORE INTO users (name, instance_admin, created_at) VALUES (?, ?, ?)"
    txn.db.execute(sql, (name, instance_admin, txn.now))
    return txn.db.changes() == 1


def _set(txn: Transaction, name: str, column: str, value: object) -> None:
    txn.db.execute(f"UPDATE users SET {column} = ? WHERE name = ?", (value, name))


def _set_role(txn: Transaction, name: str, workspace: str, role: GrantedRole | None) -> None:
    txn.db.execute("DELETE FROM roles WHERE user = ? AND workspace = ?", (name, workspace))
    if role:
        txn.db.execute("INSERT INTO roles VALUES (?, ?, ?)", (name, workspace, role))


def _set_password(txn: Transaction, name: str, password_hash: str, kept_session: str) -> None:
    _set(txn, name, "password_hash", password_hash)
    sql = "DELETE FROM credentials WHERE user = ? AND kind != 'token' AND hash != ?"
    txn.db.execute(sql, (name, hash_of(kept_session)))


def _disable(txn: Transaction, name: str) -> None:
    end_access(txn, name)
    _set(txn, name, "disabled", True)


def end_access(txn: Transaction, name: str) -> None:
    txn.db.execute(
        """UPDATE users SET instance_admin = false, password_hash = NULL WHERE name = :name;
        DELETE FROM roles WHERE user = :name;
        DELETE FROM credentials WHERE user = :name""",
        {"name": name},
    )


def end_workspace_access(txn: Transaction, workspace: str) -> int:
    """Remove a workspace's roles and tokens, and give how many they were."""
    txn.db.execute("DELETE FROM roles WHERE workspace = ?", (workspace,))
    roles = txn.db.changes()
    txn.db.execute("DELETE FROM credentials WHERE scope ->> 'workspace' = ?", (workspace,))
    return roles + txn.db.changes()


def _revoke_pull_tokens(txn: Transaction, route: str) -> None:
    txn.db.execute("DELETE FROM credentials WHERE scope ->> 'pull_route' = ?", (route,))


def _remove(txn: Transaction, name: str) -> None:
    txn.db.execute("DELETE FROM users WHERE name = ?", (name,))
