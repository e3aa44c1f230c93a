"""The list of deliveries, and one delivery's whole story."""

import asyncio
from typing import get_args

from aiohttp import web

from appliance.config.settings import Settings
from appliance.console.server import SCRIPT_HEADER
from appliance.console.views import Limit, Pages, Scoped, View, sources_in
from appliance.inbox.delivery_list import DeliveryQuery, detail_of, list_deliveries, read_delivery
from appliance.inbox.inbox import Inbox
from appliance.inbox.routing import Subject
from appliance.model.delivery import Delivery, DeliveryStatus
from appliance.model.documents import Unreadable
from appliance.model.scope import Sight
from appliance.model.units import KIB, MIB

pages = Pages()

# A page answers quickly with what it has found, and its script then asks for the rest.
GLANCE_SECONDS, SEARCH_SECONDS = 0.025, 0.5
SHOWN_BYTES, MORE_SHOWN_BYTES = 128 * KIB, MIB


class Listing(DeliveryQuery, kw_only=True):
    limit: Limit = 50


class BodyView(Scoped):
    more: bool = False


def patience(request: web.Request) -> float:
    return SEARCH_SECONDS if request.headers.get(SCRIPT_HEADER) == "more" else GLANCE_SECONDS


@pages.get("/deliveries", needs="viewer")
async def deliveries(
    request: web.Request, inbox: Inbox, settings: Settings, sight: Sight, query: Listing
) -> View:
    page = await list_deliveries(inbox, sight, query, SEARCH_SECONDS if query.q else patience(request))
    return View(
        "deliveries",
        page=page,
        limit=query.limit,
        sources=sources_in(sight, settings),
        statuses=get_args(DeliveryStatus),
    )


@pages.get("/deliveries/{id}", needs="viewer")
async def delivery(inbox: Inbox, sight: Sight, id: str, query: BodyView) -> View:
    stored = await read_delivery(inbox, sight, id)
    detail = await detail_of(inbox, sight, stored)
    subject = Subject(detail.source, detail.event, detail.resource, detail.recovered is not None)
    taken = {(task.workspace, task.route) for task in detail.tasks}
    most = MORE_SHOWN_BYTES if query.more else SHOWN_BYTES
    document = await asyncio.to_thread(_document, stored)
    return View(
        "delivery",
        delivery=detail,
        later_routes=[
            queue
            for queue in inbox.routing.audience(subject).queues
            if queue not in taken and sight.has_workspace(queue.workspace)
        ],
        text=document[:most].decode(errors="replace"),
        shown_bytes=most if len(document) > most else None,
        is_unwrapped=document is not stored.body,
    )


def _document(delivery: Delivery) -> bytes:
    try:
        return delivery.document()
    except Unreadable:
        return delivery.body
