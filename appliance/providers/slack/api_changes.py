"""The messages of a Slack channel, with the replies in its threads."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from msgspec import Struct

from appliance.model.delivery import Delivery, Resource
from appliance.model.units import DAY
from appliance.providers.client import ApiClient, ApiDown, ApiRefused
from appliance.providers.feeds import Changed, Changes, Event, Feed, Listing, Place, Window

PAGE_MESSAGES = 200
# A reply does not move its thread in the channel's history, so threads are sought this far back.
THREAD_SECONDS = 7 * DAY

_PASSING_ERRORS = ("internal_error", "fatal_error", "service_unavailable", "request_timeout")
_NOT_NEW = ("message.message_changed", "message.message_deleted", "message.message_replied")


class _Cursor(Struct):
    next_cursor: str = ""


class _Messages(Struct):
    ok: bool
    error: str = ""
    messages: list[dict[str, Any]] = []
    response_metadata: _Cursor | None = None


def held_key(delivery: Delivery) -> str | None:
    """The key under which a feed would list what this webhook brought."""
    is_message = delivery.event.partition(".")[0] == "message" and delivery.event not in _NOT_NEW
    return f"{delivery.resource.key} {delivery.ref}" if is_message and delivery.resource else None


class SlackChanges(Changes):
    def __init__(self, client: ApiClient, channel: str) -> None:
        self.client = client
        self.resource = Resource(channel, channel)
        self._channel = channel

    def feeds(self) -> Mapping[str, Feed]:
        return {"messages": self._messages}

    async def _messages(self, window: Window, place: Place) -> Listing:
        """The place holds where the history goes on, and the unread threads of its last page."""
        threads, latest = place.get("threads", []), place.get("latest", f"{window.until:.6f}")
        reply_cursor = ""
        if threads:
            messages, reply_cursor = await self._read(
                "replies", ts=threads[0], oldest=f"{window.since:.6f}", cursor=place.get("cursor", "")
            )
            threads = threads if reply_cursor else threads[1:]
        else:
            oldest = max(window.since - window.is_deep * THREAD_SECONDS, 0)
            messages, more = await self._read("history", oldest=f"{oldest:.6f}", latest=latest)
            # By time and not by cursor, since a cursor would expire while the pass waits.
            latest = min((one["ts"] for one in messages), key=float) if more and messages else None
            threads = [one["ts"] for one in messages if float(one.get("latest_reply", 0)) >= window.since]
        changed = [
            Changed(f"{self._channel} {one['ts']}", float(one["ts"]), partial(self._events, one))
            for one in messages
            if float(one["ts"]) >= window.since
        ]
        following = {"latest": latest, "threads": threads, "cursor": reply_cursor}
        return Listing(changed, following if latest or threads else None)

    async def _read(self, method: str, **query: str) -> tuple[list[dict[str, Any]], str]:
        given = {name: value for name, value in query.items() if value}
        page = await self.client.get(
            f"/conversations.{method}", _Messages, {"channel": self._channel, "limit": PAGE_MESSAGES, **given}
        )
        if page.error in _PASSING_ERRORS:
            raise ApiDown(f"Slack answered {page.error}")
        if not page.ok and page.error != "thread_not_found":
            status = 401 if "auth" in page.error or "token" in page.error else 404
            raise ApiRefused(f"Slack answered {page.error} for channel {self._channel}", status)
        return page.messages, page.response_metadata.next_cursor if page.response_metadata else ""

    async def _events(self, message: dict[str, Any], held: str | None) -> list[Event]:
        callback = {
            "type": "event_callback",
            "team_id": message.get("team"),
            "event_time": int(float(message["ts"])),
            "event": {"type": "message", **message, "channel": self._channel, "event_ts": message["ts"]},
        }
        return [Event({}, callback, id_field="event_id")]
