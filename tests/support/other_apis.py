"""Stand-ins for the APIs of Slack, Outline and Stripe."""

from tests.support.stand_in import Refuse, StandIn

TOKEN = "a-bearer-token"


class _WithBearerToken(StandIn):
    provider = ""

    def source(self):
        return self.source_table(self.provider, TOKEN)

    def admit(self, request):
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            raise Refuse(401, "Authentication required")
        return {}


class SlackStandIn(_WithBearerToken):
    """With the limit of an app outside the Marketplace: one call a minute, of 15 messages."""

    provider = "slack"
    channel = "C024BE91L"

    def __init__(self, clock):
        super().__init__(clock)
        self.messages = []
        self._next_call_at = 0

    def say(self, text, thread=None):
        message = {"type": "message", "user": "U1", "text": text}
        message["ts"] = f"{int(self.clock.now())}.{len(self.messages):06}"
        if thread:
            message["thread_ts"] = thread["thread_ts"] = thread["ts"]
            thread["latest_reply"] = message["ts"]
        self.messages.append(message)
        return message

    def routes(self):
        return [
            ("GET", "/conversations.history", self._history),
            ("GET", "/conversations.replies", self._replies),
        ]

    def _history(self, request):
        return self._page(request, [m for m in self.messages[::-1] if m.get("thread_ts", m["ts"]) == m["ts"]])

    def _replies(self, request):
        return self._page(request, [m for m in self.messages if m.get("thread_ts") == request.query["ts"]])

    def _page(self, request, messages):
        if (wait := self._next_call_at - self.clock.now()) > 0:
            raise Refuse(429, "ratelimited", {"Retry-After": str(int(wait))})
        self._next_call_at = self.clock.now() + 60
        if request.query["channel"] != self.channel:
            return {"ok": False, "error": "channel_not_found"}
        oldest, latest = float(request.query.get("oldest", 0)), float(request.query.get("latest", "inf"))
        found = [message for message in messages if oldest < float(message["ts"]) < latest]
        end = int(request.query.get("cursor", 0)) + 15
        more = {"next_cursor": str(end) if end < len(found) else ""}
        return {"ok": True, "messages": found[end - 15 : end], "response_metadata": more}


class OutlineStandIn(_WithBearerToken):
    provider = "outline"

    def __init__(self, clock):
        super().__init__(clock)
        self.documents = []

    def routes(self):
        return [("POST", "/api/documents.list", self._list)]

    async def _list(self, request):
        asked = await request.json()
        if asked["limit"] > 100:
            raise Refuse(400, "Pagination limit is too large")
        ordered = sorted(
            self.documents, key=lambda one: one[asked["sort"]], reverse=asked["direction"] != "ASC"
        )
        return {"data": ordered[asked["offset"] :][: asked["limit"]], "pagination": {"nextPath": "/always"}}


class StripeStandIn(_WithBearerToken):
    provider = "stripe"

    def __init__(self, clock):
        super().__init__(clock)
        self.events = []
        self.endpoint = {"url": "https://hooks.example/hooks/stripe", "enabled_events": ["invoice.paid"]}

    def happen(self, kind="invoice.paid", delivered=False):
        number = len(self.events)
        event = {"id": f"evt_{number:05}", "type": kind, "created": int(self.clock.now())}
        self.events.append(
            event | {"pending_webhooks": int(not delivered), "data": {"object": {"id": "in_1"}}}
        )
        return self.events[-1]

    def routes(self):
        return [
            ("GET", "/v1/webhook_endpoints", lambda request: {"data": [self.endpoint]}),
            ("GET", "/v1/events", self._list),
            (
                "GET",
                "/v1/events/evt_{number}",
                lambda request: self.events[int(request.match_info["number"])],
            ),
        ]

    def _list(self, request):
        query, limit = request.query, min(int(request.query.get("limit", 10)), 100)
        found = [
            event
            for event in self.events[::-1]
            if event["created"] >= int(query.get("created[gte]", 0))
            and event["id"] < query.get("starting_after", "z")
            and (event["pending_webhooks"] or query.get("delivery_success") != "false")
        ]
        return {"data": found[:limit], "has_more": len(found) > limit}
