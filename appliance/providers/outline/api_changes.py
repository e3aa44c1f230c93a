"""The published documents of an Outline workspace."""

from collections.abc import Mapping
from datetime import datetime
from functools import partial

from msgspec import Raw, Struct

from appliance.model.delivery import Delivery, Resource
from appliance.providers.client import ApiClient, read_json
from appliance.providers.feeds import Changed, Changes, Event, Feed, Listing, Place, Window
from appliance.providers.fields import Fields

# They are listed all together, so they are reconciled as one resource.
ALL_DOCUMENTS = Resource("documents", "all documents")
# Documents come whole, so a page is kept small.
PAGE_DOCUMENTS = 25
# The order has no rule for ties, and a deletion moves the rest up.
OVERLAP_DOCUMENTS = 5


class _Documents(Struct):
    data: list[Raw]


class _Person(Struct):
    id: str | None = None


class _Document(Struct, rename="camel"):
    id: str
    updated_at: datetime
    updated_by: _Person | None = None


def held_key(delivery: Delivery) -> str | None:
    """The key under which the feed would list what this webhook brought."""
    return _key(Fields(delivery.document()), "payload.model.") if delivery.event.startswith("doc") else None


def _key(fields: Fields, prefix: str = "") -> str:
    return f"{fields.text(prefix + 'id')} {fields.text(prefix + 'updatedAt')}"


class OutlineChanges(Changes):
    resource = ALL_DOCUMENTS

    def __init__(self, client: ApiClient) -> None:
        self.client = client

    def feeds(self) -> Mapping[str, Feed]:
        return {"documents": self._documents}

    async def _documents(self, window: Window, place: Place) -> Listing:
        offset = place.get("offset", 0)
        wanted = {"sort": "updatedAt", "direction": "DESC", "offset": offset, "limit": PAGE_DOCUMENTS}
        page = (await self.client.request("POST", "/documents.list", json=wanted)).read(_Documents).data
        changed = []
        for raw in page:
            document = read_json(raw, _Document)
            if (at := document.updated_at.timestamp()) >= window.since:
                changed.append(Changed(_key(Fields(bytes(raw))), at, partial(self._events, document, raw)))
        has_more = len(changed) == PAGE_DOCUMENTS
        return Listing(changed, {"offset": offset + PAGE_DOCUMENTS - OVERLAP_DOCUMENTS} if has_more else None)

    async def _events(self, document: _Document, raw: Raw, held: str | None) -> list[Event]:
        body = {
            "actorId": document.updated_by and document.updated_by.id,
            "createdAt": document.updated_at,
            "event": "documents.update",
            "payload": {"id": document.id, "model": raw},
        }
        return [Event({}, body, id_field="id")]
