"""Verifying and naming Slack's events, slash commands and interactions."""

import re
import secrets

import msgspec

from appliance.model.delivery import Description, Resource
from appliance.model.units import KIB
from appliance.providers import samples
from appliance.providers.base import (
    UNKNOWN_EVENT,
    Handshake,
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

SIGNATURE = "X-Slack-Signature"
TIME = "X-Slack-Request-Timestamp"
FORM = "application/x-www-form-urlencoded"

_CHANNELS = (
    "event.channel", "event.channel.id", "event.channel_id", "event.item.channel",
    "event.assistant_thread.channel_id", "channel_id", "channel.id",
)  # fmt: skip
_MESSAGES = ("event.deleted_ts", "event.message.ts", "event.item.ts", "event.ts")


class Slack(Provider):
    name = "slack"
    title = "Slack"
    accepted_status = 200
    signs_time = True
    accepts_our_secret = False
    reads = frozenset({"tolerance"})

    def verify(self, headers: Headers, body: bytes, now: float) -> None:
        given, time = signature_header(headers, SIGNATURE), headers.get(TIME, "")
        signed_at = signed_time(time)
        if not any_equal([given], (_signature(key, time, body) for key in self.keys)):
            raise wrong_signature()
        self.check_time(signed_at, now)

    def unsigned_handshake(self, headers: Headers, body: bytes) -> Handshake | None:
        is_check = len(body) < KIB and b"ssl_check=1" in body.split(b"&")
        return Handshake(b"") if is_check else None

    def wants_empty_answer(self, headers: Headers) -> bool:
        return FORM in headers.get("Content-Type", "").lower()

    def describe(self, headers: Headers, content: bytes) -> Description | Handshake:
        if check := self.unsigned_handshake(headers, content):
            return check
        fields = Fields.of(headers, content)
        kind = fields.text("event.type", "command", "type") or UNKNOWN_EVENT
        if kind == "url_verification":
            return Handshake(msgspec.json.encode({"challenge": fields.text("challenge")}))
        # Events never name their channel, so filters could not rely on a name.
        channel = fields.text(*_CHANNELS)
        resource = (
            Resource(channel, channel)
            if channel
            else fields.resource("team_id", kind="team") or fields.resource("team.id", kind="team")
        )
        event = dotted(kind, fields.text("event.subtype"))
        return Description(event, fields.text("event_id"), resource, fields.text(*_MESSAGES))

    def sign(self, headers: Headers, body: bytes, now: float) -> dict[str, str]:
        time = str(int(now))
        return {TIME: time, SIGNATURE: _signature(self.keys[0], time, body)}

    def sample(self, event: str | None, body: bytes | None, now: float) -> Sample:
        if body is None and event and event.startswith("/"):
            body = (
                f"command=%2F{event[1:]}&text=&team_id=T0SAMPLE&channel_id=C0SAMPLE&user_id=U0SAMPLE".encode()
            )
        if body and re.match(rb"\w+=", body):
            return Sample({"Content-Type": FORM}, body)
        kind, _, subtype = (event or "message").partition(".")
        inner = {
            "type": kind,
            "channel": "C0SAMPLE",
            "user": "U0SAMPLE",
            "text": samples.TEXT,
            "ts": f"{now:.6f}",
        }
        callback = {
            "type": "event_callback",
            "team_id": "T0SAMPLE",
            "event_id": f"Ev{secrets.token_hex(6).upper()}",
            "event_time": int(now),
            "event": inner | ({"subtype": subtype} if subtype else {}),
        }
        return samples.json_sample({}, body, callback)

    def instructions(self, url: str) -> list[str]:
        return [
            "At api.slack.com/apps, open your app. Its Signing Secret, under Basic Information, must be this "
            "source's secret before Slack will accept the URL.",
            f"Under Event Subscriptions, set the Request URL to {url} and subscribe to the events you want.",
            "Use the same URL under Slash Commands and Interactivity, if the app has them.",
        ]


def _signature(key: bytes, time: str, body: bytes) -> str:
    return "v0=" + mac(key, f"v0:{time}:".encode(), body).hex()
