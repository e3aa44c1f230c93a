"""Keeping the encryption keys in step with the settings, and knowing which of them bodies still need."""

from collections.abc import Sequence

import apsw

from appliance.config.settings import Settings
from appliance.inbox.inbox import Inbox
from appliance.inbox.packing import KEY_ID_BYTES, SEALED, Key
from appliance.model.delivery import Delivery
from appliance.model.transaction import Transaction
from appliance.store.rows import fetch_all

_KEY_ID = f"substr(packed, 2, {KEY_ID_BYTES})"
_IS_SEALED = f"substr(packed, 1, 1) = x'{SEALED.hex()}'"


class Keyring:
    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox
        self._accounted_for: set[str] = set()
        inbox.current.follow(self._take_settings)
        inbox.acceptor.on_stored.append(self._note_use)

    async def trouble(self) -> str | None:
        """What is wrong, if stored bodies need a key that the settings do not have."""
        missing = await self._inbox.store.read(_keys_in_use, self._accounted_for)
        if not missing:
            return None
        return (
            f"stored bodies are encrypted with key {' and '.join(missing)}, which is not in the settings, "
            "and Hookstead does not start without it. Put it under [encryption] as `key` or in `old_keys`; "
            f"or, if it is gone for good, give those bodies up with lost_keys = {missing}"
        )

    def _take_settings(self, settings: Settings) -> None:
        section = settings.encryption
        keys = [Key(secret.value) for secret in section.secrets()] if section else []
        self._inbox.packer.use_keys(keys[0] if section and section.key else None, keys)
        self._accounted_for = {key.id.hex() for key in keys}.union(section.lost_keys if section else ())

    def _note_use(self, txn: Transaction, deliveries: Sequence[Delivery]) -> None:
        # From the stored bytes, since the key may have changed while these waited for their commit.
        if self._inbox.packer.keys:
            txn.db.execute(
                f"""INSERT INTO body_keys SELECT {_KEY_ID}, min(delivery_id), max(delivery_id) FROM bodies
                WHERE delivery_id >= ? AND {_IS_SEALED} GROUP BY 1
                ON CONFLICT DO UPDATE SET last_delivery_id = excluded.last_delivery_id""",
                (deliveries[0].id,),
            )


def _keys_in_use(db: apsw.Connection, other_than: set[str]) -> list[str]:
    sql = f"SELECT 1 FROM bodies WHERE {_KEY_ID} = ? AND delivery_id BETWEEN ? AND ? AND {_IS_SEALED} LIMIT 1"
    uses = fetch_all(db, "SELECT * FROM body_keys")
    return [use[0].hex() for use in uses if use[0].hex() not in other_than and db.execute(sql, use).get]
