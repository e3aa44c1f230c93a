"""Stripe's list of events. It cannot be asked to resend one, but gives the very event that it would send."""

from typing import Generic, TypeVar

from msgspec import Raw, Struct

from appliance.model.scope import matches
from appliance.model.units import MIB
from appliance.providers.client import PAGE_ITEMS, ApiClient, ApiRefused, read_json
from appliance.providers.feeds import Event
from appliance.providers.hook_log import HookLog, LogEntry, LogPages, pointing_here

Item = TypeVar("Item")

# Of listed events, which then need no request of their own.
MOST_KEPT_BYTES = 8 * MIB


class _List(Struct, Generic[Item]):
    data: list[Item]
    has_more: bool = False


class _Event(Struct, gc=False):
    id: str
    type: str
    created: int
    pending_webhooks: int = 1


class _Endpoint(Struct):
    url: str = ""
    status: str = "enabled"
    enabled_events: list[str] | None = None
    created: int = 0


class StripeLog(HookLog):
    # These are reads, of which Stripe allows 25 a second or more.
    spacing_seconds = 0.1

    def __init__(self, client: ApiClient, our_urls: list[str], checked_at: float | None) -> None:
        self._client = client
        self._our_urls = our_urls
        self._checked_at = checked_at
        self._kept: dict[str, bytes] = {}
        self._kept_bytes = 0

    async def pages(self, since: float, with_successes: bool) -> LogPages:
        endpoint = await self._endpoint()
        if endpoint.status == "disabled":
            self.disabled = "it is disabled at Stripe; enable it in Workbench"
        query: dict[str, str | int] = {"limit": PAGE_ITEMS, "created[gte]": max(int(since), endpoint.created)}
        lists_all = with_successes or self.disabled is not None
        if not lists_all:
            query["delivery_success"] = "false"
        while True:
            page = await self._client.get("/events", _List[Raw], query)
            events = [self._read_and_keep(bytes(raw)) for raw in page.data]
            yield [
                LogEntry(
                    attempt_id=one.id,
                    provider_id=one.id,
                    at=one.created,
                    status=200 if lists_all and self._was_delivered(one) else 0,
                    event=one.type,
                )
                for one in events
                if matches(endpoint.enabled_events, one.type)
            ]
            if not (page.has_more and events):
                return
            query["starting_after"] = events[-1].id

    def _read_and_keep(self, body: bytes) -> _Event:
        """The newest are listed first and asked for last, so they make room."""
        event = read_json(body, _Event)
        self._kept_bytes += len(body) - len(self._kept.get(event.id, b""))
        self._kept[event.id] = body
        while self._kept_bytes > MOST_KEPT_BYTES:
            self._kept_bytes -= len(self._kept.pop(next(iter(self._kept))))
        return event

    def _was_delivered(self, event: _Event) -> bool:
        # Stripe does not try a disabled endpoint, so nothing is pending for it. Older events were
        # judged by an earlier check, or went to whatever had the URL before us.
        is_untried = self.disabled and self._checked_at and event.created >= int(self._checked_at)
        return not (event.pending_webhooks or is_untried)

    async def _endpoint(self) -> _Endpoint:
        """Ours, or one that takes every event if the key may not read endpoints or none has our URL."""
        try:
            listed = await self._client.get("/webhook_endpoints", _List[_Endpoint], {"limit": PAGE_ITEMS})
            return pointing_here(listed.data, self._our_urls)
        except ApiRefused:
            return _Endpoint()

    async def resend(self, attempt_id: str) -> Event:
        body = self._kept.get(attempt_id) or (await self._client.request("GET", f"/events/{attempt_id}")).body
        return Event({}, read_json(body, dict[str, Raw]))
