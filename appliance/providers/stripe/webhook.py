"""Verifying and naming Stripe's events."""

import secrets

from appliance.model.delivery import Description
from appliance.providers import samples
from appliance.providers.base import (
    UNKNOWN_EVENT,
    Headers,
    Provider,
    Sample,
    any_equal,
    labelled,
    mac,
    signature_header,
    signed_time,
    wrong_signature,
)
from appliance.providers.fields import Fields

SIGNATURE = "Stripe-Signature"


class Stripe(Provider):
    name = "stripe"
    title = "Stripe"
    signs_time = True
    accepts_our_secret = False
    reads = frozenset({"tolerance"})

    def verify(self, headers: Headers, body: bytes, now: float) -> None:
        header = signature_header(headers, SIGNATURE)
        time = "".join(labelled(header, "t")[:1])
        signed_at = signed_time(time)
        if not any_equal(labelled(header, "v1"), (_signature(key, time, body) for key in self.keys)):
            raise wrong_signature()
        self.check_time(signed_at, now)

    def describe(self, headers: Headers, content: bytes) -> Description:
        fields = Fields(content)
        resource = fields.resource("data.object.id") or fields.resource("related_object.id")
        return Description(fields.text("type") or UNKNOWN_EVENT, fields.text("id"), resource)

    def sign(self, headers: Headers, body: bytes, now: float) -> dict[str, str]:
        """With every secret, as Stripe does while one is being rolled."""
        time = str(int(now))
        return {
            SIGNATURE: ",".join([f"t={time}", *(f"v1={_signature(key, time, body)}" for key in self.keys)])
        }

    def sample(self, event: str | None, body: bytes | None, now: float) -> Sample:
        payment = {"id": "pi_sample", "object": "payment_intent", "amount": 2000, "description": samples.TEXT}
        built_in = {
            "id": f"evt_{secrets.token_hex(12)}",
            "object": "event",
            "type": event or "payment_intent.succeeded",
            "created": int(now),
            "livemode": False,
            "data": {"object": payment},
        }
        return samples.json_sample({}, body, built_in)

    def instructions(self, url: str) -> list[str]:
        return [
            "In Stripe's Workbench, open Webhooks, Add destination; choose events, then Webhook endpoint.",
            f"Endpoint URL: {url}",
            "Make the endpoint's signing secret, with its whsec_, this source's secret.",
        ]


def _signature(key: bytes, time: str, body: bytes) -> str:
    return mac(key, f"{time}.".encode(), body).hex()
