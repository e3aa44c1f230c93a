"""Turning what an API gave into a delivery like those that the sender makes."""

import uuid

import msgspec
from multidict import CIMultiDict

from appliance.model.delivery import Delivery
from appliance.model.documents import MAX_BODY_BYTES
from appliance.providers.base import Provider
from appliance.providers.feeds import Event
from appliance.receiver.verifying import verify

MARK = "Hookstead-Recovered"


def as_delivery(source: str, provider: Provider, event: Event, now: float, mark: str, salt: str) -> Delivery:
    """Signed with the source's secret, so that a route's destination can verify it as it does the others.

    The same event and salt give the same id, so that a pass that is cut short stores nothing twice.
    """
    headers = CIMultiDict({"Content-Type": "application/json", MARK: mark, **event.headers})
    body = msgspec.json.encode(event.body)
    identity = f"recovered-{uuid.uuid5(uuid.NAMESPACE_OID, salt + body.decode(errors='replace'))}"
    for name in event.id_headers:
        headers[name] = identity
    if event.id_field:
        body = msgspec.json.encode({event.id_field: identity, **event.body})
    headers.update(provider.sign(headers, body, now))
    delivery = verify(source, provider, headers, body, now, MAX_BODY_BYTES)
    assert isinstance(delivery, Delivery)
    return delivery
