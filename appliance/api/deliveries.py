"""Deliveries and refusals."""

from aiohttp import web

from appliance.api.endpoints import Endpoints
from appliance.config.settings import Settings
from appliance.inbox.delivery_list import DeliveryQuery, list_deliveries, read_delivery, show_delivery
from appliance.inbox.inbox import Inbox
from appliance.inbox.refusals import Refusal, RefusalQuery, Refusals
from appliance.inbox.views import DeliveryDetail, DeliverySummary
from appliance.model.paging import Page
from appliance.model.scope import Sight

endpoints = Endpoints()


@endpoints.get("/deliveries", needs="viewer")
async def deliveries(inbox: Inbox, sight: Sight, query: DeliveryQuery) -> Page[DeliverySummary]:
    """List deliveries, newest first.

    `event` and `resource` take globs, and `q` searches bodies. A search that runs out of time
    answers with what it has found and a cursor, so go on until `next` is null.
    """
    return await list_deliveries(inbox, sight, query)


@endpoints.get("/deliveries/{id}", needs="viewer")
async def delivery(inbox: Inbox, sight: Sight, id: str) -> DeliveryDetail:
    """Show a delivery with its headers, tasks and attempts."""
    return await show_delivery(inbox, sight, id)


@endpoints.get("/deliveries/{id}/body", needs="viewer")
async def delivery_body(inbox: Inbox, sight: Sight, id: str) -> web.Response:
    """Give a delivery's exact bytes."""
    found = await read_delivery(inbox, sight, id)
    # Never the sender's own content type: a browser would run an HTML body as our page.
    headers = {"X-Content-Type-Options": "nosniff", "Content-Disposition": f"attachment; filename={found.id}"}
    return web.Response(body=found.body, content_type="application/octet-stream", headers=headers)


@endpoints.get("/refusals", needs="viewer")
async def refusals(kept: Refusals, settings: Settings, sight: Sight, query: RefusalQuery) -> Page[Refusal]:
    """List recent refused requests, and why."""
    return kept.page(query, sight.sources(settings.sources))
