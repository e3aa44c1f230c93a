"""People who sign in with GitHub, whose access rests on belonging to a synced organization."""

from collections.abc import Callable

import apsw

from appliance.access.accounts import end_access
from appliance.access.audit import append_entry
from appliance.access.directory import Directory, User
from appliance.model.errors import Forbidden
from appliance.model.transaction import Transaction
from appliance.store.rows import json_list

# Given a source and a user's id there, the logins of their organizations.
Lookup = Callable[[apsw.Connection, str, str], list[str]]


class GitHubUsers:
    def __init__(self, directory: Directory, organizations_of: Lookup) -> None:
        self._directory = directory
        self._organizations_of = organizations_of

    async def admit(self, source: str, github_id: str, login: str) -> User:
        """The user whom GitHub has just vouched for, added or renamed if need be."""
        name = f"{source}:{login}".lower()
        if not await self._directory.change(self._admit, source, github_id, name):
            raise Forbidden(f"{login} is not a member of an organization where this GitHub App is installed")
        return self._directory.user(name)

    def on_left(self, txn: Transaction, source: str, github_id: str) -> None:
        """Their roles, sign-ins and tokens end. As a member of another organization they may come back."""
        sql = "UPDATE users SET organizations = '[]' WHERE github_source = ? AND github_id = ? RETURNING name"
        if name := txn.db.execute(sql, (source, github_id)).get:
            end_access(txn, name)
            append_entry(txn, "GitHub", "end access on leaving an organization", {"name": name})
            self._directory.reload_after(txn)

    def _admit(self, txn: Transaction, source: str, github_id: str, name: str) -> bool:
        organizations = json_list(sorted(self._organizations_of(txn.db, source, github_id)))
        if organizations == "[]":
            return False
        # A login that was given up can be taken by someone else, who must not inherit the account.
        txn.db.execute(
            """UPDATE users SET name = name || '#' || github_id WHERE name = :name AND github_id != :id;
            INSERT INTO users (name, github_source, github_id, organizations, created_at)
            VALUES (:name, :source, :id, :organizations, :now)
            ON CONFLICT (github_source, github_id)
            DO UPDATE SET name = :name, organizations = :organizations""",
            {"name": name, "source": source, "id": github_id, "organizations": organizations, "now": txn.now},
        )
        return True
