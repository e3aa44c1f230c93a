"""Verifying and naming Linear's webhooks, whose signed time is inside the body."""

import re
import uuid

from appliance.model.delivery import Description
from appliance.model.units import MINUTE
from appliance.providers import samples
from appliance.providers.base import (
    UNKNOWN_EVENT,
    Headers,
    Provider,
    Sample,
    any_equal,
    dotted,
    mac,
    signature_header,
    signed_time,
    wrong_signature,
)
from appliance.providers.fields import Fields

SIGNATURE = "Linear-Signature"
TIME_FIELD = "webhookTimestamp"
# Half of what Linear's SDK allows. A younger body is forwarded byte for byte.
FRESH_SECONDS = 30


class Linear(Provider):
    name = "linear"
    title = "Linear"
    accepted_status = 200
    signs_time = True
    accepts_our_secret = False
    reads = frozenset({"tolerance"})
    tolerance_seconds = MINUTE

    def verify(self, headers: Headers, body: bytes, now: float) -> None:
        given = signature_header(headers, SIGNATURE)
        if not any_equal([given], (mac(key, body).hex() for key in self.keys)):
            raise wrong_signature()
        if time := Fields(body).text(TIME_FIELD):
            self.check_time(signed_time(time) / 1000, now)

    def describe(self, headers: Headers, content: bytes) -> Description:
        fields = Fields(content)
        kind = fields.text("type") or headers.get("Linear-Event") or UNKNOWN_EVENT
        resource = fields.resource("data.id", "data.identifier", "data.name") or fields.resource(
            "organizationId", kind="organization"
        )
        return Description(
            dotted(kind, fields.text("action")), headers.get("Linear-Delivery") or None, resource
        )

    def sign(self, headers: Headers, body: bytes, now: float) -> dict[str, str]:
        return {SIGNATURE: mac(self.keys[0], body).hex()}

    def refresh(self, headers: Headers, body: bytes, now: float) -> Sample:
        time = Fields(body).text(TIME_FIELD) or ""
        if not (time.isascii() and time.isdigit()) or abs(now - int(time) / 1000) < FRESH_SECONDS:
            return Sample({}, body)
        fresh = str(int(now * 1000))
        body = re.sub(rf'("{TIME_FIELD}"\s*:\s*){time}\b'.encode(), rf"\g<1>{fresh}".encode(), body)
        return Sample({"Linear-Timestamp": fresh, **self.sign(headers, body, now)}, body)

    def sample(self, event: str | None, body: bytes | None, now: float) -> Sample:
        kind, _, action = (event or "Issue.create").partition(".")
        issue = {"id": "5c1f0e0a-7b1d-4f43-8a55-0d9a6f3b2c01", "identifier": "ENG-1", "title": samples.TEXT}
        return samples.json_sample(
            {"Linear-Delivery": str(uuid.uuid4()), "Linear-Event": kind},
            # A saved body would be refused for its age.
            body and self.refresh({}, body, now).body,
            {"type": kind, "action": action, "data": issue, TIME_FIELD: int(now * 1000)},
        )

    def instructions(self, url: str) -> list[str]:
        return [
            "In Linear, open Settings, API, Webhooks, New webhook.",
            f"URL: {url}",
            "Make the webhook's signing secret this source's secret.",
        ]
