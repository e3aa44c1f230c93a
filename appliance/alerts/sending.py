"""Handing a message to Apprise. Everything here blocks, and the first call imports a few hundred plugins."""

import logging
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import TYPE_CHECKING

from appliance.alerts.channels import Channel, channels_of
from appliance.alerts.message import Kind, Message, defused
from appliance.config.sections.alerts import Alert
from appliance.model.task import Outcome

if TYPE_CHECKING:
    from apprise import AppriseAsset, NotifyBase, NotifyLogEntry

SEND_SECONDS = 25

_NOTIFY_TYPES = {"failure": "failure", "system": "warning", "recovery": "success", "resolved": "success"}
_HTTP_STATUS = re.compile(r"\berror=([345]\d\d)\b")
_CAUSES = {
    "connection refused": "the connection was refused",
    "failed to resolve|name or service not known|name resolution": "its host name cannot be resolved",
    "timed out": "it did not answer in time",
    "certificate": "its TLS certificate was not accepted",
    "ssl": "the TLS handshake failed",
    r"\(53[045],|auth": "it did not accept the user name and password",
}


@cache
def _asset() -> "AppriseAsset":
    from apprise import AppriseAsset

    # Their lines quote parts of URLs, such as an ntfy topic, so none may reach our log.
    for name in ("apprise", "urllib3"):
        logging.getLogger(name).propagate = False
    # Only at this level does Apprise say why a connection failed.
    logging.getLogger("apprise").setLevel(logging.DEBUG)
    asset = AppriseAsset(async_mode=False)
    asset.app_id = asset.app_desc = "Hookstead"
    return asset


def _service(channel: Channel) -> "NotifyBase | None":
    asset = _asset()
    from apprise import Apprise

    return Apprise.instantiate(channel.url, asset=asset)


def _unusable(channel: Channel) -> str:
    from apprise.manager_plugins import NotificationManager

    scheme = channel.url.partition(":")[0].lower()
    if scheme in ("http", "https"):
        problem = "is no service's webhook that Apprise knows; to post JSON, write json:// or jsons://"
    elif scheme not in NotificationManager():  # type: ignore[no-untyped-call]
        problem = f"starts with {scheme}://, which is no service that Apprise knows"
    else:
        problem = f"is not a {scheme}:// URL that Apprise can use"
    return f"alerts.{channel.rule}: notify entry {channel.place + 1} {problem}"


def unusable_channels(rules: Mapping[str, Alert]) -> list[str]:
    """What is wrong with each URL that Apprise refuses. Nothing is sent."""
    channels = (channel for name, rule in rules.items() for channel in channels_of(name, rule))
    return [_unusable(channel) for channel in channels if _service(channel) is None]


def send(channel: Channel, kind: Kind, message: Message) -> Outcome:
    if (service := _service(channel)) is None:
        return Outcome("failed", _unusable(channel))
    from apprise import Apprise, OverflowMode

    # Left as it is, a long message would be refused whole, by Discord for one.
    if service.overflow_mode == OverflowMode.UPSTREAM:
        service.overflow_mode = OverflowMode.TRUNCATE
    with Apprise(service, asset=_asset()).notify(
        title=defused(message.title),
        body=defused(message.body or message.title),
        body_format="text",
        notify_type=_NOTIFY_TYPES.get(kind, "info"),
        timeout=SEND_SECONDS,
        log_level=logging.DEBUG,
    ) as result:
        if result:
            return Outcome("done")
        if result.timeout_count:
            return Outcome("overloaded", f"no answer within {SEND_SECONDS} s")
        return _failure(result.logs())


def _failure(logged: Iterable["NotifyLogEntry"]) -> Outcome:
    """In words of our own. Never `unreachable`, which would slow the queue's other channels to probes."""
    for entry in logged:
        if entry.level == "WARNING" and (found := _HTTP_STATUS.search(entry.message)):
            status = int(found[1])
            may_pass = status >= 500 or status in (408, 429)
            return Outcome("overloaded" if may_pass else "failed", f"it answered HTTP {status}", status)
        if entry.message.startswith("Socket Exception"):
            causes = (cause for sign, cause in _CAUSES.items() if re.search(sign, entry.message, re.I))
            return Outcome("overloaded", next(causes, "the connection failed"))
    return Outcome("failed", "the service did not take the message; `apprise -vv URL` shows why")
