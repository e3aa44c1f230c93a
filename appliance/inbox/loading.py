"""Reading stored deliveries back."""

from collections.abc import Iterable
from typing import Literal

import apsw
import msgspec
from msgspec import Struct

from appliance.inbox.packing import Packer
from appliance.model.delivery import Delivery, Resource
from appliance.model.documents import SMALL_BODY_BYTES
from appliance.store.rows import json_list


class StoredDelivery(Struct, array_like=True, gc=False):
    """A delivery whose headers and body are still packed."""

    id: int
    source: str
    provider: str
    event: str
    provider_id: str | None
    resource_key: str | None
    resource: str | None
    ref: str | None
    received_at: float
    recovered: Literal["gap", "history"] | None
    size: int
    packed_size: int
    packed: bytes = b""

    def unpack(self, packer: Packer) -> Delivery:
        """Raises `Unreadable` if the stored bytes are damaged."""
        headers, body = packer.unpack(self.packed)
        resource = None if self.resource_key is None else Resource(self.resource_key, self.resource or "")
        return Delivery(
            self.source, self.provider, self.event, self.provider_id, resource, self.ref, headers, body,
            self.received_at, self.recovered, self.id,
        )  # fmt: skip


_STORED = msgspec.json.Decoder(list[StoredDelivery])


def load_deliveries(db: apsw.Connection, ids: Iterable[int]) -> dict[int, StoredDelivery]:
    """Those of the deliveries that exist. They come as one row, for the reason that `store.rows` gives."""
    described, all_packed = db.execute(
        """SELECT
            json_group_array(json_array(
                id, source, provider, event, provider_id, resource_key, resource, ref, received_at, recovered,
                size, length(packed)
            )),
            CAST(group_concat(packed, '') FILTER (WHERE length(packed) <= ?2) AS BLOB)
        FROM deliveries JOIN bodies ON delivery_id = id WHERE id IN (SELECT value FROM json_each(?1))""",
        (json_list(ids), SMALL_BODY_BYTES),
    ).get
    found, start = {}, 0
    for stored in _STORED.decode(described):
        if stored.packed_size <= SMALL_BODY_BYTES:
            stored.packed = all_packed[start : start + stored.packed_size]
            start += stored.packed_size
        else:
            # A query would copy it several times over.
            with db.blob_open("main", "bodies", "packed", stored.id, False) as blob:
                stored.packed = blob.read()
        found[stored.id] = stored
    return found
