"""Who belongs to which GitHub organization."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import apsw

from appliance.model.transaction import Transaction
from appliance.store.rows import execute_rows, fetch_all, json_list


class Departure(NamedTuple):
    source: str
    organization: str
    user_id: str


def is_member(db: apsw.Connection, source: str, organization: str, user_id: int | str) -> bool:
    sql = "SELECT 1 FROM organization_members WHERE source = ? AND organization = ? AND user_id = ?"
    return bool(db.execute(sql, (source, organization, str(user_id))).get)


def organizations_of(db: apsw.Connection, source: str, user_id: int | str) -> list[str]:
    sql = "SELECT organization FROM organization_members WHERE source = ? AND user_id = ?"
    return [organization for (organization,) in db.execute(sql, (source, str(user_id)))]


def logins_in(db: apsw.Connection, source: str, organization: str) -> dict[str, str]:
    sql = "SELECT user_id, login FROM organization_members WHERE source = ? AND organization = ?"
    return dict(fetch_all(db, sql, (source, organization)))


def organizations_with_members(db: apsw.Connection) -> list[tuple[str, str]]:
    """Each with its source before it."""
    return fetch_all(db, "SELECT DISTINCT source, organization FROM organization_members")


class Members:
    def __init__(self) -> None:
        # Called inside the commit that removes someone.
        self.on_left: list[Callable[[Transaction, Departure], None]] = []
        # Each is given a source and a user id, inside a commit, and says whether never to record that person.
        self.withheld: list[Callable[[apsw.Connection, str, str], bool]] = []

    def add(self, txn: Transaction, source: str, organization: str, logins: Mapping[str, str]) -> None:
        rows = [
            (source, organization, user_id, login)
            for user_id, login in logins.items()
            if not any(is_withheld(txn.db, source, user_id) for is_withheld in self.withheld)
        ]
        execute_rows(txn.db, "INSERT OR REPLACE INTO organization_members {rows}", rows)

    def remove(self, txn: Transaction, source: str, organization: str, user_ids: Iterable[str]) -> None:
        removed = fetch_all(
            txn.db,
            """DELETE FROM organization_members
            WHERE source = ? AND organization = ? AND user_id IN (SELECT value FROM json_each(?))
            RETURNING user_id""",
            (source, organization, json_list(user_ids)),
        )
        for (user_id,) in removed:
            for listener in self.on_left:
                listener(txn, Departure(source, organization, user_id))

    def disband(self, txn: Transaction, source: str, organization: str) -> None:
        self.remove(txn, source, organization, logins_in(txn.db, source, organization))

    def forget(self, txn: Transaction, source: str, user_id: str) -> int:
        """Remove someone from every organization, and give how many that were."""
        organizations = organizations_of(txn.db, source, user_id)
        for organization in organizations:
            self.remove(txn, source, organization, [user_id])
        return len(organizations)
