"""Where a GitHub App is installed."""

from collections.abc import Sequence
from typing import Literal

import apsw

from appliance.config.settings import Settings
from appliance.model.clock import moment
from appliance.model.transaction import Transaction
from appliance.providers.github import api_accounts as github
from appliance.recovery.resources import keep_only, resources_of
from appliance.recovery.views import Installation
from appliance.store.rows import execute_rows, fetch_all
from appliance.store.store import Store

State = Literal["active", "suspended", "deleted"]


def note_installations(txn: Transaction, seen: Sequence[tuple[str, int, str | None]]) -> None:
    """By source, id and account. That one was named says nothing of its state, so a deleted one stays so."""
    execute_rows(
        txn.db,
        """INSERT INTO installations (source, id, account, seen_at) {rows}
        ON CONFLICT DO UPDATE
        SET seen_at = excluded.seen_at, account = coalesce(account, excluded.account)""",
        [(*one, txn.now) for one in seen],
    )


def record_state(
    txn: Transaction, source: str, told: github.Installation, state: State, is_current: bool = False
) -> bool:
    """Whether it was taken: an event may be late, while the API's word is current. A deletion is final."""
    account = told.account or github.Account()
    txn.db.execute(
        """INSERT INTO installations VALUES (:source, :id, :login, :type, :state, :changed_at, :now)
        ON CONFLICT DO UPDATE SET
            account = coalesce(:login, account), account_type = coalesce(:type, account_type),
            state = :state, changed_at = max(changed_at, :changed_at), seen_at = :now
        WHERE state != 'deleted' AND (:is_current OR :state = 'deleted' OR :changed_at >= changed_at)""",
        {
            "source": source, "id": told.id, "login": account.login, "type": account.type, "state": state,
            "changed_at": told.changed_at(), "now": txn.now, "is_current": is_current,
        },
    )  # fmt: skip
    is_taken = bool(txn.db.changes())
    if state == "deleted":
        keep_only(txn, source, told.id, [])
    return is_taken


def state_of(db: apsw.Connection, source: str, installation_id: int) -> State | None:
    sql = "SELECT state FROM installations WHERE source = ? AND id = ?"
    state: State | None = db.execute(sql, (source, installation_id)).get
    return state


def installations_of(db: apsw.Connection, settings: Settings, source: str) -> list[Installation]:
    repositories: dict[int | None, list[str]] = {}
    for known in resources_of(db, source):
        repositories.setdefault(known.installation_id, []).append(known.resource)
    rows = fetch_all(
        db,
        """SELECT id, account, account_type, state, seen_at, (
            SELECT count(*) FROM organization_members WHERE source = ?1 AND organization = account
        ) FROM installations WHERE source = ?1 ORDER BY state = 'deleted', account COLLATE NOCASE, id""",
        (source,),
    )
    found = []
    for number, account, account_type, state, seen_at, members in rows:
        own = repositories.get(number, [])
        names = [account, f"{account}/*", *own]
        following = [
            name
            for name, workspace in settings.workspaces.items()
            if any(workspace.follows(source, one) for one in names)
        ]
        found.append(
            Installation(
                source, str(number), account, account_type, state, len(own), members, following,
                moment(seen_at),
            )
        )  # fmt: skip
    return found


async def list_installations(store: Store, settings: Settings) -> list[Installation]:
    return [
        installation
        for name, source in settings.sources.items()
        if source.provider == "github"
        for installation in await store.read(installations_of, settings, name)
    ]
