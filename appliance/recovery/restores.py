"""The time whose deliveries the senders count as received, although this database never saw them."""

import apsw

from appliance.model.units import HOUR

# The backup may have been taken while deliveries were on their way.
MARGIN_SECONDS = 2 * HOUR


def mark_restored(db: apsw.Connection, now: float) -> None:
    """Call this on a database that has just come from a backup."""
    last_sign_of_life = db.execute(
        """SELECT max(
            coalesce((SELECT received_at FROM receipts ORDER BY delivery_id DESC LIMIT 1), 0),
            coalesce((SELECT max(started_at) FROM job_runs), 0)
        )"""
    ).get
    mark_lost(db, last_sign_of_life - MARGIN_SECONDS, now)


def mark_lost(db: apsw.Connection, since: float, now: float) -> None:
    """Make each hook's next check also ask for the successful events since then that we lack."""
    db.execute("INSERT INTO losses VALUES (?, ?)", (since, now))


def lost_since(db: apsw.Connection, checked_at: float | None) -> float | None:
    sql = "SELECT min(since) FROM losses WHERE noticed_at >= ?"
    since: float | None = db.execute(sql, (checked_at or 0,)).get
    return since
