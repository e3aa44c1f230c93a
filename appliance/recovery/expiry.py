"""Deleting recovery's records once no log or pass can need them, or on erasure."""

from appliance.config.settings import Settings
from appliance.inbox.inbox import Inbox
from appliance.inbox.retention import sweep
from appliance.model.scope import Sight
from appliance.model.transaction import Transaction
from appliance.model.units import DAY
from appliance.providers.outline.api_changes import ALL_DOCUMENTS
from appliance.store.filters import Where
from appliance.store.rows import json_list

# Longer than any sender's log, and than any pass that starts by itself looks back.
KEPT_SECONDS = 35 * DAY


async def forget_old(inbox: Inbox) -> None:
    cutoffs = {"before": inbox.clock.cautious_now() - KEPT_SECONDS}
    await sweep(inbox.store, "missed_events", "happened_at < :before", cutoffs)
    await sweep(inbox.store, "examined", "examined_at < :before", cutoffs)
    await sweep(inbox.store, "skipped_items", "skipped_at < :before", cutoffs)
    await inbox.store.write(_forget_few, cutoffs["before"], json_list(inbox.current.settings.sources))


def forget_unfollowed(txn: Transaction, settings: Settings) -> None:
    """For erasure: whatever names a resource that no workspace follows."""
    followed = Where().covered_by(Sight({name: one.scope() for name, one in settings.workspaces.items()}))
    for table, column, named_by in (
        ("missed_events", "resource_key", "key"),
        ("newest_pushes", "resource_key", "key"),
        ("hooks", "owner", "resource"),
        ("known_resources", "key", "key"),
    ):
        txn.db.execute(
            f"""DELETE FROM {table} WHERE (source, {column}) IN (
                SELECT source, {named_by} FROM known_resources WHERE key != ? AND NOT ({followed})
            )""",
            (ALL_DOCUMENTS.key, *followed.values),
        )


def _forget_few(txn: Transaction, before: float, sources: str) -> None:
    txn.db.execute("DELETE FROM losses WHERE noticed_at < ?", (before,))
    txn.db.execute("DELETE FROM newest_pushes WHERE happened_at < ?", (before,))
    txn.db.execute("DELETE FROM syncs WHERE is_import AND progress ->> 'unfinished' IS NULL")
    for table, time in (("hooks", "heard_at"), ("known_resources", "seen_at"), ("installations", "seen_at")):
        sql = f"DELETE FROM {table} WHERE {time} < ? AND source NOT IN (SELECT value FROM json_each(?))"
        txn.db.execute(sql, (before, sources))
