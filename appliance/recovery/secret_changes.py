"""Noticing that a source's secret was corrected, after which its refused events are worth asking for."""

import hashlib
from collections.abc import Iterable

from appliance.config.settings import Settings
from appliance.model.transaction import Transaction
from appliance.store.rows import execute_rows, json_list


def fingerprints(settings: Settings) -> list[tuple[str, str]]:
    # Short enough to tell a change, and too short to confirm a guess at the secret.
    return [
        (name, hashlib.sha256(json_list(one.value for one in source.secret).encode()).hexdigest()[:6])
        for name, source in settings.sources.items()
    ]


def note_secrets(txn: Transaction, settings: Settings, verified_at: Iterable[str] = ()) -> None:
    """`verified_at` names the sources that have just verified a delivery."""
    execute_rows(
        txn.db,
        """INSERT INTO source_secrets (source, fingerprint) {rows}
        ON CONFLICT DO UPDATE SET fingerprint = excluded.fingerprint, is_untried = 1
        WHERE fingerprint != excluded.fingerprint""",
        fingerprints(settings),
    )
    txn.db.execute(
        """UPDATE source_secrets SET is_untried = 0, proved_at = ?
        WHERE is_untried AND source IN (SELECT value FROM json_each(?))""",
        (txn.now, json_list(verified_at)),
    )
