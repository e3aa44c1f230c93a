"""People who sign in with GitHub, whose access rests on belonging to a synced organization."""

from collections.abc import Callable

import apsw
import msgspec

from appliance.access.accounts import end_access
from appliance.access.directory import Directory, User
from appliance.model.errors import Forbidden
from appliance.model.transaction import Transaction
from appliance.store.rows import fetch_all, json_list

# Given a source and a user's id there, the logins of their organizations.
Lookup = Callable[[apsw.Connection, str, str], list[str]]


class GitHubUsers:
    def __init__(self, directory: Directory, organizations_of: Lookup) -> None:
        self._directory = directory
        self._organizations_of = organizations_of

    async def admit(self, source: str, github_id: str, login: str) -> User:
        """The user whom GitHub has just vouched for, added or renamed if need be."""
        name = await self._directory.change(self._admit, source, github_id, f"{source}:{login}".lower())
        if name is None:
            raise Forbidden(f"{login} is not a member of an organization where this GitHub App is installed")
        return self._directory.user(name)

    async def follow_memberships(self) -> list[str]:
        """End the access of whoever has left an organization, and give their names."""
        if not any(user.github_id for user in self._directory.users.values()):
            return []
        return await self._directory.change(self._follow)

    def _admit(self, txn: Transaction, source: str, github_id: str, name: str) -> str | None:
        self._follow(txn)
        organizations = self._organizations_of(txn.db, source, github_id)
        if not organizations:
            return None
        # A login that was given up can be taken by someone else, who must not inherit the account.
        txn.db.execute(
            """UPDATE users SET name = name || '#' || github_id WHERE name = :name AND github_id != :id;
            INSERT INTO users (name, github_source, github_id, organizations, created_at)
            VALUES (:name, :source, :id, :organizations, :now)
            ON CONFLICT (github_source, github_id) DO UPDATE SET name = :name""",
            {
                "name": name,
                "source": source,
                "id": github_id,
                "organizations": json_list(sorted(organizations)),
                "now": txn.now,
            },
        )
        return name

    def _follow(self, txn: Transaction) -> list[str]:
        left = []
        sql = "SELECT name, github_source, github_id, organizations FROM users WHERE github_id NOT NULL"
        for name, source, github_id, stored in fetch_all(txn.db, sql):
            before, now = (
                msgspec.json.decode(stored),
                sorted(self._organizations_of(txn.db, source, github_id)),
            )
            if now != before:
                txn.db.execute("UPDATE users SET organizations = ? WHERE name = ?", (json_list(now), name))
                # An organization that was only renamed leaves the count as it was.
                if len(now) < len(before):
                    end_access(txn, name)
                    left.append(name)
        return left
