"""Trying a route's filter on recent deliveries, before it is saved."""

import asyncio
from typing import NamedTuple

from appliance.config.condition import Condition
from appliance.inbox.delivery_list import DeliveryQuery, list_deliveries
from appliance.inbox.inbox import Inbox
from appliance.inbox.views import DeliverySummary
from appliance.model.scope import Scope, Sight
from appliance.model.units import MIB
from appliance.routes.when import why_filtered

LOOKED_AT = 500
# A trial runs as someone types, so it reads only a few bodies for `when`, and no huge one.
LARGEST_READ_BYTES = MIB
SHOWN_WITHIN, SHOWN_OUTSIDE = 12, 4
SECONDS = 0.05


class Trial(NamedTuple):
    looked_at: int
    # How many of those have the right source, event and resource.
    within: int
    # Some of each, with why they would not be taken.
    verdicts: list[tuple[DeliverySummary, str | None]]


async def try_filter(inbox: Inbox, sight: Sight, scope: Scope, condition: Condition | None) -> Trial:
    source = scope.sources[0] if scope.sources and len(scope.sources) == 1 else None
    recent = (
        await list_deliveries(inbox, sight, DeliveryQuery(limit=LOOKED_AT, source=source), SECONDS)
    ).items
    judged = [(one, scope.mismatch(one.source, one.event, one.resource)) for one in recent]
    within = [one for one, reason in judged if reason is None]
    verdicts: list[tuple[DeliverySummary, str | None]] = []
    for one in [one for one in within if one.size <= LARGEST_READ_BYTES][:SHOWN_WITHIN]:
        if condition is None:
            verdicts.append((one, None))
        elif delivery := await inbox.delivery(int(one.id)):
            verdicts.append((one, await asyncio.to_thread(why_filtered, condition, delivery)))
    return Trial(len(recent), len(within), verdicts + [pair for pair in judged if pair[1]][:SHOWN_OUTSIDE])
