"""The time whose deliveries the senders count as received, although this database never saw them."""

import apsw

from appliance.model.transaction import Transaction
from appliance.model.units import HOUR

# The backup may have been taken while deliveries were on their way.
MARGIN_SECONDS = 2 * HOUR


def mark_restored(db: apsw.Connection, now: float) -> None:
    """Make each hook's next check also ask for the successful events that the backup lacks."""
    db.execute(
        """INSERT INTO losses SELECT NULL, max(
            coalesce((SELECT received_at FROM receipts ORDER BY delivery_id DESC LIMIT 1), 0),
            coalesce((SELECT max(started_at) FROM job_runs), 0)
        ) - ?, ?""",
        (MARGIN_SECONDS, now),
    )


def mark_lost(txn: Transaction, source: str, since: float) -> None:
    """The same for one source, when a person says from when."""
    txn.db.execute("INSERT INTO losses VALUES (?, ?, ?)", (source, since, txn.now))


def lost_since(db: apsw.Connection, source: str, checked_at: float | None) -> float | None:
    sql = "SELECT min(since) FROM losses WHERE coalesce(source, ?1) = ?1 AND noticed_at >= ?2"
    since: float | None = db.execute(sql, (source, checked_at or 0)).get
    return since
