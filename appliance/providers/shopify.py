"""Verifying and naming Shopify's webhooks, in the classic format and the newer one without `X-`."""

import base64
import uuid

from appliance.model.delivery import Description, Resource
from appliance.providers import samples
from appliance.providers.base import (
    Headers,
    Provider,
    Sample,
    any_equal,
    dotted,
    mac,
    required_header,
    signature_header,
    wrong_signature,
)
from appliance.providers.fields import Fields


class Shopify(Provider):
    name = "shopify"
    title = "Shopify"
    accepted_status = 200
    accepts_our_secret = False

    def verify(self, headers: Headers, body: bytes, now: float) -> None:
        given = signature_header(headers, f"{_family(headers)}-Hmac-Sha256")
        if not any_equal([given], (_signature(key, body) for key in self.keys)):
            raise wrong_signature()

    def describe(self, headers: Headers, content: bytes) -> Description:
        family = _family(headers)
        event = dotted(required_header(headers, f"{family}-Topic"), headers.get(f"{family}-Action"))
        subject = headers.get(f"{family}-Resource-Id") or Fields(content).text("id")
        name = "/".join(filter(None, (headers.get(f"{family}-Shop-Domain"), subject)))
        # One happening may fire several topics, or one topic for several objects, all under one event id.
        event_id = headers.get(f"{family}-Event-Id")
        provider_id = (
            ":".join(filter(None, (event, event_id, subject)))
            if event_id
            else required_header(headers, f"{family}-Webhook-Id")
        )
        return Description(event, provider_id, Resource(name, name) if name else None)

    def sign(self, headers: Headers, body: bytes, now: float) -> dict[str, str]:
        return {f"{_family(headers)}-Hmac-Sha256": _signature(self.keys[0], body)}

    def sample(self, event: str | None, body: bytes | None, now: float) -> Sample:
        headers = {
            "X-Shopify-Topic": event or "orders/create",
            "X-Shopify-Shop-Domain": "sample.myshopify.com",
            "X-Shopify-Webhook-Id": str(uuid.uuid4()),
            "X-Shopify-Event-Id": str(uuid.uuid4()),
        }
        return samples.json_sample(headers, body, {"id": 1001, "note": samples.TEXT, "total_price": "20.00"})

    def instructions(self, url: str) -> list[str]:
        return [
            f"Subscribe your app to topics with the address {url}, or in the store's admin open Settings, "
            "Notifications, Webhooks and create one with that URL, in JSON.",
            "Make this source's secret the app's client secret, or the key shown below the store's webhooks.",
        ]


def _family(headers: Headers) -> str:
    return "Shopify" if "Shopify-Hmac-Sha256" in headers else "X-Shopify"


def _signature(key: bytes, body: bytes) -> str:
    return base64.b64encode(mac(key, body)).decode()
