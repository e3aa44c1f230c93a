"""Verifying and naming Outline's webhooks."""

import uuid

from appliance.model.clock import moment
from appliance.model.delivery import Description, Resource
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

SIGNATURE = "Outline-Signature"

# In these, `payload.id` is a membership.
_MEMBERSHIP_ACTIONS = ("add_user", "remove_user", "add_group", "remove_group")
_SAMPLE_DOCUMENT = "0b6d1c1e-5a53-4c0e-9f0a-2f6c7d1e8a01"


class Outline(Provider):
    name = "outline"
    title = "Outline"
    signs_time = True
    reads = frozenset({"tolerance"})

    def verify(self, headers: Headers, body: bytes, now: float) -> None:
        header = signature_header(headers, SIGNATURE)
        time = "".join(labelled(header, "t")[:1])
        milliseconds = signed_time(time)
        if not any_equal(labelled(header, "s"), (_signature(key, time, body) for key in self.keys)):
            raise wrong_signature()
        self.check_time(milliseconds / 1000, now)

    def describe(self, headers: Headers, content: bytes) -> Description:
        fields = Fields(content)
        event = fields.text("event") or UNKNOWN_EVENT
        return Description(event, fields.text("id"), _resource(event, fields))

    def sign(self, headers: Headers, body: bytes, now: float) -> dict[str, str]:
        time = str(int(now * 1000))
        return {SIGNATURE: f"t={time},s={_signature(self.keys[0], time, body)}"}

    def sample(self, event: str | None, body: bytes | None, now: float) -> Sample:
        model = {"id": _SAMPLE_DOCUMENT, "title": samples.TEXT, "text": "", "updatedAt": moment(now)}
        delivery = {
            "id": str(uuid.uuid4()),
            "createdAt": moment(now),
            "event": event or "documents.update",
            "payload": {"id": _SAMPLE_DOCUMENT, "model": model},
        }
        return samples.json_sample({}, body, delivery)

    def instructions(self, url: str) -> list[str]:
        return [
            "In Outline, open Settings, Webhooks, New webhook.",
            f"URL: {url}",
            "Signing secret: this source's secret",
            "If that URL is on a private network, add its address to Outline's ALLOWED_PRIVATE_IP_ADDRESSES.",
        ]


def _signature(key: bytes, time: str, body: bytes) -> str:
    return mac(key, f"{time}.".encode(), body).hex()


def _resource(event: str, fields: Fields) -> Resource | None:
    """A document, with its revisions, comments and shares; else a collection, user, group and so on."""
    plural, _, action = event.partition(".")
    kind = plural.removesuffix("s")
    prefix = None if kind == "document" else kind
    if action in _MEMBERSHIP_ACTIONS:
        names = (f"payload.{kind}.title", f"payload.{kind}.name")
        return fields.resource(f"payload.{kind}.id", *names, kind=prefix) or fields.resource(
            f"payload.model.{kind}Id", kind=prefix
        )
    if kind != "document" and (
        document := fields.resource("payload.model.documentId", "payload.model.title")
    ):
        return document
    return fields.resource("payload.id", "payload.model.title", "payload.model.name", kind=prefix)
