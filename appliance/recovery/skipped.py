"""The items that a pass went on without. Each is its resource's error until it has been fetched."""

from collections.abc import Iterable

import apsw

from appliance.model.transaction import Transaction
from appliance.recovery.resources import Known
from appliance.store.rows import fetch_all, json_list


def record_skipped(txn: Transaction, known: Known, item: str, error: str) -> None:
    txn.db.execute(
        """INSERT OR REPLACE INTO skipped_items
        SELECT source, key, ?, ?, ? FROM known_resources WHERE source = ? AND key = ?""",
        (item, error, txn.now, known.source, known.key),
    )


def record_fetched(txn: Transaction, known: Known, items: Iterable[str]) -> None:
    sql = (
        "DELETE FROM skipped_items WHERE source = ? AND key = ? AND item IN (SELECT value FROM json_each(?))"
    )
    txn.db.execute(sql, (known.source, known.key, json_list(items)))


def skips_by_resource(db: apsw.Connection, source: str) -> dict[str, str]:
    """In words, which name the latest."""
    sql = """SELECT key, item, error, count(*) - 1, max(skipped_at) FROM skipped_items
        WHERE source = ? GROUP BY key"""
    remedy = "`hookstead sync --since` tries again"
    return {
        key: f"skipped {item}{f' and {more:,} more' if more else ''}: {error}; {remedy}"
        for key, item, error, more, _ in fetch_all(db, sql, (source,))
    }
