"""How many deliveries came in each minute of the last day.

Accepting keeps no such count, so it costs senders nothing. Instead each delivery is counted once for each
way of seeing them, when somebody first looks, a stretch at a time.
"""

import asyncio
from collections import Counter, OrderedDict
from dataclasses import dataclass, field
from typing import Any

import apsw

from appliance.model.clock import Clock
from appliance.model.errors import StoreUnavailable
from appliance.model.scope import Sight
from appliance.model.units import DAY, MINUTE
from appliance.store.filters import Where
from appliance.store.rows import fetch_json
from appliance.store.store import Store
from appliance.store.windows import windows_down

MOST_SIGHTS = 32
PATIENCE_SECONDS = 0.03


@dataclass
class Tally:
    # By the minute since 1970, and the source.
    counts: Counter[tuple[int, str]] = field(default_factory=Counter)
    last_received_at: dict[str, float] = field(default_factory=dict)
    counted_to_id: int = 0
    counting: asyncio.Task[None] | None = None

    @property
    def is_whole(self) -> bool:
        return self.counting is not None and self.counting.done()

    def columns(self, until: float, count: int, minutes: int) -> list[tuple[float, Counter[str]]]:
        """The start of each of the latest stretches of time, and its deliveries by source."""
        first = int(until // MINUTE) // minutes - count + 1
        found: list[Counter[str]] = [Counter() for _ in range(count)]
        for (minute, source), deliveries in self.counts.items():
            if 0 <= (place := minute // minutes - first) < count:
                found[place][source] += deliveries
        return [((first + place) * minutes * MINUTE, column) for place, column in enumerate(found)]


class Traffic:
    def __init__(self, store: Store, clock: Clock) -> None:
        self._store = store
        self._clock = clock
        self._tallies: OrderedDict[object, Tally] = OrderedDict()

    async def tally(self, sight: Sight) -> Tally:
        """Up to date, unless that takes more than a moment: then the counting goes on for the next look."""
        key = None if sight.workspaces is None else frozenset(sight.workspaces.values())
        tally = self._tallies.setdefault(key, Tally())
        self._tallies.move_to_end(key)
        if len(self._tallies) > MOST_SIGHTS and (unused := self._tallies.popitem(last=False)[1].counting):
            unused.cancel()
        if tally.counting is None or tally.counting.done():
            tally.counting = asyncio.create_task(self._count(key, tally, sight))
        await asyncio.wait([tally.counting], timeout=PATIENCE_SECONDS)
        return tally

    async def close(self) -> None:
        running = [tally.counting for tally in self._tallies.values() if tally.counting]
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)

    async def _count(self, key: object, tally: Tally, sight: Sight) -> None:
        since = self._clock.now() - DAY
        for old in [one for one in tally.counts if one[0] < since // MINUTE]:
            del tally.counts[old]
        # An id is the microsecond of its delivery's arrival, or a little more.
        after = max(tally.counted_to_id, int(since * 1e6))
        try:
            newest = await self._store.read(_newest_id)
            async for low, high in windows_down(self._store, "deliveries", newest + 1):
                for minute, source, deliveries, last in await self._store.read(
                    _by_minute, sight, max(low, after + 1), high
                ):
                    tally.counts[minute, source] += deliveries
                    tally.last_received_at[source] = max(tally.last_received_at.get(source, 0), last)
                if low <= after:
                    break
        except StoreUnavailable:
            # Half a count cannot be continued.
            self._tallies.pop(key, None)
        else:
            tally.counted_to_id = max(newest, after)


def _newest_id(db: apsw.Connection) -> int:
    return db.execute("SELECT max(id) FROM deliveries").get or 0


def _by_minute(db: apsw.Connection, sight: Sight, low: int, high: int) -> Any:
    where = Where().add("id BETWEEN ? AND ?", low, high).covered_by(sight)
    return fetch_json(
        db,
        f"""SELECT json_group_array(json_array(minute, source, deliveries, last)) FROM (
            SELECT CAST(received_at / 60 AS INTEGER) AS minute, source, count(*) AS deliveries,
                max(received_at) AS last
            FROM deliveries WHERE {where} GROUP BY minute, source
        )""",
        where.values,
    )
