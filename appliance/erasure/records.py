"""What the features hold of a person or a workspace. Each counts for a preview, and otherwise forgets."""

from dataclasses import dataclass

import apsw

from appliance.access.accounts import end_workspace_access
from appliance.access.directory import Directory
from appliance.activity import forgetting as activity
from appliance.alerts import history as alerts
from appliance.config.settings import Settings
from appliance.erasure.redacting import BLOT
from appliance.erasure.workspaces import followed_in
from appliance.inbox.retention import sweep
from appliance.model.transaction import Transaction
from appliance.recovery import expiry
from appliance.recovery.members import Members, organizations_of
from appliance.reviews import forgetting as reviews
from appliance.store.rows import fetch_all
from appliance.store.store import Store

_ACCOUNT = "FROM users WHERE github_source = ? AND github_id = ?"
_ROLES = "FROM roles WHERE workspace = ?"
_TOKENS = "FROM credentials WHERE scope ->> 'workspace' = ?"


@dataclass(frozen=True)
class Records:
    store: Store
    directory: Directory
    members: Members

    async def logins_of(self, source: str, user_id: str) -> set[str]:
        """Their deliveries may have expired, while other people's still mention them."""
        sql = "SELECT login FROM organization_members WHERE source = ? AND user_id = ?"
        as_member = {login for (login,) in await self.store.read(fetch_all, sql, (source, user_id))}
        return as_member | (await activity.find_person(self.store, source, user_id)).logins

    async def count_person(self, source: str, user_id: str) -> dict[str, int]:
        read = self.store.read
        return {
            "activity": (await activity.find_person(self.store, source, user_id)).rows,
            "alerts": await read(alerts.count_person, source, user_id),
            "review_runs": await read(reviews.count_person, source, user_id),
            "console_users": await read(_count, _ACCOUNT, source, user_id),
            "memberships": len(await read(organizations_of, source, user_id)),
        }

    async def forget_person(self, source: str, user_id: str) -> dict[str, int]:
        """Activity comes first, since alerts are made from it."""
        write = self.store.write
        return {
            "activity": await activity.forget_person(self.store, source, user_id),
            "alerts": await write(alerts.forget_person, source, user_id),
            "review_runs": await reviews.forget_person(self.store, source, user_id),
            "console_users": await self.directory.change(_remove_account, source, user_id),
            "memberships": await write(self.members.forget, source, user_id),
        }

    async def count_workspace(self, name: str, without_it: Settings) -> dict[str, int]:
        read, followed = self.store.read, followed_in(without_it)
        return {
            "activity": await activity.count_unfollowed(self.store, without_it),
            "alerts": await read(_count, "FROM alerts WHERE workspace = ?", name),
            "review_runs": await read(_count, f"FROM review_runs WHERE NOT ({followed})", *followed.values),
            "roles_and_tokens": await read(_count, _ROLES, name) + await read(_count, _TOKENS, name),
        }

    async def forget_workspace(self, name: str, without_it: Settings) -> dict[str, int]:
        await sweep(self.store, "audit_log", "workspace = :name", {"name": name})
        await self.store.write(expiry.forget_unfollowed, without_it)
        return {
            "activity": await activity.forget_unfollowed(self.store, without_it),
            "alerts": await self.store.write(alerts.forget_workspace, name),
            "review_runs": await reviews.forget_unfollowed(self.store, without_it),
            "roles_and_tokens": await self.directory.change(end_workspace_access, name),
        }


def _count(db: apsw.Connection, rows: str, *values: str) -> int:
    count: int = db.execute(f"SELECT count(*) {rows}", values).get
    return count


def _remove_account(txn: Transaction, source: str, user_id: str) -> int:
    """What they did stays in the audit log, without their name or address."""
    removed = fetch_all(txn.db, f"DELETE {_ACCOUNT} RETURNING name", (source, user_id))
    for (name,) in removed:
        txn.db.execute(
            """UPDATE audit_log SET actor = :blot, address = NULL
            WHERE actor = :name OR substr(actor, -length(:name) - 4) = ' of ' || :name;
            UPDATE audit_log
            SET details = replace(details, ':' || json_quote(:name), ':' || json_quote(:blot))
            WHERE instr(details, json_quote(:name))""",
            {"name": name, "blot": BLOT},
        )
    return len(removed)
