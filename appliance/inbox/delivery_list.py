"""Listing and searching deliveries, and showing one."""

import json
import time
from typing import Annotated, Any

import apsw
from msgspec import Meta
from msgspec.structs import astuple

from appliance.inbox.inbox import Inbox
from appliance.inbox.loading import StoredDelivery, load_deliveries
from appliance.inbox.packing import Packer
from appliance.inbox.routing import Subject
from appliance.inbox.task_list import SEARCH_SECONDS, task_details
from appliance.inbox.views import DeliveryDetail, DeliverySummary
from appliance.model.clock import moment, optional_moment
from appliance.model.delivery import Delivery, DeliveryStatus
from appliance.model.documents import Unreadable
from appliance.model.errors import NotFound
from appliance.model.paging import Page, PageQuery, parse_id
from appliance.model.scope import Sight
from appliance.model.units import MIB
from appliance.store.filters import Where
from appliance.store.rows import fetch_json, json_list
from appliance.store.windows import WINDOW_ROWS, windows_down

Text = Annotated[str, Meta(max_length=1000)]

_SEARCH_WINDOW_ROWS = 250
_SEARCH_READ_BYTES = 8 * MIB
_STATUS = """(
    SELECT CASE
        WHEN sum(state = 'dead') THEN 'failed' WHEN sum(state = 'leased') THEN 'processing'
        WHEN sum(state = 'queued') THEN 'queued' WHEN sum(state = 'done') THEN 'completed' ELSE 'ignored'
    END
    FROM tasks
    WHERE delivery_id = deliveries.id AND (?1 IS NULL OR workspace IN (SELECT value FROM json_each(?1)))
)"""
# The statuses that an index of tasks leads to.
_RARE_STATES = {"failed": "dead", "processing": "leased"}


class DeliveryQuery(PageQuery, kw_only=True):
    source: str | None = None
    event: Text | None = None
    resource: Text | None = None
    status: DeliveryStatus | None = None
    provider_id: str | None = None
    q: Text | None = None


async def list_deliveries(
    inbox: Inbox, sight: Sight, query: DeliveryQuery, seconds: float = SEARCH_SECONDS
) -> Page[DeliverySummary]:
    """Newest first. After `seconds` it answers with what it has, and a cursor to go on from."""
    where = _filter(sight, query)
    deadline = time.monotonic() + seconds
    items: list[DeliverySummary] = []
    low = 0
    rows = _SEARCH_WINDOW_ROWS if query.q else WINDOW_ROWS
    async for low, high in windows_down(inbox.store, "deliveries", query.before_id(), rows):
        if query.status in _RARE_STATES and not query.q:
            low = 0
        most = rows if query.q else query.limit + 1 - len(items)
        found = await inbox.store.read(_select, sight, where, f"id BETWEEN {low} AND {high}", most)
        items += await inbox.store.read(_containing, inbox.packer, found, query.q) if query.q else found
        if len(items) > query.limit:
            return Page(items[: query.limit], items[query.limit - 1].id)
        if not low or time.monotonic() > deadline:
            break
    return Page(items, str(low) if low else None)


async def read_delivery(inbox: Inbox, sight: Sight, delivery_id: str) -> Delivery:
    delivery = await inbox.delivery(parse_id("delivery", delivery_id))
    if not delivery or not sight.covers(
        delivery.source, delivery.resource.name if delivery.resource else None
    ):
        raise _not_found(delivery_id)
    return delivery


async def show_delivery(inbox: Inbox, sight: Sight, delivery_id: str) -> DeliveryDetail:
    return await detail_of(inbox, sight, await read_delivery(inbox, sight, delivery_id))


async def detail_of(inbox: Inbox, sight: Sight, delivery: Delivery) -> DeliveryDetail:
    summaries = await inbox.store.read(_select, sight, Where(), f"id = {delivery.id}", 1)
    if not summaries:
        raise _not_found(str(delivery.id))
    tasks = await task_details(inbox, sight, Where().add("delivery_id = ?", delivery.id))
    repeats, repeated_at = await inbox.store.read(_repeats, delivery.id)
    subject = Subject(delivery.source, delivery.event, summaries[0].resource, delivery.recovered is not None)
    taken = {(task.workspace, task.route) for task in tasks}
    return DeliveryDetail(  # type: ignore[misc]
        *astuple(summaries[0]),
        provider=delivery.provider,
        ref=delivery.ref,
        headers=dict(delivery.headers),
        reason=None if tasks else "no route matched",
        repeats=repeats,
        repeated_at=optional_moment(repeated_at),
        tasks=tasks,
        unmatched=[
            miss
            for miss in inbox.routing.mismatches(subject)
            if sight.has_workspace(miss.workspace) and (miss.workspace, miss.route) not in taken
        ],
    )


def _not_found(delivery_id: str) -> NotFound:
    return NotFound(f"there is no delivery {delivery_id}; finished ones are removed after a few days")


def _filter(sight: Sight, query: DeliveryQuery) -> Where:
    where = Where().covered_by(sight).given("source = ?", query.source)
    where.given("provider_id = ?", query.provider_id)
    where.globs("event", [query.event, f"{query.event.strip()}.*"] if query.event else None)
    where.globs("resource", [query.resource] if query.resource else None)
    if state := _RARE_STATES.get(query.status or ""):
        where.add(f"id IN (SELECT delivery_id FROM tasks WHERE state = '{state}')")
    return where.given("status = ?", query.status)


def _select(
    db: apsw.Connection, sight: Sight, where: Where, stretch: str, most: int
) -> list[DeliverySummary]:
    rows: list[list[Any]] = fetch_json(
        db,
        f"""SELECT json_group_array(json_array(
            CAST(id AS TEXT), source, provider_id, event, resource, status, received_at, size, recovered
        ))
        FROM (
            SELECT *, {_STATUS} AS status FROM deliveries WHERE {stretch} AND {where}
            ORDER BY id DESC LIMIT {most}
        )""",
        [None if sight.workspaces is None else json_list(sight.workspaces), *where.values],
    )
    for row in rows:
        row[6] = moment(row[6])
    return [DeliverySummary(*row) for row in rows]


def _containing(
    db: apsw.Connection, packer: Packer, candidates: list[DeliverySummary], text: str
) -> list[DeliverySummary]:
    # Senders may write any character as a JSON escape.
    spellings = {text, json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}
    needles = {spelling.encode(errors="replace").lower() for spelling in spellings}
    few_at_once = sum(candidate.size for candidate in candidates) > _SEARCH_READ_BYTES
    ids = [int(candidate.id) for candidate in candidates]
    hits = {
        stored.id
        for group in ([[one] for one in ids] if few_at_once else [ids])
        for stored in load_deliveries(db, group).values()
        if text in (stored.provider_id, str(stored.id)) or _holds_any(stored, packer, needles)
    }
    return [candidate for candidate in candidates if int(candidate.id) in hits]


def _holds_any(stored: StoredDelivery, packer: Packer, needles: set[bytes]) -> bool:
    try:
        haystack = stored.unpack(packer).document().lower()
    except Unreadable:
        return False
    return any(needle in haystack for needle in needles)


def _repeats(db: apsw.Connection, delivery_id: int) -> tuple[int, float | None]:
    sql = "SELECT repeats, repeated_at FROM receipts WHERE delivery_id = ?"
    return db.execute(sql, (delivery_id,)).get or (0, None)
