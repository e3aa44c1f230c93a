"""Remembering who was erased without knowing who they are, so that nothing fetches them again."""

import asyncio
import hmac
import secrets
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

import apsw

from appliance.config.folder import DataFolder, write_whole
from appliance.model.delivery import Delivery
from appliance.model.documents import ANY_JSON, Unreadable, read_document
from appliance.model.transaction import Transaction
from appliance.providers.people import sightings
from appliance.store.rows import execute_rows
from appliance.store.store import Store


class Erased:
    def __init__(self, store: Store, folder: DataFolder) -> None:
        # User ids are few enough to try them all, so the key must not travel with the database.
        self.key_file = folder.secrets / "erasure-key"
        # Whether some hashes were made with a key that is no longer here.
        self.is_key_lost = False
        self._store = store
        self._key = b""
        self._hashes: dict[str, set[bytes]] = defaultdict(set)

    def load(self, db: apsw.Connection) -> None:
        with suppress(FileNotFoundError):
            self._key = self.key_file.read_bytes().strip()
        for source, digest, key_id in db.execute("SELECT source, hash, key_id FROM erased_marks"):
            self._hashes[source].add(digest)
            self.is_key_lost |= key_id != self._key_id()

    async def add(self, source: str, marks: Iterable[str]) -> None:
        if not self._key:
            key = secrets.token_hex(32)
            await asyncio.to_thread(write_whole, self.key_file, key + "\n")
            self._key = key.encode()
        hashes = {self._hash(mark) for mark in marks}
        await self._store.write(_remember, source, hashes, self._key_id())
        self._hashes[source] |= hashes
        self.is_key_lost = False

    def has_user(self, source: str, user_id: str) -> bool:
        return self._hash(f"id:{user_id.lower()}") in self._hashes.get(source, ())

    def censor(self, delivery: Delivery) -> Delivery | None:
        """Withhold what names an erased person."""
        if hashes := self._hashes.get(delivery.source):
            with suppress(Unreadable):
                seen = sightings(
                    delivery.provider, delivery.event, read_document(delivery.document(), ANY_JSON)
                )
                marks = {mark for one in seen for mark in one.telling_marks()}
                if not hashes.isdisjoint(map(self._hash, marks)):
                    return None
        return delivery

    def _hash(self, mark: str) -> bytes:
        return hmac.digest(self._key, mark.encode(), "sha256")

    def _key_id(self) -> bytes:
        return self._hash("the key's own id")[:4]


def _remember(txn: Transaction, source: str, hashes: set[bytes], key_id: bytes) -> None:
    txn.db.execute("DELETE FROM erased_marks WHERE key_id != ?", (key_id,))
    execute_rows(
        txn.db, "INSERT OR IGNORE INTO erased_marks {rows}", [(source, one, key_id) for one in hashes]
    )
